"""Groups audit events by session."""

from dataclasses import dataclass, field
from typing import Any

Event = dict[str, Any]

MAX_ACTIONS = 1000
MAX_ENDED_SESSIONS = 20
MAX_COMMAND_CHARS = 8000


@dataclass(eq=False)
class ActionGroup:
    """The actions of one session or, if `session_id` is None, all actions on a host outside any session."""

    host: str
    session_id: str | None
    client: str = ""
    is_open: bool = False
    actions: dict[str, Event] = field(default_factory=dict)
    """The latest event of each action, in the order that the actions started."""
    running: set[str] = field(default_factory=set)
    last_event_index: int = 0

    @property
    def ended(self) -> bool:
        return self.session_id is not None and not self.is_open and not self.running


class SessionTracker:
    def __init__(self) -> None:
        self.events_seen = 0
        self._groups: dict[tuple[object, ...], ActionGroup] = {}

    def add(self, event: Event) -> None:
        session_id, kind = event.get("session_id"), event["event"]
        key = (event["pid"], session_id) if session_id else (event["host"],)
        group = self._groups.get(key) or self._groups.setdefault(key, ActionGroup(event["host"], session_id))
        self.events_seen += 1
        group.client, group.last_event_index = event["client"], self.events_seen
        if kind.startswith("session_"):
            group.is_open = kind == "session_opened"
            return
        if kind == "result" and session_id:
            self._remove_from_host_group(event)
        group.actions.pop(event.get("follows", ""), None)
        group.actions[event["id"]] = truncate_command(event)
        (group.running.add if kind == "intent" else group.running.discard)(event["id"])
        if len(group.actions) > MAX_ACTIONS + len(group.running):
            del group.actions[next(each for each in group.actions if each not in group.running)]

    def groups(self, keep: ActionGroup | None = None) -> list[ActionGroup]:
        """Return the groups, open sessions first and ended ones last.

        Older ended sessions beyond `MAX_ENDED_SESSIONS` are discarded, except for `keep`.
        """
        ended = sorted(
            (group for group in self._groups.values() if group.ended), key=lambda group: -group.last_event_index
        )
        discarded = set(ended[MAX_ENDED_SESSIONS:]) - {keep}
        self._groups = {key: group for key, group in self._groups.items() if group not in discarded}
        present = sorted((group for group in self._groups.values() if not group.ended), key=lambda p: not p.session_id)
        return present + [group for group in ended if group not in discarded]

    def _remove_from_host_group(self, result: Event) -> None:
        """Remove an action from its host's group. `shell_open` has a session id only in its result event."""
        key = (result["host"],)
        if (outside := self._groups.get(key)) and outside.actions.pop(result["id"], None):
            outside.running.discard(result["id"])
            if not outside.actions:
                del self._groups[key]


def truncate_command(event: Event) -> Event:
    """Truncate a very long command, and add a note that says how much was left out."""
    command = event.get("command", "")
    if len(command) <= MAX_COMMAND_CHARS:
        return event
    note = f"\n[{len(command) - MAX_COMMAND_CHARS:,} more characters; see `shellquay history --json`]"
    return event | {"command": command[:MAX_COMMAND_CHARS] + note}
