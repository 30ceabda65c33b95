import pytest

from shellquay.testing.contract import TransportContract
from shellquay.testing.transfer_contract import TransferContract
from support.sshd import sshd, why_unavailable

pytestmark = pytest.mark.skipif(bool(why_unavailable()), reason=str(why_unavailable()))


@pytest.fixture(scope="module", params=[False, True], ids=["own user", "ordinary user"])
def server(request):
    """Under root, these are root and nobody: sshd treats their signals differently."""
    with sshd(ordinary_user=request.param, shell="bash" if request.param else "sh") as server:
        yield server


@pytest.fixture
def host(quay, server):
    quay.configure("ssh", approval_mode="auto", hosts={"web": server.host()})
    return "web"


class TestSessions(TransportContract):
    pass


class TestTransfers(TransferContract):
    pass
