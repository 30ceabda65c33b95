"""Which findings a list of command prefixes accounts for. It matches as strictly as `allow`."""

from collections.abc import Sequence
from itertools import chain

from shellquay.contracts.actions import CommandAction
from shellquay.contracts.grading import Finding, Grade
from shellquay.contracts.syntax import Command
from shellquay.pipeline.fence import certainly_is, split_entries


class Coverage:
    def __init__(self, entries: Sequence[str], action: CommandAction) -> None:
        self._entries = split_entries(entries)
        self._functions = action.shell_state().functions if action.shell_state else frozenset()
        self._by_excerpt: dict[str, list[Command]] = {}
        self._wrapped: dict[tuple[str, ...], list[tuple[list[str], list[str]]]] = {}
        """For each chain of wrappers, the entries that a wrapper matched, each with the words that are left."""
        self._matched: dict[int, list[str] | None] = {}
        for command in action.script.commands:
            self._by_excerpt.setdefault(_excerpt(command), []).append(command)
            self._matched[id(command)] = self._match(command)

    def entry_for(self, command: Command) -> str | None:
        entry = self._matched[id(command)]
        return " ".join(entry) if entry else None

    def entries_for(self, finding: Finding) -> list[str] | None:
        """The entries that match all the commands which a finding is about. None if that doesn't account for it.

        A finding about a redirection, or about no part in particular, is about no command.
        """
        if finding.refusal or finding.catastrophic or finding.always_asks or finding.grade == Grade.OPAQUE:
            return None
        parts = [self._by_excerpt.get(each, []) if each else [] for each in (finding.excerpt, *finding.other_excerpts)]
        commands = list(chain.from_iterable(parts))
        # What is only known at run time might be what a catastrophic rule is there for.
        if finding.grade == Grade.DESTRUCTIVE and finding.places is None and any(each.computed for each in commands):
            return None
        entries = [entry for command in commands if (entry := self.entry_for(command))]
        return list(dict.fromkeys(entries)) if all(parts) and len(entries) == len(commands) else None

    def _match(self, command: Command) -> list[str] | None:
        """`sudo systemctl reload` is an entry for that `sudo`, and for the `systemctl` which it runs."""
        if command.program in self._functions:
            return None
        candidates = [(entry, entry) for entry in self._entries]
        for entry, rest in self._wrapped.get(command.wrappers, ()):
            candidates += [(entry, rest[start:]) for start in range(len(rest))]
        matches = [(entry, words[1:]) for entry, words in candidates if certainly_is(command, words)]
        self._wrapped[(*command.wrappers, command.program)] = matches
        return matches[0][0] if matches else None


def _excerpt(command: Command) -> str:
    """How findings quote a command. One in a script is quoted after the script's name."""
    return f"{command.file.rpartition('/')[2]}: {command.text}" if command.file else command.text
