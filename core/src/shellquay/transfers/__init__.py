"""`upload` and `download`, over any transport that offers files."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from shellquay.contracts.calls import Tool

if TYPE_CHECKING:
    from shellquay.runtime import Runtime


def transfer_tools(runtime: Runtime) -> list[Tool[Any]]:
    return []
