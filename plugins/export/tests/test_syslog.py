"""Against a real rsyslog."""

import asyncio
import json
import re
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from shellquay.testing import eventually
from shellquay_export import destination, syslog
from support.log_receivers import RSYSLOGD, free_port, rsyslog

pytestmark = [pytest.mark.anyio, pytest.mark.skipif(not RSYSLOGD, reason="rsyslog is not installed")]

MANUAL = Path(__file__).parents[3] / "docs/export.md"


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory() as short:  # A socket's path is limited to about 100 bytes.
        yield Path(short)


@pytest.fixture(scope="module")
def running(folder):
    with rsyslog(folder) as receiver:
        yield receiver


@pytest.fixture
def receiver(running):
    running.file.write_bytes(b"")
    return running


def verify_as_the_manual_says(text):
    (script,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    return subprocess.run([sys.executable, "-I", "-S", "-c", script], input=text, capture_output=True, text=True)


async def arrival(receiver, last_line):
    await eventually(lambda: receiver.file.read_text().endswith(last_line + "\n"))
    return receiver.file.read_text()


@pytest.mark.parametrize("scheme", ["tcp", "tls", "unix", "udp"])
async def test_a_receiver_can_verify_the_chain(exporter, receiver, scheme):
    exporter.configure(export_syslog=receiver.urls[scheme], audit_file_mb=0.01, **receiver.tls)
    await exporter.append("echo é\n<13>1 forged\x1b[2J", '"\\' * 5000, "export API_TOKEN=k8Jw2mQx7Lp4Zr9T")
    assert await exporter.export() == 0
    await exporter.append("later")
    assert await exporter.export() == 0
    stored = exporter.stored()
    text = await arrival(receiver, stored[-1])
    head = json.loads(stored[-1])["hash"]
    assert verify_as_the_manual_says(text).stdout == f"8 records, head {head}\n"
    assert text.startswith("local0.info " if scheme == "unix" else f"local0.info {socket.gethostname()} intent {{")
    assert text.count(stored[0]) == 1
    assert "k8Jw2mQx7Lp4Zr9T" not in text
    assert [each.status for each in exporter.doctor()] == (["ok", "warning"] if scheme == "udp" else ["ok"])
    if scheme == "tcp":
        assert verify_as_the_manual_says(text + text).stdout == f"8 records, head {head}\n"
        assert "changed" in verify_as_the_manual_says(text.replace("later", "other")).stderr
        assert "missing" in verify_as_the_manual_says(text.replace(stored[1], "")).stderr


async def test_what_is_not_delivered_stays_in_the_backlog(exporter, receiver, tmp_path, monkeypatch):
    monkeypatch.setattr(syslog, "REJECTION_WAIT_SEC", 20)  # A loaded machine is slow to reject.
    tls, trust = receiver.urls["tls"], {"export_ca_file": receiver.tls["export_ca_file"]}
    exporter.configure()
    await exporter.append("true")
    for url, settings, cause in [
        (f"tcp://127.0.0.1:{free_port()}", {}, "Connection refused"),
        (f"udp://127.0.0.1:{free_port(socket.SOCK_DGRAM)}", {}, "Connection refused"),
        ("unix:///nowhere/log", {}, "No such file"),
        (tls, {}, "not trusted"),
        (tls, {"export_ca_file": str(tmp_path / "none")}, "export_ca_file can't be used"),
        (tls, trust, ""),
        (tls.replace("tls:", "tcp:"), {}, ""),
    ]:
        exporter.configure(export_syslog=url, **settings)
        assert await exporter.export() == 1, (url, settings)
        found = exporter.doctor()[0]
        assert (found.status, "a backlog of" in found.message) == ("warning", True)
        assert cause in found.message
    monkeypatch.setattr(syslog, "REJECTION_WAIT_SEC", 0.01)
    exporter.configure(export_syslog=tls, **receiver.tls)
    assert await exporter.export() == 0
    await arrival(receiver, exporter.stored()[-1])
    assert re.search("no backlog.*Last error.*has worked since", exporter.doctor()[0].message)


async def test_a_batch_that_only_reached_the_kernel_is_not_counted_as_sent(exporter, receiver, monkeypatch):
    monkeypatch.setattr(destination, "TIMEOUT_SEC", 0.5)
    exporter.configure(export_syslog=receiver.urls["tcp"])
    await exporter.append("true")
    receiver.process.send_signal(signal.SIGSTOP)
    try:
        assert await exporter.export() == 1
    finally:
        receiver.process.send_signal(signal.SIGCONT)
    assert "a backlog of" in exporter.doctor()[0].message
    await arrival(receiver, exporter.stored()[-1])


async def test_a_unix_stream_socket_and_a_proxy_with_nothing_behind_it(exporter, folder, monkeypatch):
    received = []

    async def serve(reader, writer):
        if received:
            received.append(await reader.read())
        writer.close()

    exporter.configure(export_syslog=f"unix://{folder}/stream")
    await exporter.append("true")
    async with await asyncio.start_unix_server(serve, folder / "stream"):
        with monkeypatch.context() as patch:
            patch.setattr(syslog, "REJECTION_WAIT_SEC", 20)
            assert await exporter.export() == 1
        received.append(b"")
        assert await exporter.export() == 0
    assert received[1].decode().splitlines() == [f"<134>shellquay: {line}" for line in exporter.stored()]
