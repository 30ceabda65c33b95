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
_FORM = {
    "type": "object",
    "properties": {"confirm": {"type": "boolean", "title": "Yes, run this", "default": False}},
    "required": ["confirm"],
}


class InputRequired(BaseException):
    """Ends a call with a question. Like cancellation, it must pass through `except Exception`."""

    def __init__(self, result: types.InputRequiredResult) -> None:
        self.result = result


class OpenQuestions:
    """Questions that a repeated call may answer. Sealed request state could be replayed; a nonce can't."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[str, float]] = {}

    def open(self, key: str) -> str:
        if len(self._open) >= MAX_OPEN_QUESTIONS:
            del self._open[next(iter(self._open))]
        nonce = secrets.token_urlsafe(24)
        self._open[nonce] = (key, time.monotonic() + ANSWER_WITHIN_SEC)
        return nonce

    def take(self, nonce: str | None) -> str | None:
        """The key of the action that was asked about. The nonce is spent."""
        key, deadline = self._open.pop(nonce or "", (None, 0.0))
        return key if time.monotonic() < deadline else None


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
        self._answered_key = questions.take(params.request_state)
        self._response = (params.input_responses or {}).get("approval")
        self._steps = 0
        self._started = time.monotonic()
        self._message = ""
        introduced = context.session.client_params
        self.name = shorten(printable(introduced.client_info.name), 60) if introduced else "mcp"

    async def confirm(self, prompt: str, key: str) -> bool | None:
        session = self._context.session
        elicitation = session.client_capabilities and session.client_capabilities.elicitation
        if not elicitation or (elicitation.form is None and elicitation.url is not None):
            return None
        if self._context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            try:
                async with asyncio.timeout(ANSWER_WITHIN_SEC):
                    return _confirmed(await session.elicit_form(prompt, _FORM, self._context.request_id))
            except TimeoutError:
                return False
            except MCPError:
                return None
        if self._answered_key == key:
            self._answered_key = None
            return _confirmed(self._response)
        form = types.ElicitRequest(params=types.ElicitRequestFormParams(message=prompt, requested_schema=_FORM))
        state = self._questions.open(key)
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


def _confirmed(response: object) -> bool:
    return (
        isinstance(response, types.ElicitResult)
        and response.action == "accept"
        and (response.content or {}).get("confirm") is True
    )
