"""What consoles and servers say to each other: one JSON line and one reply on each connection."""

import asyncio
import json
import os
import secrets
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from shellquay import Answer, PendingApproval, QuayError, printable, refuse_agents
from shellquay_approve import endpoints
from shellquay_approve.desk import Desk

SUFFIX = ".v1"
"""Ends each entry's name, and changes with the messages, so that releases can run side by side."""
REPLY_WITHIN_SEC = 2


class Counter:
    """A server's side: lets consoles read and answer what is on its desk."""

    def __init__(self, folder: Path, desk: Desk) -> None:
        self._desk = desk
        self._endpoint = endpoints.NativeEndpoint(folder / f"{os.getpid()}-{secrets.token_hex(4)}{SUFFIX}")
        self._server: asyncio.Server | None = None
        self._opening = asyncio.Lock()

    async def open(self) -> None:
        """Start listening, and start again if someone has removed the entry."""
        async with self._opening:
            if self._endpoint.path.exists():
                return
            self.close()
            try:
                self._endpoint.path.parent.mkdir(mode=0o700, exist_ok=True)
                self._server = await self._endpoint.listen(self._serve)
            except OSError as error:
                message = f"Nothing ran: the server can't listen for consoles ({error}). Tell the operator."
                raise QuayError("approval_unavailable", message) from error

    def close(self) -> None:
        if self._server:
            self._server.close()
            self._server = None
            self._endpoint.path.unlink(missing_ok=True)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError, KeyError, TypeError):
            async with asyncio.timeout(REPLY_WITHIN_SEC):
                caller = await self._endpoint.caller((reader, writer))
                message = json.loads(await reader.readline())
            try:
                reply = self._reply(message, refuse_agents("answer approvals", caller))
            except QuayError as error:
                reply = {"refused": error.message}
            writer.write(json.dumps(reply).encode())

    def _reply(self, message: dict[str, Any], user: str) -> dict[str, Any]:
        if "answer" in message:
            answer = Answer(message["approved"] is True, f"console ({user})")
            return {"taken": self._desk.answer(message["answer"], answer)}
        # A prompt can be megabytes, and consoles ask several times a second.
        known = set(message["known"])
        return {
            "open": {
                slip.id: None if slip.id in known else [slip.prompt, slip.expires_at, slip.session_id]
                for slip in self._desk.unanswered()
            }
        }


class Servers:
    """A console's side: all running servers that share this home folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open: dict[Path, dict[str, PendingApproval]] = {}
        self.silent: set[str] = set()
        """The pids of servers that have been found not to reply."""

    async def requests(self) -> list[PendingApproval]:
        """The open requests, those that expire soonest first."""
        entries = list(self._folder.glob(f"[0-9]*-*{SUFFIX}"))
        found = await asyncio.gather(*map(self._requests_of, entries))
        self._open = dict(zip(entries, found, strict=True))
        return sorted((each for by_id in found for each in by_id.values()), key=lambda each: each.expires_at)

    async def answer(self, request_id: str, approved: bool) -> bool:
        await self.requests()
        for entry, by_id in self._open.items():
            if request_id in by_id:
                try:
                    return bool((await _exchange(entry, {"answer": request_id, "approved": approved}))["taken"])
                except (OSError, ValueError) as error:
                    message = "The server did not confirm the answer. `shellquay history` shows what it did."
                    raise QuayError("approval_unavailable", message) from error
        return False

    async def _requests_of(self, entry: Path) -> dict[str, PendingApproval]:
        known = self._open.get(entry, {})
        try:
            reply = await _exchange(entry, {"known": list(known)})
        except TimeoutError:
            self.silent.add(_pid_of(entry))
            # The server is only busy or suspended, so its requests still stand.
            return {id_: each for id_, each in known.items() if each.expires_at > time.time()}
        except (OSError, ValueError):
            _remove_if_orphaned(entry)
            return {}
        return {
            id_: PendingApproval(id_, printable(new[0], keep="\n"), *new[1:]) if new else known[id_]
            for id_, new in reply["open"].items()
        }


async def _exchange(entry: Path, message: dict[str, Any]) -> dict[str, Any]:
    async with asyncio.timeout(REPLY_WITHIN_SEC):
        reader, writer = await endpoints.NativeEndpoint(entry).connect()
        with closing(writer):
            writer.write(json.dumps(message).encode() + b"\n")
            reply: dict[str, Any] = json.loads(await reader.read())
    if "refused" in reply:
        raise QuayError("command_denied", reply["refused"])
    return reply


def _pid_of(entry: Path) -> str:
    return entry.name.partition("-")[0]


def _remove_if_orphaned(entry: Path) -> None:
    """A server that was killed leaves its entry behind."""
    import psutil

    with suppress(OSError, ValueError):
        if not psutil.pid_exists(int(_pid_of(entry))):
            entry.unlink()
