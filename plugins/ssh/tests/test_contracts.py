import os

import pytest

from shellquay.testing.contract import TransportContract
from shellquay.testing.session_cases import CASES
from shellquay.testing.transfer_contract import TransferContract
from support.sshd import sshd, why_unavailable

pytestmark = pytest.mark.skipif(bool(why_unavailable()), reason=str(why_unavailable()))

SIGNALLED = ["state survives a kill", "state survives a timeout", "a timeout ends children that ignore signals"]


@pytest.fixture
def host(quay, server):
    quay.configure("ssh", "classify", "transfers", approval_mode="auto", hosts={"web": server.host()})
    return "web"


class TestOrdinaryUser(TransportContract, TransferContract):
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls):
        with sshd(ordinary_user=True) as server:
            yield server


@pytest.mark.skipif(os.geteuid() != 0, reason="a root login needs root")
class TestRoot(TransportContract):
    """sshd passes no signals to root. Cases that send none would only repeat the same shell's answers."""

    test_binary_output_is_exact = test_long_output_has_true_totals = test_calls_on_one_session_keep_their_order = None
    test_a_large_heredoc_arrives_whole = test_exec_ends_as_sh_c_does = test_exec_carries_nothing_over = None

    @pytest.fixture(scope="class")
    @classmethod
    def server(cls):
        with sshd(shell="sh") as server:
            yield server

    @pytest.mark.parametrize("case", SIGNALLED)
    async def test_session_case(self, session, case):
        await super().test_session_case(session, CASES[case])
