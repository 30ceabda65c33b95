"""Scratch folders for tests of confinement."""

import os
import pwd
import tempfile
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def outside_temporary_folders():
    """Yield a scratch folder in the account's real home, since every confined command can write to /tmp."""
    with tempfile.TemporaryDirectory(prefix="sq-test-", dir=pwd.getpwuid(os.getuid()).pw_dir) as name:
        yield Path(name).resolve()
