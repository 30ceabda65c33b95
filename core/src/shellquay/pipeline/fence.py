"""`allow` and `deny` lists of program names and command prefixes.

Doubt counts against a command both ways: `deny` catches whatever could be the entry, and `allow` passes
only what certainly is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from shellquay.contracts.syntax import Command, Script
from shellquay.text import shorten

_LONGEST_GLOB = 200


@dataclass(frozen=True)
class Fence:
    allow: Sequence[str] | None = None
    """None allows everything; an empty list allows nothing."""
    deny: Sequence[str] = ()
    source: str = ""
    """The settings file or variable that the lists come from."""
    binding: bool = False
    """Whether it is an organisation's, so that no user may let pass what can't be checked against it."""

    def __bool__(self) -> bool:
        return self.allow is not None or bool(self.deny)

    def objection(self, script: Script) -> str | None:
        """Why the script may not run, or None if it may. A user's `deny` list passes what can't be read."""
        if not self:
            return None
        owner = f" in {self.source}" if self.binding else ""
        if script.unreadable and (self.allow is not None or self.binding):
            kind = "deny" if self.allow is None else "allow"
            return f"it can't be checked against the {kind} list{owner}: {script.unreadable[0].reason}"
        denied: dict[str, list[list[str]]] = {}
        for words in split_entries(self.deny):
            denied.setdefault(words[0].rpartition("/")[2].lower(), []).append(words)
        allowed = split_entries(self.allow or ())
        for command in script.commands:
            if command.file and command.computed:
                continue  # In a script, only a definite match counts.
            for words in denied.get(command.program, ()):
                if _could_be(command, words[1:]):
                    return f"{' '.join(words)!r} is on the deny list{owner}"
            if self.allow is not None and not any(certainly_is(command, words) for words in allowed):
                shown = " ".join([command.path or command.program, *command.args[:4]])
                return f"{shorten(shown, 80)!r} is not on the allow list{owner}"
        return None


def split_entries(entries: Sequence[str]) -> list[list[str]]:
    return [words for entry in entries if (words := entry.split())]


def certainly_is(command: Command, entry: list[str]) -> bool:
    program, *words = entry
    if command.path:
        named = program == command.path
    elif "/" in program:
        # The parser leaves `path` empty for the system's folders, so the text tells `/bin/ls` from `ls`.
        named = program.endswith(f"/{command.program}") and program in command.text.split()
    else:
        named = program.lower() == command.program
    literal = command.computed.isdisjoint(range(len(words)))
    return named and literal and list(command.args[: len(words)]) == words


def _could_be(command: Command, words: list[str]) -> bool:
    """Whether the entry's operands could lead the command's own, with its options anywhere."""
    options = [word for word in words if _is_option(word)]
    operands = [word.lower() for word in words if not _is_option(word)]
    if not command.computed and not all(_has_option(command.args, option) for option in options):
        return False
    if options:
        # One of the entry's operands may be an option's value, which can stand anywhere.
        given = {part for arg in command.args for part in _values(arg.lower())}
        if given.issuperset(operands):
            return True
    return _could_lead(command, operands)


def _could_lead(command: Command, operands: list[str]) -> bool:
    matched = {0}  # how many of the operands each reading of the arguments so far has met
    may_be_value = False
    for index, arg in enumerate(command.args):
        if len(operands) in matched or not matched:
            break
        if index in command.computed:
            return True  # it can expand to any number of words
        if _is_option(arg) or arg.startswith("+"):
            may_be_value = "=" not in arg
            continue
        advanced = {count + 1 for count in matched if _names(arg.lower(), operands[count])}
        matched = advanced | matched if may_be_value else advanced
        may_be_value = False
    return len(operands) in matched


def _is_option(word: str) -> bool:
    return word.startswith("-") and word != "-"


def _values(arg: str) -> tuple[str, ...]:
    return (arg.partition("=")[2], arg[2:]) if _is_option(arg) else (arg,)


def _names(arg: str, operand: str) -> bool:
    return arg == operand or (len(arg) <= _LONGEST_GLOB and fnmatchcase(operand, arg))


def _has_option(args: Sequence[str], option: str) -> bool:
    """Whether the arguments give the option: whole, abbreviated, or as letters in any clusters."""
    name, _, value = option.partition("=")
    if value and not any(value in _values(arg) for arg in args):
        return False
    given = [arg.partition("=")[0] for arg in args if _is_option(arg)]
    if name.startswith("--"):
        return any(len(each) > 2 and name.startswith(each) for each in given)
    return set(name) <= {letter for each in given if not each.startswith("--") for letter in each}
