"""The errors that callers see."""

from typing import Literal

ErrorCode = Literal[
    "invalid_arguments",
    "config_invalid",
    "command_too_long",
    "internal_error",
    "session_not_found",
    "session_expired",
    "session_terminated",
    "session_busy",
    "session_limit_exceeded",
    "unsupported_shell",
    "job_not_found",
    "output_expired",
    "command_denied",
    "approval_pending",
    "approval_unavailable",
    "confirmation_required",
    "confirmation_token_invalid",
    "confirmation_token_used",
    "confirmation_token_expired",
    "confirmation_token_mismatch",
    "interactive_program_refused",
    "sudo_password_required",
    "redacted_text_refused",
    "audit_unavailable",
    "history_cursor_stale",
    "host_not_found",
    "transport_not_installed",
    "connection_failed",
    "auth_failed",
    "host_key_mismatch",
    "key_path_forbidden",
    "local_file_exists",
    "remote_file_exists",
    "local_path_forbidden",
    "transfer_failed",
    "checkpoint_unavailable",
    "checkpoint_not_found",
    "terminal_not_found",
    "input_not_allowed",
    "human_active",
    "operation_conflict",
]


class QuayError(Exception):
    """A failure whose message says what happened and what to do next.

    `details` become further fields of the tool's result.
    """

    def __init__(self, code: ErrorCode, message: str, **details: object) -> None:
        super().__init__(message)
        self.code: ErrorCode = code
        self.message = message
        self.details = details

    def as_result(self) -> dict[str, object]:
        return {"error": self.code, "message": self.message, **self.details}
