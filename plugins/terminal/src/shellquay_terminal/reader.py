"""Reads a terminal's log for one caller: returns pages, waits for output, and tracks what has been read."""

import asyncio
import time

from shellquay import Pattern, QuayError, Result
from shellquay_terminal.terminal import Terminal

MAX_WAITS = 8
_SCAN_BYTES = 256 * 1024
# Each search rescans this much earlier text, to find a match that spans two reads.
_OVERLAP_BYTES = 8 * 1024
# Extra time to search output that has already arrived, even if `wait_sec` is 0. It is limited so that continuous
# output can't prolong a wait.
_CATCH_UP_SEC = 0.5


class LogReader:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._log = terminal.log
        self._seen = 0
        self._seen_when_typing = 0
        self._waits = 0

    def mark_input(self) -> None:
        self._seen_when_typing = self._seen

    def mark_all_read(self) -> None:
        """Mark all output so far as read, because the caller has seen the screen."""
        self._seen = self._log.commit()

    def page(self, epoch: int | None, offset: int | None, limit: int) -> Result:
        start, gap = self._locate(epoch, offset or 0)
        text, end = self._log.read(start, limit)
        return self._result(text, end, gap) | ({"more": True} if self._log.read(end, 4)[0] else {})

    async def wait(
        self, pattern: Pattern | None, epoch: int | None, offset: int | None, wait_sec: float, limit: int
    ) -> Result:
        if self._waits >= MAX_WAITS:
            message = f"You have {MAX_WAITS} waits open on this terminal. Wait for one to finish, then try again."
            raise QuayError("session_limit_exceeded", message)
        if offset is None:
            offset = self._seen_when_typing if pattern else self._seen
        start, gap = self._locate(epoch, offset)
        self._waits += 1
        try:
            found_at = await self._find(pattern, start, time.monotonic() + wait_sec)
        finally:
            self._waits -= 1
        if pattern:
            result = self._excerpt(start, found_at, limit, gap)
        else:
            result = self.page(None, start, limit)
            result["gap"] |= gap
        ended = {} if self._terminal.running else {"running": False, "exit_code": self._terminal.exit_code}
        return {"matched": found_at is not None, **result, **ended}

    def _locate(self, epoch: int | None, offset: int) -> tuple[int, bool]:
        """Return the offset to read from, and whether it differs from the requested one."""
        end = self._log.commit()
        if epoch not in (None, self._log.epoch) or not self._log.start <= offset <= end:
            return self._log.start, True
        return offset, False

    async def _find(self, pattern: Pattern | None, start: int, deadline: float) -> int | None:
        """Return roughly where the first match is. Only masked text is searched, so secrets can't be probed."""
        at = start
        while True:
            changes, holdback_remaining = self._terminal.changes, self._log.holdback_remaining()
            at = max(at, self._log.start)
            text, end = self._log.read(at, _SCAN_BYTES)
            if text and (pattern is None or pattern.search(text)):
                return min(end, at + next(pattern.lines(text), (0, len(text)))[1]) if pattern else at
            unread = end - at > _SCAN_BYTES // 2
            left = deadline - time.monotonic()
            if not unread and not self._terminal.running:
                return None
            if left <= (-_CATCH_UP_SEC if unread else 0):
                return None
            if unread:
                at = max(at + _SCAN_BYTES // 4, self._log.line_start(end, _OVERLAP_BYTES))
                await asyncio.sleep(0)
            else:
                at = max(at, self._log.line_start(end, _OVERLAP_BYTES))
                await self._terminal.changed(changes, min(left, holdback_remaining or left))

    def _excerpt(self, start: int, found_at: int | None, limit: int, gap: bool) -> Result:
        """Return the text since `start`. If it is too long, return the part just before the match or the end."""
        end = self._log.commit()
        first = max(start, self._log.start)
        if end - first > limit:
            first = max(first, self._log.line_start(end if found_at is None else found_at, limit * 3 // 4))
        text, end = self._log.read(first, limit)
        return self._result(text, end, gap or first > start)

    def _result(self, text: bytes, end: int, gap: bool) -> Result:
        self._seen = max(self._seen, end)
        return {"text": text.decode(errors="replace"), "epoch": self._log.epoch, "offset": end, "gap": gap}
