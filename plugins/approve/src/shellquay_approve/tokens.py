"""The `token` backend: the caller gets a token, is told to ask its user, and repeats the call with the token."""

import secrets
import time
import weakref
from dataclasses import dataclass

from pydantic import Field

from shellquay import Answer, ApprovalRequest, Approver, Arguments, Call, ErrorCode, QuayError, mark_masked, shorten

LIFETIME_SEC = 300
MAX_TOKENS = 4096
MAX_PROMPT_CHARS = 4000
UNVERIFIED = "Confirmed with a token. The server can't verify that a person agreed."


class TokenArguments(Arguments):
    confirmation_token: str | None = Field(None, description="From confirmation_required, if the user agreed")


class _ConfirmationRequired(QuayError):
    is_error = False


@dataclass
class _IssuedToken:
    key: str
    expires_at: float
    used_by: weakref.ref[Call] | None = None


class TokenApprover(Approver):
    name = "token"
    asks_caller = True
    arguments = TokenArguments

    def __init__(self) -> None:
        # Used and expired tokens are kept too, so that the error can say why a token was rejected.
        self._issued: dict[str, _IssuedToken] = {}

    async def ask(self, request: ApprovalRequest) -> Answer | None:
        call = request.call
        if not call.client.can_repeat:
            return None
        token = call.arguments.section(TokenArguments).confirmation_token
        if not token:
            raise self._issue(request)
        issued = self._issued.get(token)
        if issued is None:
            raise _refusal("confirmation_token_invalid", "is not one that this server knows")
        if issued.used_by:
            if issued.used_by() is call:
                # The same call needs a second approval, for example to run a command after opening a connection.
                raise self._issue(request)
            raise _refusal("confirmation_token_used", "was already used")
        if time.time() >= issued.expires_at:
            raise _refusal("confirmation_token_expired", f"is over {LIFETIME_SEC // 60} minutes old")
        if issued.key != request.key:
            raise _refusal("confirmation_token_mismatch", "is for another action, host, session or folder")
        issued.used_by = weakref.ref(call)
        return Answer(True, "token (unverified)", UNVERIFIED, unverified=True)

    def _issue(self, request: ApprovalRequest) -> QuayError:
        if len(self._issued) >= MAX_TOKENS:
            del self._issued[next(iter(self._issued))]
        token = secrets.token_hex(12)
        self._issued[token] = _IssuedToken(request.key, time.time() + LIFETIME_SEC)
        return _ConfirmationRequired(
            "confirmation_required",
            "Nothing ran yet. Show the user the prompt, and wait for their answer. "
            "Only if they agree, repeat the call unchanged with confirmation_token added.",
            prompt=mark_masked(shorten(request.mask(request.prompt), MAX_PROMPT_CHARS)),
            confirmation_token=mark_masked(token),
            expires_in_sec=LIFETIME_SEC,
        )


def _refusal(code: ErrorCode, problem: str) -> QuayError:
    advice = "Repeat the call without it to get a new one, and ask the user again."
    return QuayError(code, f"Nothing ran: the confirmation token {problem}. {advice}")
