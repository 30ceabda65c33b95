import json
import socket
from datetime import datetime

import pytest

from shellquay import QuayError
from shellquay.testing import eventually
from shellquay_export import sink
from support.log_receivers import OtlpReceiver, certify

pytestmark = pytest.mark.anyio

CREDENTIAL = "plum-tree-orchard"
HEADERS = {"Authorization": f"Key {CREDENTIAL}"}


@pytest.fixture
def collector():
    with OtlpReceiver() as receiver:
        yield receiver


async def test_records_arrive_whole_over_tls(exporter, tmp_path):
    tls = certify(tmp_path)
    with OtlpReceiver(tls) as collector:
        exporter.configure(export_otlp=collector.url, export_otlp_headers=HEADERS)
        await exporter.append("echo é", "x" * 300_000, "last")
        assert await exporter.export() == 1
        assert "not trusted" in exporter.doctor()[0].message
        exporter.configure(export_otlp=collector.url, export_otlp_headers=HEADERS, **tls)
        assert await exporter.export() == 0
    assert collector.lines() == exporter.stored()
    path, headers = collector.requests[0]
    assert (path, headers["Authorization"]) == ("/v1/logs", HEADERS["Authorization"])
    log, record = collector.logs()[1], json.loads(exporter.stored()[1])
    attributes = {each.key: each.value.string_value for each in log.attributes}
    assert (attributes["shellquay.hash"], attributes["shellquay.user"]) == (record["hash"], record["user"])
    assert log.time_unix_nano / 1e9 == pytest.approx(datetime.fromisoformat(record["time"]).timestamp(), abs=1e-4)
    resource = {each.key: each.value.string_value for each in collector.resources[0].resource.attributes}
    assert resource == {"service.name": "shellquay", "host.name": socket.gethostname()}


async def test_an_outage_loses_nothing_across_restarts_rotation_and_retention(exporter, collector, quay):
    exporter.configure(export_otlp=collector.url, audit_file_mb=0.001, audit_keep_files=1)
    collector.status = 503
    await exporter.append(*"abcd")
    assert collector.requests == []
    async with quay.client() as client:
        await client.call("exec", command="echo during")
        await eventually(lambda: "HTTP 503 Service Unavailable" in exporter.doctor()[0].message)
    expected = exporter.stored()
    assert len(expected) == 10
    async with quay.client():
        collector.status = 200
        await eventually(lambda: exporter.doctor()[0].status == "ok" and "no backlog" in exporter.doctor()[0].message)
    assert collector.lines() == expected


async def test_two_servers_send_each_record_once_and_no_command_waits(exporter, collector, quay, monkeypatch):
    monkeypatch.setattr(sink, "LAST_BATCH_SEC", 60)
    exporter.configure(export_otlp=collector.url)
    collector.answering.clear()
    async with quay.client() as first, quay.client() as second:
        await exporter.append("by a hook")
        await eventually(lambda: collector.requests)
        for client in (first, second, first, second):
            assert (await client.call("exec", command="true"))["exit_code"] == 0
        assert len(collector.requests) == 1
        collector.answering.set()
        await first.session()
    assert collector.lines() == exporter.stored()
    assert json.loads(collector.lines()[-1])["event"] == "session_closed"


async def test_failures_are_reported_without_credentials(exporter, collector, quay, capsys, caplog):
    exporter.configure(export_otlp=f"{collector.url}/in/{CREDENTIAL}", export_otlp_headers=HEADERS)
    await exporter.append(f"echo {CREDENTIAL}")
    shown = []
    for collector.status, collector.content_type in [(401, "text/plain"), (307, "text/plain"), (200, "text/html")]:
        assert await exporter.export() == 1
        shown += exporter.doctor()
        assert "a backlog of" in shown[-1].message
    assert {path for path, _ in collector.requests} == {f"/in/{CREDENTIAL}"}
    collector.content_type, collector.rejects = "application/x-protobuf", 1
    assert await exporter.export() == 1
    shown += exporter.doctor()
    assert "has rejected 1 of the records" in shown[-1].message
    files = [file.read_bytes() for file in quay.home.glob("*/**/*") if file.is_file()]
    assert CREDENTIAL not in str([shown, files, capsys.readouterr(), caplog.text, collector.lines()])


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"export_syslog": "localhost:514"}, "must be a URL"),
        ({"export_syslog": "tcp://localhost:99999"}, "must be a URL"),
        ({"export_syslog": "unix://log"}, "must be a URL"),
        ({"export_otlp": "grpc://localhost:4317"}, "gRPC is not supported"),
        ({"export_otlp": f"https://me:{CREDENTIAL}@localhost"}, "export_otlp_headers"),
        ({"export_otlp": "http://logs.invalid", "export_otlp_headers": HEADERS}, "unencrypted"),
        ({"export_otlp_headers": {"Key": f"{CREDENTIAL}\n"}}, "one line"),
        ({"export_otlp_headers": {f"Key: {CREDENTIAL}": 1}}, "name can have only"),
        ({"export_ca_file": "ca.pem"}, "absolute path"),
        ({"export_key_file": "/key.pem"}, "needs export_cert_file"),
    ],
)
def test_bad_settings_are_explained(exporter, quay, settings, advice):
    exporter.configure(**settings)
    with pytest.raises(QuayError, match=advice) as caught:
        _ = quay.runtime().config
    assert CREDENTIAL not in caught.value.message


def test_export_needs_the_local_log(quay, collector):
    quay.configure("local", "export", export_otlp=collector.url)
    with pytest.raises(QuayError, match="enable the audit plugin"):
        quay.runtime().check()


def test_a_short_command_only_appends_and_the_export_command_sends(exporter, collector, quay):
    exporter.configure(export_otlp=collector.url)
    imports = quay.cli("run", "true", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert [name for name in ("shellquay_export.sink", "protobuf", "httpx") if name in imports] == [
        "shellquay_export.sink"
    ]
    assert collector.requests == []
    (result,) = json.loads(quay.cli("export", "--json").stdout)["destinations"]
    assert result == {"kind": "otlp", "address": collector.url, "sent": 2, "error": None}
