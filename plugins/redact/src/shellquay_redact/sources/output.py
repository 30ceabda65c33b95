"""Tells a printer's output from that of the other commands on its line."""

from collections import Counter
from collections.abc import Sequence

from shellquay import Command, FoundSecrets, Script, Secret, regex
from shellquay_redact.sources.flow import Shown, stream_of
from shellquay_redact.sources.printed import find_printed

_OUT_OF_ORDER = r"\b(?:for|while|until|xargs|trap)\s|\(\)|(?<![&>|])&(?![&>])|>\("


class Sections:
    """One stream of a line. An `echo` of fixed text shows where one command's output ends and the next one's starts."""

    def __init__(self, script: Script, stream: int) -> None:
        self.has_hidden_other_output = False
        self._commands = {index: each for index, each in enumerate(script.commands) if stream_of(each) == stream}
        self._in_order = runs_in_order(script)
        self._with_errors = "2>&1" in script.source.text
        self._echoes: dict[bytes, list[int]] = {}
        for index, command in self._commands.items():
            if (text := _echoed(command)) is not None:
                self._echoes.setdefault(text, []).append(index)
        self._seen: Counter[bytes] = Counter()
        self._past = -1
        """The index of the last command that is known to have printed all that it will."""

    def find(self, data: bytes, shown: Sequence[Shown]) -> FoundSecrets:
        spans: list[Secret] = []
        values: list[bytes] = []
        start = 0
        for end, after, index in [*self._separators(data), (len(data), len(data), None)]:
            between = {at for at in self._commands if self._past < at and (index is None or at < index)}
            if printers := [each for each in shown if each.index in between]:
                found = self._find_between(data[start:end], printers, between)
                spans += [each._replace(start=each.start + start, end=each.end + start) for each in found.spans]
                values += found.values
            start, self._past = after, self._past if index is None else index
        return FoundSecrets(spans, values)

    def _find_between(self, data: bytes, printers: Sequence[Shown], between: set[int]) -> FoundSecrets:
        others = between.difference((each.index for each in printers), *self._echoes.values())
        labels = [*self._echoes, *(_label(self._commands[index]) for index in between)]
        alone = len(printers) == 1 and not others
        direct = alone and printers[0].direct
        found = find_printed(data, printers[0].printer, direct=direct, labels=labels, with_errors=self._with_errors)
        self.has_hidden_other_output |= bool(others and found.spans)
        # What other commands printed must not be masked everywhere from now on.
        return found._replace(values=()) if others else found

    def _separators(self, data: bytes) -> list[tuple[int, int, int]]:
        """The span and command of each echoed line. One that came too often or too seldom could be any command's."""
        found: list[tuple[int, int, int]] = []
        for text, indexes in self._echoes.items() if self._in_order else ():
            pieces = data.split(text + b"\n") if len(text) >= 2 else [data]
            earlier, at = self._seen[text], 0
            self._seen[text] += len(pieces) - 1
            for piece, index in zip(pieces[:-1], indexes[earlier:], strict=False):
                start, at = at + len(piece), at + len(piece) + len(text) + 1
                found += [(start, at, index)] if self._seen[text] == len(indexes) else []
        found.sort()
        order = [self._past, *(index for _, _, index in found)]
        return found if order == sorted(order) else []


def runs_in_order(script: Script) -> bool:
    """Whether each command runs at most once, and in the order of the text."""
    return script.structure is not None and not regex(_OUT_OF_ORDER).search(script.source.text)


def _echoed(command: Command) -> bytes | None:
    """The line that a command prints, if that is fixed."""
    text = " ".join(command.args)
    if command.program != "echo" or command.computed or regex(r"^-[neE]+\b|[\\\n*?~]").search(text):
        return None
    return text.strip().encode()


def _label(command: Command) -> bytes:
    """The fixed text that `echo` or `printf` starts with."""
    if command.program not in ("echo", "printf"):
        return b""
    text = " ".join(command.args).removeprefix("-n ")
    return regex(r"[$`%\\]").split(text, maxsplit=1)[0].lstrip().encode()
