"""A pytest plugin."""

import os
from pathlib import Path

import pytest

from shellquay.sessions.marker import COMMAND_MARKER
from shellquay.settings import HOME_VARIABLE, PREFIX
from shellquay.testing.harness import Quay


@pytest.fixture(scope="session")
def anyio_backend() -> str:
    return "asyncio"


@pytest.fixture
def quay_root(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Holds the folders of `quay`. A test of confinement overrides this, since temporary folders are writable."""
    return Path(tmp_path_factory.mktemp("quay")).resolve()


@pytest.fixture
def quay(quay_root: Path, monkeypatch: pytest.MonkeyPatch) -> Quay:
    """Assembles servers with a scratch home folder, and starts in a scratch working folder."""
    harness = Quay(quay_root)
    for name in list(os.environ):
        if name.startswith((PREFIX, "XDG_")) or name in (COMMAND_MARKER, "SSH_AUTH_SOCK", "DOCKER_HOST"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(harness.user_home))
    monkeypatch.setenv(HOME_VARIABLE, str(harness.home))
    monkeypatch.chdir(harness.work)
    return harness
