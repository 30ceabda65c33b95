"""Reads how a command ended from a client's post-tool message."""

import re
from typing import Any, Literal, NamedTuple

_EVENTS = ("posttooluse", "posttoolusefailure", "aftertool", "aftershellexecution")
_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
_AMPERSAND = r"(?<![&|<>])&(?![&>])"
# Each client's own words come after the command's output.
_TAIL_CHARS = 500


class Ending(NamedTuple):
    outcome: Literal["ok", "failed", "interrupted", "unknown", "background"]
    exit_code: int | None = None


def is_after_command(payload: dict[str, Any]) -> bool:
    if "hook_event_name" in payload:
        return str(payload["hook_event_name"]).lower() in _EVENTS
    return "toolResult" in payload or "error" in payload  # Copilot names no event.


def read_ending(payload: dict[str, Any], tool: str, arguments: dict[str, Any]) -> Ending:
    response = payload.get("tool_response", payload.get("toolResult", payload.get("tool_result")))
    response = response if isinstance(response, dict) else {}
    if payload.get("is_interrupt") or response.get("interrupted"):
        return Ending("interrupted")
    if error := payload.get("error"):
        code = re.match(r"Exit code (\d{1,3})\b", str(error))
        return Ending("failed", int(code[1]) if code else None)
    if tool == "monitor" or response.get("backgroundTaskId") or _starts_in_background(arguments):
        return Ending("background")
    if "llmContent" in response:
        return _gemini(str(response["llmContent"])[-_TAIL_CHARS:])
    if text := response.get("textResultForLlm", response.get("text_result_for_llm")):
        code = re.search(r"exit code (\d{1,3})>\s*\Z", str(text)[-_TAIL_CHARS:])
        return _exited(int(code[1])) if code else Ending("background")
    # Claude Code has another event for a failure. Codex and Cursor send only the output.
    return Ending("ok" if "interrupted" in response else "unknown")


def _starts_in_background(arguments: dict[str, Any]) -> bool:
    if any(arguments.get(key) for key in ("run_in_background", "is_background", "isBackground", "detach")):
        return True
    return arguments.get("mode") == "async" or bool(re.search(_AMPERSAND, re.sub(_QUOTED, "", arguments["command"])))


def _gemini(text: str) -> Ending:
    if re.search(r"^(Command moved to background|Background PIDs:)", text, re.M):
        return Ending("background")
    found = re.search(r"\n(?:Exit Code: (\d{1,3})\n)?(Signal: .*\n)?Process Group PGID: \d+(\n</\w+>)?\Z", text)
    if not found:
        return Ending("unknown")
    return Ending("interrupted") if found[2] else _exited(int(found[1] or 0))


def _exited(code: int) -> Ending:
    return Ending("failed" if code else "ok", code)
