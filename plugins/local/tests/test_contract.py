import shutil

import pytest

from shellquay.testing.contract import TransportContract


class TestLocal(TransportContract):
    @pytest.fixture(params=["bash", "dash", "busybox ash", "zsh"])
    def host(self, request, quay):
        if not shutil.which(request.param.split()[0]):
            pytest.skip(f"{request.param} is not installed")
        quay.configure("local", approval_mode="auto", hosts={"local": {"shell": request.param}})
        return "local"
