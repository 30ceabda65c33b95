"""Which findings a list of command prefixes accounts for. It matches as strictly as `allow`."""

from collections.abc import Callable, Sequence
from itertools import chain

from shellquay.contracts.actions import CommandAction
from shellquay.contracts.grading import Finding, Grade, Verdict
from shellquay.contracts.syntax import Command
from shellquay.pipeline.fence import certainly_is, split_entries

GradeCommand = Callable[[CommandAction], CommandAction]


class Coverage:
    def __init__(self, entries: Sequence[str], action: CommandAction, grade: GradeCommand) -> None:
        self._action = action
        self._grade = grade
        self._verdicts: dict[str, Verdict] = {}
        self._entries = split_entries(entries)
        self._functions = action.shell_state().functions if action.shell_state else frozenset()
        self._by_excerpt: dict[str, list[Command]] = {}
        self._wrapped: dict[tuple[str, ...], list[tuple[list[str], list[str]]]] = {}
        """For each chain of wrappers, the entries that a wrapper matched, each with the words that are left."""
        self._matched: dict[int, list[str] | None] = {}
        self._extended: set[int] = set()
        """The commands that have more arguments than their entries."""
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
        if not all(parts) or len(entries) < len(commands):
            return None
        if finding.grade > Grade.ORDINARY and not all(self._is_listed_risk(finding, part) for part in parts):
            return None
        return list(dict.fromkeys(entries))

    def _is_listed_risk(self, finding: Finding, commands: list[Command]) -> bool:
        """The operator has vouched for an entry's own words, and not for a risk that further arguments bring."""
        if finding.files_only and self._extended.isdisjoint(map(id, commands)):
            return True  # Inspection found it, which the entry alone doesn't get.
        own = (each for entry in filter(None, map(self.entry_for, commands)) for each in self._verdict(entry).findings)
        return any((each.rule, each.reason) == (finding.rule, finding.reason) for each in own)

    def _verdict(self, entry: str) -> Verdict:
        if entry not in self._verdicts:
            self._verdicts[entry] = self._grade(CommandAction(self._action.host, entry, cwd=self._action.cwd)).verdict
        return self._verdicts[entry]

    def _match(self, command: Command) -> list[str] | None:
        """`sudo systemctl reload` is an entry for that `sudo`, and for the `systemctl` which it runs."""
        if command.program in self._functions:
            return None
        candidates = [(entry, entry) for entry in self._entries]
        for entry, rest in self._wrapped.get(command.wrappers, ()):
            candidates += [(entry, rest[start:]) for start in range(len(rest))]
        matches = [(entry, words[1:]) for entry, words in candidates if certainly_is(command, words)]
        self._wrapped[(*command.wrappers, command.program)] = matches
        if not matches:
            return None
        entry, args = max(matches, key=lambda match: len(match[1]))  # The longest vouches for the most.
        if len(command.args) > len(args):
            self._extended.add(id(command))
        return entry


class ListCoverage:
    """The coverage of `auto_approve` or `treat_as_safe`. Some findings yield only to an organisation's own entries."""

    def __init__(self, key: str, action: CommandAction, grade: GradeCommand, users_up_to: Grade) -> None:
        entries, self._rules = getattr(action.host.settings, key), action.host.settings.origin.organisation
        self._users_up_to = users_up_to
        self._all = self._organisation = Coverage(entries, action, grade)
        if self._rules:
            listed = self._rules.values.get(key, ())
            self._organisation = Coverage([each for each in entries if each in listed], action, grade)

    def entry_for(self, command: Command) -> str | None:
        return self._all.entry_for(command)

    def entries_for(self, finding: Finding) -> list[str] | None:
        reserved = self._rules and (finding.grade > self._users_up_to or finding.source == str(self._rules.file))
        return (self._organisation if reserved else self._all).entries_for(finding)


def _excerpt(command: Command) -> str:
    """How findings quote a command. One in a script is quoted after the script's name."""
    return f"{command.file.rpartition('/')[2]}: {command.text}" if command.file else command.text
