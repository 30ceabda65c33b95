"""The keys that this plugin adds to config.toml."""

from pydantic import Field

from shellquay import Settings


class ApproveSettings(Settings):
    approval_wait_sec: float = Field(default=40, ge=0, le=3600)
    """How long one call waits for an answer from the console. Some clients time out after 60 s."""
    approval_ttl_sec: float = Field(default=600, gt=0, le=86_400)
    """How long a request stays open, and then how long its answer is kept for the repeated call."""
