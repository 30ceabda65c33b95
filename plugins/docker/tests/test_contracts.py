import pytest

from shellquay.testing.contract import TransportContract
from shellquay.testing.session_cases import CASES
from shellquay.testing.transfer_contract import TransferContract

NEEDING_FILES_OR_RIGHTS = [
    "state survives a kill",
    "state survives a timeout",
    "redirected shell",
    "deleted working folder",
    "a timeout ends children that ignore signals",
    "late output stays out of the next result",
]


@pytest.fixture(scope="module")
def locked_box(shared_engine):
    return shared_engine.start_container("--read-only", "--shm-size=8g", "--cap-drop=ALL")


@pytest.fixture(scope="module")
def gnu_box(shared_engine, own_programs):
    return shared_engine.start_container(*own_programs)


class TestBusybox(TransportContract, TransferContract):
    @pytest.fixture
    def host(self, engine, box, register):
        return register(box, "classify")


class TestReadOnlyRootAsOrdinaryUser(TransportContract, TransferContract):
    """The programs are busybox's again, so what rests on them alone isn't repeated."""

    test_odd_names_stay_names = test_bad_paths_are_named = test_a_file_lands_in_a_folder_or_behind_a_link = None
    test_binary_output_is_exact = test_long_output_has_true_totals = test_calls_on_one_session_keep_their_order = None

    @pytest.fixture
    def host(self, engine, locked_box, register):
        return register(locked_box, "classify", user="app")

    @pytest.mark.parametrize("case", NEEDING_FILES_OR_RIGHTS)
    async def test_session_case(self, session, case):
        await super().test_session_case(session, CASES[case])


class TestGnuTools(TransferContract):
    @pytest.fixture
    def host(self, engine, gnu_box, register):
        return register(gnu_box, user="app")
