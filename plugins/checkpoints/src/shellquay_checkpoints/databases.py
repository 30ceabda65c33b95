"""Recognizes databases that are in use. Replacing their files would corrupt them. This module does no I/O."""

import re
from collections.abc import Collection

from shellquay_checkpoints.paths import ROOT, parent

_DATABASE = re.compile(r"\.(db|db3|sqlite3?|duckdb|mdb|rdb|aof|realm)$", re.IGNORECASE)
# SQLite and DuckDB have these beside a database only while it is open, or after a crash.
_COMPANIONS = ("-wal", "-shm", "-journal", ".wal")
# A server has one of these files open in its data folder.
_OPEN_IN_DATA_FOLDER = ("ibdata1", "mongod.lock", "WiredTiger.lock", "LOCK")


def live_databases(existing: Collection[str], opened: Collection[str]) -> dict[str, str]:
    """Return the files and folders of the databases in use, each with the path that names its database."""
    files = {path for path in opened if _DATABASE.search(path)}
    folders = {parent(path) for path in opened if path.rpartition("/")[2] in _OPEN_IN_DATA_FOLDER}
    for path in existing:
        if path.endswith(_COMPANIONS):
            files.update(main for suffix in _COMPANIONS if (main := path.removesuffix(suffix)) != path)
        elif path.endswith("/postmaster.pid"):
            folders.add(parent(path))
    live = {path + suffix: path for path in files if path in existing for suffix in ("", *_COMPANIONS)}
    return live | {folder: folder for folder in folders - {ROOT}}
