"""Over TLS a connection can't be half closed, so programs learn of their input's end in other ways."""

import os
import shutil
import socket
import subprocess

import pytest

from shellquay.testing import eventually
from support.dockerd import docker_engine, docker_missing

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed"),
    pytest.mark.skipif(bool(docker_missing()), reason=str(docker_missing())),
]


def certify(folder):
    """One certificate is the authority's, the engine's and the client's."""
    folder.mkdir()
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    names = "-subj /CN=engine -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *f"{request} {names}".split()], cwd=folder, check=True, capture_output=True)
    shutil.copy(folder / "cert.pem", folder / "ca.pem")
    return folder


async def test_sessions_and_transfers_over_tls(quay, register, monkeypatch, tmp_path):
    right, wrong = certify(tmp_path / "right"), certify(tmp_path / "wrong")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        url = f"tcp://127.0.0.1:{spare.getsockname()[1]}"
    files = [f"--tlscacert={right}/ca.pem", f"--tlscert={right}/cert.pem", f"--tlskey={right}/key.pem"]
    monkeypatch.setenv("DOCKER_HOST", url)
    monkeypatch.setenv("DOCKER_TLS_VERIFY", "1")
    data = os.urandom(3_000_001)
    (quay.work / "folder").mkdir()
    (quay.work / "folder/file").write_bytes(data)
    with docker_engine(f"--host={url}", "--tlsverify", *files) as engine:
        name = engine.start_container()
        register(name)
        monkeypatch.setenv("DOCKER_CERT_PATH", str(wrong))
        async with quay.client() as client:
            assert "certificate" in (await client.call("session_create", host="box"))["message"]
        monkeypatch.setenv("DOCKER_CERT_PATH", str(right))
        assert quay.cli("host", "add", "box", "--container", name, "--force", "--yes").returncode == 0
        for variable in ("DOCKER_HOST", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"):
            monkeypatch.delenv(variable)
        async with quay.client() as client:
            assert (await client.run(await client.session(host="box"), "echo hi"))["stdout"] == "hi\n"
            await client.call("upload", host="box", local_path="folder", remote_path="/tmp/copy")
            await client.call("upload", host="box", local_path="folder/file", remote_path="/tmp/copy/alone")
            await client.call("download", host="box", remote_path="/tmp/copy", local_path="back")
        assert [(quay.work / "back" / each).read_bytes() == data for each in ("file", "alone")] == [True, True]
        await eventually(lambda: len(engine.docker("top", name).splitlines()) == 3)
