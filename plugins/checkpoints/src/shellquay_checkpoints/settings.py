"""This plugin's config.toml settings, and the arguments that it adds to `session_create`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from shellquay import Arguments, KeyRule, Settings


def _validate_text(text: str) -> str:
    if "\0" in text:
        raise ValueError("it can't contain a NUL character")
    if any("\ud800" <= char <= "\udfff" for char in text):
        raise ValueError("it is not valid Unicode text")
    return text


MB = 1024 * 1024
MAX_IGNORED_FILE = MB

PathText = Annotated[str, Field(min_length=1, max_length=1024), AfterValidator(_validate_text)]


class CheckpointSettings(Settings):
    checkpoint_dir: PathText | None = Field(default=None, pattern=r"^(/|~/)")
    checkpoint_keep: Annotated[int, KeyRule.HIGHER] = Field(default=100, ge=1)
    checkpoint_max_file_mb: Annotated[float, KeyRule.HIGHER] = Field(default=100, gt=0)
    checkpoint_max_snapshot_mb: Annotated[float, KeyRule.HIGHER] = Field(default=2048, gt=0)
    checkpoint_max_total_mb: Annotated[float, KeyRule.HIGHER] = Field(default=4096, gt=0)
    checkpoint_timeout_sec: Annotated[float, KeyRule.HIGHER] = Field(default=120, gt=0)


class WorkspaceArguments(Arguments):
    workspace: PathText | None = Field(default=None, description="Folder to checkpoint; default: the project")
    auto_snapshot: bool = Field(default=True, description="Checkpoint before each change; default true")
    paths: list[PathText] = Field(default_factory=list, max_length=100, description="Cover only these workspace paths")
    checkpoint_ignores: list[PathText] = Field(
        default_factory=list, max_length=200, description="More gitignore patterns"
    )

    @property
    def narrows(self) -> bool:
        """Whether the session's checkpoints cover less than the default ones."""
        excludes = any(not pattern.startswith("!") for pattern in self.checkpoint_ignores)
        return excludes or bool(self.paths) or not self.auto_snapshot
