"""Serves `format: "json"`."""

from __future__ import annotations

from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

from shellquay import Health, HealthCheck, Host, Rewrite, Rewriter, hookimpl

if TYPE_CHECKING:
    from shellquay_structured.programs import Programs


class JsonRewriter(Rewriter):
    async def rewrite(self, command: str, host: Host) -> Rewrite:
        return await self._programs.rewrite(command, host)

    @cached_property
    def _programs(self) -> Programs:
        from shellquay_structured.programs import Programs

        return Programs()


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
