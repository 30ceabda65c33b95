"""What the syslog and OTLP senders have in common."""

import json
import os
import ssl
from abc import ABC, abstractmethod
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import SplitResult

from shellquay_export.settings import ExportSettings

TIMEOUT_SEC = 30


class SendError(Exception):
    """A batch may not have arrived. The message holds no credential."""


class Sender(ABC):
    def __init__(self, url: SplitResult, settings: ExportSettings) -> None:
        self._url = url
        self._settings = settings

    @abstractmethod
    async def send(self, lines: list[bytes]) -> int:
        """Send stored records, or raise. Return how many the receiver has rejected for good."""

    def _tls_context(self) -> ssl.SSLContext:
        """Read for each batch, so that a renewed certificate needs no restart."""
        settings, key = self._settings, "export_ca_file"
        try:
            context = ssl.create_default_context(cafile=settings.export_ca_file)
            if settings.export_cert_file:
                key = "export_cert_file or export_key_file"
                # Without a password, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(settings.export_cert_file, settings.export_key_file, password="")
        except OSError as error:
            raise SendError(f"{key} can't be used: {describe(error)}") from None
        return context


class Record:
    """The fields of a stored line that go into a message's header. A damaged line is still sent, as evidence."""

    def __init__(self, line: bytes) -> None:
        self.fields: dict[str, Any] = {}
        self.time = datetime.now(UTC)
        with suppress(ValueError, TypeError, KeyError, OverflowError, RecursionError):
            self.fields = json.loads(line)
            self.time = max(datetime.fromisoformat(self.fields["time"]), datetime.fromtimestamp(0, UTC))

    @property
    def is_warning(self) -> bool:
        return self.fields.get("outcome") in ("refused", "error")


def describe(error: BaseException) -> str:
    """Name the cause of a failure. Other libraries' own messages are left out, because they can quote a request."""
    cause: BaseException | None = error
    found = f"the exchange broke off ({type(error).__name__})"
    while cause:
        if isinstance(cause, SendError):
            return str(cause)
        if isinstance(cause, TimeoutError):
            return f"no answer within {TIMEOUT_SEC} s"
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted ({cause.verify_message.rstrip('.')})"
        if isinstance(cause, ssl.SSLError):
            if cause.reason or cause.errno == ssl.SSL_ERROR_SSL:
                return f"TLS failed ({cause.reason or 'not a PEM certificate, or an encrypted key'})"
        elif isinstance(cause, OSError) and cause.errno:
            return os.strerror(cause.errno) if cause.errno > 0 else str(cause.strerror)
        elif cause is error and isinstance(cause, OSError):
            found = str(cause)
        cause = cause.exceptions[0] if isinstance(cause, BaseExceptionGroup) else cause.__cause__ or cause.__context__
    return found
