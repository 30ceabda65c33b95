"""Takes a client's command through the pipeline, and words the answer."""

import asyncio
import hashlib
import logging
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from uuid import UUID

from shellquay import (
    DEFAULT_HOST,
    Call,
    Client,
    ExternalCommandAction,
    Finding,
    Grade,
    Principal,
    QuayError,
    Review,
    Runtime,
    ShellState,
    printable,
    shorten,
)
from shellquay_clients.hook.connection import FOLDER
from shellquay_clients.hook.protocols import CURSOR_AS_CLAUDE_CODE, UNCHECKED, Answer, Request
from shellquay_clients.hook.results import Ending
from shellquay_clients.hook_files import is_hook_installed

REPEAT_WITHIN_SEC = 3
_MAX_CALLS = 256
_MAX_CHARS = 2000
_USE_EXEC = (
    "It needs the user's approval, which can't be asked for here. "
    "Run it with the `exec` tool of the shellquay MCP server instead, which asks."
)
_POWERSHELL = Finding(Grade.OPAQUE, "PowerShell commands can't be read")

logger = logging.getLogger(__name__)


class _Recorded(NamedTuple):
    time: float
    request: Request
    decision: str
    ids: list[UUID]
    """Of its review, and of those of its repetitions."""


class Reviewer:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._recorded: list[_Recorded] = []
        self._unreported: dict[tuple[object, ...], list[UUID]] = {}

    async def answer(self, request: Request, environment: Mapping[str, str], deadline: float = math.inf) -> Answer:
        try:
            review = await self._review(request, environment, deadline)
        except QuayError as error:
            return Answer("deny", UNCHECKED + _line(self._runtime.masker.text(error.message)))
        except Exception as error:
            logger.exception("Reviewing a command failed")
            return Answer("deny", UNCHECKED + type(error).__name__)
        if review.decision == "refuse":
            advice = f" {_USE_EXEC}" if review.error == "approval_unavailable" else ""
            return Answer("deny", _line(review.reason) + advice)
        warning = _line(self._warning(request, review))
        return Answer("ask", _line(review.reason), warning) if review.decision == "ask" else Answer(warning=warning)

    async def report(self, request: Request, ending: Ending) -> None:
        ids = self._unreported.pop(_call_key(request), [])
        await asyncio.gather(*(self._runtime.pipeline.external.report(each, *ending) for each in ids))

    async def _review(self, request: Request, environment: Mapping[str, str], deadline: float) -> Review:
        runtime, caller = self._runtime, request.caller
        runtime.masker.learn(environment)
        client = Client()
        client.name = caller.name
        action = ExternalCommandAction(
            await runtime.hosts.resolve(Principal(), DEFAULT_HOST),
            request.command,
            session_id=request.session,
            cwd=request.cwd,
            findings=[_POWERSHELL] if request.tool == "powershell" else (),
            shell_state=lambda: ShellState(environment),
            # Cursor ignores an ask from Claude Code's hook, but its own hook then gets the same command.
            can_ask=caller.can_ask or (caller == CURSOR_AS_CLAUDE_CODE and is_hook_installed("cursor", request.cwd)),
            deadline=deadline,
            # VS Code's terminal keeps its folder between commands, and the hook isn't told of it.
            cwd_is_certain=request.tool != "run_in_terminal",
        )
        is_new = partial(self._is_new, request, action.id, time.monotonic())
        return await runtime.pipeline.external.review(Call("hook", client=client), action, is_new)

    def _is_new(self, request: Request, action_id: UUID, arrived: float, review: Review) -> bool:
        """A client runs the hooks of all its scopes, and perhaps Claude Code's too, for one command."""
        self._recorded = [each for each in self._recorded if arrived - each.time < REPEAT_WITHIN_SEC]
        same = (
            each for each in self._recorded if each.decision == review.decision and _is_repeat(request, each.request)
        )
        first = next(same, None)
        ids = first.ids if first else []
        ids.append(action_id)
        if not first:
            self._recorded.append(_Recorded(time.monotonic(), request, review.decision, ids))
        self._unreported.pop(key := _call_key(request), None)
        self._unreported[key] = ids
        if len(self._unreported) > _MAX_CALLS:
            del self._unreported[next(iter(self._unreported))]
        return first is None

    def _warning(self, request: Request, review: Review) -> str:
        """Warn of a workspace's failing checkpoints once, and again only after one has succeeded."""
        fields = review.checkpoint_fields
        problem = review.checkpoint_problem or fields.get("checkpoint_error")
        name = hashlib.sha256(ascii(review.workspaces).encode()).hexdigest()[:20]
        warned = self._runtime.config.home / FOLDER / f"{name}.warned"
        if fields.get("not_saved"):
            return f"`shellquay undo` can't bring back: {', '.join(fields['not_saved'])}"
        if problem and review.decision == "run" and request.caller.shows_warnings and not warned.exists():
            with suppress(OSError):
                warned.parent.mkdir(mode=0o700, exist_ok=True)
                warned.touch(0o600)
            return f"`shellquay undo` may not be able to reverse this command: {problem}"
        if "checkpoint_id" in fields and not problem:
            warned.unlink(missing_ok=True)
        return ""


def _call_key(request: Request) -> tuple[object, ...]:
    """Equal before and after a command. The folder is not, since the command may change it."""
    return request.caller.name, request.session, request.tool_use_id or request.command


def _is_repeat(request: Request, other: Request) -> bool:
    if (request.caller.name, request.command, request.cwd) != (other.caller.name, other.command, other.cwd):
        return False
    # A client names a call differently to its own hook and to Claude Code's.
    return request.caller != other.caller or (request.session, request.call_id) == (other.session, other.call_id)


def _line(text: str) -> str:
    return shorten(printable(text), _MAX_CHARS)
