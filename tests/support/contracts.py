"""A shorter transport contract, for hosts whose shell and transport each pass the whole one elsewhere."""

import pytest

from shellquay.testing.contract import TransportContract
from shellquay.testing.session_cases import CASES

PROCESS_CASES = [
    "state survives exit",
    "state survives a kill",
    "state survives a timeout",
    "a filter's output is its command's",
    "an unfinished substitution keeps the shell",
    "redirected shell",
    "deleted working folder",
    "a timeout ends children that ignore signals",
    "late output stays out of the next result",
]


class ProcessContract(TransportContract):
    """Only the session cases that depend on the host's processes, files and rights."""

    @pytest.mark.parametrize("case", PROCESS_CASES)
    async def test_session_case(self, session, case):
        await super().test_session_case(session, CASES[case])
