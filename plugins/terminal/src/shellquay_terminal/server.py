"""The main server's tools. The engine loads when the first of them is called."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from shellquay import Call, Observer, Result, Runtime, Tool
from shellquay_terminal.tools import Named, OpenArguments, terminal_tools

if TYPE_CHECKING:
    from shellquay_terminal.opened import OpenedTerminals


class TerminalServer(Observer):
    _runtime: Runtime

    def tools(self, runtime: Runtime) -> list[Tool[Any]]:
        self._runtime = runtime
        tools: list[Tool[Any]] = [
            Tool(
                "shell_open",
                "Start an interactive program (REPL, editor, prompt) on a terminal. Needs approval; "
                "for other commands use exec.",
                OpenArguments,
                self._open,
                asks=True,
            ),
            *(replace(tool, extensions=(Named,)) for tool in terminal_tools(lambda call: self._opened.find(call))),
            Tool("shell_close", "Close a terminal and end its processes.", Named, self._close),
        ]
        # Opening a terminal is never `safe`.
        return [replace(tool, offered_to=lambda principal: not principal.read_only) for tool in tools]

    async def release(self, principal_id: str | None) -> None:
        if "_opened" in vars(self):
            await self._opened.release(principal_id)

    @cached_property
    def _opened(self) -> "OpenedTerminals":
        from shellquay_terminal.opened import OpenedTerminals

        return OpenedTerminals(self._runtime)

    async def _open(self, call: Call, arguments: OpenArguments) -> Result:
        return await self._opened.open(call, arguments)

    async def _close(self, call: Call, arguments: Named) -> Result:
        return await self._opened.close(call, arguments)
