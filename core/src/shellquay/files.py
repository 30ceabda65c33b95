"""Reading and writing shellquay's own files."""

import os
import stat
import tempfile
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from shellquay.errors import QuayError


def read_toml(file: Path, *, missing_ok: bool = True) -> dict[str, Any]:
    """Parse a settings file, which may have a byte-order mark. By default a missing file counts as empty."""
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise QuayError("config_invalid", f"{file} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, tomllib.TOMLDecodeError) as error:
        if missing_ok and isinstance(error, FileNotFoundError):
            return {}
        raise QuayError("config_invalid", f"Can't read {file}: {error}") from error


def write_atomically(path: Path, data: bytes, mode: int = 0o600) -> None:
    """Replace a file's content, so that a crash leaves either the old content or the new.

    An existing file keeps its mode and owner, and a symlink stays a symlink.
    """
    path = path.resolve()
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        with suppress(FileNotFoundError):
            old, new = path.stat(), os.stat(temporary)
            mode = stat.S_IMODE(old.st_mode)
            if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
                os.chown(temporary, old.st_uid, old.st_gid)
        os.chmod(temporary, mode)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
