"""Definitions of the tools that read and type into a terminal. The main server and shared terminals use them."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pydantic import Field, field_validator

from shellquay import Arguments, Call, Result, Tool

if TYPE_CHECKING:
    from shellquay_terminal.handlers import ToolHandlers

MAX_TEXT_BYTES = 8192
MAX_WAIT_SEC = 45
MAX_OPERATION_ID_CHARS = 128


class NoArguments(Arguments):
    pass


class TerminalIdArguments(Arguments):
    terminal_id: str


class OpenArguments(Arguments):
    command: str = Field(min_length=1)
    host: str | None = Field(default=None, description="Default local")
    cwd: str | None = None
    session_id: str | None = Field(default=None, description="Use its host, folder and variables")
    rows: int = Field(default=24, ge=2, le=200)
    cols: int = Field(default=80, ge=10, le=500)


class PositionArguments(Arguments):
    epoch: int | None = None
    offset: int | None = Field(default=None, ge=0)


class OutputArguments(PositionArguments):
    max_bytes: int | None = Field(default=None, ge=1)


class WaitArguments(PositionArguments):
    pattern: str | None = Field(default=None, description="RE2")
    wait_sec: float = Field(default=30, ge=0, description=f"Default 30, at most {MAX_WAIT_SEC}")


class InputArguments(Arguments):
    operation_id: str = Field(description="New for each input: 1, 2, 3… A repeat types nothing")

    @field_validator("operation_id", mode="before")
    @classmethod
    def _is_short(cls, given: object) -> str:
        if type(given) not in (str, int) or not 1 <= len(str(given)) <= MAX_OPERATION_ID_CHARS:
            raise ValueError(f"it must be a string of 1 to {MAX_OPERATION_ID_CHARS} characters")
        return str(given).lower()


class SendArguments(InputArguments):
    text: str
    enter: bool = Field(default=False, description="Press Enter after it")

    @field_validator("text")
    @classmethod
    def _is_plain_text(cls, text: str) -> str:
        if not 1 <= len(text) <= MAX_TEXT_BYTES or len(text.encode(errors="replace")) > MAX_TEXT_BYTES:
            raise ValueError(f"it must be 1 to {MAX_TEXT_BYTES} bytes")
        if re.search("[\0-\b\n-\x1f\x7f-\x9f\ud800-\udfff]", text):
            raise ValueError("it can hold no control character but tab. Send each line with enter: true")
        return text


class KeyArguments(InputArguments):
    key: str = Field(description="enter, escape, tab, backspace, up, left, page-down, f1, ctrl-c…")


def terminal_tools(find: "Callable[[Call], ToolHandlers]") -> list[Tool[Any]]:
    """Build the tools. `find` returns the handlers for the terminal that a call refers to."""

    def tool(name: str, description: str, arguments: type[Arguments], read_only: bool = True) -> Tool[Any]:
        async def handle(call: Call, given: Arguments) -> Result:
            result: Result = await getattr(find(call), name)(call, given)
            return result

        return Tool(f"shell_{name}", description, arguments, handle, read_only=read_only)

    return [
        tool("status", "Whether a terminal's program still runs, and where its output ends.", NoArguments),
        tool("screen", "A terminal's screen as a person sees it. Best for full-screen programs.", NoArguments),
        tool(
            "output",
            "A terminal's output as text, from an earlier result's epoch and offset. gap: some was skipped.",
            OutputArguments,
        ),
        tool(
            "wait",
            "Wait for new terminal output, or for a pattern in the output since you last typed (or since offset).",
            WaitArguments,
        ),
        tool("send", "Type one line of text into a terminal.", SendArguments, read_only=False),
        tool("key", "Press one key in a terminal.", KeyArguments, read_only=False),
    ]
