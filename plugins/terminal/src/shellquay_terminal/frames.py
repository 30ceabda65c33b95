"""Builds the updates sent to browsers and `terminal attach`: the rows that changed, and the grants with access."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from shellquay.gateway import Grant
from shellquay_terminal.emulator import Mode, Run
from shellquay_terminal.terminal import Terminal

FRAME_SEC = 1 / 60
MAX_VIEWERS = 16


class FrameRenderer:
    """Renders the screen once for all viewers, and computes what each of them is missing."""

    def __init__(self, terminal: Terminal, grants: Callable[[], Sequence[Grant]]) -> None:
        self._terminal = terminal
        self._grants = grants
        self._grid: list[list[Run]] = []
        self._drawn = -1
        self._next_at = 0.0

    def next_frame_delay(self) -> float:
        """Return the time to wait before the next frame, so that rendering uses at most a fifth of the time."""
        return max(0.0, self._next_at - time.monotonic())

    def diff(self, shown: dict[Any, Any]) -> dict[str, Any]:
        """Return what differs from `shown`, the state that one viewer has, and update `shown` to match."""
        terminal = self._terminal
        if self._drawn != terminal.changes:
            started = time.monotonic()
            self._grid = [terminal.emulator.runs(row) for row in range(terminal.rows)]
            self._drawn = terminal.changes
            self._next_at = started + max(FRAME_SEC, 5 * (time.monotonic() - started))
        state = self._state()
        if shown.get("size") != state["size"]:
            shown.clear()
        frame = {key: value for key, value in state.items() if key not in shown or shown[key] != value}
        rows = {row: runs for row, runs in enumerate(self._grid) if shown.get(row) != runs}
        shown |= frame | rows
        return frame | ({"rows": rows} if rows else {})

    def _state(self) -> dict[str, Any]:
        terminal = self._terminal
        now = time.time()
        return {
            "size": [terminal.rows, terminal.cols],
            "cursor": terminal.emulator.cursor()[:2] if terminal.emulator.mode(Mode.CURSOR_VISIBLE) else None,
            "modes": [mode for mode in Mode if terminal.emulator.mode(mode)],
            "read_only": terminal.read_only,
            "ended": None if terminal.running else {"exit_code": terminal.exit_code},
            "grants": [
                {
                    "label": grant.label,
                    "preset": grant.preset,
                    "keys": grant.keys,
                    "seconds_left": round(grant.expires_at - now),
                }
                for grant in self._grants()
            ],
        }
