import os

import pytest

from support.dockerd import docker_engine, docker_missing


@pytest.fixture(autouse=True)
def no_engine_of_this_machine(quay, monkeypatch, tmp_path):
    """Point the Docker variables into the test's folder, so that no test finds the machine's own engine."""
    for name in ("DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_TLS", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")


@pytest.fixture(scope="session")
def shared_engine():
    if reason := docker_missing():
        pytest.skip(reason)
    with docker_engine() as engine:
        yield engine


@pytest.fixture
def engine(shared_engine, no_engine_of_this_machine, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", shared_engine.url)
    return shared_engine


@pytest.fixture(scope="session")
def box(shared_engine):
    """A container that tests share, and leave running."""
    return shared_engine.start_container()


@pytest.fixture(scope="session")
def own_programs():
    """Options that mount this machine's programs in a container, ahead of busybox's on the PATH."""
    return [f"--volume={path}:{path}:ro" for path in ("/usr", "/lib", "/lib64") if os.path.exists(path)]


@pytest.fixture
def register(quay):
    """Registers one container as the host `box`."""

    def configure(container, *plugins, **keys):
        host = {"transport": "docker", "container": container, "approval_mode": "auto", **keys}
        quay.configure("docker", "transfers", *plugins, hosts={"box": host})
        return "box"

    return configure
