"""`shellquay terminal attach`, as a real process on a real PTY."""

import asyncio
import json
import select
import signal
from functools import partial

import pytest

from shellquay import QuayError
from shellquay.testing import eventually
from shellquay_terminal import attach_protocol
from shellquay_terminal.emulator import Mode, Run, Style
from shellquay_terminal.password_entry import PasswordEntry
from support.stdio import StdioServer

pytestmark = pytest.mark.anyio

ASK = 'while read -rsp "Password: " word; do echo; echo "length ${#word}"; done'
# Like sudo with pwfeedback, this reads in raw mode and handles Ctrl-U itself.
ASK_RAW = r"""stty -icanon -echo; printf 'Password: '; while key=$(dd bs=1 count=1 2>/dev/null); do
case $key in $'\025') word=;; "") echo; echo "length ${#word}"; word=;; *) word=$word$key; printf '*';; esac; done"""


@pytest.fixture
async def client(quay, configure):
    configure()
    async with quay.client(answer=True) as client:
        yield client


def connect(quay, terminal, request):
    return attach_protocol.connect(attach_protocol.sockets(quay.home)[terminal.named["terminal_id"]], request)


async def handed_back(terminal):
    return "human_active" not in await terminal.call("status")


async def test_a_person_types_a_password(client, driver, person, attached, audit):
    asking = await driver.open(client, ASK)
    waited = await asking.call("wait", pattern="Password: ")
    assert f"shellquay terminal attach {asking.named['terminal_id']}`" in waited["hint"]
    await asking.send("agent's", enter=False)
    async with attached(asking) as process:
        await person.shows("Password:")
        assert (await asking.call("status"))["human_active"]
        assert (await asking.key("enter"))["error"] == "human_active"
        person.type("hunter")
        assert (await asking.send("mixed"))["error"] == "human_active"
        person.type("two\r")
        await person.shows("length 9")
    assert process.returncode == 0
    assert "keeps running" in "".join(person.screen())
    await eventually(partial(handed_back, asking))
    seen = [await asking.call("screen"), await asking.call("output")]
    await asking.call("close")
    assert "hunter" not in json.dumps([seen, audit.events])
    records = [each for each in audit.events if each["tool"] == "terminal attach" and each["event"] == "result"]
    assert [each["command"] for each in records] == ["[a person attached to type]", "[a person detached]"]
    assert {each["session_id"] for each in records} == {asking.named["terminal_id"]}


@pytest.mark.parametrize(
    ("command", "result"),
    [(ASK, "length 0"), (ASK_RAW, "length 0"), ('read -rep "Name: " word; echo "length ${#word}"', "length 4")],
    ids=["hidden", "hidden in raw mode", "shown"],
)
async def test_only_hidden_input_is_erased_on_leaving(quay, client, driver, monkeypatch, command, result):
    monkeypatch.setattr("shellquay_terminal.terminal.HUMAN_PRIORITY_SEC", 0)
    asking = await driver.open(client, command)
    await asking.expect(": $")
    async with connect(quay, asking, "type") as (connection, _):
        connection.writer.write(b"half")
        if result == "length 4":
            await asking.expect("half")
    await eventually(partial(handed_back, asking))
    await asking.key("enter")
    assert result in await asking.expect(r"length \d")


@pytest.mark.parametrize("raw", [False, True])
async def test_a_prompt_that_ends_in_the_middle_of_a_password(quay, client, driver, monkeypatch, raw):
    typed, write = [], PasswordEntry.type

    async def record(self, keys):
        await write(self, keys)
        typed.append(keys)

    monkeypatch.setattr(PasswordEntry, "type", record)
    mode, take = ("-icanon", "head -c 4 >/dev/null;") if raw else ("", "")
    ask = f"stty -echo {mode}; printf 'Password: '; {take} until [ -e late ]; do sleep 0.05; done; stty sane"
    shell = await driver.open(client, f'{ask}; echo; echo timed out; read -r line; echo "got [$line]"', cwd=".")
    await shell.expect("Password: ")
    async with connect(quay, shell, "type") as (connection, _):
        connection.writer.write(b"half")
        await eventually(lambda: typed)
        (quay.work / "late").touch()
        await shell.expect("timed out")
        connection.writer.write(b"rest\rnext\r")
        output = await shell.expect(r"got \[.*\]")
        while "prompt ended" not in (await connection.receive()).get("notice", ""):
            pass
    assert ("got [next]" in output, "half" in output, "rest" in output) == (True, False, False)


async def test_watching_a_hostile_program_in_a_small_window(client, driver, person, attached):
    hostile = r"\033]52;c;aGk=\a\033]0;title\a\033[21t\033[?1000h\033P+q544e\033\\\302\233c\033[?1h\033[?2004h"
    script = rf"printf '{hostile}\033[H\033[1;31mtop\033[m語\033[1;110Hfar right\033[40;1H'; cat"
    cat = await driver.open(client, script, rows=40, cols=120)
    async with attached(cat, "--read-only") as process:
        person.type("ignored\r")
        assert await cat.send("agent", enter=False) == {"status": "delivered"}
        await person.shows("agent")
        assert person.screen()[28] == "agent"
        assert person.emulator.cursor()[:2] == (28, 5)
        assert person.emulator.mode(Mode.APPLICATION_CURSOR)
        person.type("\x1b[A")
        await person.shows("top語")
        assert person.emulator.runs(0)[0] == Run("top", 3, Style(1, None, "bold"))
        person.type("\x1b[1;2C")
        await person.shows("far right")
        person.resize(50, 130)
        process.send_signal(signal.SIGWINCH)
        await eventually(lambda: (lines := person.screen())[0].startswith("top語") and lines[39] == "agent")
        status = await cat.call("status")
        assert (status["rows"], status["cols"]) == (40, 120)
        process.terminate()
        await process.wait()
    assert not [each for each in (b"\x1b]", b"\x1bP", b"\x1b[21t", b"\x1b[?1000h", b"\xc2\x9b") if each in person.seen]
    assert "ignored" not in (await cat.call("output"))["text"]


async def test_the_program_ends_in_the_middle_of_a_password(client, driver, person, attached):
    shell = await driver.open(client, "read -sn 4 -p 'PIN: ' word; exit 3")
    await shell.expect("PIN")
    async with attached(shell) as process:
        person.type("half")
        await person.shows("Press Enter")
        person.type("rest\r")
        await person.shows("has ended with exit code 3")
        assert await process.wait() == 0
    assert not select.select([person.slave], [], [], 0)[0]


async def test_the_server_is_killed(quay, driver, person, attached):
    quay.configure("local", "terminal", approval_mode="auto")
    with StdioServer() as server:
        cat = driver(None, **server.call("shell_open", command="cat"))
        async with attached(cat) as process:
            server.process.kill()
            await person.shows("its server has stopped")
            assert await process.wait() == 1
    assert quay.cli("terminal", "list", "--json").stdout == "[]\n"
    assert not attach_protocol.sockets(quay.home)


async def test_list_kill_and_errors(quay, client, driver, token):
    cli = partial(asyncio.to_thread, quay.cli, "terminal")
    cat = await driver.open(client, f"cat # {token}", cwd=".")
    terminal_id = cat.named["terminal_id"]
    (listed,) = json.loads((await cli("list", "--json")).stdout)
    assert {"kind": "agent", "terminal_id": terminal_id, "cwd": str(quay.work)}.items() <= listed.items()
    assert listed["command"].startswith("cat # [quay-redacted:")
    assert "needs a terminal" in (await cli("attach", terminal_id)).stderr
    assert (await cli("kill", terminal_id)).stdout == f"Ended {terminal_id}.\n"
    assert (await cat.call("status"))["error"] == "terminal_not_found"
    unknown = await cli("attach", terminal_id)
    assert (unknown.returncode, "There is no terminal" in unknown.stderr) == (1, True)


async def test_an_agents_command_cannot_attach(quay, driver):
    quay.configure("local", "terminal", approval_mode="auto")
    async with quay.client() as client:
        cat = await driver.open(client, "cat")
        (path,) = attach_protocol.sockets(quay.home).values()
        by_command = " ".join(quay.argv("terminal", "attach", cat.named["terminal_id"]))
        (quay.work / "connect.py").write_text(
            f"import os, socket; os.chdir({str(path.parent)!r})\n"
            f"link = socket.socket(socket.AF_UNIX); link.connect({path.name!r})\n"
            """link.send(b'{"request": "type"}\\nsneaked\\r'); print(link.recv(1000))"""
        )
        other = await driver.open(client, f"{by_command}; {quay.argv()[0]} connect.py; echo done", cols=300)
        assert (await other.expect("^done")).count("Run this in your own terminal") == 2
        assert (await cat.call("output"))["text"] == ""


async def test_attaching_is_refused_if_it_cannot_be_audited(quay, client, driver, audit, monkeypatch):
    cat = await driver.open(client, "cat")
    monkeypatch.setattr(audit, "events", None)
    with pytest.raises(QuayError, match="audit log"):
        async with connect(quay, cat, "type"):
            pass
    assert await handed_back(cat)


async def test_a_large_screen_arrives_whole(quay, client, driver):
    colours = await driver.open(client, r"printf '\033[31ma\033[32mb%.0s' $(seq 10000); echo end", rows=60, cols=400)
    await colours.expect("end")
    async with connect(quay, colours, "watch") as (connection, _):
        assert len((await connection.receive())["rows"]["49"]) == 400
