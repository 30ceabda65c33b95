import json
import subprocess
import sys

import pytest

from shellquay import Client, Principal
from shellquay.protocol.dispatch import Dispatcher
from shellquay.testing import eventually
from support.stdio import StdioServer

pytestmark = pytest.mark.anyio


async def test_actions_and_refusals_are_recorded_masked(log, quay):
    quay.configure("local", "classify", "approve", "redact", "audit")
    token = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
    (quay.work / "yes").touch()
    (quay.work / "no").touch()
    async with quay.client(answer=lambda prompt: prompt.startswith("rm yes")) as client:
        session = await client.session()
        for command in (f"echo {token}; false", "rm yes", "rm no"):
            await client.run(session, command)
        refused, approved, failed = (await client.call("history"))["entries"]
        assert (await client.call("history", grade="destructive", outcome="ok", since="1h"))["entries"] == [approved]
        assert (await client.call("history", until="2020-01-01"))["entries"] == []
        assert (await client.call("history", since="soon"))["error"] == "invalid_arguments"
    assert (refused["outcome"], refused["error"], refused["grade"]) == ("refused", "command_denied", "destructive")
    assert refused["reasons"]
    assert approved["approved_by"].startswith("elicitation")
    assert (failed["exit_code"], failed["session_id"], failed["host"]) == (1, session, "local")
    assert failed["client"]
    assert "[quay-redacted:" in failed["stdout"]
    assert token not in json.dumps(log.records())


async def test_metadata_only_keeps_no_word_of_a_command(log, quay):
    hosts = {"quiet": {"transport": "local", "audit_mode": "metadata-only", "deny": ["telltale"]}}
    quay.configure("local", "classify", "audit", hosts=hosts)
    (quay.work / "telltale").mkdir()
    (quay.work / "telltale/telltale").touch()
    async with quay.client() as client:
        session = await client.session(host="quiet")
        for command in ("cd telltale", "echo telltale; ls telltale.txt", "telltale", "rm telltale"):
            await client.run(session, command)
        await client.call("exec", command="echo elsewhere")
    assert "telltale" not in json.dumps(log.records())
    entries = (await log.page())["entries"]
    assert [each["outcome"] for each in entries] == ["ok", "refused", "refused", "failed", "ok"]
    assert entries[0]["stdout"] == "elsewhere\n"
    assert "(session_exec; not recorded)" in quay.cli("history").stdout


async def test_nothing_runs_while_the_log_cannot_be_written(log, quay):
    quay.configure("local", "audit", approval_mode="auto")
    log.files.folder.write_text("in the way")
    async with quay.client() as client:
        assert (await client.call("exec", command="touch made"))["error"] == "audit_unavailable"
        assert (await client.call("history"))["error"] == "audit_unavailable"
        assert not (quay.work / "made").exists()
        log.files.folder.unlink()
        assert (await client.call("exec", command="touch made"))["exit_code"] == 0


async def test_an_action_whose_server_was_killed_is_listed(log, quay):
    quay.configure("local", "audit", approval_mode="auto")
    with StdioServer() as server:
        server.call("exec", command="sleep 5", wait_sec=0.05)
        assert await log.outcomes() == [("sleep 5", "running")]
        server.process.kill()
    await eventually(lambda: log.outcomes(outcome="unknown"))
    assert await log.outcomes() == [("sleep 5", "unknown")]


async def test_a_remote_principal_sees_only_its_own_entries(log):
    server = log.server()
    for principal in ("owner", "grant:a", "grant:ab"):
        await server.run(f"by {principal}", principal=principal)
    dispatcher = Dispatcher(server.runtime, server.runtime.tools)

    async def seen(principal, **arguments):
        return [
            each["command"] for each in (await dispatcher.call("history", arguments, principal, Client()))["entries"]
        ]

    assert await seen(Principal("grant:a", remote=True)) == ["by grant:a"]
    assert await seen(Principal("grant:a", remote=True), cursor=(await log.page(1))["next_cursor"]) == ["by grant:a"]
    assert len(await seen(Principal())) == 3
    (entry,) = (each for each in dispatcher.listing() if each["name"] == "history")
    assert len(json.dumps(entry, separators=(",", ":"))) <= 850


async def test_huge_commands_are_stored_whole_and_listed_briefly(log, quay):
    server = log.server()
    command = "echo " + "é" * 2**19
    await server.run(command)
    for _ in range(300):
        await server.run("y" * 1000)
    assert json.loads(quay.cli("history", "--json", "--limit", "400").stdout)["entries"][-1]["command"] == command
    async with quay.client() as client:
        pages = [await client.call("history", limit=1000)]
        while pages[-1]["next_cursor"]:
            pages.append(await client.call("history", limit=1000, cursor=pages[-1]["next_cursor"]))
    assert sum(len(page["entries"]) for page in pages) == 301
    assert max(len(json.dumps(page)) for page in pages) < 70_000


async def test_the_command_pages_and_escapes_without_importing_the_sdk(log, quay):
    server = log.server()
    await server.run("older", host="db")
    await server.run("echo \x1b[2J\nforged")
    argv = [sys.executable, "-X", "importtime", "-m", "shellquay", "history", "--limit", "1"]
    first = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert first.stdout.splitlines()[1].endswith(r"echo \x1b[2J\nforged")
    assert " mcp" not in first.stderr
    cursor = first.stderr.split("--cursor ")[1].split()[0]
    assert quay.cli("history", "--cursor", cursor, "--host", "db").stdout.splitlines()[1].endswith("older")
    assert quay.cli("history", "--since", "soon").returncode == 2


@pytest.mark.parametrize("argv", [["--help"], ["check", "ls"], ["history"], ["host", "list"]])
def test_commands_that_take_no_lock_do_not_import_filelock(quay, argv):
    quay.configure("local", "classify", "audit")
    done = quay.cli(*argv, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0
    assert "shellquay_audit" in done.stderr
    assert "filelock" not in done.stderr
