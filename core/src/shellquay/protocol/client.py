"""Asking an MCP client's user, and telling the client about progress, on both protocol generations."""

import asyncio
import secrets
import time
from contextlib import suppress
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from shellquay.contracts.calls import Client
from shellquay.output.masking import Masker
from shellquay.text import printable, shorten

ANSWER_WITHIN_SEC = 600
MAX_OPEN_QUESTIONS = 1024
HEARTBEAT_SEC = 2.0

# Some clients accept a form with no fields by themselves, and approve an untouched one whose default is true.
_CONFIRM = {"type": "boolean", "title": "Yes, run this", "default": False}
_REMEMBER = {"type": "boolean", "title": "Don't ask again for an hour", "default": False}


class InputRequired(BaseException):
    """Ends a call with a question. Like cancellation, it must pass through `except Exception`."""

    def __init__(self, result: types.InputRequiredResult) -> None:
        self.result = result


class OpenQuestions:
    """Questions that a repeated call may answer. Sealed request state could be replayed; a nonce can't."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[str, str, float]] = {}

    def open(self, key: str, offer_key: str) -> str:
        if len(self._open) >= MAX_OPEN_QUESTIONS:
            del self._open[next(iter(self._open))]
        nonce = secrets.token_urlsafe(24)
        self._open[nonce] = (key, offer_key, time.monotonic() + ANSWER_WITHIN_SEC)
        return nonce

    def take(self, nonce: str | None) -> tuple[str | None, str]:
        """The keys of the action that was asked about, and of the offer to remember it. The nonce is spent."""
        key, offer_key, deadline = self._open.pop(nonce or "", (None, "", 0.0))
        return key if time.monotonic() < deadline else None, offer_key


class McpClient(Client):
    """The client of one `tools/call`."""

    def __init__(
        self,
        context: ServerRequestContext[Any],
        params: types.CallToolRequestParams,
        questions: OpenQuestions,
        masker: Masker,
    ) -> None:
        self._context = context
        self._questions = questions
        self._masker = masker
        self._answered_key, self._offer_key = questions.take(params.request_state)
        self._response = (params.input_responses or {}).get("approval")
        self._steps = 0
        self._started = time.monotonic()
        self._message = ""
        introduced = context.session.client_params
        self.name = shorten(printable(introduced.client_info.name), 60) if introduced else "mcp"

    async def confirm(self, prompt: str, key: str) -> bool | None:
        ticked = await self._ask(prompt, key, {"confirm": _CONFIRM})
        return None if ticked is None else "confirm" in ticked

    async def confirm_and_remember(
        self, prompt: str, key: str, covers: str, offer_key: str
    ) -> tuple[bool | None, bool]:
        remember = _REMEMBER | {"description": f"Covers {covers}."}
        ticked = await self._ask(prompt, key, {"confirm": _CONFIRM, "remember": remember}, offer_key)
        return (None, False) if ticked is None else ("confirm" in ticked, "remember" in ticked)

    async def _ask(self, prompt: str, key: str, checkboxes: dict[str, Any], offer_key: str = "") -> set[str] | None:
        """The names of the boxes that the user ticked. None if the client can't show a form."""
        schema = {"type": "object", "properties": checkboxes, "required": ["confirm"]}
        session = self._context.session
        elicitation = session.client_capabilities and session.client_capabilities.elicitation
        if not elicitation or (elicitation.form is None and elicitation.url is not None):
            return None
        if self._context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            try:
                async with asyncio.timeout(ANSWER_WITHIN_SEC):
                    return _ticked(await session.elicit_form(prompt, schema, self._context.request_id))
            except TimeoutError:
                return set()
            except MCPError:
                return None
        if self._answered_key == key:
            self._answered_key = None
            return _ticked(self._response) - (set() if offer_key == self._offer_key else {"remember"})
        form = types.ElicitRequest(params=types.ElicitRequestFormParams(message=prompt, requested_schema=schema))
        state = self._questions.open(key, offer_key)
        raise InputRequired(types.InputRequiredResult(input_requests={"approval": form}, request_state=state))

    async def progress(self, message: str) -> None:
        self._message = self._masker.text(message)
        await self._report(self._message)

    async def heartbeat(self) -> None:
        """Keep the client from giving up on a long call."""
        while True:
            await self._report(f"{self._message or 'Still working'} ({time.monotonic() - self._started:.0f} s)")
            await asyncio.sleep(HEARTBEAT_SEC)

    async def _report(self, message: str) -> None:
        self._steps += 1
        with suppress(MCPError):
            await self._context.session.report_progress(self._steps, message=message)


def _ticked(response: object) -> set[str]:
    if not (isinstance(response, types.ElicitResult) and response.action == "accept"):
        return set()
    return {name for name, value in (response.content or {}).items() if value is True}
