"""`shellquay terminal`, as real processes, with the real gateway."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import termios
from contextlib import contextmanager

import pytest
from mcp.shared.exceptions import MCPError

from shellquay.testing import eventually, process_alive, untagged
from support.endpoints import BareClient, grant_client, served

pytestmark = pytest.mark.anyio

READING = {"shell_status", "shell_screen", "shell_output", "shell_wait"}
CONTROL = ("--preset", "control")


@pytest.fixture(autouse=True)
def _plugins(quay):
    quay.configure("local", "redact", "audit", "terminal", "grants")


def share(*argv, **popen):
    return served("terminal", "share", "--json", *argv, **popen)


def signed_in(shared, password=None):
    client = BareClient(shared.url)
    token = json.load(client.request("/login", {"password": password or shared.password}))["token"]
    return client, {"X-Shellquay-Viewer": token}


async def tool_names(client):
    return {tool.name for tool in (await client.mcp.list_tools()).tools}


@contextmanager
def sharing(person, *argv):
    with share(*argv, stdin=person.slave, stdout=person.slave) as shared:
        yield shared


async def test_the_local_terminal_stays_usable(person):
    before = termios.tcgetattr(person.slave)
    script = "trap 'stty size' WINCH; stty size; until read word; do :; done; echo got $word; exit 7"
    with sharing(person, "--", script) as shared:
        await person.sees(b"30 100")
        assert not termios.tcgetattr(person.slave)[3] & (termios.ECHO | termios.ICANON | termios.ISIG)
        termios.tcsetwinsize(person.master, (20, 50))
        shared.process.send_signal(signal.SIGWINCH)
        await person.sees(b"20 50")
        os.write(person.master, "é\r".encode())
        await person.sees("got é".encode())
        assert shared.process.wait(20) == 7
        assert termios.tcgetattr(person.slave) == before


def test_without_a_terminal(quay):
    done = quay.cli(
        "terminal", "share", "--", "sh", "-c", "read word; seq 99999; echo got $word; exit 3", stdin="a b\n"
    )
    assert done.returncode == 3
    assert done.stdout.endswith("99998\n99999\ngot a b\n")
    assert "http://127.0.0.1:" in done.stderr
    assert "Password:" in done.stderr
    assert not [*quay.home.glob("terminals/*"), *quay.home.glob("endpoints/*")]


async def test_human_input_has_priority_over_an_agents(driver, person):
    with sharing(person, "--allow-control", "--", "stty -echo; echo ready; cat") as shared:
        async with grant_client(shared.grant(*CONTROL)) as client:
            agent = driver(client)
            await agent.expect("ready")
            os.write(person.master, b"mine\r")
            await person.sees(b"mine")
            refused = await agent.send("refused")
            assert refused["error"] == "human_active"
            await asyncio.sleep(refused["retry_after_ms"] / 1000)
            # The person's terminal answering a question is not the person typing.
            os.write(person.master, b"\x1b[5;1R")
            assert await agent.send("later") == {"status": "delivered"}
            await person.sees(b"later")
            page, headers = signed_in(shared)
            assert page.status("/input", {"strokes": [{"text": "x"}]}, headers) == 204
            assert (await agent.send("refused"))["error"] == "human_active"
            assert "refused" not in (await agent.call("output"))["text"]


async def test_the_tools_listed_for_each_preset(quay, driver, token):
    with share("--allow-control", "--", "sh", "-c", f"echo {token}; cat") as shared, share("--", "cat") as plain:
        observe, control, keys = shared.grant(), shared.grant(*CONTROL), shared.grant(*CONTROL, "--keys")
        async with grant_client(observe, "legacy") as client:
            assert await tool_names(client) == READING
            assert "terminal_id" not in (await client.mcp.list_tools()).model_dump_json()
            with pytest.raises(MCPError, match="no tool 'shell_send'"):
                await driver(client).send("no")
            assert untagged(await driver(client).expect("\n")) == "[quay-redacted:github-token]\n"
        async with grant_client(control) as client:
            assert await tool_names(client) == READING | {"shell_send"}
            assert await driver(client).send("yes") == {"status": "delivered"}
        async with grant_client(keys) as client:
            assert await tool_names(client) == READING | {"shell_send", "shell_key"}

        refused = quay.cli("grant", "create", "--terminal", plain.terminal_id, "--label", "x", *CONTROL)
        assert refused.returncode == 1
        assert "--allow-control" in refused.stderr
        assert BareClient(plain.url, keys["token"]).post_call("shell_status")[0] == 401
        assert BareClient(shared.url, shared.password).post_call("shell_status")[0] == 401
        assert BareClient(shared.url).status("/login", {"password": keys["token"]}) == 401
        assert BareClient(shared.url, keys["token"]).status("/view") == 401

        listed = json.loads(quay.cli("terminal", "list", "--json").stdout)
        assert [(each["terminal_id"], each["grants"]) for each in listed] == [
            (shared.terminal_id, 3),
            (plain.terminal_id, 0),
        ]
        stored = b"".join(path.read_bytes() for path in quay.home.rglob("*") if path.is_file()).decode(errors="replace")
        assert "yes [enter]" in stored
        assert not any(secret in stored for secret in (token, shared.password, keys["token"]))
    assert not list(quay.home.glob("grants/*"))


async def test_read_only_refuses_every_remote_input(driver):
    with share("--read-only", "--allow-control", "--", "cat", stdin=subprocess.PIPE) as shared:
        page, headers = signed_in(shared)
        assert page.status("/input", {"strokes": [{"text": "viewer"}]}, headers) == 403
        async with grant_client(shared.grant(*CONTROL, "--keys")) as client:
            agent = driver(client)
            assert (await agent.send("agent"))["error"] == "input_not_allowed"
            assert (await agent.key("ctrl-c"))["error"] == "input_not_allowed"
            os.write(shared.process.stdin.fileno(), b"own\n")
            assert await agent.expect("own\nown\n") == "own\nown\n"


async def test_rotating_the_password_ends_all_access(quay, driver):
    with share("--", "cat") as shared:
        grant = shared.grant()
        page, headers = signed_in(shared)
        view = page.request("/view", headers=headers)
        assert json.loads(view.readline())["grants"][0]["label"] == "test"
        async with grant_client(grant) as client:
            waiting = asyncio.create_task(driver(client).call("wait"))
            done = await asyncio.to_thread(quay.cli, "terminal", "rotate-password", "--json", shared.terminal_id)
            assert (await waiting)["error"] == "auth_failed"
        rotated = json.loads(done.stdout)
        assert rotated["revoked"] == [grant["grant_id"]]
        view.read()
        assert page.status("/input", {"strokes": [{"text": "x"}]}, headers) == 401
        assert page.status("/login", {"password": shared.password}) == 401
        assert signed_in(shared, rotated["password"])


def test_the_page_rejects_unauthorised_and_invalid_requests():
    with share("--", "cat") as shared:
        page, headers = signed_in(shared)
        assert page.status("/view") == page.status("/input", {"strokes": []}) == 401
        assert page.status("/input", {"strokes": []}, headers | {"Origin": "https://other.example"}) == 403
        assert page.status("/", headers={"Host": "other.example"}) == 421
        assert page.status("/input", {"strokes": "x"}, headers) == 400
        assert page.status("/input", {"strokes": [{"text": "x" * 300_000}]}, headers) == 413
        attempts = [BareClient(shared.url).status("/login", {"password": f"wrong{n}"}) for n in range(7)]
        assert attempts == [401] * 5 + [429] * 2
        assert BareClient(shared.url).status("/login", {"password": shared.password}) == 429


async def test_kill_ends_the_program_and_its_grants(quay):
    with share("--", "trap '' HUP; echo $$; exec sleep 300", stdout=subprocess.PIPE) as shared:
        pid = shared.process.stdout.readline().decode()
        shared.grant()
        assert quay.cli("terminal", "kill", shared.terminal_id).returncode == 0
        assert not process_alive(pid)
        assert shared.process.wait(20) == 128 + signal.SIGTERM
    assert quay.cli("grant", "list", "--json").stdout == "[]\n"
    again = quay.cli("terminal", "kill", shared.terminal_id)
    assert (again.returncode, again.stdout) == (1, "")


async def test_a_share_that_is_killed_outright_leaves_nothing_live(quay):
    with share("--", "echo $$; exec cat", stdout=subprocess.PIPE) as shared:
        pid = shared.process.stdout.readline().decode()
        shared.grant()
        shared.process.kill()
        await eventually(lambda: not process_alive(pid))
    assert quay.cli("grant", "list", "--json").stdout == quay.cli("terminal", "list", "--json").stdout == "[]\n"


def test_whoever_types_in_a_shared_terminal_cannot_give_themselves_access(quay):
    ours, own_id = f"{sys.executable} -m shellquay", "$_SHELLQUAY_COMMAND"
    script = f"{ours} grant create --terminal {own_id} --label more || {ours} terminal rotate-password {own_id}"
    done = quay.cli("terminal", "share", "--", script)
    assert done.returncode == 1
    assert done.stdout.count("Run this in your own terminal") == 2


def test_sharing_without_a_gateway_says_what_is_missing(quay):
    quay.configure("local", "terminal")
    done = quay.cli("terminal", "share", "--", "true")
    assert done.returncode == 1
    assert "grants plugin" in done.stderr


async def test_a_terminal_opened_under_a_grant_is_its_own_and_ends_with_it(quay, driver):
    quay.configure("local", "terminal", "grants", approval_mode="auto")
    with served("serve", "--http", "--json", "--port", "0") as server:
        first, second = (server.grant("--host", "local", *CONTROL) for _ in range(2))
        async with grant_client(first) as one, grant_client(second) as other:
            shell = await driver.open(one, "echo $$; exec cat")
            pid = await shell.expect("\n")
            assert (await driver(other, **shell.named).call("screen"))["error"] == "terminal_not_found"
            assert await driver(other, **shell.named).call("close") == {"closed": False}
            assert process_alive(pid)
        quay.cli("grant", "revoke", first["grant_id"])
        await eventually(lambda: not process_alive(pid))
