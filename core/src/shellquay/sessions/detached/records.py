"""What a later server needs to find a detached job again: one file for each, in our own folder."""

import logging
import re
import time
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from shellquay.errors import QuayError
from shellquay.files import write_atomically
from shellquay.sessions.detached.folder import KEPT_DAYS

logger = logging.getLogger(__name__)


class JobRecord(BaseModel):
    """Every text in it is masked."""

    version: Literal[1] = 1
    id: str
    owner: str
    host: str
    session_id: str | None
    command: str
    cwd: str
    started: float
    """In seconds since 1970."""
    folder: str
    token: str
    leader: int = 0
    """Its process session on the host; 0 if the link was lost as it started."""
    audit: dict[str, Any]
    """The fields of its `intent`."""


class JobRecords:
    def __init__(self, home: Path) -> None:
        self._folder = home / "detached"

    def save(self, record: JobRecord) -> None:
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            write_atomically(self._folder / f"{record.id}.json", record.model_dump_json().encode())
        except OSError as error:
            raise QuayError("config_invalid", f"A detached job can't be recorded: {error}") from error

    def get(self, job_id: str) -> JobRecord | None:
        if not re.fullmatch(r"job_[0-9a-f]+", job_id):
            return None
        try:
            return JobRecord.model_validate_json((self._folder / f"{job_id}.json").read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValidationError) as error:
            logger.warning("The record of detached job %s can't be read (%s).", job_id, type(error).__name__)
            return None

    def all(self) -> list[JobRecord]:
        found = (self.get(file.stem) for file in self._folder.glob("job_*.json"))
        return sorted(filter(None, found), key=lambda record: record.started)

    def mark_ended(self, job_id: str) -> bool:
        """True for only one of the servers that follow a job. That one records its result."""
        try:
            self._end_mark(job_id).touch(mode=0o600, exist_ok=False)
        except FileExistsError:
            return False
        return True

    def has_ended(self, job_id: str) -> bool:
        return self._end_mark(job_id).exists()

    def has_expired(self, job_id: str) -> bool:
        return self.has_ended(job_id) and time.time() - self._end_mark(job_id).stat().st_mtime > KEPT_DAYS * 86_400

    def remove(self, job_id: str) -> None:
        (self._folder / f"{job_id}.json").unlink(missing_ok=True)
        self._end_mark(job_id).unlink(missing_ok=True)

    def _end_mark(self, job_id: str) -> Path:
        return self._folder / f"{job_id}.ended"
