"""Sends records to a collector, as OTLP over HTTP with binary protobuf.

The OpenTelemetry SDK's exporter doesn't tell its caller of rejected records, and logs replies, which can quote a
credential. So this uses the protocol's own message definitions and an HTTP client.
"""

import asyncio
import socket
import time
from contextlib import suppress
from itertools import groupby

import httpx2
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO, SEVERITY_NUMBER_WARN, LogRecord

from shellquay_export.sender import Record, Sender, SendError

PROTOBUF = "application/x-protobuf"
_MAX_REPLY_BYTES = 1 << 20
# The body has the whole record, so its long texts are not repeated as attributes.
_BODY_ONLY = frozenset({"v", "time", "command", "stdout", "stderr", "message"})


class OtlpSender(Sender):
    async def send(self, lines: list[bytes]) -> int:
        url = self._url if self._url.path.strip("/") else self._url._replace(path="/v1/logs")
        content, client = await asyncio.to_thread(lambda: (_encode(lines), self._client()))
        reply = b""
        async with client, client.stream("POST", url.geturl(), content=content) as response:
            if not response.is_success:
                phrase = httpx2.codes.get_reason_phrase(response.status_code)
                raise SendError(f"it answered HTTP {response.status_code} {phrase}".rstrip())
            async for chunk in response.aiter_bytes():
                reply += chunk
                if len(reply) > _MAX_REPLY_BYTES:
                    break
        content_type = response.headers.get("content-type", "")
        if content_type.startswith("text/html"):
            raise SendError("it answered with a web page, so it is not an OTLP collector")
        with suppress(DecodeError):
            if content_type.startswith(PROTOBUF):
                return int(ExportLogsServiceResponse.FromString(reply).partial_success.rejected_log_records)
        return 0

    def _client(self) -> httpx2.AsyncClient:
        headers = httpx2.Headers(
            {name: each.get_secret_value() for name, each in self._settings.export_otlp_headers.items()}
        )
        headers["Content-Type"] = PROTOBUF
        encrypted = self._url.scheme == "https"
        # A proxy from the environment could read a plain request. Redirects are not followed, for the same reason.
        return httpx2.AsyncClient(
            headers=headers, verify=encrypted and self._tls_context(), trust_env=encrypted, timeout=None
        )


def _encode(lines: list[bytes]) -> bytes:
    request = ExportLogsServiceRequest()
    pairs = ((line, Record(line)) for line in lines)
    for machine, group in groupby(pairs, lambda pair: pair[1].fields.get("machine")):
        logs = request.resource_logs.add()
        for key, value in {"service.name": "shellquay", "host.name": machine or socket.gethostname()}.items():
            logs.resource.attributes.add(key=key).value.string_value = str(value).encode(errors="replace").decode()
        scope = logs.scope_logs.add()
        scope.scope.name = "shellquay.audit"
        for line, record in group:
            _fill(scope.log_records.add(), line, record)
    return bytes(request.SerializeToString())


def _fill(log: LogRecord, line: bytes, record: Record) -> None:
    log.body.string_value = line.decode(errors="replace")
    log.observed_time_unix_nano = time.time_ns()
    log.severity_number = SEVERITY_NUMBER_WARN if record.is_warning else SEVERITY_NUMBER_INFO
    log.severity_text = "WARN" if record.is_warning else "INFO"
    with suppress(ValueError):  # An edited record can have values that protobuf can't hold.
        log.time_unix_nano = round(record.time.timestamp() * 1000) * 1_000_000
        for name, value in record.fields.items():
            if name not in _BODY_ONLY and type(value) is str:
                log.attributes.add(key=f"shellquay.{name}").value.string_value = value
            elif name not in _BODY_ONLY and type(value) is int:
                log.attributes.add(key=f"shellquay.{name}").value.int_value = value
