"""The keys that this plugin adds to config.toml."""

from typing import Annotated

from pydantic import Field

from shellquay import KeyRule, Settings


class ApproveSettings(Settings):
    approval_wait_sec: Annotated[float, KeyRule.FREE] = Field(default=40, ge=0, le=3600)
    """How long one call waits for an answer from the console. Some clients time out after 60 s."""
    approval_ttl_sec: Annotated[float, KeyRule.LOWER] = Field(default=600, gt=0, le=86_400)
    """How long a request stays open, and then how long its answer is kept for the repeated call."""
