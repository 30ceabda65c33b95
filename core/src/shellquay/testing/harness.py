"""Real servers for tests, each with only the plugins that the test names."""

import asyncio
import inspect
import json
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from typing import Any

import mcp_types as types
import tomlkit
from mcp import Client, StdioServerParameters

from shellquay.assembly import Assembly
from shellquay.contracts.actions import CommandAction
from shellquay.contracts.calls import Result
from shellquay.contracts.grading import Verdict
from shellquay.errors import QuayError
from shellquay.plugins import Plugins, installed_plugins, load_plugins
from shellquay.protocol.server import owner_server

COMMAND = [sys.executable, "-m", "shellquay"]


class QuayClient:
    """The SDK's MCP client, connected to a server."""

    def __init__(self, mcp: Client, prompts: list[str]) -> None:
        self.mcp = mcp
        self.prompts = prompts
        """Each question that the client's user has been asked."""

    async def call(self, tool: str, /, **arguments: Any) -> Result:
        """The tool's result or error, after checking that both of its forms agree."""
        reply = await self.mcp.call_tool(tool, arguments)
        (block,) = reply.content
        assert isinstance(block, types.TextContent)
        result: Result = json.loads(block.text)
        assert result == reply.structured_content
        assert "error" in result or not reply.is_error
        return result

    async def session(self, **arguments: Any) -> str:
        created = await self.call("session_create", **arguments)
        assert "session_id" in created, created
        return str(created["session_id"])

    async def run(self, session_id: str, command: str, **options: Any) -> Result:
        return await self.call("session_exec", session_id=session_id, command=command, **options)


class Quay:
    """Get one from the `quay` fixture."""

    def __init__(self, root: Path) -> None:
        self.user_home = root / "home"
        self.home = self.user_home / ".shellquay"
        self.work = root / "work"
        self.policy_file = root / "organisation/policy.toml"
        """Stands for the organisation's policy file in servers of this process. It doesn't exist at first."""
        self.home.mkdir(mode=0o700, parents=True)
        self.work.mkdir()
        self._throwaway: dict[str, object] = {}

    def configure(self, *plugins: str | object, **settings: Any) -> None:
        """Write config.toml. Only these plugins load: installed ones by name, or objects with hooks.

        Plugins that add nothing but subcommands don't affect a server, and stay enabled for `cli`.
        """
        named = {plugin for plugin in plugins if isinstance(plugin, str)}
        installed = installed_plugins().keys()
        assert named <= installed, f"not installed: {named - installed}"
        self._throwaway = {f"throwaway{n}": each for n, each in enumerate(plugins) if not isinstance(each, str)}
        disabled = [name for name in installed if name not in named and not _only_adds_commands(name)]
        (self.home / "config.toml").write_text(tomlkit.dumps({"disabled_plugins": disabled, **settings}))

    def runtime(self) -> Assembly:
        return Assembly(self._throwaway, self.policy_file)

    def verdict(self, command: str, host: str = "local", cwd: str | None = None) -> Verdict:
        """Grade a command without running it."""
        runtime = self.runtime()
        return runtime.pipeline.grade(CommandAction(runtime.hosts.registered()[host], command, cwd=cwd)).verdict

    @asynccontextmanager
    async def client(
        self, *, answer: bool | Callable[[str], bool] | None = None, mode: str = "auto", stdio: bool = False
    ) -> AsyncIterator[QuayClient]:
        """Start a server, in this process or with `stdio` as its own, and connect to it.

        `answer` is what the client's user says to each prompt; with None, the client can't ask.
        `mode` is "legacy" for the 2025 protocol.
        """
        prompts: list[str] = []

        async def elicit(context: object, params: Any) -> types.ElicitResult:
            prompts.append(params.message)
            confirm = answer(params.message) if callable(answer) else answer
            return types.ElicitResult(action="accept", content={"confirm": confirm})

        runtime = None if stdio else self.runtime()
        server: Any = StdioServerParameters(command=COMMAND[0], args=COMMAND[1:], env=dict(os.environ))
        if runtime:
            runtime.check()
            server = owner_server(runtime)
        try:
            async with Client(server, mode=mode, elicitation_callback=None if answer is None else elicit) as mcp:
                yield QuayClient(mcp, prompts)
        finally:
            if runtime:
                await runtime.close()

    def cli(
        self, *argv: str, stdin: str = "", env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Run the `shellquay` command to its end, with no terminal."""
        environment = {**os.environ, **(env or {})}
        return subprocess.run(self.argv(*argv), input=stdin, env=environment, capture_output=True, text=True)

    def argv(self, *argv: str) -> Sequence[str]:
        return [*COMMAND, *argv]


@cache
def _only_adds_commands(plugin: str) -> bool:
    try:
        return Plugins(load_plugins([plugin])).hooks_of(plugin) == ["shellquay_commands"]
    except QuayError:
        return False


async def eventually(condition: Callable[[], Any], timeout_sec: float = 20) -> Any:
    """Wait until a plain or async function returns something true, and return that."""
    async with asyncio.timeout(timeout_sec):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.02)


def process_alive(pid: int | str) -> bool:
    """Whether a process on this machine runs. A zombie doesn't."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid).strip()], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")
