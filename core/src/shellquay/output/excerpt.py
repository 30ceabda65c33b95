"""Fitting a stream to a budget."""

import base64

from shellquay.contracts.redaction import MASK_PREFIX
from shellquay.output.budget import KeepLines
from shellquay.output.masking import Masker
from shellquay.output.spool import Spool
from shellquay.output.windows import BASE64, as_base64, as_text, character_start, is_binary, read

CUT = "[… cut …]\n"


class Excerpt:
    """The masked start and end of a stream, enough of each for `limit` characters."""

    def __init__(self, keep: KeepLines | None) -> None:
        self.encoding: str | None = None
        self.cut = False
        self._mode = keep.mode if keep else "head_tail"
        self._head = self._tail = ""

    @classmethod
    async def of(cls, spool: Spool, masker: Masker, limit: int, keep: KeepLines | None = None) -> "Excerpt":
        excerpt = cls(keep)
        await excerpt._read(spool, masker, limit, keep)
        return excerpt

    async def _read(self, spool: Spool, masker: Masker, limit: int, keep: KeepLines | None) -> None:
        gap = spool.gap
        reach = min(4 * limit, gap[0]) if gap else 4 * limit
        whole = spool.total <= 2 * reach
        head_end = spool.total if whole else character_start(spool, reach)
        if spool.verbatim and is_binary(exact := await read(spool, masker, 0, head_end, exact=True)):
            self._head, self.encoding, self._mode, self.cut = as_base64(exact), BASE64, "head", not whole
            return
        self._head, self.encoding = as_text(await read(spool, masker, 0, head_end))
        if not whole:
            self._tail, encoding = as_text(
                await read(spool, masker, character_start(spool, spool.total - reach), spool.total)
            )
            self.encoding = self.encoding or encoding
            self.cut = True
        if keep:
            self._keep_lines(keep.n)

    def __len__(self) -> int:
        return len(self._head) + len(self._tail) + (len(CUT) + 1 if self._head and self._tail else 0)

    @property
    def lines(self) -> int:
        return sum(part.count("\n") + (not part.endswith("\n")) for part in (self._head, self._tail) if part)

    @property
    def masks(self) -> int:
        if self.encoding == BASE64:
            return base64.b64decode(self._head).count(MASK_PREFIX.encode())
        return self._head.count(MASK_PREFIX) + self._tail.count(MASK_PREFIX)

    def text(self, limit: int) -> str:
        """At most `limit` characters."""
        if len(self) > limit:
            self._keep_characters(limit)
        if not (self._head and self._tail):
            return self._head + self._tail
        return self._head + ("" if self._head.endswith("\n") else "\n") + CUT + self._tail

    def _keep_lines(self, count: int) -> None:
        head = "" if self._mode == "tail" else _first_lines(self._head, count)
        tail = "" if self._mode == "head" else _last_lines(self._tail or self._head, count)
        if self.cut or len(head) + len(tail) < len(self._head):
            self._head, self._tail, self.cut = head, tail, True

    def _keep_characters(self, limit: int) -> None:
        head, tail = self._head, self._tail or self._head
        room = limit - len(CUT) - 1
        if self.encoding == BASE64:
            self._head = head[: limit - limit % 4]
        elif self._mode == "tail":
            self._head, self._tail = "", _last_characters(tail, limit)
        elif self._mode == "head" or room < 2:
            self._head, self._tail = _first_characters(head, limit), ""
        else:
            self._head = _first_characters(head, max(room // 2, room - len(tail)))
            self._tail = _last_characters(tail, room - len(self._head))
        self.cut = True


def share(limit: int, first: int, second: int) -> tuple[int, int]:
    """Divide a limit between two lengths: evenly, except that what one doesn't need goes to the other."""
    for_second = min(second, max(limit // 2, limit - first))
    return limit - for_second, for_second


def _first_lines(text: str, count: int) -> str:
    *lines, rest = text.split("\n", min(count, len(text)))
    return text[: len(text) - len(rest)] if len(lines) == count else text


def _last_lines(text: str, count: int) -> str:
    rest, *lines = text.removesuffix("\n").rsplit("\n", min(count, len(text)))
    return text[len(rest) + 1 :] if len(lines) == count else text


def _first_characters(text: str, limit: int) -> str:
    """At most `limit` characters, cut at the end of a line unless that would leave fewer than half of them."""
    if len(text) <= limit:
        return text
    return text[: text.rfind("\n", limit // 2, limit) + 1 or _mask_across(text, limit)[0]]


def _last_characters(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    start = len(text) - limit
    return text[text.find("\n", start - 1, start + limit // 2) + 1 or _mask_across(text, start)[1] :]


def _mask_across(text: str, at: int) -> tuple[int, int]:
    """The span of the mask that a cut at `at` would split. Half a mask would go unnoticed if written to a file."""
    start = text.rfind(MASK_PREFIX, max(0, at - 100), at + len(MASK_PREFIX) - 1)
    end = text.find("]", start, start + 100) + 1
    return (start, end) if 0 <= start < at < end else (at, at)
