"""Core's MCP tools."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from shellquay.contracts.calls import Tool
from shellquay.tools.commands import CommandTools
from shellquay.tools.jobs import JobTools
from shellquay.tools.results import Results
from shellquay.tools.sessions import SessionTools

if TYPE_CHECKING:
    from shellquay.runtime import Runtime


def core_tools(runtime: Runtime) -> list[Tool[Any]]:
    results = Results(runtime)
    return [
        *CommandTools(runtime, results).tools(),
        *SessionTools(runtime).tools(),
        *JobTools(runtime, results).tools(),
    ]
