"""Logins whose start-up files or forced commands interfere with the requested command."""

import os
import shutil

import pytest

from shellquay import QuayError, run_script
from shellquay.testing import Recorder, eventually

pytestmark = pytest.mark.anyio


@pytest.fixture
def start(quay, start_sshd):
    """Registers the host `web`, with a line in ~/.bashrc, in sshd_config or before its authorized key."""

    def start(where, line, **keys):
        if line.startswith("exec ") and not shutil.which(program := line.split()[1]):
            pytest.skip(f"needs {program}")
        server = start_sshd(config=line if where == "sshd" else "", shell=line if where == "shell" else "bash")
        if where == "bashrc":
            (server.home / ".bashrc").write_text(f"export TMUX_TMPDIR=$HOME\n{line}\n")
        elif where == "key":
            authorized = server.home / ".ssh/authorized_keys"
            authorized.write_text(f"{line} {authorized.read_text()}")
        (server.home / ".zshrc").touch()
        quay.configure("ssh", "transfers", approval_mode="auto", hosts={"web": server.host(**keys)})
        return server

    return start


@pytest.mark.parametrize(
    ("where", "line"),
    [
        ("bashrc", "exec zsh"),
        ("bashrc", "echo hello; printf more; echo warning >&2; exec dash"),
        ("bashrc", "exec tcsh"),
        ("bashrc", "exec busybox sh"),
        ("sshd", "ForceCommand /bin/sh"),
        ("sshd", 'ForceCommand eval "$SSH_ORIGINAL_COMMAND"'),
        ("key", 'command="bash -l"'),
    ],
)
async def test_everything_works_in_a_replacement_shell(quay, start, connect_host, where, line):
    server = start(where, line)
    (quay.work / "file").write_bytes(data := os.urandom(3_000_000))
    async with quay.client() as client:
        result = await client.call("exec", host="web", command="echo out; echo err >&2; touch ran; exit 3")
        assert (result["stdout"], result["stderr"], result["exit_code"]) == ("out\n", "err\n", 3)
        assert (server.home / "ran").exists()
        session = await client.session(host="web")
        await client.run(session, "kept=yes")
        assert (await client.run(session, "sleep 600", timeout_sec=0.2))["timed_out"]
        assert (await client.run(session, "echo $kept"))["stdout"] == "yes\n"
        assert (await client.call("upload", host="web", local_path="file", remote_path="file"))["files"] == 1
        await client.call("download", host="web", local_path="back", remote_path="file")
        assert (quay.work / "back").read_bytes() == data
    host, recorder = await connect_host(server.host()), Recorder()
    script = 'echo "${#1}"; read -r line; echo "got $line"; exit 4'
    terminal = await host.transport.open_pty(host, ["sh", "-c", script, "sh", "'!\\" * 2000], 24, 80, recorder)
    await eventually(lambda: recorder.output == b"6000\r\n")
    assert await terminal.echoes() is True
    await terminal.write(b"typed\n")
    assert (await recorder.end, recorder.output) == (4, b"6000\r\ntyped\r\ngot typed\r\n")


@pytest.mark.parametrize(
    ("where", "line", "cause"),
    [
        ("bashrc", "exec fish", "until its input ends"),
        ("bashrc", "exec tmux", "exited with status 1"),
        ("bashrc", "exit 0", "exited with status 0"),
        ("bashrc", "echo closed for repairs; exit 3", 'status 3 without running the command. It printed "closed for'),
        ("bashrc", "read -r answer", "reads stdin"),
        ("bashrc", "read -rn1 key", "reads stdin"),
        ("bashrc", "cat >/dev/null", "reads stdin"),
        ("bashrc", "dash", "reads stdin"),
        ("bashrc", "exec cat", "exited with status 0"),
        ("sshd", "ForceCommand date +%N", "ForceCommand"),
        ("sshd", 'ForceCommand echo "ignored: $SSH_ORIGINAL_COMMAND"', "ForceCommand"),
        ("key", 'command="true"', "command= option"),
        ("shell", "false", "has no shell"),
    ],
)
async def test_a_login_that_runs_nothing_is_an_error_with_its_cause(quay, start, where, line, cause):
    server = start(where, line)
    async with quay.client() as client:
        result = await client.call("exec", host="web", command="touch ran")
    assert (result.get("error"), cause in result.get("message", "")) == ("unsupported_shell", True), result
    assert not (server.home / "ran").exists()


async def test_a_start_up_file_that_hangs_is_named(quay, start):
    start("bashrc", "echo waiting; sleep 600", connect_timeout_sec=2)
    async with quay.client() as client:
        assert (
            'did not start in 2 s. It printed "waiting"' in (await client.call("session_create", host="web"))["message"]
        )


async def test_start_up_files_that_change_while_connected_are_noticed(start, connect_host):
    server = start("bashrc", "")
    host = await connect_host(server.host())
    (server.home / ".bashrc").write_text("exit 0\n")
    for _ in range(2):
        with pytest.raises(QuayError, match="Nothing ran"):
            await run_script(host, ":")
    (server.home / ".bashrc").write_text("exec dash\n")
    assert (await run_script(host, "echo fixed")).stdout == b"fixed\n"


async def test_a_terminal_whose_program_never_starts_is_an_error(start, connect_host):
    host = await connect_host(start("bashrc", "if [ -t 0 ]; then exit 0; fi").host())
    with pytest.raises(QuayError, match="Nothing ran"):
        await host.transport.open_pty(host, ["cat"], 24, 80, Recorder())


async def test_the_transport_does_not_run_the_profile(server, connect_host):
    (server.home / ".bash_profile").write_text("touch ~/ran\n")
    assert (await run_script(await connect_host(server.host()), "echo fine")).stdout == b"fine\n"
    assert not (server.home / "ran").exists()


async def test_an_sftp_only_account_transfers_files(quay, start):
    server = start("sshd", "ForceCommand internal-sftp")
    (server.home / "file").write_text("sent")
    async with quay.client() as client:
        assert "sftp connections only" in (await client.call("exec", host="web", command="true"))["message"]
        assert (await client.call("download", host="web", local_path="file", remote_path="file"))["bytes"] == 4


@pytest.mark.parametrize(
    ("otherwise", "keys"),
    [
        ("""case $2 in echo*) printf '%s\\r\\n' "${2#echo }";; *) echo "Befehl nicht gefunden"; exit 1; esac""", {}),
        ('echo "Line has invalid autocommand \\"$2\\""', {}),
        ('echo "bad command name (line 1 column 1)"', {}),
        ('echo "not allowed: $2"; exit 1', {}),
        ('echo "?"', {"native_commands": True}),
    ],
    ids=["like Windows", "like IOS", "like RouterOS", "an allow list", "by setting"],
)
async def test_hosts_with_a_command_language_of_their_own(quay, start, otherwise, keys):
    shell = quay.work / "device"
    shell.write_text(f'#!/bin/sh\n[ "$2" = "show version" ] && echo 1.0 && exit\n{otherwise}\n')
    shell.chmod(0o755)
    start("shell", str(shell), **keys)
    async with quay.client() as client:
        result = await client.call("exec", host="web", command="show version")
    assert (result["stdout"], result["exit_code"]) == ("1.0\n", 0)
