import pytest

from shellquay.testing.contract import TransportContract
from shellquay.testing.transfer_contract import TransferContract


@pytest.fixture(scope="module")
def locked_box(shared_engine):
    return shared_engine.start_container("--read-only", "--shm-size=8g", "--cap-drop=ALL")


@pytest.fixture(scope="module")
def gnu_box(shared_engine, own_programs):
    return shared_engine.start_container(*own_programs)


class TestBusybox(TransportContract, TransferContract):
    @pytest.fixture
    def host(self, engine, box, register):
        return register(box)


class TestReadOnlyRootAsOrdinaryUser(TransportContract, TransferContract):
    @pytest.fixture
    def host(self, engine, locked_box, register):
        return register(locked_box, user="app")


class TestGnuTools(TransferContract):
    @pytest.fixture
    def host(self, engine, gnu_box, register):
        return register(gnu_box, user="app")
