"""The plugin's keys in config.toml."""

from typing import Annotated, Literal

from pydantic import Field

from shellquay import KeyRule, Settings

_FULLER = KeyRule(lambda *modes: "full" if "full" in modes else "metadata-only")
_MORE_FILES = KeyRule(lambda *counts: max(counts) if all(counts) else 0)


class AuditPolicy(Settings):
    audit_mode: Annotated[Literal["full", "metadata-only"], _FULLER] = "full"


class AuditSettings(Settings):
    audit_file_mb: Annotated[float, KeyRule.HIGHER] = Field(default=8, ge=0.001, le=64)
    audit_keep_files: Annotated[int, _MORE_FILES] = Field(default=0, ge=0)
