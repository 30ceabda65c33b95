"""Each client's messages and replies. They have the fields of the real ones that matter here."""

import io
import json
import sys

import pytest

from shellquay_clients.hook import command, connection
from shellquay_clients.hook.protocols import Answer

BASH = {"session_id": "s-1", "cwd": "/p", "hook_event_name": "PreToolUse", "tool_name": "Bash"}
BASH |= {"tool_input": {"command": "make"}}
GEMINI = BASH | {"hook_event_name": "BeforeTool", "tool_name": "run_shell_command", "timestamp": "t"}
COPILOT = {"sessionId": "s-1", "timestamp": 1, "cwd": "/p", "toolName": "bash", "toolArgs": {"command": "make"}}
CURSOR = {"conversation_id": "s-1", "hook_event_name": "beforeShellExecution", "command": "make", "cwd": "/p"}

FLAT_REPLY = {"permissionDecision": "deny", "permissionDecisionReason": "shellquay: no"}
NESTED_REPLY = {"hookSpecificOutput": {"hookEventName": "PreToolUse", **FLAT_REPLY}}
CURSOR_REPLY = {"permission": "deny", "user_message": "shellquay: no", "agent_message": "shellquay: no"}
GEMINI_REPLY = {"decision": "deny", "reason": "shellquay: no", "systemMessage": "shellquay: no"}


@pytest.fixture
def hook(monkeypatch, capsys):
    """Runs the client's side in this process. Returns its output, and the request that it passed on."""
    monkeypatch.setattr(command.os, "isatty", lambda descriptor: False)
    # pytest-timeout needs the alarm for itself.
    monkeypatch.setattr(command.signal, "alarm", lambda seconds: 0)
    monkeypatch.setattr(command.signal, "signal", lambda number, handler: None)

    def run(words, payload, answer=None):
        requests = []

        def ask(home, request, deadline):
            requests.append(request)
            return answer or Answer("deny", "no")

        monkeypatch.setattr(connection, "ask", ask)
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        assert command.main(words.split()) == 0
        out, err = capsys.readouterr()
        assert err == ""
        return out, next(iter(requests), None)

    return run


@pytest.mark.parametrize(
    ("client", "payload", "caller", "can_ask", "reply"),
    [
        ("claude-code", BASH, "claude-code", True, NESTED_REPLY),
        ("claude-code", BASH | {"tool_name": "Monitor"}, "claude-code", True, NESTED_REPLY),
        ("claude-code", BASH | {"tool_name": "Shell", "cursor_version": "3"}, "cursor", False, NESTED_REPLY),
        ("claude-code", BASH | {"timestamp": "t"}, "copilot", False, NESTED_REPLY),
        ("claude-code", BASH | {"turn_id": "t"}, "codex", False, NESTED_REPLY),
        ("claude-code", GEMINI, "gemini", False, GEMINI_REPLY),
        ("claude-code", BASH | {"permission_mode": "dontAsk"}, "claude-code", False, NESTED_REPLY),
        ("codex", BASH, "codex", False, NESTED_REPLY),
        ("gemini", GEMINI, "gemini", False, GEMINI_REPLY),
        ("cursor", CURSOR, "cursor", True, CURSOR_REPLY),
        ("cursor", CURSOR | {"cwd": "", "workspace_roots": ["/p"]}, "cursor", True, CURSOR_REPLY),
        ("copilot", COPILOT, "copilot", False, FLAT_REPLY),
        ("vscode", COPILOT | {"toolArgs": '{"command": "make"}'}, "copilot", False, FLAT_REPLY),
        ("copilot", BASH | {"tool_name": "run_in_terminal"}, "vscode", True, NESTED_REPLY),
    ],
)
def test_the_caller_is_told_from_its_message_and_answered_in_its_own_way(hook, client, payload, caller, can_ask, reply):
    out, request = hook(client, payload)
    assert (request.caller.name, request.caller.can_ask) == (caller, can_ask)
    assert (request.command, request.cwd, request.session) == ("make", "/p", "s-1")
    assert json.loads(out) == reply
    assert hook(client, payload, Answer())[0] == ""


@pytest.mark.parametrize(("inner", "folder"), [("sub/../lib", "/p/lib"), ("/other", "/other")])
def test_geminis_command_runs_in_its_dir_path(hook, inner, folder):
    assert hook("gemini", GEMINI | {"tool_input": {"command": "ls", "dir_path": inner}})[1].cwd == folder


@pytest.mark.parametrize(
    "change",
    [
        {"tool_name": "Edit"},
        {"tool_name": "mcp__shellquay__exec"},
        {"tool_name": "Monitor", "tool_input": {}},
        {"hook_event_name": "PermissionRequest"},
    ],
)
def test_other_tools_and_events_are_left_alone(hook, change):
    assert hook("claude-code", BASH | change) == ("", None)


@pytest.mark.parametrize(
    ("words", "payload", "cause"),
    [
        ("codex", b"", "not JSON"),
        ("codex", b"\xff\xfe{", "not JSON"),
        pytest.param("codex", b"[" * 100_000, "not JSON", id="deep"),
        ("codex", [], "not a JSON object"),
        ("codex", {}, "names no tool"),
        ("codex", BASH | {"tool_input": None}, "has no command"),
        ("codex", BASH | {"tool_input": {"command": ["ls"]}}, "has no command"),
        ("codex", BASH | {"cwd": 3}, "not a path"),
        ("codex --unknown", BASH, "wrong arguments"),
        ("emacs", BASH, "wrong arguments"),
        ("", BASH, "wrong arguments"),
    ],
)
def test_what_cannot_be_read_is_denied_with_the_cause(hook, words, payload, cause):
    out, request = hook(words, payload)
    reply = json.loads(out)["hookSpecificOutput"]
    assert (reply["permissionDecision"], request) == ("deny", None)
    assert cause in reply["permissionDecisionReason"]


def test_a_warning_is_no_decision_and_goes_only_to_clients_that_show_one(hook):
    warning = Answer(warning="slow")
    assert json.loads(hook("codex", BASH, warning)[0]) == {"systemMessage": "shellquay: slow"}
    assert hook("cursor", CURSOR, warning)[0] == ""


AFTER = BASH | {"hook_event_name": "PostToolUse", "tool_response": {"stdout": "", "interrupted": False}}
FAILED = BASH | {"hook_event_name": "PostToolUseFailure", "error": "Exit code 3\nno"}


def after_gemini(text):
    content = f"<untrusted_context>\n{text}\n</untrusted_context>"
    return GEMINI | {"hook_event_name": "AfterTool", "tool_response": {"llmContent": content}}


def after_copilot(text):
    return COPILOT | {"toolResult": {"resultType": "success", "textResultForLlm": text}}


@pytest.mark.parametrize(
    ("payload", "ending"),
    [
        (AFTER, ("ok", None)),
        (FAILED, ("failed", 3)),
        (FAILED | {"is_interrupt": True}, ("interrupted", None)),
        (AFTER | {"tool_response": {"backgroundTaskId": "b"}}, ("background", None)),
        (AFTER | {"tool_input": {"command": "serve > log 2>&1 &"}}, ("background", None)),
        (AFTER | {"tool_input": {"command": "a && curl 'x?a&b' 2>&1 &> log"}}, ("ok", None)),
        (AFTER | {"turn_id": "t", "tool_response": "output"}, ("unknown", None)),
        (CURSOR | {"hook_event_name": "afterShellExecution", "output": ""}, ("unknown", None)),
        (after_gemini("Output: a\nProcess Group PGID: 2"), ("ok", 0)),
        (after_gemini("Output: (empty)\nExit Code: 3\nProcess Group PGID: 2"), ("failed", 3)),
        (after_gemini("Command moved to background (PID: 2)."), ("background", None)),
        (after_copilot("no\n<shellId: 1 completed with exit code 2>"), ("failed", 2)),
        (after_copilot("<command started in background with shellId: 2>"), ("background", None)),
        (AFTER | {"tool_input": None}, None),
    ],
)
def test_after_a_command_its_ending_is_passed_on_and_nothing_is_printed(hook, payload, ending):
    out, request = hook("claude-code", payload)
    assert (out, request and request.ending) == ("", ending)
