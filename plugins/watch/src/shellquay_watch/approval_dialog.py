"""The dialog for answering one approval request."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from shellquay import PendingApproval, printable


def prompt_text(request: PendingApproval, lines: int | None = None) -> Text:
    first, *more = printable(request.prompt, keep="\n").split("\n")[:lines]
    return Text("\n").join([Text(first, "bold"), *map(Text, more)])


class ApprovalDialog(ModalScreen[bool | None]):
    """Opens only on a key press and is tied to one request, so an answer can't go to a different request."""

    DEFAULT_CSS = """
    ApprovalDialog { align: center middle; }
    ApprovalDialog > Vertical { width: 90%; height: auto; max-height: 90%; border: round $warning; padding: 0 1; }
    ApprovalDialog VerticalScroll { height: auto; max-height: 70vh; }
    ApprovalDialog #keys { margin-top: 1; color: $warning; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)"),
        Binding("n", "dismiss(False)"),
        Binding("escape,q", "dismiss"),
    ]

    def __init__(self, request: PendingApproval) -> None:
        super().__init__()
        self.request = request

    def compose(self) -> ComposeResult:
        with Vertical() as box:
            box.border_title = "Run it?"
            with VerticalScroll():
                yield Static(prompt_text(self.request))
            yield Static("y approve   n refuse   Esc decide later", id="keys")
