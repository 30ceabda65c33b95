import pytest

from shellquay.testing.contract import TransportContract
from support.shells import SHELLS, shell_command


class TestLocal(TransportContract):
    @pytest.fixture(params=SHELLS)
    def host(self, request, quay):
        quay.configure(
            "local", "classify", approval_mode="auto", hosts={"local": {"shell": shell_command(request.param)}}
        )
        return "local"
