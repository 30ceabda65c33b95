import os

import pytest

from shellquay.testing.contract import TransportContract
from support.contracts import ProcessContract
from support.shells import BASHES, SHELLS, shell_command
from support.without_proc import WithoutProc


class TestLocal(TransportContract):
    @pytest.fixture(params=SHELLS)
    def host(self, request, quay):
        quay.configure(
            "local", "classify", approval_mode="auto", hosts={"local": {"shell": shell_command(request.param)}}
        )
        return "local"


@pytest.mark.skipif(os.geteuid() != 0, reason="hiding /proc needs root")
class TestWithoutProc(ProcessContract):
    """As on a Mac, with the oldest bash that is at hand."""

    test_binary_output_is_exact = test_long_output_has_true_totals = test_calls_on_one_session_keep_their_order = None

    @pytest.fixture
    def host(self, quay, tmp_path):
        table = {"transport": "without-proc", "shell": shell_command(BASHES[-1])}
        quay.configure("classify", WithoutProc(tmp_path), approval_mode="auto", hosts={"mac": table})
        return "mac"
