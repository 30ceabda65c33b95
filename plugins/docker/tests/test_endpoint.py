import hashlib
import json
import socket
import tempfile
from pathlib import Path

import pytest

from shellquay import QuayError
from shellquay_docker import endpoint
from shellquay_docker.endpoint import find_endpoint


@pytest.fixture(autouse=True)
def root(no_engine_of_this_machine, monkeypatch):
    """Stands for the machine. Its path is short, as a socket's must be."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.delenv("DOCKER_HOST")
        monkeypatch.setenv("HOME", f"{folder}/home")
        monkeypatch.setenv("XDG_RUNTIME_DIR", f"{folder}/user")
        monkeypatch.setattr(endpoint, "SYSTEM_SOCKET", Path(folder, "docker.sock"))
        monkeypatch.setattr(endpoint, "SYSTEM_PODMAN_SOCKET", Path(folder, "podman.sock"))
        monkeypatch.setattr(endpoint, "RUNTIME_FOLDERS", Path(folder, "users"))
        yield Path(folder)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def add_context(client, name, url):
    key = hashlib.sha256(name.encode()).hexdigest()
    write(client / "contexts/meta" / key / "meta.json", json.dumps({"Endpoints": {"docker": {"Host": url}}}))
    return client / "contexts/tls" / key / "docker"


def test_each_source_beats_those_before_it(root, monkeypatch):
    for place in [
        "podman.sock",
        "user/podman/podman.sock",
        "home/.docker/desktop/docker.sock",
        "home/.docker/run/docker.sock",
        "user/docker.sock",
        "docker.sock",
    ]:
        (root / place).parent.mkdir(parents=True, exist_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(root / place))
        assert find_endpoint().url == f"unix://{root}/{place}"
    for name in ("current", "chosen", "pinned"):
        add_context(root / "home/.docker", name, f"unix://{root}/{name}")
    write(root / "home/.docker/config.json", '{"currentContext": "current"}')
    assert find_endpoint().url == f"unix://{root}/current"
    assert find_endpoint("default").url == f"unix://{root}/docker.sock"
    monkeypatch.setenv("DOCKER_CONTEXT", "chosen")
    assert find_endpoint().url == f"unix://{root}/chosen"
    monkeypatch.setenv("DOCKER_HOST", f"unix://{root}/variable")
    assert find_endpoint().url == f"unix://{root}/variable"
    assert find_endpoint("pinned").url == f"unix://{root}/pinned"
    assert find_endpoint(f"unix://{root}/own").url == f"unix://{root}/own"


@pytest.mark.parametrize("text", ["", "\ufeff{}\r\n", '{"currentContext": "default"}'])
def test_no_engine_is_an_error_that_lists_the_places(root, text):
    write(root / "home/.docker/config.json", text)
    with pytest.raises(QuayError, match=f"No Docker engine.*{root}/user/podman/podman.sock"):
        find_endpoint()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "config.json can't be read"), ("[1]", "can't be read"), ('{"currentContext": "gone"}', "'gone'")],
)
def test_an_unclear_choice_never_falls_back_to_another_engine(root, monkeypatch, text, cause):
    (root / "docker.sock").touch()
    monkeypatch.setenv("DOCKER_CONFIG", str(root / "client"))
    write(root / "client/config.json", text)
    with pytest.raises(QuayError, match=cause):
        find_endpoint()


def test_a_context_brings_its_certificates(root):
    certificates = add_context(root / "home/.docker", "far", "tcp://127.0.0.1:1")
    assert find_endpoint("far").certificates is None
    certificates.mkdir(parents=True)
    assert (find_endpoint("far").certificates, find_endpoint("far").verify) == (certificates, True)


def test_an_engine_behind_ssh_is_refused_without_showing_its_address():
    with pytest.raises(QuayError, match="forward its socket") as refusal:
        find_endpoint("ssh://me:word@127.0.0.1:1")
    assert "word" not in refusal.value.message


@pytest.mark.parametrize(
    "variables",
    [
        {"DOCKER_HOST": "127.0.0.1:1", "DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": "client"},
        {"DOCKER_HOST": "tcp://127.0.0.1:1", "DOCKER_TLS": "1", "DOCKER_CONFIG": "client"},
        {"DOCKER_CONTEXT": "far", "DOCKER_CONFIG": "client"},
    ],
)
def test_saved_settings_select_the_same_tls_without_the_variables(root, monkeypatch, variables):
    add_context(root / "client", "far", "tcp://127.0.0.1:1").mkdir(parents=True)
    with monkeypatch.context() as shell:
        shell.chdir(root)
        for name, value in variables.items():
            shell.setenv(name, value)
        before = find_endpoint()
        saved = before.settings()
    after = find_endpoint(*saved)
    assert (after.url, after.verify) == (before.url, "DOCKER_TLS" not in variables)
    assert after.certificates.samefile(root / before.certificates)
