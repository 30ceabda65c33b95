"""The plugin on a machine where pyghostty is missing or doesn't load."""

import json
import os

import pytest

from support.stdio import StdioServer


@pytest.fixture(autouse=True)
def _plugins(quay):
    quay.configure("local", "classify", "approve", "redact", "audit", "grants", "terminal")


@pytest.fixture
def missing(tmp_path):
    """Environment variables under which Python can't find pyghostty."""
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['pyghostty'] = None")
    return {"PYTHONPATH": str(tmp_path)}


@pytest.fixture
def broken(tmp_path):
    """Environment variables under which pyghostty can't load its native library."""
    return {"PYGHOSTTY_LIB": str(tmp_path / "absent.so")}


def test_the_server_works_without_the_terminal_tools(missing):
    with StdioServer(env=os.environ | missing) as server:
        listed = json.dumps(server.request("tools/list", {}))
        assert '"exec"' in listed
        assert '"shell_' not in listed
        assert server.call("exec", command="echo works")["stdout"] == "works\n"


def test_a_broken_emulator_is_reported_before_asking_for_approval(broken):
    with StdioServer(env=os.environ | broken) as server:
        result = server.call("shell_open", command="cat")
        assert result["error"] == "config_invalid"
        assert "pyghostty, doesn't load" in result["message"]


@pytest.mark.parametrize(
    ("state", "status", "message"),
    [("missing", "warning", "pyghostty is not installed"), ("broken", "failed", "pyghostty, doesn't load")],
)
def test_doctor_and_share_name_the_cause(quay, request, state, status, message):
    env = request.getfixturevalue(state)
    (found,) = (
        each for each in json.loads(quay.cli("doctor", "--json", env=env).stdout) if each["subject"] == "terminals"
    )
    assert found["status"] == status
    assert message in found["message"]

    shared = quay.cli("terminal", "share", "--", "true", env=env)
    assert shared.returncode != 0
    assert message in shared.stderr
    assert "Traceback" not in shared.stderr
    assert quay.cli("terminal", "list", "--json", env=env).stdout == "[]\n"
