import json
import os
import pty
import shlex
import subprocess

import pytest


def test_run_passes_on_both_streams_and_the_exit_code(quay):
    done = quay.cli("run", "--", "echo out; echo err >&2; exit 3")
    assert (done.stdout, done.stderr, done.returncode) == ("out\n", "err\n", 3)


def test_run_keeps_several_words_as_words(quay):
    assert quay.cli("run", "--", "echo", "a  b", "$HOME;", "--json").stdout == "a  b $HOME; --json\n"


def test_run_prints_long_output_whole(quay):
    assert quay.cli("run", "--", "seq", "300000").stdout.split() == [str(n) for n in range(1, 300_001)]


def test_run_asks_nobody_without_a_terminal(quay):
    (quay.user_home / "file").touch()
    refused = quay.cli("run", "--json", "--", "rm", "../home/file", stdin="y\n")
    assert (refused.returncode, json.loads(refused.stdout)["error"]) == (1, "approval_unavailable")
    assert quay.cli("run", "--yes", "--", "rm", "../home/file").returncode == 0
    assert not (quay.user_home / "file").exists()


def test_a_script_that_an_agent_runs_cannot_approve_for_itself(quay):
    (quay.user_home / "file").touch()
    (quay.work / "script").write_text(f"env -u _SHELLQUAY_COMMAND {shlex.join(quay.argv('run', '--yes', 'rm ~/file'))}")
    # Inspection would refuse the script before it ran, but it doesn't read what awk starts.
    (quay.work / "start.awk").write_text('BEGIN { system("sh script") }')
    assert "can't approve a command" in quay.cli("run", "--", "awk", "-f", "start.awk").stderr
    assert (quay.user_home / "file").exists()


@pytest.mark.parametrize(("typed", "removed"), [(b"y\n", True), (b"\n", False)])
def test_run_asks_on_its_terminal(quay, typed, removed):
    (quay.user_home / "file").touch()
    person, terminal = pty.openpty()
    with subprocess.Popen(quay.argv("run", "--", "rm", "../home/file"), stdin=terminal, stderr=terminal) as process:
        shown = b""
        while b"[y/N]" not in shown:
            shown += os.read(person, 4096)
        os.write(person, typed)
    os.close(person)
    os.close(terminal)
    assert shown.startswith(b"rm ../home/file\r\nHost: local")
    assert ((quay.user_home / "file").exists(), process.returncode) == (not removed, int(not removed))


def test_check_explains_without_running(quay):
    (quay.work / "file").touch()
    assert quay.cli("check", "ls && rm file").stdout.startswith("destructive: asks first on local")
    assert (quay.work / "file").exists()


def test_check_batch_answers_every_line(quay):
    done = quay.cli("check", "--batch", stdin='\ufeff{"command": "ls", "n": 1}\r\n\r\nnonsense\n{"command": "rm a"}')
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [row.get("grade") or row["line"] for row in rows] == ["safe", 3, "destructive"]
    assert (rows[0]["n"], done.returncode) == (1, 1)


@pytest.mark.parametrize("argv", [["nonsense"], ["run"], ["check"]])
def test_wrong_usage_is_status_2(quay, argv):
    done = quay.cli(*argv)
    assert (done.returncode, done.stdout) == (2, "")
