"""`shellquay hook-server`: keeps the pipeline loaded between a client's commands, and stops when they stop."""

import asyncio
import json
import os
import socket
import stat
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import closing, suppress
from pathlib import Path

from shellquay import QuayError, Runtime
from shellquay_clients.hook.protocols import Caller, Request
from shellquay_clients.hook.results import Ending
from shellquay_clients.hook.reviewer import Reviewer

IDLE_SEC = 600
_POLL_SEC = 1


def configure(parser: ArgumentParser, runtime: Runtime) -> None:
    parser.add_argument("socket", type=Path, help="the path of the socket that it gets as stdin")
    parser.add_argument("settings_version", help="it stops when a request has another one")


async def run(runtime: Runtime, arguments: Namespace) -> int:
    if not stat.S_ISSOCK(os.fstat(sys.stdin.fileno()).st_mode):
        raise QuayError("invalid_arguments", "hook-server is started by `shellquay hook`, not by hand.")
    runtime.audit.start()
    await _Server(runtime, arguments.socket, arguments.settings_version).serve(_take_stdin())
    return 0


def _take_stdin() -> socket.socket:
    listener = socket.socket(fileno=os.dup(0))
    with open(os.devnull) as null:
        os.dup2(null.fileno(), 0)
    return listener


class _Server:
    def __init__(self, runtime: Runtime, path: Path, version: str) -> None:
        self._external = runtime.pipeline.external
        self._reviewer = Reviewer(runtime)
        self._path, self._inode = path, path.stat().st_ino
        self._version = version
        self._last_request = time.monotonic()
        self._answering = 0

    async def serve(self, listener: socket.socket) -> None:
        with closing(await asyncio.start_unix_server(self._answer, sock=listener)):
            try:
                while self._is_reachable() and (
                    self._external.busy or time.monotonic() - self._last_request < IDLE_SEC
                ):
                    await asyncio.sleep(_POLL_SEC)
            finally:
                self._remove_socket()
            await asyncio.sleep(_POLL_SEC / 10)  # Accept what is queued, so that it is recorded.
        while self._answering:
            await asyncio.sleep(_POLL_SEC)
        await self._external.close()

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._answering += 1
        self._last_request = time.monotonic()
        try:
            with closing(writer), suppress(ConnectionError):
                message = json.loads(await reader.read())
                # After the command, it is still this server that knows of it.
                if message["version"] != self._version and not message.get("has_run"):
                    self._remove_socket()  # The hook then starts a server with the new settings.
                    return
                caller, *fields, ending = message["request"]
                request = Request._make([Caller(*caller), *fields, ending and Ending(*ending)])
                if request.ending:
                    await self._reviewer.report(request, request.ending)
                    return
                answer = await self._reviewer.answer(request, message["environment"], message["deadline"])
                writer.write(json.dumps(answer).encode())
                await writer.drain()
        finally:
            self._answering -= 1

    def _is_reachable(self) -> bool:
        """Deleting the socket, or the whole home folder, stops the server."""
        try:
            return self._path.stat().st_ino == self._inode
        except OSError:
            return False

    def _remove_socket(self) -> None:
        if self._is_reachable():
            self._path.unlink(missing_ok=True)
