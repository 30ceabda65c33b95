"""The protocol between consoles and servers. Each connection carries one line of JSON and one JSON reply."""

import asyncio
import json
import os
import secrets
import time
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

from shellquay import Answer, PendingApproval, QuayError, RememberedApproval, printable, refuse_agents
from shellquay_approve import endpoints
from shellquay_approve.pending import PendingApprovals

SUFFIX = ".v1"
"""The protocol version, which ends each endpoint's file name. Different releases can then run side by side."""
REPLY_TIMEOUT_SEC = 2


class Memory(Protocol):
    def listing(self) -> list[RememberedApproval]: ...
    async def revoke(self, approval_id: str, by: str) -> bool: ...


class ApprovalServer:
    """The server side: lets consoles list and answer this server's pending requests."""

    def __init__(self, folder: Path, approvals: PendingApprovals, memory: Memory | None = None) -> None:
        self._memory = memory
        self._approvals = approvals
        self._endpoint = endpoints.NativeEndpoint(folder / f"{os.getpid()}-{secrets.token_hex(4)}{SUFFIX}")
        self._server: asyncio.Server | None = None
        self._open_lock = asyncio.Lock()

    async def open(self) -> None:
        """Start listening, or restart if the endpoint's file has been deleted."""
        async with self._open_lock:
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
            async with asyncio.timeout(REPLY_TIMEOUT_SEC):
                peer_pid = await self._endpoint.peer_pid((reader, writer))
                message = json.loads(await reader.readline())
            try:
                reply = await self._reply(message, refuse_agents("answer approvals", peer_pid))
            except QuayError as error:
                reply = {"refused": error.message}
            writer.write(json.dumps(reply).encode())

    async def _reply(self, message: dict[str, Any], user: str) -> dict[str, Any]:
        if "answer" in message:
            return {"taken": await self._take_answer(message, f"console ({user})")}
        if "revoke" in message:
            return {"revoked": bool(self._memory and await self._memory.revoke(message["revoke"], f"console ({user})"))}
        if "remembered" in message:
            return {"remembered": [asdict(each) for each in self._memory.listing()] if self._memory else []}
        # Omit prompts that the console already has: they can be megabytes, and it polls several times a second.
        known = set(message["known"])
        entries = [entry for entry in self._approvals.unanswered() if not entry.held]
        return {
            "open": {
                entry.id: None if entry.id in known else [entry.prompt, entry.expires_at, entry.session_id]
                for entry in entries
            },
            "password_prompts": {entry.id: entry.password_prompt for entry in entries},
            "offers": {entry.id: entry.offer.covers for entry in entries if entry.offer and entry.id not in known},
        }

    async def _take_answer(self, message: dict[str, Any], by: str) -> bool:
        approved = message["approved"] is True
        if approved and message.get("remember") is True:
            return await self._approvals.remember(message["answer"], by)
        reason = printable(message.get("reason", "").strip())
        answer = Answer(approved, by, f"The person's reason: {reason}" if reason and not approved else "")
        return self._approvals.answer(message["answer"], answer, check_password(message.get("password", "")))


class ApprovalClient:
    """The console side: talks to all running servers that use the same home folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._requests_by_server: dict[Path, dict[str, PendingApproval]] = {}
        self.unresponsive_pids: set[str] = set()
        """The pids of servers that have failed to reply in time."""

    async def requests(self) -> list[PendingApproval]:
        """Return the pending requests of all servers, sorted by expiry time."""
        paths = self._paths()
        found = await asyncio.gather(*map(self._requests_of, paths))
        self._requests_by_server = dict(zip(paths, found, strict=True))
        return sorted((each for by_id in found for each in by_id.values()), key=lambda each: each.expires_at)

    async def answer(self, request_id: str, approved: bool, **details: object) -> bool:
        message = {"answer": request_id, "approved": approved, **details}
        await self.requests()
        for path, by_id in self._requests_by_server.items():
            if request_id in by_id:
                try:
                    return bool((await _send_request(path, message))["taken"])
                except (OSError, ValueError) as error:
                    problem = "The server did not confirm the answer. `shellquay history` shows what it did."
                    raise QuayError("approval_unavailable", problem) from error
        return False

    async def remembered(self) -> list[RememberedApproval]:
        replies = await self._ask_all({"remembered": True})
        found = [RememberedApproval(**each) for reply in replies for each in reply["remembered"]]
        return sorted(found, key=lambda each: each.expires_at)

    async def revoke(self, approval_id: str) -> bool:
        return any(reply["revoked"] for reply in await self._ask_all({"revoke": approval_id}))

    def _paths(self) -> list[Path]:
        return list(self._folder.glob(f"[0-9]*-*{SUFFIX}"))

    async def _ask_all(self, message: dict[str, Any]) -> list[dict[str, Any]]:
        async def ask(path: Path) -> dict[str, Any] | None:
            with suppress(OSError, ValueError):
                return await _send_request(path, message)
            return None

        return [reply for reply in await asyncio.gather(*map(ask, self._paths())) if reply]

    async def _requests_of(self, path: Path) -> dict[str, PendingApproval]:
        known = self._requests_by_server.get(path, {})
        try:
            reply = await _send_request(path, {"known": list(known)})
        except TimeoutError:
            self.unresponsive_pids.add(_pid_of(path))
            # The server is probably busy or suspended, so keep the requests that it listed earlier.
            return {id_: each for id_, each in known.items() if each.expires_at > time.time()}
        except (OSError, ValueError):
            _remove_if_orphaned(path)
            return {}
        return {id_: _request_in(reply, id_) if new else known[id_] for id_, new in reply["open"].items()}


def check_password(password: str) -> str:
    """sudo reads one line, and no more than 1,023 bytes of it."""
    if len(password.encode(errors="replace")) > 1023 or not set(password).isdisjoint("\0\r\n"):
        raise QuayError("invalid_arguments", "sudo can't take that password: it is too long, or is not one line.")
    return password


def _request_in(reply: dict[str, Any], request_id: str) -> PendingApproval:
    prompt, expires_at, session_id = reply["open"][request_id]
    password_prompt = printable(reply.get("password_prompts", {}).get(request_id, ""))
    covers = printable(reply.get("offers", {}).get(request_id, ""))
    return PendingApproval(request_id, printable(prompt, keep="\n"), expires_at, session_id, password_prompt, covers)


async def _send_request(path: Path, message: dict[str, Any]) -> dict[str, Any]:
    async with asyncio.timeout(REPLY_TIMEOUT_SEC):
        reader, writer = await endpoints.NativeEndpoint(path).connect()
        with closing(writer):
            writer.write(json.dumps(message).encode() + b"\n")
            reply: dict[str, Any] = json.loads(await reader.read())
    if "refused" in reply:
        raise QuayError("command_denied", reply["refused"])
    return reply


def _pid_of(path: Path) -> str:
    return path.name.partition("-")[0]


def _remove_if_orphaned(path: Path) -> None:
    """Delete the endpoint file of a server that was killed before it could clean up."""
    import psutil

    with suppress(OSError, ValueError):
        if not psutil.pid_exists(int(_pid_of(path))):
            path.unlink()
