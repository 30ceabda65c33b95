"""What each client sends to a hook, and the replies that it understands. No reply ever allows a command."""

import json
import os
import re
from typing import Any, Literal, NamedTuple

from shellquay_clients.hook.results import Ending, is_after_command, read_ending

CLIENTS = ("claude-code", "codex", "copilot", "cursor", "gemini", "vscode")
UNCHECKED = "This command can't be checked. Ask the user to run `shellquay doctor`. Cause: "
_SHELL_TOOLS = ("bash", "powershell", "monitor", "shell", "run_shell_command", "run_in_terminal")
_EVENTS = ("pretooluse", "beforetool", "beforeshellexecution")


class Caller(NamedTuple):
    """A client, and the way in which it calls the hook. Several clients also run Claude Code's hooks."""

    name: str
    reply: Literal["nested", "flat", "cursor", "gemini"]
    can_ask: bool
    shows_warnings: bool


_CLAUDE_CODE = Caller("claude-code", "nested", can_ask=True, shows_warnings=True)
# Codex takes an ask for a failed hook, and runs the command.
_CODEX = Caller("codex", "nested", can_ask=False, shows_warnings=True)
_CURSOR = Caller("cursor", "cursor", can_ask=True, shows_warnings=False)
# In these two, a yes to a hook's ask also runs a command that the client's own rules deny.
_COPILOT = Caller("copilot", "flat", can_ask=False, shows_warnings=False)
_GEMINI = Caller("gemini", "gemini", can_ask=False, shows_warnings=True)
_VSCODE = Caller("vscode", "nested", can_ask=True, shows_warnings=True)
_COPILOT_AS_CLAUDE_CODE = _COPILOT._replace(reply="nested")
CURSOR_AS_CLAUDE_CODE = Caller("cursor", "nested", can_ask=False, shows_warnings=False)
_NAMED = {each.name: each for each in (_CLAUDE_CODE, _CODEX, _COPILOT, _CURSOR, _GEMINI, _VSCODE)}


class Request(NamedTuple):
    caller: Caller
    tool: str
    command: str
    cwd: str
    session: str | None
    call_id: str
    """Differs between two tool calls, if the client sends anything that does."""
    tool_use_id: str = ""
    """Equal before and after the command, if the client sends one."""
    ending: Ending | None = None
    """Set if the command has run."""


class Answer(NamedTuple):
    decision: Literal["ask", "deny"] | None = None
    """None abstains, so that the client's own rules decide."""
    reason: str = ""
    warning: str = ""


def find_caller(client: str, payload: dict[str, Any]) -> Caller | None:
    """Return who sent the payload to the hook that was installed for `client`."""
    tool = payload.get("tool_name")
    if tool == "run_shell_command":
        return _GEMINI
    if tool == "run_in_terminal":
        return _VSCODE
    if "toolName" in payload:
        return _COPILOT
    if tool is None:
        return _CURSOR if "command" in payload else _NAMED.get(client)
    if "cursor_version" in payload or client == "cursor":
        return CURSOR_AS_CLAUDE_CODE
    if "turn_id" in payload:
        return _CODEX
    if client == "claude-code" and "timestamp" in payload:
        return _COPILOT_AS_CLAUDE_CODE
    caller = _NAMED.get(client, _CLAUDE_CODE)
    # In this mode the user has told Claude Code to deny whatever it would ask about.
    return caller._replace(can_ask=False) if payload.get("permission_mode") == "dontAsk" else caller


def read_request(caller: Caller, payload: dict[str, Any]) -> Request | None:
    """Return None if it is not about a shell command. Raises `ValueError` for a payload that can't be read."""
    has_run = is_after_command(payload)
    if not has_run and str(payload.get("hook_event_name", _EVENTS[0])).lower() not in _EVENTS:
        return None
    tool = "shell" if caller is _CURSOR else payload.get("tool_name", payload.get("toolName"))
    if not isinstance(tool, str):
        raise ValueError("the client's message names no tool")
    if (tool := tool.lower()) not in _SHELL_TOOLS:
        return None
    arguments = payload if caller is _CURSOR else payload.get("tool_input", payload.get("toolArgs"))
    if isinstance(arguments, str):
        arguments = parse_object(arguments)
    if not isinstance(arguments, dict):
        arguments = {}
    command = arguments.get("command")
    if command is None and tool == "monitor":
        return None  # It can also watch things other than a command.
    if not isinstance(command, str):
        raise ValueError("the client's message has no command")
    session = str(payload.get("session_id") or payload.get("sessionId") or payload.get("conversation_id") or "")
    return Request(
        caller,
        tool,
        command,
        _folder(payload, arguments),
        session if re.fullmatch(r"[\w-]{1,64}", session, re.ASCII) else None,  # The audit log doesn't mask it.
        str(payload.get("tool_use_id") or payload.get("timestamp") or payload.get("generation_id") or ""),
        str(payload.get("tool_use_id") or ""),
        read_ending(payload, tool, arguments) if has_run else None,
    )


def parse_object(text: str | bytes) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError("the client's message is not JSON") from error
    if not isinstance(parsed, dict):
        raise ValueError("the client's message is not a JSON object")
    return parsed


def _folder(payload: dict[str, Any], arguments: dict[str, Any]) -> str:
    roots = payload.get("workspace_roots")
    base = payload.get("cwd") or (roots[0] if roots and isinstance(roots, list) else "")
    inner = arguments.get("dir_path") or arguments.get("working_directory") or ""
    if not (isinstance(base, str) and isinstance(inner, str)) or "\0" in base + inner:
        raise ValueError("the folder in the client's message is not a path")
    return os.path.abspath(os.path.join(base, inner))


def render(caller: Caller, answer: Answer) -> str:
    """Return what to print. Only empty output is sure to be read as abstaining."""
    decision, reason = answer.decision, f"shellquay: {answer.reason}"
    reply: dict[str, object] = {}
    if answer.warning and caller.shows_warnings:
        reply["systemMessage"] = f"shellquay: {answer.warning}"
    if decision:
        flat = {"permissionDecision": decision, "permissionDecisionReason": reason}
        replies: dict[str, dict[str, Any]] = {
            "nested": {"hookSpecificOutput": {"hookEventName": "PreToolUse", **flat}},
            "flat": flat,
            "cursor": {"permission": decision, "user_message": reason, "agent_message": reason},
            "gemini": {"decision": decision, "reason": reason, "systemMessage": reason},
        }
        reply |= replies[caller.reply]
    return json.dumps(reply) + "\n" if reply else ""
