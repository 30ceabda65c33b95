"""Telling a person's process from one that an agent's command started."""

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from shellquay.errors import QuayError
from shellquay.sessions.marker import COMMAND_MARKER

if TYPE_CHECKING:
    import psutil


def refuse_agents(action: str, pid: int | None = None) -> str:
    """Return the user of this process, or of `pid`, unless one of a server's shells started it.

    Call this before anything that would let an agent's command bypass the policy.
    """
    import psutil

    try:
        caller = psutil.Process(pid)
        if not (_started_by_server(caller) or (pid is None and COMMAND_MARKER in os.environ)):
            return caller.username()
    except psutil.Error as error:
        message = f"This process may not {action}, because its origin can't be checked: {error}"
        raise QuayError("command_denied", message) from error
    raise QuayError(
        "command_denied", f"A command that shellquay started can't {action}. Run this in your own terminal."
    )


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
