"""`shellquay terminal attach`: watch or type in a terminal that an agent opened. POSIX only."""

import asyncio
import re
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from shellquay import QuayError
from shellquay_terminal import attach_view
from shellquay_terminal.attach_protocol import Connection, connect
from shellquay_terminal.local_terminal import RESET_MODES, LocalTerminal, read_input, write_output

DETACH_KEY = b"\x1d"
_TYPING = "Ctrl-] detaches | agent input paused"
_WATCHING = "Ctrl-] or q detaches | read-only"
_ENDED = "The terminal has ended. Press Enter"
_STOP_WATCHING = re.compile(rb"[\x1d\x03q]")
_SHIFT_ARROW = re.compile(rb"\x1b\[1;2([A-D])")
_ANY_ARROW = re.compile(rb"\x1b(?:\[1;2|\[|O)([A-D])")
_LINE_END = re.compile(rb"[\r\n\x03\x04\x1d]")


async def attach(path: Path, *, read_only: bool) -> int:
    local_terminal = LocalTerminal()
    if not local_terminal.interactive:
        message = "Attaching needs a terminal: run it in the foreground, with stdin and stdout not redirected."
        raise QuayError("invalid_arguments", message)
    async with connect(path, "watch" if read_only else "type") as (connection, description):
        terminal_id = description["terminal_id"]
        if not description["running"]:
            # Show its last screen until the person has read it.
            read_only = True
        ended = await _Attachment(connection, local_terminal, description, read_only).run()
    if ended is None:
        notice = f"detached from {terminal_id}" + (", which keeps running." if description["running"] else ".")
    else:
        code = ended["exit_code"]
        notice = f"the program in {terminal_id} has ended" + ("." if code is None else f" with exit code {code}.")
    print(f"shellquay: {notice}", file=sys.stderr)
    return 0


class _Attachment:
    def __init__(
        self, connection: Connection, local_terminal: LocalTerminal, description: dict[str, Any], read_only: bool
    ) -> None:
        self._connection = connection
        self._local_terminal = local_terminal
        self._read_only = read_only
        self._was_running = description["running"]
        title = f"{description['host']}: {description['command']}" if self._was_running else "its program has ended"
        self._view = attach_view.AttachView(_WATCHING if read_only else _TYPING, title, local_terminal.size())
        self._in_mid_line = False

    async def run(self) -> dict[str, Any] | None:
        """Return how the program ended, or None if the person detached."""
        loop = asyncio.get_running_loop()
        with ExitStack() as undo:
            undo.enter_context(self._local_terminal.raw_mode(discard_input=True))
            undo.callback(write_output, bytearray(RESET_MODES + attach_view.LEAVE))
            write_output(bytearray(attach_view.ENTER))
            loop.add_signal_handler(signal.SIGWINCH, self._resize)
            undo.callback(loop.remove_signal_handler, signal.SIGWINCH)
            screen, keyboard = asyncio.create_task(self._show()), asyncio.create_task(self._forward_keys())
            undo.callback(screen.cancel)
            undo.callback(keyboard.cancel)
            await asyncio.wait([screen, keyboard], return_when=asyncio.FIRST_COMPLETED)
            if keyboard.done():
                keyboard.result()
                return None
            keyboard.cancel()
            await asyncio.wait([keyboard])
            await self._discard_rest_of_line()
            return screen.result()

    async def _show(self) -> dict[str, Any]:
        while True:
            frame = await self._connection.receive()
            self._view.update(frame)
            self._draw()
            if self._was_running and (ended := frame.get("ended")):
                return dict(ended)

    async def _forward_keys(self) -> None:
        """Return when the person detaches, or their terminal has closed."""
        with suppress(OSError):
            while keys := await read_input():
                if self._read_only:
                    if _STOP_WATCHING.search(self._scroll(_ANY_ARROW, keys)):
                        return
                    continue
                keys, detach, _ = self._scroll(_SHIFT_ARROW, keys).partition(DETACH_KEY)
                if keys:
                    self._in_mid_line = not _LINE_END.match(keys[-1:])
                # This never waits, so that the detach key works even if the server is stuck.
                self._connection.writer.write(keys)
                if detach:
                    return

    async def _discard_rest_of_line(self) -> None:
        """If the terminal ends in the middle of a password, the rest must not reach the person's own shell."""
        self._view.status = _ENDED
        self._draw()
        with suppress(OSError):
            while self._in_mid_line and (keys := await read_input()):
                self._in_mid_line = not _LINE_END.search(keys)

    def _scroll(self, arrows: re.Pattern[bytes], keys: bytes) -> bytes:
        """Act on the keys that scroll, and return the others."""
        if not (self._view.cropped and (found := arrows.findall(keys))):
            return keys
        for arrow in found:
            self._view.scroll(arrow.decode())
        self._draw()
        return arrows.sub(b"", keys)

    def _resize(self) -> None:
        self._view.resize(self._local_terminal.size())
        self._draw()

    def _draw(self) -> None:
        write_output(bytearray(self._view.draw()))
