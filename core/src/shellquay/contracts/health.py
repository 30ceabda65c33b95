"""What a plugin reports about its own health."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Health:
    """One finding of a health check."""

    subject: str
    status: Literal["ok", "warning", "failed"]
    message: str
    mend: str = ""
    """How to fix a warning or failure."""


HealthCheck = Callable[[], Awaitable[list[Health]]]
