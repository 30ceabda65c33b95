"""`allow` and `deny` lists of program names and command prefixes."""

from collections.abc import Sequence
from dataclasses import dataclass

from shellquay.contracts.syntax import Command, Script


@dataclass(frozen=True)
class Fence:
    allow: Sequence[str] | None = None
    """None allows everything; an empty list allows nothing."""
    deny: Sequence[str] = ()

    def __bool__(self) -> bool:
        return self.allow is not None or bool(self.deny)

    def objection(self, script: Script) -> str | None:
        """Why the script may not run, or None if it may."""
        if not self:
            return None
        if script.unreadable:
            return f"it can't be checked against the allow and deny lists: {script.unreadable[0].reason}"
        for command in script.commands:
            for entry in self.deny:
                if _starts_with(command, entry):
                    return f"{entry!r} is on the deny list"
            if self.allow is not None and not any(_starts_with(command, entry) for entry in self.allow):
                return f"{command.program!r} is not on the allow list"
        return None


def _starts_with(command: Command, entry: str) -> bool:
    program, *words = entry.split()
    return command.program == program.lower() and list(command.args[: len(words)]) == words
