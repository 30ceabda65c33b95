"""Implements `format: "json"`: rewrites a command to print machine-readable output, and parses that output."""

from __future__ import annotations

from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

from shellquay import Health, HealthCheck, Host, Rewrite, Rewriter, hookimpl

if TYPE_CHECKING:
    from shellquay_structured.programs import ProgramRewriter


class JsonRewriter(Rewriter):
    async def rewrite(self, command: str, host: Host) -> Rewrite:
        return await self._rewriter.rewrite(command, host)

    @cached_property
    def _rewriter(self) -> ProgramRewriter:
        from shellquay_structured.programs import ProgramRewriter

        return ProgramRewriter()


@hookimpl
def shellquay_rewriters() -> list[Rewriter]:
    return [JsonRewriter()]


@hookimpl
def shellquay_health_checks() -> list[HealthCheck]:
    async def check() -> list[Health]:
        if find_spec("jc"):
            return [Health("structured output", "ok", "jc is installed")]
        return [Health("structured output", "failed", "jc is missing", "Reinstall shellquay.")]

    return [check]
