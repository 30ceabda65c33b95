"""The server's side of `terminal attach`: sends one terminal's screen to people, and takes their keys."""

import asyncio
import json
import logging
import shlex
from collections.abc import Callable
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path
from typing import Any

import anyio

from shellquay import Call, QuayError, Runtime, UnixEndpoint, refuse_agents
from shellquay_terminal.attach_protocol import REPLY_TIMEOUT_SEC, encode, own_socket
from shellquay_terminal.frames import MAX_VIEWERS, FrameRenderer
from shellquay_terminal.password_entry import PasswordEntry
from shellquay_terminal.terminal import WRITE_TIMEOUT_SEC, Terminal

_READ_BYTES = 4096
_LAST_FRAME_SEC = 1.0

logger = logging.getLogger(__name__)


class AttachServer:
    def __init__(self, runtime: Runtime, terminal: Terminal, facts: dict[str, Any], kill: Callable[[], object]) -> None:
        """`facts` are for `terminal list`, and are already masked."""
        self._runtime = runtime
        self._terminal = terminal
        self._facts = facts
        self._kill = kill
        self._endpoint = UnixEndpoint(own_socket(runtime.config.home, terminal.id))
        self._frames = FrameRenderer(terminal, lambda: ())
        self._server: asyncio.Server | None = None
        self._clients: set[asyncio.Task[None]] = set()
        self._attached = 0

    async def open(self) -> bool:
        """Start listening. If that fails, the agent can still use the terminal."""
        try:
            self._endpoint.path.parent.mkdir(mode=0o700, exist_ok=True)
            self._server = await self._endpoint.listen(self._accept)
        except OSError as error:
            logger.warning("Nobody can attach to %s: %s", self._terminal.id, error)
        return self._server is not None

    async def close(self) -> None:
        """Call this when the terminal has ended."""
        if self._server:
            self._server.close()
            self._endpoint.path.unlink(missing_ok=True)
        if self._clients:
            await asyncio.wait(self._clients, timeout=_LAST_FRAME_SEC)
        for client in self._clients:
            client.cancel()
        await asyncio.gather(*self._clients, return_exceptions=True)

    def password_hint(self, call: Call) -> str:
        command, home = f"shellquay terminal attach {self._terminal.id}", self._runtime.config.home
        if call.principal.remote:
            how = f"ask this server's operator to run `{command}`"
        elif home == Path.home() / ".shellquay":
            how = f"run `{command}` in a terminal of their own"
        else:
            how = f"run `SHELLQUAY_HOME={shlex.quote(str(home))} {command}` in a terminal of their own"
        return f"If this asks for a password or a code, don't ask the user for it. Tell them to {how}, then wait."

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = asyncio.create_task(self._serve(reader, writer))
        self._clients.add(client)
        client.add_done_callback(self._clients.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError, KeyError, TypeError):
            async with asyncio.timeout(REPLY_TIMEOUT_SEC):
                peer_pid = await self._endpoint.peer_pid((reader, writer))
                request = json.loads(await reader.readline())["request"]
            try:
                user = refuse_agents("list, end or attach to agents' terminals", peer_pid)
                if request in ("watch", "type"):
                    await self._attach(reader, writer, user, typing=request == "type")
                    return
                if request == "kill":
                    with suppress(QuayError):  # Like `shell_close`, this works even if the audit log doesn't.
                        await self._record("terminal kill", "[a person ended the terminal]", user)
                    self._kill()
                writer.write(self._description())
            except QuayError as error:
                writer.write(encode(error.as_result()))

    async def _attach(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, user: str, *, typing: bool
    ) -> None:
        if self._attached >= MAX_VIEWERS:
            raise QuayError("session_limit_exceeded", f"{MAX_VIEWERS} people are already attached.")
        async with AsyncExitStack() as stack:
            self._attached += 1
            stack.callback(self._leave)
            await self._record("terminal attach", f"[a person attached to {'type' if typing else 'watch'}]", user)
            stack.push_async_callback(self._record_detaching, user)
            if typing:
                await stack.enter_async_context(self._terminal.take_over())
            writer.write(self._description())
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._send_frames, writer)
                if not await self._take_keys(reader, writer, typing=typing):
                    message = "Detached, because the program is not reading its input. Some of yours was dropped."
                    writer.write(encode(QuayError("input_not_allowed", message).as_result()))
                tasks.cancel_scope.cancel()

    async def _send_frames(self, writer: asyncio.StreamWriter) -> None:
        """A slow client skips frames, so it never holds up the program."""
        terminal = self._terminal
        shown: dict[Any, Any] = {}
        with suppress(OSError):
            while True:
                changes, running = terminal.changes, terminal.running
                if frame := self._frames.diff(shown):
                    writer.write(encode(frame))
                    await writer.drain()
                if not running:
                    return
                await terminal.changed(changes)
                await asyncio.sleep(self._frames.next_frame_delay())

    async def _take_keys(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, typing: bool) -> bool:
        """Return True when the client has gone, or False if the program takes no more input."""
        entry = PasswordEntry(self._terminal, lambda notice: writer.write(encode({"notice": notice})))
        with suppress(OSError):
            while keys := await reader.read(_READ_BYTES):
                if typing and self._terminal.running:
                    with anyio.move_on_after(WRITE_TIMEOUT_SEC) as writing, suppress(QuayError):
                        await entry.type(keys)
                    if writing.cancelled_caught:
                        return False
        return True

    def _leave(self) -> None:
        self._attached -= 1

    def _description(self) -> bytes:
        terminal = self._terminal
        return encode({"terminal_id": terminal.id, **self._facts, "running": terminal.running})

    async def _record(self, tool: str, text: str, user: str) -> None:
        terminal, reason = self._terminal, "acts on a terminal that an agent opened"
        await self._runtime.audit.record_change(
            Call(tool), terminal.host, text, reason, session_id=terminal.id, by=f"terminal ({user})"
        )

    async def _record_detaching(self, user: str) -> None:
        with suppress(QuayError):
            await self._record("terminal attach", "[a person detached]", user)
