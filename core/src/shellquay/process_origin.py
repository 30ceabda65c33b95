"""Telling a person's process from one that an agent's command started."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from shellquay.errors import QuayError
from shellquay.sessions.marker import COMMAND_MARKER
from shellquay.settings import home_folder

if TYPE_CHECKING:
    import psutil


def refuse_agents(action: str, pid: int | None = None) -> str:
    """Return the user of this process, or of `pid`, unless one of a server's shells started it or it is confined.

    Call this before anything that would let an agent's command bypass the policy.
    """
    import psutil

    try:
        caller = psutil.Process(pid)
        if _started_by_server(caller) or (pid is None and COMMAND_MARKER in os.environ):
            who = "A command that shellquay started"
        elif _is_confined(pid):
            who = "A confined process (one with NoNewPrivs)"
        else:
            return caller.username()
    except (psutil.Error, OSError) as error:
        message = f"This process may not {action}, because its origin can't be checked: {error}"
        raise QuayError("command_denied", message) from error
    raise QuayError("command_denied", f"{who} can't {action}. Run this in your own terminal.")


def _is_confined(pid: int | None) -> bool:
    """Confinement sets a flag that no descendant can drop. Some containers set it for everyone, so it isn't enough."""
    if pid is not None:
        return _cannot_gain_privileges(pid) and not _cannot_gain_privileges(os.getpid())
    if _cannot_gain_privileges(os.getpid()):
        try:
            TemporaryFile(dir=home_folder()).close()
        except OSError as error:
            return isinstance(error, PermissionError)
    return False


def _cannot_gain_privileges(pid: int) -> bool:
    if sys.platform != "linux":
        return False
    return b"\nNoNewPrivs:\t1" in Path(f"/proc/{pid}/status").read_bytes()


def _started_by_server(caller: "psutil.Process") -> bool:
    """Follow parents, since the marker can be unset, and session leaders, since an orphan has no parent."""
    import psutil

    seen = {0, caller.pid}
    waiting = [caller]
    while waiting:
        process = waiting.pop()
        # Other users' processes, such as sshd, can't be read.
        with suppress(psutil.Error):
            if COMMAND_MARKER in process.environ():
                return True
        if sys.platform == "win32":
            break  # There, our own launcher is a parent that looks like a server.
        with suppress(psutil.Error):
            if process is not caller and _is_shellquay(process.cmdline()):
                return True
        for pid in _parent_and_session_leader(process) - seen:
            seen.add(pid)
            with suppress(psutil.Error):
                waiting.append(psutil.Process(pid))
    return False


def _parent_and_session_leader(process: "psutil.Process") -> set[int]:
    import psutil

    found = set()
    with suppress(psutil.Error, OSError):
        found.add(process.ppid())
        found.add(os.getsid(process.pid))
    return found


def _is_shellquay(argv: list[str]) -> bool:
    """Whether it is Python running our script or module. `uvx shellquay` and `sudo shellquay` are not."""
    names = [os.path.basename(word).lower() for word in argv if not word.startswith("-")]
    return names[1:2] == ["shellquay"] and names[0].startswith("python")
