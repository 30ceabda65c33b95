"""File locks, which the system releases when their process ends for any reason.

These use filelock's descriptor functions. Its `FileLock` class reopens and checks its file on every acquisition, which
costs more than writing a record. filelock is imported late, because most commands load this module but take no lock.
"""

import os
import sys
from pathlib import Path


def open_folder_lock(folder: Path) -> int:
    """Open the descriptor that writers lock.

    It is the folder itself, except on Windows, which can't open one. On POSIX, a separate lock file could be deleted
    while one server has it open, and the next server would then lock a different file.
    """
    if sys.platform == "win32":
        return os.open(folder / ".lock", os.O_RDWR | os.O_CREAT, 0o600)
    return os.open(folder, os.O_RDONLY)


def try_lock(descriptor: int) -> bool:
    import filelock

    return filelock.lock_descriptor(descriptor, blocking=False)


def unlock(descriptor: int) -> None:
    import filelock

    filelock.unlock_descriptor(descriptor)
