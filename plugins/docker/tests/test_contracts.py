import pytest

from shellquay.testing.transfer_contract import TransferContract
from support.contracts import ProcessContract


@pytest.fixture(scope="module")
def locked_box(shared_engine):
    return shared_engine.start_container("--read-only", "--shm-size=8g", "--cap-drop=ALL")


@pytest.fixture(scope="module")
def gnu_box(shared_engine, own_programs):
    return shared_engine.start_container(*own_programs)


class TestBusybox(ProcessContract, TransferContract):
    @pytest.fixture
    def host(self, engine, box, register):
        return register(box, "classify")


class TestReadOnlyRootAsOrdinaryUser(ProcessContract, TransferContract):
    """The programs are busybox's again, so what rests on them alone isn't repeated."""

    test_special_characters_in_names_are_not_interpreted = test_errors_name_the_bad_path = None
    test_a_destination_can_be_a_folder_or_a_symlink = test_a_download_skips_links_that_point_outside_it = None
    test_binary_output_is_exact = test_long_output_has_true_totals = test_calls_on_one_session_keep_their_order = None
    test_exec_ends_as_sh_c_does = test_exec_carries_nothing_over = test_a_slow_command_becomes_a_job = None

    @pytest.fixture
    def host(self, engine, locked_box, register):
        return register(locked_box, "classify", user="app")


class TestGnuTools(TransferContract):
    @pytest.fixture
    def host(self, engine, gnu_box, register):
        return register(gnu_box, user="app")
