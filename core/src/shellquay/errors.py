"""The errors that callers see."""

import re
from typing import ClassVar

_CODE = re.compile(r"[a-z][a-z0-9_]{0,39}")

ErrorCode = str
"""A short name in snake case, such as `command_denied`. A plugin brings its own."""


class QuayError(Exception):
    """A failure whose message says what happened and what to do next.

    `details` become further fields of the tool's result.
    """

    is_error: ClassVar[bool] = True
    """False in a subclass that stands for a next step, which clients are not to show as a failure."""
    by: str | None = None
    """Who refused the action, if this is a refusal."""

    def __init__(self, code: ErrorCode, message: str, **details: object) -> None:
        if not (isinstance(code, str) and _CODE.fullmatch(code)):
            # Codes are never masked, so free text must not pass for one.
            code, message = "internal_error", f"{code} ({message})"
        self.code = code
        self.message = message.decode(errors="backslashreplace") if isinstance(message, bytes) else str(message)
        super().__init__(self.message)
        self.details = details

    def as_result(self) -> dict[str, object]:
        return {"error": self.code, "message": self.message, **self.details}


class Refusal(QuayError):
    """An action was not allowed. `by` says who refused it, for the audit log."""

    def __init__(self, code: ErrorCode, message: str, *, by: str) -> None:
        super().__init__(code, message)
        self.by: str = by
