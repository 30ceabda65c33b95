"""Remembers, across restarts, what the person has been told about a workspace and which failure they accepted."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shellquay import Host, write_atomically
from shellquay_checkpoints.settings import CheckpointSettings
from shellquay_checkpoints.workspace import digest, store_key

# A snapshot that failed more slowly than this is not tried before every command.
_QUICK_SEC = 1
_RETRY_UNACCEPTED_SEC = 600


@dataclass(frozen=True)
class Failure:
    message: str
    accepted: bool
    worth_retrying: bool


class Notices:
    def __init__(self, server_home: Path, host: Host, root: str) -> None:
        self._host = host
        self._stem = server_home / "checkpoint-notices" / store_key(host, root)

    def failure(self) -> Failure | None:
        """Return the failure of the last snapshot, if it failed."""
        if not (record := self._read("failure")):
            return None
        settled = record["accepted"] or self._host.settings.approval_mode == "auto"
        expired = not settled and time.time() - record["time"] > _RETRY_UNACCEPTED_SEC
        retry = record["seconds"] < _QUICK_SEC or expired or record["settings"] != self._settings()
        return Failure(record["message"], record["accepted"], retry)

    def failed(self, message: str, seconds: float) -> Failure:
        accepted = self._read("failure").get("accepted", False)
        record = {"message": message, "seconds": seconds, "time": time.time(), "settings": self._settings()}
        self._write("failure", record | {"accepted": accepted})
        return Failure(message, accepted, worth_retrying=False)

    def accept(self) -> None:
        if record := self._read("failure"):
            self._write("failure", record | {"accepted": True})

    def forget_failure(self) -> None:
        self._stem.with_suffix(".failure").unlink(missing_ok=True)

    def untold(self, unprotected: Mapping[str, str]) -> dict[str, str]:
        """Return those of the unprotected paths that have not been reported yet, and remember them."""
        told = self._read("told") if unprotected else {}
        if new := {path: reason for path, reason in unprotected.items() if path not in told}:
            self._write("told", unprotected)
        return new

    def _settings(self) -> str:
        settings = self._host.settings.section(CheckpointSettings)
        return digest([self._host.role, *(getattr(settings, key) for key in CheckpointSettings.model_fields)])

    def _read(self, kind: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self._stem.with_suffix(f".{kind}").read_bytes()))
        except (OSError, ValueError):
            return {}

    def _write(self, kind: str, record: Mapping[str, object]) -> None:
        # If the disk is full, the person is asked or told again.
        with suppress(OSError):
            self._stem.parent.mkdir(mode=0o700, exist_ok=True)
            write_atomically(self._stem.with_suffix(f".{kind}"), json.dumps(record).encode())
