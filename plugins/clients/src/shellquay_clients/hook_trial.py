"""For `doctor`: sends a harmless command through the hook, as a client would."""

import json
from pathlib import Path

import anyio

from shellquay_clients.hook.connection import FOLDER
from shellquay_clients.hook.protocols import UNCHECKED
from shellquay_clients.launcher import launch_command

_PAYLOAD = {"session_id": "doctor", "cwd": "/", "tool_name": "Bash", "tool_input": {"command": "true"}}


async def why_it_fails(home: Path) -> str:
    """It runs this installation's program. The one in a project's file could be anything."""
    before = set(home.glob(f"{FOLDER}/*.sock"))
    argv = [*launch_command(), "hook", "claude-code", "--home", str(home)]
    try:
        done = await anyio.run_process(argv, input=json.dumps(_PAYLOAD).encode(), check=False)
    finally:
        for started in set(home.glob(f"{FOLDER}/*.sock")) - before:
            started.unlink(missing_ok=True)  # That stops its server.
    if done.returncode:
        return f"it exits with {done.returncode}: {done.stderr.decode(errors='replace').strip()[-300:]}"
    reply = json.loads(done.stdout or "{}").get("hookSpecificOutput", {})
    return str(reply.get("permissionDecisionReason", "")).partition(UNCHECKED)[2]
