"""The text that is sent to a shell around each command.

A frame is one line in braces, so that a line which was only partly sent doesn't run. It points the shell's stdout
and stderr at the output pipes, evaluates the command, and prints a report. Only builtins run around the command,
unless there are files to read for their secrets.
Words are escaped so that aliases don't apply, and `&&:` keeps `set -e` and ERR traps out of our own steps.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from shellquay.sessions.dialects import EXIT_HANDLER, Dialect
from shellquay.sessions.quoting import quote

_BULK_FROM_BYTES = 2000
_SAVE_STATE = b'__sq_state=$(__sq_dump ${1+"$@"})'
# Tells the user's own `exit` from an end that an error forces. In dash and ash, where no function can have this name,
# an alias does that.
_NOTE_EXIT = (
    b"case ${SHELLOPTS-} in *posix*);;*)function exit { __sq_x=$? __sq_fires=1;"
    b'case $# in 0)\\set -- "$__sq_x";;esac;\\builtin exit "$@";};__sq_filters="$__sq_filters exit";;esac;'
)


@dataclass(frozen=True, kw_only=True)
class Request:
    """A command, and what the shell is to do around it."""

    text: bytes
    marker: str
    save_state: bool = False
    list_traps: bool = False
    exit_trap: bytes | None = None
    """The session's EXIT trap. It is only in place during a command, so that a lost link can't fire it."""
    traced: bool = False
    """Whether `set -x` or a DEBUG trap would show our own steps."""
    functions: Mapping[str, str] = field(default_factory=dict)
    """The bodies of functions that last for this command."""
    read_before: bytes = b""
    """A step that reports the files from which the command may print secrets."""
    read_after: bytes = b""


def command_frame(dialect: Dialect, request: Request, nonce: bytes) -> bytes:
    """Runs a command in a shell that goes on afterwards."""
    before = b""
    if request.exit_trap is not None:
        before = b"\\trap %b EXIT;__sq_armed=yes;" % quote(EXIT_HANDLER + request.exit_trap)
        if dialect.name != "sh":
            before += _NOTE_EXIT
    after = b"\\set +x;}>/dev/null 2>&1;\\exec>/dev/null 2>&1;case $__sq_flags in *x*)\\set -x;;esac;"
    if request.save_state:
        after += b'case $__sq_strays in "")%b&&:;;esac;' % _SAVE_STATE
    if request.list_traps:
        # The listing is the body of the report on stderr: dash and zsh can't print traps in a subshell.
        printf = b"\\%b printf" % dialect.builtin.encode()
        after += b"{ %b '\\036%%s' %b;\\trap;%b '\\0';}>&%d;" % (printf, nonce, printf, dialect.err)
        after += b"\\trap %b EXIT;__sq_armed=;" % quote(EXIT_HANDLER)
    after += b"%b&&%b" % (_report(nonce, on_stderr=not request.list_traps), dialect.disarm_guard)
    return _frame(dialect, request, before, after)


def last_frame(dialect: Dialect, request: Request, nonce: bytes, next_marker: str) -> bytes:
    """Runs a command and ends the shell, as `sh -c` does. An EXIT trap that the command sets then runs."""
    after = b""
    if request.save_state:
        # Another process may print into a long report, so beside one the state goes through a file.
        after = b'case $__sq_strays in "")%b&&:;;*)__sq_on=1;\\eval "$__sq_save"&&:;;esac;' % _SAVE_STATE
    after += b'%b&&:;\\set +x;}>/dev/null 2>&1;\\exit "$__sq_status"' % _report(nonce)
    return _frame(dialect, request, b"__sq_next=%b;" % next_marker.encode(), after)


def detached_frame(dialect: Dialect, request: Request, state_file: bytes) -> bytes:
    """Like `last_frame`, for a shell that nobody listens to. Its state, before and after, goes into a file."""
    save = quote(b"(__sq_dump) >|%b" % quote(state_file))
    before = b'\\trap - USR2;__sq_save=%b;\\eval "$__sq_save"&&:;' % save
    after = b'\\eval "$__sq_save"&&:;\\set +x;}>/dev/null 2>&1;\\exit "$__sq_status"'
    return _frame(replace(dialect, has_bulk_read=False), request, before, after)


def exit_frame(trap: bytes | None, marker: str) -> bytes:
    """Ends an idle shell, and runs the session's EXIT trap."""
    if trap is None:
        return b"\\exit 0\n"
    return b"{ __sq_begin %b&&:;__sq_on=;\\trap %b EXIT;\\exec</dev/null;\\exit 0;}\n" % (marker.encode(), quote(trap))


def discard_frame(dialect: Dialect) -> bytes:
    """Ends an idle shell in a way that runs no trap or exit hook."""
    return b"\\%b kill -KILL $$\n" % dialect.builtin.encode()


def quiet_frame(dialect: Dialect, text: bytes) -> bytes:
    """Evaluates text of our own, whose output and errors go nowhere."""
    return b"{ \\%b eval %b </dev/null&&:;}\n" % (dialect.builtin.encode(), quote(text))


def state_frame(dialect: Dialect, nonce: bytes) -> bytes:
    """Reports the shell's state."""
    steps = (_SAVE_STATE, _report(nonce), dialect.disarm_guard, dialect.guard)
    return b"{ __sq_flags=$-;%b&&:;%b&&%b;}\n%b" % steps


def switch_pipes_frame(dialect: Dialect, folder: bytes) -> bytes:
    return b"\\exec %d>|%b/1 %d>|%b/2\n" % (dialect.out, quote(folder), dialect.err, quote(folder))


def read_in_bulk(text: bytes, line: bytes) -> bytes:
    """bash reads its script from a pipe a byte at a time, but this puts `text` into `__sq_text` at once."""
    return b"LC_ALL=C \\builtin read -rN %d __sq_text&&%b%b" % (len(text), line, text)


def _frame(dialect: Dialect, request: Request, before: bytes, after: bytes) -> bytes:
    in_bulk = dialect.has_bulk_read and len(request.text) > _BULK_FROM_BYTES
    source = b'"__sq_text=;$__sq_text"' if in_bulk else quote(request.text)
    to_pipes = b">&%d 2>&%d" % (dialect.out, dialect.err)
    begin = b"__sq_begin %b&&:;" % request.marker.encode()
    # Some shells undo a command's redirections before they run an EXIT trap, but those of `exec` stay.
    if not request.traced:
        begin, to_pipes = b"\\exec%b;{ %b}>/dev/null 2>&1;" % (to_pipes, begin), b""
    run = dialect.evaluate % (b"%b </dev/null %b %d>&- %d>&-" % (source, to_pipes, dialect.out, dialect.err))
    before = request.read_before + _defining(request.functions) + before
    if request.read_after:
        # Another process may print into a long report, so beside one the files are read over another channel.
        after = b'case $__sq_strays in "")%b;esac;%b' % (request.read_after, after)
    line = b'{ %b%b%b;{ __sq_end "$?" "$-"&&:;%b;}\n' % (before, begin, run, after)
    return (read_in_bulk(request.text, line) if in_bulk else line) + dialect.guard


def _defining(functions: Mapping[str, str]) -> bytes:
    """`__sq_filters` names them, so that they are removed after the command."""
    definitions = "".join(f"{name}() {{ {body}; }};" for name, body in functions.items())
    return os.fsencode(f"__sq_filters='{' '.join(functions)}';{definitions}") if functions else b""


def _report(nonce: bytes, *, on_stderr: bool = True) -> bytes:
    return b"__sq_report %b %b" % (nonce, b"''" if on_stderr else b"stdout")
