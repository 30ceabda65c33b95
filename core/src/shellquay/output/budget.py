"""How much of its output a caller wants."""

from functools import cached_property
from typing import Any, Literal

from pydantic import Field, model_validator

from shellquay.contracts.calls import Arguments
from shellquay.output.patterns import Pattern


class KeepLines(Arguments):
    mode: Literal["head", "tail", "head_tail"] = "head_tail"
    n: int = Field(default=200, ge=1)


class GrepLines(Arguments):
    pattern: str
    context: int = Field(default=0, ge=0, le=1000)

    @model_validator(mode="before")
    @classmethod
    def _from_bare_pattern(cls, given: Any) -> Any:
        return {"pattern": given} if isinstance(given, str) else given

    @cached_property
    def compiled(self) -> Pattern:
        return Pattern(self.pattern)

    def model_post_init(self, context: Any, /) -> None:
        _ = self.compiled  # A bad pattern must be refused before the command runs.


class Budget(Arguments):
    keep: KeepLines | None = None
    grep: GrepLines | None = None
    max_chars: int | None = Field(default=None, ge=1)


EVERYTHING = Budget.model_construct()
