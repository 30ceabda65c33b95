"""What a command may do to its shell, told from its text. This decides what is saved, never what is allowed."""

import re
from collections.abc import Collection, Iterator

from shellquay.regexes import regex
from shellquay.sessions.scripts import BASH, POSIX, Dialect, quote

_LONG_COMMAND = 4096
_MAX_BRACES = 64
_STATEFUL = regex(
    r"\.|(?:un)?alias|autoload|cd|chdir|coproc|declare|emulate|enable|eval|exec|export|float|for|(?:un)?function|getopts"
    r"|integer|let|local|mapfile|popd|print|pushd|read(?:array|only)?|select|(?:un)?set(?:opt)?|shift|shopt|source|trap"
    r"|typeset|ulimit|umask"
)
_ASSIGNS = regex(r"(?<![\w./-])\w++(?:\[[^]\n]{0,99}\])?[+:]?=|\(\s*\)|\(\(|\$\[|\}[<>]|printf\s+-v|wait\s+-")
_PROGRAM = regex(
    r"(?:^|[;&|(){\n])(?:[ \t]*+(?:if|then|elif|else|while|until|do|time|command|builtin|!|-\w+)(?=\s))*+"
    r"[ \t]*+([^\s;&|(){]++)"
)
_PLAIN_NAME = regex(r"[\w./+:,@%~#}\[-]+")
_QUOTING = str.maketrans("", "", "'\"\\")
_DEFINITION = regex(r"(?<![\w.$-])(\w++)[ \t]*+\([ \t]*+\)\s*+[{(]")
_UNSAVED = {
    "resource limits": regex(r"\bulimit\s+-\w+\s+\w"),
    "the folder stack": regex(r"\bpushd\s"),
    "descriptors opened with exec": regex(r"\bexec\s+(?:[3-9]|\d\d|\{\w+\})[<>]"),
}
_SOURCED = "any functions from sourced files or eval"
_SOURCES = regex(r"(?:^|[;&|{\n]|\bthen|\bdo)[ \t]*+(?:\.|source|eval)\s")


class Effects:
    """Follows a session's commands, for the parts of its state that the shell can't print."""

    def __init__(self) -> None:
        self.unsaved: set[str] = set()
        """What a new shell will lack."""
        self._definitions: dict[str, tuple[str, int] | None] = {}

    def may_change_state(self, command: str, callable_names: Collection[str]) -> bool:
        """Errs toward yes. Saving the state costs a fork, which most commands are spared."""
        if len(command) > _LONG_COMMAND or _SOURCED in self.unsaved:
            return True
        text = command.translate(_QUOTING)
        return bool(_ASSIGNS.search(text)) or any(
            name in callable_names
            or name in self._definitions
            or _STATEFUL.fullmatch(name)
            or not _PLAIN_NAME.fullmatch(name)
            for name in _PROGRAM.findall(text.replace(">&", ">"))
        )

    def note(self, command: str, dialect: Dialect, *, completed: bool) -> None:
        self.unsaved.update(what for what, pattern in _UNSAVED.items() if pattern.search(command))
        if dialect is not BASH and re.search(r"\btrap\s", command):
            self.unsaved.add("traps")
        if dialect is not POSIX:
            return
        if _SOURCES.search(command):
            self.unsaved.add(_SOURCED)
        # In a heredoc, it is most likely a script that is being written.
        for match in _DEFINITION.finditer(command.partition("<<")[0]):
            self._definitions[match[1]] = (command, match.start()) if completed else None
        if "<<" in command and _DEFINITION.search(command.partition("<<")[2]):
            self.unsaved.add("any functions defined after a heredoc")
        for names in re.findall(r"\bunset\s+-f([ \t\w]+)", command):
            for name in names.split():
                self._definitions.pop(name, None)

    def may_hide_globals(self, command: str, dialect: Dialect) -> bool:
        """Whether a state saved in mid-command may hold local variables. Other shells know by themselves."""
        texts = [command, *(definition[0] if definition else "local" for definition in self._definitions.values())]
        return dialect is POSIX and (_SOURCED in self.unsaved or any("local" in text for text in texts))

    def copy(self) -> "Effects":
        other = Effects()
        other.unsaved, other._definitions = set(self.unsaved), dict(self._definitions)
        return other

    def redefining(self) -> Iterator[bytes]:
        """Texts that define the functions again, since dash and ash can't print them.

        A definition counts where the text before it is complete, so that it was not conditional. The shell finds
        its end: the shortest text that closes with a brace and parses. Each failure is added to `__sq_lost`.
        """
        for name, definition in self._definitions.items():
            lost = f'__sq_lost="${{__sq_lost-}} {name}"'.encode()
            if definition is None:
                yield lost
                continue
            command, start = definition
            before, rest = command[:start], command[start:]
            ends = [match.end() for match in re.finditer(r"\}", rest)][:_MAX_BRACES]
            if rest.partition(")")[2].lstrip()[0] != "{" or not ends:
                yield lost
                continue
            tries = [
                b"if command eval %b; then %b; el"
                % (quote(rest[:end].encode()), b":" if _ends_here(rest, end) else lost)
                for end in ends
            ]
            complete = b"(command eval %b)" % quote(f"set -n\n{before}".encode())
            yield b"if ! %b; then %b; el%bse %b; fi" % (complete, lost, b"".join(tries), lost)

    def forget(self, lost_functions: Collection[str]) -> None:
        """A new shell has taken over."""
        self.unsaved.clear()
        for name in lost_functions:
            self._definitions.pop(name, None)


def _ends_here(text: str, end: int) -> bool:
    """Whether no redirection follows the closing brace."""
    return text[end:].lstrip(" \t")[:1] in ("", ";", "\n", "#")
