"""Audit events, sorted into one transcript for each session."""

from dataclasses import dataclass, field
from typing import Any

Event = dict[str, Any]

ACTIONS_KEPT = 1000
ENDED_KEPT = 20
COMMAND_CHARS = 8000


@dataclass(eq=False)
class Pane:
    """A session or, without a `session_id`, everything that was done on a host outside sessions."""

    host: str
    session_id: str | None
    client: str = ""
    opened: bool = False
    actions: dict[str, Event] = field(default_factory=dict)
    """The latest event of each action, in the order that they began."""
    running: set[str] = field(default_factory=set)
    last_heard: int = 0

    @property
    def ended(self) -> bool:
        return self.session_id is not None and not self.opened and not self.running


class Board:
    def __init__(self) -> None:
        self.events_seen = 0
        self._panes: dict[tuple[object, ...], Pane] = {}

    def add(self, event: Event) -> None:
        session_id, kind = event.get("session_id"), event["event"]
        key = (event["pid"], session_id) if session_id else (event["host"],)
        pane = self._panes.get(key) or self._panes.setdefault(key, Pane(event["host"], session_id))
        self.events_seen += 1
        pane.client, pane.last_heard = event["client"], self.events_seen
        if kind.startswith("session_"):
            pane.opened = kind == "session_opened"
            return
        if kind == "result" and session_id:
            self._forget_outside_sessions(event)
        pane.actions[event["id"]] = clipped(event)
        (pane.running.add if kind == "intent" else pane.running.discard)(event["id"])
        if len(pane.actions) > ACTIONS_KEPT + len(pane.running):
            del pane.actions[next(each for each in pane.actions if each not in pane.running)]

    def panes(self, keep: Pane | None = None) -> list[Pane]:
        """Open sessions first, and ended ones last. All but the latest of those, and `keep`, are forgotten."""
        ended = sorted((pane for pane in self._panes.values() if pane.ended), key=lambda pane: -pane.last_heard)
        forgotten = set(ended[ENDED_KEPT:]) - {keep}
        self._panes = {key: pane for key, pane in self._panes.items() if pane not in forgotten}
        present = sorted((pane for pane in self._panes.values() if not pane.ended), key=lambda p: not p.session_id)
        return present + [pane for pane in ended if pane not in forgotten]

    def _forget_outside_sessions(self, result: Event) -> None:
        """An action that opens a terminal names it only in its result."""
        key = (result["host"],)
        if (outside := self._panes.get(key)) and outside.actions.pop(result["id"], None):
            outside.running.discard(result["id"])
            if not outside.actions:
                del self._panes[key]


def clipped(event: Event) -> Event:
    """Cut a huge command, and say so."""
    command = event.get("command", "")
    if len(command) <= COMMAND_CHARS:
        return event
    note = f"\n[{len(command) - COMMAND_CHARS:,} more characters; see `shellquay history --json`]"
    return event | {"command": command[:COMMAND_CHARS] + note}
