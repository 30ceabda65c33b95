"""A shell's state as it printed it, and the text that brings a new shell to the same state."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from shellquay.regexes import regex
from shellquay.sessions.dialects import SECTION, WORD, Dialect
from shellquay.sessions.marker import COMMAND_MARKER
from shellquay.sessions.quoting import QUOTED, quote, unquote

_ENTRY = regex(rb"""(?:[^\n'"\\$]++|%b|\$)++""" % QUOTED, re.DOTALL)
_VARIABLE = regex(rb"(?:(?:declare|typeset|export|readonly)(?: [-+]\S+| \d+)* )?([A-Za-z_]\w*)(?:=|$| \w+=)")
_FUNCTION = regex(rb"^(\S+) \(\) \{?$", re.MULTILINE)
# What a shell sets by itself.
_VOLATILE = regex(
    rf"_|__sq_\w+|{COMMAND_MARKER}|BASH(?:OPTS|PID|_(?!ENV$|XTRACEFD$)\w+)?|COMP_WORDBREAKS|DIRSTACK|EPOCH\w+|E?UID"
    r"|FUNCNAME|GROUPS|HISTCMD|LINENO|PIPESTATUS|PPID|PWD|S?RANDOM|SECONDS|SHELLOPTS|SHLVL|TTY|ZSH_\w+|signals".encode()
)


@dataclass(frozen=True)
class State:
    flags: bytes
    cwd: bytes
    umask: bytes
    limits: bytes
    words: bytes
    aliases: bytes
    folder_stack: bytes
    options: bytes
    functions: bytes
    declarations: bytes

    @classmethod
    def parse(cls, dump: bytes) -> State | None:
        """None if the dump is not whole."""
        *sections, end = dump.split(SECTION)
        return cls(*sections) if end == b"end" and len(sections) == 10 else None

    @cached_property
    def variables(self) -> frozenset[bytes]:
        """One declaration each, or in some shells one more for each attribute."""
        return entries_in(self.declarations)

    @property
    def callable_names(self) -> frozenset[str]:
        return _callable_names(self.functions, self.aliases)

    def values_not_in(self, other: State | None, encoding: str) -> dict[str, str]:
        """The variables that are new or changed."""
        return values_of(self.variables - other.variables if other else self.variables, encoding)

    def differences(self, restored: State) -> list[str]:
        """What the restored shell lacks: variables and functions by name, and then other things."""
        names = {name.decode() for name, _, _ in _named(self.variables - restored.variables)}
        others = {"resource limits": self.limits != restored.limits, "the folder stack": self.folder_stack}
        return [*sorted(names | (self.callable_names - restored.callable_names)), *filter(others.get, others)]

    def restoring(self, fresh: State, dialect: Dialect) -> Iterator[bytes]:
        """Texts to evaluate, one by one, in a shell whose state is `fresh`. Options come last, after `functions`."""
        # Entering the folder has changed OLDPWD since `fresh` was printed.
        settled = {entry for name, entry, _ in _named(fresh.variables & self.variables) if name != b"OLDPWD"}
        stale = {name for name, _, _ in _named(fresh.variables - settled)}
        yield b"unset OLDPWD " + b" ".join(sorted(stale))
        yield b"umask " + self.umask
        yield b"set -- " + b" ".join(map(quote, self.words.split(WORD)[:-1]))
        # Where attributes are separate entries, `readonly` must follow the value, and sorts after it.
        entries = sorted(self.variables - settled, key=lambda entry: entry.startswith(b"readonly "))
        for _, entry, _ in _named(entries):
            yield re.sub(b"\x01([\x01\x7f])", rb"\1", entry) if dialect.marks_control_bytes else entry
        if dialect.name == "zsh":  # Its `cd -` doesn't go by the variable.
            yield b'__sq_x=$PWD; [[ -d ${OLDPWD-} && -d $PWD ]] && cd -q "$OLDPWD" && cd -q "$__sq_x"'
        if dialect.name == "bash":
            yield b"shopt -s extglob"
        yield self.functions

    def restoring_options(self, fresh: State, dialect: Dialect) -> Iterator[bytes]:
        aliases = _ENTRY.findall(self.aliases)
        yield b"\n".join(b"\\alias " + alias.removeprefix(b"alias ") for alias in aliases)
        # extglob was switched on for `functions`, so it is set either way.
        usual = {option for option in fresh.options.splitlines() if b"extglob" not in option}
        prefix = b"\\setopt " if dialect.name == "zsh" else b"\\"
        yield from (prefix + option for option in self.options.splitlines() if option not in usual)
        if b"e" in self.flags:
            yield b"\\set -e"  # bash hides this option from the subshell that prints the others.


def entries_in(declarations: bytes) -> frozenset[bytes]:
    return frozenset(_ENTRY.findall(declarations))


def values_of(entries: Iterable[bytes], encoding: str) -> dict[str, str]:
    return {
        name.decode(): unquote(value).decode(encoding, "surrogateescape") for name, _, value in _named(entries) if value
    }


def _named(entries: Iterable[bytes]) -> Iterator[tuple[bytes, bytes, bytes]]:
    """The name, entry and quoted value of each variable that is the user's."""
    for entry in entries:
        if (match := _VARIABLE.match(entry)) and not _VOLATILE.fullmatch(match[1]):
            yield match[1], entry, entry[match.end() :]


@lru_cache(maxsize=64)
def _callable_names(functions: bytes, aliases: bytes) -> frozenset[str]:
    alias_names = [alias.removeprefix(b"alias ").partition(b"=")[0] for alias in _ENTRY.findall(aliases)]
    names = [*_FUNCTION.findall(functions), *(name for name in alias_names if name != b"exit")]  # That one is ours.
    return frozenset(name.decode(errors="replace") for name in names if not name.startswith(b"__sq_"))
