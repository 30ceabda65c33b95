"""The full-screen viewer."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Footer, Input, OptionList, Static

from shellquay import ApprovalQueue, PendingApproval, QuayError, printable
from shellquay_watch.approval_dialog import ApprovalDialog, Choice, PasswordDialog, ReasonDialog, prompt_text
from shellquay_watch.remembered_dialog import RememberedDialog
from shellquay_watch.sessions import ActionGroup, Event, SessionTracker
from shellquay_watch.transcript import GREEN, GREY, YELLOW, Transcript

REDRAW_SEC = 0.1
POLL_SEC = 0.4


class WatchApp(App[None]):
    TITLE = "shellquay watch"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None
    CSS = """
    #sessions { width: 30; max-width: 35%; height: 100%; border: round $primary; padding: 0; background: $background;
                text-wrap: nowrap; text-overflow: ellipsis; }
    Transcript { border: round $primary; overflow: hidden scroll; scrollbar-size-vertical: 1; }
    #approvals { display: none; height: auto; max-height: 8; border: round $warning; padding: 0 1; }
    #search { display: none; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,left", "step(-1)", "session", key_display="1-9 ↑↓"),
        Binding("down,right", "step(1)", show=False),
        *(Binding(str(n % 10), f"choose({n - 1})", show=False) for n in range(1, 11)),
        Binding("pageup", "scroll('up')", "scroll", key_display="PgUp PgDn"),
        Binding("pagedown", "scroll('down')", show=False),
        Binding("home", "scroll('home')", show=False),
        Binding("end", "scroll('end')", show=False),
        Binding("slash", "search", "search"),
        Binding("n", "match(-1)", show=False),
        Binding("N", "match(1)", show=False),
        Binding("escape", "end_search", show=False),
        Binding("a", "review", "approvals"),
        Binding("m", "remembered", "remembered"),
        Binding("q", "quit", "quit"),
        Binding("ctrl+c", "quit", show=False, priority=True),
    ]

    def __init__(self, events: AsyncIterator[Event], queues: Sequence[ApprovalQueue]) -> None:
        super().__init__()
        self.groups: list[ActionGroup] = []
        self.selected: ActionGroup | None = None
        self.requests: list[tuple[ApprovalQueue, PendingApproval]] = []
        self.failure: OSError | None = None
        self.transcript = Transcript()
        self._events = events
        self._queues = queues
        self._tracker = SessionTracker()
        self._drawn = -1
        self._user_selected = False
        self._postponed: dict[str, float] = {}
        self._labels: list[Text] = []
        self._sessions = OptionList(id="sessions")
        self._approvals = Static(id="approvals")
        self._search = Input(placeholder="Search this transcript", id="search", compact=True, disabled=True)

    def compose(self) -> ComposeResult:
        self._sessions.can_focus = False
        self._sessions.border_title = "Sessions"
        with Horizontal():
            yield self._sessions
            yield self.transcript
        yield self._approvals
        yield self._search
        yield Footer()

    def on_mount(self) -> None:
        self.run_worker(self._read_events())
        self.run_worker(self._poll_approvals())
        self.set_interval(REDRAW_SEC, self._redraw_if_changed)

    async def _read_events(self) -> None:
        try:
            async for event in self._events:
                self._tracker.add(event)
        except OSError as error:
            self.failure = error
            self.exit()

    def _redraw_if_changed(self) -> None:
        if self._drawn != self._tracker.events_seen:
            self._redraw()

    def _redraw(self) -> None:
        self._drawn = self._tracker.events_seen
        self.groups = self._tracker.groups(keep=self.selected)
        # Until the user selects a session, show the first one. Open sessions are sorted first.
        if self.groups and not (self._user_selected and self.selected in self.groups):
            self.selected = self.groups[0]
        labels = [_label(n, group) for n, group in enumerate(self.groups, 1)]
        if labels != self._labels:
            self._labels = labels
            self._sessions.set_options(labels)
        self._sessions.highlighted = self.groups.index(self.selected) if self.selected else None
        self.transcript.border_title = _title(self.selected)
        self.transcript.show(self.selected)

    def action_choose(self, index: int) -> None:
        if 0 <= index < len(self.groups):
            self.selected, self._user_selected = self.groups[index], True
            self.transcript.border_subtitle = None
            self._redraw()

    def action_step(self, step: int) -> None:
        if self.selected:
            self.action_choose((self.groups.index(self.selected) + step) % len(self.groups))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.action_choose(event.option_index)

    def action_scroll(self, where: str) -> None:
        self._user_selected = self.selected is not None
        view = self.transcript
        if where == "end":
            view.follow()
        else:
            move = {"up": view.scroll_page_up, "down": view.scroll_page_down, "home": view.scroll_home}[where]
            move(animate=False)

    def action_search(self) -> None:
        self._user_selected = self.selected is not None
        self._search.value = ""
        self._show_search_box(True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._show_search_box(False)
        self.transcript.search(event.value)
        self.action_match(-1)

    def action_match(self, step: int) -> None:
        if self._search.value:
            place, count = self.transcript.go_to_match(step)
            found = f"{place} of {count} · n earlier, N later" if count else "no match"
            self.transcript.border_subtitle = Text(f"{printable(self._search.value)}: {found} · Esc ends")

    def action_end_search(self) -> None:
        self._search.value = ""
        self._show_search_box(False)
        self.transcript.search("")
        self.transcript.border_subtitle = None

    def _show_search_box(self, shown: bool) -> None:
        self._search.display, self._search.disabled = shown, not shown
        self.set_focus(self._search if shown else None)

    async def _poll_approvals(self) -> None:
        while self._queues:
            try:
                self.requests = [(queue, each) for queue in self._queues for each in await queue.pending()]
                self._show_approvals(None)
            except QuayError as error:
                self.requests = []
                self._show_approvals(error.message)
            await asyncio.sleep(POLL_SEC)

    def _show_approvals(self, problem: str | None) -> None:
        self.requests.sort(key=lambda each: self._postponed.get(each[1].id, 0))
        open_ids = {request.id for _, request in self.requests}
        self._postponed = {name: when for name, when in self._postponed.items() if name in open_ids}
        if self.requests and not self._approvals.display:
            self.bell()
        self._approvals.display = bool(problem or self.requests)
        if self.requests:
            wanted = "a sudo password" if self.requests[0][1].password_prompt else "approval"
            self._approvals.border_title = f"{len(self.requests)} waiting for {wanted} · press a to answer"
            self._approvals.update(prompt_text(self.requests[0][1], lines=3))
        elif problem:
            self._approvals.border_title = "Approvals can't be answered here"
            self._approvals.update(Text(printable(problem)))
        if isinstance(self.screen, ApprovalDialog) and self.screen.request.id not in open_ids:
            self.screen.dismiss()
            self.notify("That request is no longer open.")

    def action_review(self) -> None:
        if not self.requests:
            self.notify("No request is waiting.")
            return
        queue, request = self.requests[0]
        dialog = PasswordDialog if request.password_prompt else ApprovalDialog
        self.push_screen(dialog(request), partial(self._answer, queue, request))

    async def action_remembered(self) -> None:
        try:
            found = [(queue, each) for queue in self._queues for each in await queue.remembered()]
        except QuayError as error:
            self.notify(printable(error.message), markup=False)
            return

        async def revoke(index: int | None) -> None:
            if index is not None:
                queue, approval = found[index]
                revoked = await queue.revoke(approval.id)
                self.notify("Revoked." if revoked else "It has already ended, or its server isn't responding.")

        if found:
            self.push_screen(RememberedDialog([each for _, each in found]), revoke)
        else:
            self.notify("No approval is remembered.")

    async def _answer(self, queue: ApprovalQueue, request: PendingApproval, choice: Choice | None) -> None:
        if choice is None:
            self._postponed[request.id] = time.monotonic()
        elif choice.kind == "explain":
            self.push_screen(ReasonDialog(request), partial(self._answer, queue, request))
        else:
            try:
                message = await _send(queue, request, choice) or "That request is no longer open."
            except QuayError as error:
                message = printable(error.message)
            self.notify(message, markup=False)
            self.requests = [each for each in self.requests if each[1].id != request.id]
        self._show_approvals(None)


async def _send(queue: ApprovalQueue, request: PendingApproval, choice: Choice) -> str | None:
    """Return what to tell the person, or None if the request is no longer open."""
    if choice.kind == "password":
        return "Sent to sudo." if await queue.send_password(request.id, choice.text) else None
    if choice.kind == "remember":
        return "Approved and remembered. m lists it." if await queue.remember(request.id) else None
    if choice.kind == "approve":
        return "Approved." if await queue.answer(request.id, True) else None
    return "Refused." if await queue.refuse(request.id, choice.text) else None


def _label(number: int, group: ActionGroup) -> Text:
    state = ("● running", YELLOW) if group.running else ("ended", GREY) if group.ended else ("idle", GREEN)
    return Text.assemble(
        (f"{number % 10} " if number <= 10 else "  ", "bold"),
        (printable(group.host), GREY if group.ended else "bold"),
        " ",
        state if group.session_id or group.running else "",
        (printable(f"\n  {group.session_id or 'outside sessions'}", keep="\n"), GREY),
    )


def _title(group: ActionGroup | None) -> Text:
    if group is None:
        return Text("Nothing yet. Commands appear here as agents run them.")
    parts = [group.host, group.session_id, group.client] if group.session_id else [group.host, "outside sessions"]
    return Text(printable(" · ".join(filter(None, parts))))
