"""The dialogs for answering one request."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from shellquay import PendingApproval, printable

Kind = Literal["approve", "remember", "refuse", "explain", "password"]


@dataclass(frozen=True)
class Choice:
    kind: Kind
    text: str = field(default="", repr=False)
    """The reason or the password."""


def prompt_text(request: PendingApproval, lines: int | None = None) -> Text:
    first, *more = printable(request.prompt, keep="\n").split("\n")[:lines]
    return Text("\n").join([Text(first, "bold"), *map(Text, more)])


class RequestDialog(ModalScreen[Choice | None]):
    """Opens only on a key press and is tied to one request, so an answer can't go to a different request."""

    DEFAULT_CSS = """
    RequestDialog { align: center middle; }
    RequestDialog > Vertical { width: 90%; height: auto; max-height: 90%; border: round $warning; padding: 0 1; }
    RequestDialog VerticalScroll { height: auto; max-height: 60vh; }
    RequestDialog .keys { margin-top: 1; color: $warning; }
    """
    SCOPED_CSS = False
    QUESTION: ClassVar[str]

    def __init__(self, request: PendingApproval) -> None:
        super().__init__()
        self.request = request

    def compose(self) -> ComposeResult:
        with Vertical() as box:
            box.border_title = self.QUESTION
            with VerticalScroll():
                yield Static(prompt_text(self.request))
            yield from self.controls()

    def controls(self) -> ComposeResult:
        raise NotImplementedError


class ApprovalDialog(RequestDialog):
    QUESTION = "Run it?"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "choose('approve')"),
        Binding("r", "choose('remember')"),
        Binding("n", "choose('refuse')"),
        Binding("e", "choose('explain')"),
        Binding("escape,q", "dismiss"),
    ]

    def controls(self) -> ComposeResult:
        yield Static("y approve   n refuse   e refuse and explain   Esc decide later", classes="keys")
        if covers := self.request.remember:
            yield Static(Text(f"r approve, and for an hour also allow {printable(covers)}"), classes="keys")

    def action_choose(self, kind: Kind) -> None:
        if kind != "remember" or self.request.remember:
            self.dismiss(Choice(kind))


class TextDialog(RequestDialog):
    """Stays open if its request closes, so that the rest of what is typed is not taken for key commands."""

    KIND: ClassVar[Kind]
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()  # The viewer would search for it.
        text, event.input.value = event.value, ""
        self.dismiss(Choice(self.KIND if text else "refuse", text))


class ReasonDialog(TextDialog):
    QUESTION = "Why not?"
    KIND = "refuse"

    def controls(self) -> ComposeResult:
        yield Static("Your reason, for the agent:", classes="keys")
        yield Input(compact=True)
        yield Static("Enter refuses   Esc decide later", classes="keys")


class PasswordDialog(TextDialog):
    QUESTION = "sudo needs a password"
    KIND = "password"

    def controls(self) -> ComposeResult:
        yield Static(Text(f"{printable(self.request.password_prompt)}:"), classes="keys")
        yield Input(password=True, compact=True)
        yield Static("Enter sends it, or refuses if it is empty   Esc decide later", classes="keys")
