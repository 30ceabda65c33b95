"""Follows the line that is being typed, so that half a password is never left for the next typist."""

import re

_KEPT_CHARS = 256
_COMPARED_CHARS = 4
# Enter, Ctrl-C, Ctrl-D and Ctrl-U.
_LINE_END = re.compile(r"[\r\n\x03\x04\x15]")
_OTHER_KEYS = re.compile(r"\x1b(?:\[[0-?]*[@-~]|O.)?|[\0-\x07\t-\x1f]")


class UnfinishedLine:
    def __init__(self) -> None:
        self.started = False
        """Whether anything was typed since the last line ended."""
        self._text = ""

    def typed(self, data: bytes) -> None:
        *ended, rest = _LINE_END.split(data.decode(errors="replace"))
        if ended:
            self.started, self._text = False, ""
        self.started |= bool(rest)
        for char in _OTHER_KEYS.sub("", rest)[-_KEPT_CHARS:]:
            self._text = self._text[:-1] if char in "\b\x7f" else self._text[-_KEPT_CHARS:] + char

    def program_moved_on(self) -> None:
        """A program in raw mode can take input without Enter, and then starts a new line."""
        self._text = ""

    def is_shown(self, screen: str) -> bool:
        return "".join(self._text.split())[-_COMPARED_CHARS:] in "".join(screen.split())
