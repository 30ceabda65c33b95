"""Quotes a script so that any login shell passes it to sh unchanged."""

import re

from shellquay import QuayError

# Linux limits one argument to 128 KiB, and the login shell gets the whole command as one argument.
MAX_COMMAND_BYTES = 127 * 1024
POSIX_SHELLS = {"sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"}


def for_any_shell(script: str, separator: str = " ") -> str:
    """Return a command that runs `script` in sh, and that sh, fish and csh all parse in the same way.

    They disagree about quotes, backslashes, newlines and `!` inside single quotes, so those are sent as octal
    escapes. The script is split into words, joined by `separator`, because old csh accepts only short ones.
    """
    data = script.encode(errors="surrogateescape")
    pieces = (data[start : start + 200] for start in range(0, len(data), 200))
    words = (re.sub(rb"[^ -~]|['\\!]", lambda special: b"\\0%03o" % special[0][0], piece) for piece in pieces)
    return separator.join(["""exec sh -c 'eval "$(printf %b "$@")"' sh""", *(f"'{word.decode()}'" for word in words)])


def as_input(script: str) -> bytes:
    """Return `for_any_shell` as input for a shell that is already running."""
    # A terminal truncates long lines. The leading space keeps the command out of many shells' history.
    return b" %b\n" % for_any_shell(script, " \\\n").encode()


def check_length(command: str) -> str:
    """Refuse a command that is too long. Its packet would end the connection, and every session on it."""
    if len(command.encode()) > MAX_COMMAND_BYTES:
        message = f"SSH can start a program with at most {MAX_COMMAND_BYTES // 1024} KiB of arguments."
        raise QuayError("command_too_long", message)
    return command


def quote(word: str) -> str:
    """Unlike `shlex.quote`, quote every word: zsh would expand `=ls`."""
    return "'" + word.replace("'", "'\"'\"'") + "'"
