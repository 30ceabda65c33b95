"""The list of remembered approvals."""

import time
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import OptionList, Static

from shellquay import RememberedApproval, printable


class RememberedDialog(ModalScreen[int | None]):
    """Returns the index of the one to revoke."""

    DEFAULT_CSS = """
    RememberedDialog { align: center middle; }
    RememberedDialog > Vertical { width: 90%; height: auto; max-height: 90%; border: round $primary; padding: 0 1; }
    RememberedDialog OptionList { max-height: 60vh; border: none; }
    """
    AUTO_FOCUS = "OptionList"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("d", "revoke"), Binding("escape,q", "dismiss")]

    def __init__(self, remembered: list[RememberedApproval]) -> None:
        super().__init__()
        self._list = OptionList(*map(_describe, remembered))

    def compose(self) -> ComposeResult:
        with Vertical() as box:
            box.border_title = "Remembered approvals"
            yield self._list
            yield Static("↑↓ choose   d revoke   Esc close")

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()  # The viewer would take it for a session.

    def action_revoke(self) -> None:
        self.dismiss(self._list.highlighted)


def _describe(each: RememberedApproval) -> Text:
    minutes = max(0, each.expires_at - time.time()) / 60
    origin = f"{each.id}, for {each.principal}, {minutes:.0f} min left. From: {each.action}"
    return Text.assemble((printable(each.covers), "bold"), "\n  ", printable(origin))
