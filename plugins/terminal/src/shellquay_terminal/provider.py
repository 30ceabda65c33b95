"""The terminal tools of the main server. The emulator is imported only when one of them is first called."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from shellquay import Call, Observer, Result, Runtime, Tool
from shellquay_terminal.tools import OpenArguments, TerminalIdArguments, terminal_tools

if TYPE_CHECKING:
    from shellquay_terminal.manager import TerminalManager


class ToolProvider(Observer):
    _runtime: Runtime

    def tools(self, runtime: Runtime) -> list[Tool[Any]]:
        self._runtime = runtime
        tools: list[Tool[Any]] = [
            Tool(
                "shell_open",
                "Start an interactive program (REPL, editor, prompt) on a terminal. Needs approval; "
                "for other commands use exec. To enter a password, the user runs `shellquay terminal attach ID`.",
                OpenArguments,
                self._open,
                asks=True,
            ),
            *(
                replace(tool, extensions=(TerminalIdArguments,))
                for tool in terminal_tools(lambda call: self._manager.find(call))
            ),
            Tool("shell_close", "Close a terminal and end its processes.", TerminalIdArguments, self._close),
        ]
        # Opening a terminal is never graded `safe`, so read-only principals couldn't use these tools.
        return [replace(tool, offered_to=lambda principal: not principal.read_only) for tool in tools]

    async def release(self, principal_id: str | None) -> None:
        if "_manager" in vars(self):
            await self._manager.release(principal_id)

    @cached_property
    def _manager(self) -> "TerminalManager":
        from shellquay_terminal.manager import TerminalManager

        return TerminalManager(self._runtime)

    async def _open(self, call: Call, arguments: OpenArguments) -> Result:
        return await self._manager.open(call, arguments)

    async def _close(self, call: Call, arguments: TerminalIdArguments) -> Result:
        return await self._manager.close(call, arguments)
