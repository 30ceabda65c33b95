"""The variables that a session's commands have exported, for a program that starts outside the session."""

from shellquay.regexes import regex
from shellquay.sessions.quoting import QUOTED, unquote
from shellquay.sessions.state import State, values_of

_EXPORTED = regex(rb"export |(?:declare|typeset)(?: [-+]\S+)* -\w*x")
_ARRAY = regex(rb"\w+(?: [-+]\S+)* -\w*[aA]")
# zsh prints PATH and its kin as the array that each is tied to: `export -T PATH path=( /bin /usr/bin )`.
_TIED = regex(rb"(?s)(\w+(?: [-+]\S+)* \w+) \w+=\((.*)\)")
_WORD = regex(rb"(?s)(?:%b|\S)+" % QUOTED)


def changed_exports(fresh: State, present: State, encoding: str) -> dict[str, str | None]:
    """The exported variables that differ from those of a fresh shell. None stands for one that was removed."""
    before, after = _exports(fresh, encoding), _exports(present, encoding)
    return {name: after.get(name) for name in sorted(before | after) if before.get(name) != after.get(name)}


def _exports(state: State, encoding: str) -> dict[str, str]:
    values = {}
    for entry in filter(_EXPORTED.match, state.variables):
        if tied := _TIED.fullmatch(entry):
            joined = b":".join(map(unquote, _WORD.findall(tied[2]))).decode(encoding, "surrogateescape")
            values[tied[1].split()[-1].decode()] = joined
        elif not _ARRAY.match(entry):
            values |= values_of([entry], encoding)
    return values
