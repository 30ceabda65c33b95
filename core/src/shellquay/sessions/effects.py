"""What a command may do to its shell, from the parser's description. This never decides what is allowed.

Where there is no description, because no parser is installed or the text didn't parse, the command may do anything.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from shellquay.contracts.syntax import Script, Structure
from shellquay.sessions.dialects import Dialect
from shellquay.sessions.quoting import quote

# An empty name is one that is only known at run time.
_RUNS_OTHER_CODE = frozenset(["", ".", "eval", "source"])
_CHANGES_STATE = re.compile(
    r"(?:un)?alias|autoload|cd|chdir|coproc|declare|emulate|enable|exec|export|float|getopts|integer|let|local|mapfile"
    r"|popd|print|pushd|read(?:array|only)?|(?:un)?set(?:opt)?|shift|shopt|trap|typeset|ulimit|umask|unfunction"
)
_DETACHES = frozenset(["disown", "nohup", "setsid"])
_SOURCED_FUNCTIONS = "any functions from sourced files or eval"
_UNPARSED_FUNCTIONS = "any functions from commands that could not be parsed"


@dataclass(frozen=True)
class Effects:
    changes_state: bool = True
    """Saving the state costs a fork, which most commands don't need."""
    sets_traps: bool = True
    substitutes: bool = True
    calls_exit: bool = False
    detaches: bool = False
    writes_to_process: bool = False

    @classmethod
    def of(cls, script: Script, functions: Collection[str] | None) -> Effects:
        """`functions` are the shell's functions and aliases; None if they are not all known."""
        if (structure := script.structure) is None:
            text = script.source.text
            return cls(
                calls_exit="exit" in text,
                detaches=any(name in text for name in _DETACHES),
                writes_to_process=">(" in text,
            )
        programs = {call[0] for call in structure.calls}
        indirect = functions is None or not programs.isdisjoint([*_RUNS_OTHER_CODE, *functions])
        return cls(
            changes_state=indirect or _changes_state(structure),
            sets_traps=indirect or "trap" in programs,
            substitutes=indirect or structure.substitutes,
            calls_exit="exit" in programs,
            detaches=any(word.rpartition("/")[2] in _DETACHES for call in structure.calls for word in call),
            writes_to_process=structure.writes_to_process,
        )


class UnprintableState:
    """Follows a session's commands, for the parts of its state that the shell can't print."""

    def __init__(self) -> None:
        self.unsaved: set[str] = set()
        """What a new shell will lack."""
        self._definitions: dict[str, str | None] = {}
        """The source of each function in dash and ash; None where it can't be repeated."""

    @property
    def functions(self) -> Collection[str] | None:
        """None if there may be more than are known."""
        return self._definitions if self.unsaved.isdisjoint([_SOURCED_FUNCTIONS, _UNPARSED_FUNCTIONS]) else None

    def note(self, script: Script, dialect: Dialect, *, completed: bool) -> None:
        structure, text = script.structure, script.source.text
        if structure.opens_descriptors if structure else re.search(r"exec\s+[\d{]", text):
            self.unsaved.add("descriptors opened with exec")
        if dialect.name != "sh":
            return
        if structure is None:
            self.unsaved.add(_UNPARSED_FUNCTIONS)
            return
        self._definitions |= {each.name: each.text if completed else None for each in structure.functions}
        for call in structure.calls:
            if call[0] and call[0] in _RUNS_OTHER_CODE:
                self.unsaved.add(_SOURCED_FUNCTIONS)
            for name in call[2:] if call[:2] == ("unset", "-f") else ():
                self._definitions.pop(name, None)

    def may_hide_globals(self, script: Script, dialect: Dialect) -> bool:
        """Whether a state saved in mid-command may hold local variables. bash and zsh can tell by themselves."""
        texts = [script.source.text, *(text or "local" for text in self._definitions.values())]
        return dialect.name == "sh" and (_SOURCED_FUNCTIONS in self.unsaved or any("local" in text for text in texts))

    def copy(self) -> UnprintableState:
        other = UnprintableState()
        other.unsaved, other._definitions = set(self.unsaved), dict(self._definitions)
        return other

    def redefining(self, encoding: str) -> Iterator[bytes]:
        """Texts that define the functions again. Each that fails is added to `__sq_lost`."""
        for name, text in self._definitions.items():
            define = b"command eval %b" % quote(text.encode(encoding)) if text else b"false"
            yield b'%b || __sq_lost="${__sq_lost-} "%b' % (define, quote(name.encode(encoding)))

    def forget(self, lost_functions: Collection[str]) -> None:
        """A new shell has taken over."""
        self.unsaved.clear()
        for name in lost_functions:
            self._definitions.pop(name, None)


def _changes_state(structure: Structure) -> bool:
    if structure.sets_variables or structure.functions:
        return True
    return any(
        _CHANGES_STATE.fullmatch(program)
        or (program in ("printf", "wait") and any(word[:1] in "-" for word in words[:1]))
        for program, *words in structure.calls
    )
