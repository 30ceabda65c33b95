"""The limit on open files. A Mac's default of 256 is reached with about 80 local shells."""

import os
import sys
from contextlib import suppress

from shellquay.errors import QuayError

# Ending a command takes a further channel, and recording its result a file.
_RESERVE = 32
# macOS refuses more than this, whatever its hard limit says.
_WANTED = (65_536, 10_240)

_original: int | None = None


def raise_descriptor_limit() -> None:
    global _original
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _WANTED:
        wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if _original is None and 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                _original = soft


def original_descriptor_limit() -> int | None:
    """The soft limit that the server started with, if it has raised it. Commands are to get this one."""
    return _original


def require_descriptors(spare: int = _RESERVE) -> None:
    """Refuse a further shell while there is still room to end the running ones."""
    if sys.platform == "win32":
        return
    import resource

    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _WANTED[-1] and len(os.listdir("/dev/fd")) + spare > soft:
        raise QuayError(
            "session_limit_exceeded",
            f"The server is near its limit of {soft} open files. End some jobs or sessions, or have the operator "
            "raise the hard limit (ulimit -Hn).",
        )
