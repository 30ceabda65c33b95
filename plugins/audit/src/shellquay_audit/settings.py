"""The plugin's keys in config.toml."""

from typing import Literal

from pydantic import Field

from shellquay import Settings


class AuditPolicy(Settings):
    audit_mode: Literal["full", "metadata-only"] = "full"


class AuditSettings(Settings):
    audit_file_mb: float = Field(default=8, ge=0.001, le=64)
    audit_keep_files: int = Field(default=0, ge=0)
