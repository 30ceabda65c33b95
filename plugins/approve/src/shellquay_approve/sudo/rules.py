"""Reading the output of `sudo -ll`, to tell whether a command needs a password without running it.

This only decides when the person is asked. If sudo wants a password after all, they are asked then.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from posixpath import basename

from shellquay_approve.sudo.uses import Use


@dataclass(frozen=True)
class Rule:
    command: str
    users: str
    needs_password: bool

    def may_match(self, command: Sequence[str | None]) -> bool:
        program, _, args = self.command.partition(" ")
        if program == "ALL" or not command:
            return program == "ALL"
        if command[0] is None or program.startswith("^") or program.endswith("/"):
            return not self.needs_password
        if not fnmatchcase(basename(command[0]), basename(program)):
            return False
        words = [word for word in command[1:] if word is not None]
        if args.startswith("^") or (args and len(words) < len(command) - 1):
            return not self.needs_password
        return not args or fnmatchcase(" ".join(words), "" if args == '""' else args.replace("\\", ""))


class Rules:
    def __init__(self, listing: Sequence[str]) -> None:
        self._rules: list[Rule] = []
        users, needs_password = "", True
        for line in listing:
            name, _, value = line.strip().partition(": ")
            if line.startswith("\t"):
                self._rules.append(Rule(line.strip(), users, needs_password))
            elif name == "RunAsUsers":
                users, needs_password = value, True
            elif name == "Options":
                needs_password = "!authenticate" not in value

    @property
    def never_ask(self) -> bool:
        """Whether the last rule, which beats all others, is `(ALL) NOPASSWD: ALL`."""
        return self._rules[-1:] == [Rule("ALL", "ALL", needs_password=False)]

    def need_password(self, use: Use) -> bool:
        return next((rule.needs_password for rule in reversed(self._rules) if rule.may_match(use.command)), True)
