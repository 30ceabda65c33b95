"""`shellquay doctor` checks for the audit log."""

import os
import shlex
import shutil
import tempfile
from contextlib import suppress

from shellquay import Config, Health
from shellquay_audit.files import LogFiles
from shellquay_audit.readers import Readers
from shellquay_audit.settings import AuditSettings
from shellquay_audit.verify import verify

SUBJECT = "audit log"
LOW_SPACE_BYTES = 100 * 2**20


async def check(files: LogFiles) -> list[Health]:
    try:
        return await _check(files)
    except OSError as error:
        advice = f"Make {files.folder} a folder that you own and can write to, on a disk with free space."
        return [Health(SUBJECT, "failed", f"It can't be used, so nothing can run: {error}.", advice)]


async def check_retention(config: Config) -> list[Health]:
    files, keep = LogFiles(config.home), config.settings.section(AuditSettings).audit_keep_files
    readers, found = Readers(files), []
    with suppress(OSError):  # `check` reports a folder that can't be read.
        surplus = files.numbers()[:-keep]
        for name, needed in readers.oldest_needed().items():
            if held := sum(number >= needed for number in surplus):
                message = f"It has {held} more files than audit_keep_files allows, because {name} has not read them."
                advice = f"Get that destination working. If it is no longer used, delete {readers.path(name)}."
                found.append(Health(SUBJECT, "warning", message, advice))
    return found


async def _check(files: LogFiles) -> list[Health]:
    numbers = files.numbers()
    folder = files.folder if files.folder.exists() else files.folder.parent
    with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
        probe.write(b"\n")
    if numbers:
        open(files.path(numbers[-1]), "ab").close()

    found = []
    if (free := shutil.disk_usage(folder).free) < LOW_SPACE_BYTES:
        message = f"Its disk has {free // 2**20} MB left. When it is full, nothing can run."
        found.append(Health(SUBJECT, "warning", message, "Free some space, or set audit_keep_files."))
    if os.name == "posix" and any(path.stat().st_mode & 0o077 for path in map(files.path, numbers)):
        advice = f"Run: chmod -R go= {shlex.quote(str(files.folder))}"
        found.append(Health(SUBJECT, "warning", "Its files are open to other users.", advice))
    if not numbers:
        return found or [Health(SUBJECT, "ok", f"Nothing is recorded yet. The log will be in {files.folder}.")]

    # Verify only the two newest files, because the whole log can be gigabytes.
    if problems := (await verify(files, numbers[-2:][0])).problems:
        advice = f"Run `shellquay audit verify` and find the cause. To start a new log, move {files.folder} away."
        found.append(Health(SUBJECT, "failed", f"The chain is broken: {problems[0]}", advice))
    megabytes = sum(map(files.size, numbers)) / 2**20
    return found or [Health(SUBJECT, "ok", f"{megabytes:.1f} MB in {files.folder}; the newest files are intact.")]
