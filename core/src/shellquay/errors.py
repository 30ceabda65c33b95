"""The errors that callers see."""

from typing import ClassVar

ErrorCode = str
"""A short name in snake case, such as `command_denied`. A plugin brings its own."""


class QuayError(Exception):
    """A failure whose message says what happened and what to do next.

    `details` become further fields of the tool's result.
    """

    is_error: ClassVar[bool] = True
    """False in a subclass that stands for a next step, which clients are not to show as a failure."""

    def __init__(self, code: ErrorCode, message: str, **details: object) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.details = details

    def as_result(self) -> dict[str, object]:
        return {"error": self.code, "message": self.message, **self.details}
