"""Linux's Landlock, for writes only.

This file is also a program, so it imports little: `landlock.py [ACCESS INODE PATH]... -- PROGRAM [ARGUMENT]...`.
"""

import ctypes
import os
import struct
import sys

WRITE_FILE = 1 << 1
REMOVE_FOLDER = 1 << 4
REMOVE_FILE = 1 << 5
_MAKE_DEVICE = 1 << 6 | 1 << 11
_REFER = 1 << 13
_TRUNCATE = 1 << 14
CREATE = 1 << 7 | 1 << 8 | 1 << 9 | 1 << 10 | 1 << 12 | _REFER
"""Adding folders, empty files, sockets, FIFOs and symlinks, and moving things in."""
EVERYTHING = WRITE_FILE | REMOVE_FOLDER | REMOVE_FILE | CREATE | _MAKE_DEVICE | _TRUNCATE

# These numbers are the same on every architecture but Alpha and MIPS.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_SET_NO_NEW_PRIVS = 38

Rule = tuple[int, int, str]
"""The access, and the inode and real path of the file or folder that it is allowed in."""

_libc = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None


def version() -> int:
    """The kernel's Landlock ABI, or 0 where there is none."""
    try:
        return _call("syscall", _CREATE_RULESET, 0, 0, _ASK_VERSION) if _libc else 0
    except OSError:
        return 0


def restrict_thread(rules: "list[Rule]") -> None:
    """Refuse all other writes by this thread, and by the processes that it starts. That can't be lifted."""
    handled = EVERYTHING if version() >= 3 else EVERYTHING & ~_TRUNCATE
    ruleset = _call("syscall", _CREATE_RULESET, struct.pack("=Q", handled), 8, 0)
    try:
        for access, inode, path in rules:
            _allow(ruleset, access & handled, inode, path)
        _call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _allow(ruleset: int, access: int, inode: int, path: str) -> None:
    """A path that is gone, or that now leads to something else, gets no rule."""
    try:
        place = os.open(path, os.O_PATH)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return
    try:
        if os.fstat(place).st_ino == inode:
            access &= EVERYTHING if os.path.isdir(place) else WRITE_FILE | _TRUNCATE
            _call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", access, place), 0)
    finally:
        os.close(place)


def _call(function: str, *arguments: int | bytes) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc, function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock failed: {os.strerror(ctypes.get_errno())}")
    return result


def _launch(words: list[str]) -> None:
    import signal

    end = words.index("--")
    restrict_thread([(int(words[at]), int(words[at + 1]), words[at + 2]) for at in range(0, end, 3)])
    # Python ignores these signals, and may have added a locale variable. The program must inherit neither.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    with open("/proc/self/environ", "rb") as file:
        environment = dict(entry.split(b"=", 1) for entry in file.read().split(b"\0") if entry.find(b"=") > 0)
    os.execvpe(words[end + 1], words[end + 1 :], environment)


if __name__ == "__main__":
    _launch(sys.argv[1:])
