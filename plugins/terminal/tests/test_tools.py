"""The `shell_*` tools on the main server, with real programs."""

import asyncio
import json
import uuid

import pytest
import sh

from shellquay import Principal
from shellquay.gateway import Dispatcher
from shellquay.testing import eventually, process_alive
from shellquay_terminal import agent_input, terminal
from support.dockerd import docker_engine, docker_missing
from support.sshd import sshd, why_unavailable

pytestmark = pytest.mark.anyio

BASH = "PS1='$ ' bash --norc"


@pytest.fixture
async def client(quay, configure):
    configure()
    async with quay.client(answer=True) as client:
        yield client


async def test_the_tools_fit_their_budget(quay, configure):
    configure()
    runtime = quay.runtime()
    listed = [each for each in Dispatcher(runtime, runtime.tools).listing() if each["name"].startswith("shell_")]
    assert len(listed) == 8
    assert len(json.dumps(listed, separators=(",", ":"), ensure_ascii=False).encode()) <= 3500
    assert not any(tool.offered_to(Principal(read_only=True)) for tool in runtime.tools if "shell_" in tool.name)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_opening_asks_once_and_typing_never(quay, configure, driver, mode):
    configure()
    async with quay.client(answer=True, mode=mode) as client:
        shell = await driver.open(client, BASH, rows=5, cols=40)
        await shell.expect(r"\$ $")
        assert await shell.send("echo $((6 * 7)); exit 3") == {"status": "delivered"}
        assert "\n42\n" in await shell.expect("^exit")
        await eventually(lambda: ended(shell))
        status = await shell.call("status")
        assert status.keys() == {"running", "exit_code", "rows", "cols", "epoch", "offset"}
        assert (status["exit_code"], status["rows"], status["cols"]) == (3, 5, 40)
        assert (await shell.send("more"))["error"] == "input_not_allowed"
        assert [await shell.call("close"), await shell.call("close")] == [{"closed": True}, {"closed": False}]
        assert (await shell.call("screen"))["error"] == "terminal_not_found"
    (prompt,) = client.prompts
    assert "opaque" in prompt
    assert "type freely" in "".join(prompt.splitlines()[:3])


async def ended(shell):
    return not (await shell.call("status"))["running"]


@pytest.mark.parametrize(
    ("settings", "answer"),
    [
        ({}, False),
        ({"approval_mode": "deny"}, True),
        ({"approval_mode": "auto", "deny": ["helm"]}, True),
        ({"approval_mode": "auto", "allow": ["touch"]}, True),
    ],
)
async def test_opening_is_refused(quay, configure, settings, answer):
    configure(**settings)
    async with quay.client(answer=answer) as client:
        assert (await client.call("shell_open", command="touch ran"))["error"] == "command_denied"
    assert not (quay.work / "ran").exists()


@pytest.mark.parametrize("policy", [{"deny": ["helm"]}, {"approval_mode": "read-only"}])
async def test_a_later_policy_stops_typing(client, configure, driver, policy):
    cat = await driver.open(client, "cat")
    configure(hosts={"local": policy})
    assert (await cat.send("late"))["error"] == "command_denied"


async def test_vim(quay, client, driver, program):
    vim = await driver.open(client, f"echo before; {program('vim.tiny', 'vim')} -u NONE -N note; cat")
    assert "before" not in await vim.screen_with("~")
    await vim.send("i日本語 text", enter=False)
    await vim.key("escape")
    await vim.screen_with("text")
    await vim.send(":wq")
    assert "~" not in await vim.screen_with("before")
    assert (quay.work / "note").read_text() == "日本語 text\n"


async def test_less_takes_cursor_keys(client, driver, program):
    less = await driver.open(client, f"seq 100 | LESS= {program('less')}", rows=10)
    await less.screen_with("9")
    await less.key("down")
    assert (await less.screen_with("10"))[0] == "2"


async def test_top_is_a_grid_and_ctrl_c_ends_it(client, driver, program):
    top = await driver.open(client, program("top"))
    lines = await top.screen_with("COMMAND")
    assert len(lines) == 24
    assert lines[0].startswith("top - ")
    await top.key("Ctrl+C")
    await eventually(lambda: ended(top))


async def test_a_program_that_asks_for_the_cursor_is_answered(client, driver):
    shell = await driver.open(client, r"""stty -echo; printf 'ab\033[6n'; read -d R place; echo " at ${place#??}" """)
    await shell.expect("at 1;3")


@pytest.mark.parametrize("piece", [1, 7, 100])
async def test_a_typed_secret_that_wraps_is_masked_everywhere(client, driver, audit, token, piece):
    shell = await driver.open(client, BASH, cols=30)
    await shell.expect(r"\$ $")
    line = f"echo {token}"
    await shell.send(line[:5], enter=False)
    for at in range(5, len(line), piece):
        await shell.send(line[at : at + piece], enter=False)
    await shell.send("; echo fin$?")
    await shell.expect("fin0")
    seen = json.dumps([await shell.call("screen"), await shell.call("output")])
    assert "quay-redacted" in seen
    assert not any(token[at : at + 6] in seen for at in range(4, 35))
    assert token not in json.dumps(audit.events)
    assert not (await shell.call("wait", pattern=token[:12], offset=0, wait_sec=0))["matched"]


@pytest.mark.parametrize(
    ("program", "cols"), [("less +15", 80), ("less -N +15", 80), ("less -S +15", 50), ("less +15", 50)]
)
async def test_a_pager_in_the_middle_of_a_private_key(client, driver, tmp_path, program, cols):
    key = sh.openssl.genrsa(2048, _tty_out=False)
    (tmp_path / "key").write_text(key)
    shell = await driver.open(client, f"cd {tmp_path}; LESS= {program} key", rows=10, cols=cols)
    await shell.expect("quay-redacted")
    seen = json.dumps([await shell.call("screen"), await shell.call("output")])
    assert "quay-redacted:private-key" in seen
    assert not [line for line in key.splitlines() if line[:12] in seen]


async def test_a_token_that_a_pager_cuts_short(client, driver, tmp_path, token):
    (tmp_path / "notes").write_text(f"got {token}\n")
    shell = await driver.open(client, f"cd {tmp_path}; LESS= less -S notes", cols=30)
    await shell.expect("END")
    seen = json.dumps([await shell.call("screen"), await shell.call("output")])
    assert "quay-redacted" in seen
    assert token[4:12] not in seen


async def test_a_secret_has_the_tag_that_exec_gives_it(client, driver, token):
    mask = (await client.call("exec", command=f"echo {token}"))["stdout"].strip()
    shell = await driver.open(client, f"echo {token}; echo {token} | fold -w 30; echo done", cols=30)
    assert (await shell.expect("done")).split() == [mask] * 3 + ["done"]
    assert (await shell.call("screen"))["lines"][:5] == [mask] * 4 + ["done"]


async def test_secrets_of_the_environment_are_masked(client, driver, monkeypatch):
    monkeypatch.setenv("DEPLOY_PASSWORD", "plain-words-nobody-knows")
    shell = await driver.open(client, 'echo "is $DEPLOY_PASSWORD"')
    assert "nobody" not in await shell.expect("is .+\n")


async def test_input_is_audited_unless_it_is_hidden(client, driver, audit):
    shell = await driver.open(client, BASH)
    await shell.expect(r"\$ $")
    line = "read -sp 'one? ' a; read -sn6 -p 'two? ' b; echo got $b $a; cat"
    await shell.send(line)
    await shell.expect(r"one\? $")
    await shell.send("first!")
    await shell.expect(r"two\? $")
    await shell.send("second", enter=False)
    await shell.expect("got second first!")
    await shell.send("plain")
    await shell.call("close")
    assert sorted(audit.typed()) == sorted(
        [f"{line} [enter]", "[input not shown] [enter]", "[input not shown]", "plain [enter]"]
    )
    assert "first!" not in json.dumps(audit.events)


async def test_an_operation_is_typed_once(client, driver):
    cat = await driver.open(client, "stty -echo; echo ready; cat")
    await cat.expect("ready")
    once = "op-1"
    sent = await asyncio.gather(*(cat.send("once", operation_id=each) for each in (once, once, once.upper())))
    assert [each["status"] for each in sent] == ["delivered"] * 3
    assert sorted(each.get("repeated", False) for each in sent) == [False, True, True]
    for other in (cat.send("other", operation_id=once), cat.send("once", False, once)):
        assert (await other)["error"] == "operation_conflict"
    assert (await cat.call("key", key="enter", operation_id=once))["error"] == "operation_conflict"
    assert await cat.send("number", operation_id=3) == {"status": "delivered"}
    assert 'such as "4"' in (await cat.send("end", operation_id="3"))["message"]
    await cat.send("end", operation_id="4")
    assert await cat.expect("end\n") == "once\nnumber\nend\n"


async def test_input_is_refused_at_the_operation_limit_and_old_ids_are_kept(client, driver, monkeypatch):
    monkeypatch.setattr(agent_input, "MAX_OPERATIONS", 2)
    cat = await driver.open(client, "cat")
    ids = [str(uuid.uuid4()) for _ in range(3)]
    sent = [await cat.send("x", operation_id=each) for each in ids + ids]
    assert [each.get("status") or each["error"] for each in sent] == ["delivered", "delivered", "input_not_allowed"] * 2


async def test_a_write_that_does_not_fit_is_uncertain_and_is_not_repeated(client, driver, monkeypatch):
    monkeypatch.setattr(terminal, "WRITE_TIMEOUT_SEC", 0.2)
    deaf = await driver.open(client, "stty raw -echo; echo ready; sleep 100")
    await deaf.expect("ready")
    for _ in range(30):
        last = str(uuid.uuid4())
        if (result := await deaf.send("x" * 8192, operation_id=last))["status"] != "delivered":
            break
    assert result["status"] == "delivery_uncertain"
    again = await deaf.send("x" * 8192, operation_id=last)
    assert (again["status"], again["repeated"]) == ("delivery_uncertain", True)


async def test_bad_input_is_refused(client, driver):
    cat = await driver.open(client, "cat")
    for text in ("", "a\n", "a\r", "\x1b[A", "\x03", "\x7f", "\x85", "x" * 8193, "é" * 4097):
        assert (await cat.send(text))["error"] == "invalid_arguments", repr(text)
    for operation_id in ("", "x" * 129, True, ["1"]):
        assert "1 to 128" in (await cat.call("send", text="x", operation_id=operation_id))["message"]
    assert "page-down" in (await cat.key("hyper-q"))["message"]
    assert (await cat.send("key=[quay-redacted:token]"))["error"] == "redacted_text_refused"
    assert (await cat.call("wait", pattern="("))["error"] == "invalid_arguments"
    assert (await cat.call("status"))["offset"] == 0
    assert await cat.send("a\t" + "é" * 4095) == {"status": "delivered"}


async def test_output_is_paged_and_a_gap_is_reported(client, driver):
    flood = await driver.open(client, "seq 500000")
    found = await flood.call("wait", pattern="^500000$")
    assert found["text"].rstrip().endswith("499999\n500000")
    assert found["gap"]
    page = await flood.call("output", offset=0, max_bytes=100)
    assert (page["gap"], page["more"], len(page["text"])) == (True, True, 100)
    following = await flood.call("output", epoch=page["epoch"], offset=page["offset"])
    assert not following["gap"]
    numbers = list(map(int, (page["text"] + following["text"]).split()[1:-1]))
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    assert (await flood.call("output", epoch=page["epoch"] + 1, offset=page["offset"]))["gap"]
    assert (await flood.call("output", offset=10**12))["gap"]
    early = await flood.call("wait", pattern="^400000$", offset=page["offset"], wait_sec=0)
    assert "\n400000\n" in early["text"]


async def test_waiting(client, driver):
    cat = await driver.open(client, "stty -echo; echo old; cat")
    await cat.expect("old\n")
    assert not (await cat.call("wait", wait_sec=0.05))["matched"]
    waiting = asyncio.create_task(cat.call("wait"))
    await cat.send("new")
    assert (await waiting)["text"] == "new\n"
    assert not (await cat.call("wait", pattern="old", wait_sec=0.05))["matched"]
    waiting = asyncio.create_task(cat.call("wait", pattern="never", wait_sec=1000))
    await cat.key("ctrl-d")
    assert {"matched": False, "running": False, "exit_code": 0}.items() <= (await waiting).items()


async def test_an_unfinished_word_is_given_once_the_output_is_quiet(client, driver):
    shell = await driver.open(client, "printf 'db_primary_01>'; cat")
    assert await shell.expect(">$") == "db_primary_01>"


async def test_waits_are_bounded_and_cancelling_frees_them(client, driver):
    cat = await driver.open(client, "cat")

    async def refused():
        return "error" in await cat.call("wait", wait_sec=0)

    async def accepted():
        return not await refused()

    waits = [asyncio.create_task(cat.call("wait")) for _ in range(12)]
    await eventually(refused)
    for each in waits:
        each.cancel()
    await eventually(accepted)


@pytest.mark.parametrize("by_tool", [True, False])
async def test_no_process_is_left_behind(quay, configure, driver, by_tool):
    configure(max_sessions=1)
    async with quay.client(answer=True) as client:
        shell = await driver.open(client, BASH)
        assert (await client.call("shell_open", command="cat"))["error"] == "session_limit_exceeded"
        await shell.send("nohup env -i sleep 300 & a=$!; (setsid sleep 300 & echo pids $$ $a $! $_SHELLQUAY_COMMAND)")
        *pids, marker = (await shell.expect(r"pids \d.*\n")).rpartition("pids ")[2].split()[:4]
        assert marker.endswith(".1")
        assert all(map(process_alive, pids))
        if by_tool:
            await shell.call("close")
            assert not any(map(process_alive, pids))
    assert not any(map(process_alive, pids))


@pytest.fixture(params=["ssh", "docker"])
def remote_host(request, quay, monkeypatch):
    if reason := why_unavailable() if request.param == "ssh" else docker_missing():
        pytest.skip(reason)
    if request.param == "ssh":
        with sshd() as server:
            yield server.host()
    else:
        with docker_engine() as engine:
            monkeypatch.setenv("DOCKER_HOST", engine.url)
            yield {"transport": "docker", "container": engine.start_container()}


async def test_other_transports(quay, configure, driver, audit, remote_host, person, attached):
    configure(remote_host["transport"], hosts={"far": remote_host})
    async with quay.client(answer=True) as client:
        session = await client.session(host="far")
        await client.run(session, "cd /dev; export GREETING='from afar'")
        shell = await driver.open(client, "sh", session_id=session)
        await shell.send('echo "$GREETING in $PWD"; stty -echo; echo hid$?; read word; echo "length ${#word}"')
        assert "from afar in /dev" in await shell.expect("hid0")
        async with attached(shell):
            await person.shows("hid0")
            person.type("typed-by-hand\r")
            await shell.expect("length 13")
        audit.events.clear()

        shell = await driver.open(client, "PS1='> ' sh -i", host="far", rows=9, cols=120)
        await shell.expect("> $")
        line = "nohup sleep 31415 & stty size -F /dev/tty; stty -echo; echo hid$?; read word; echo; echo ${#word}"
        await shell.send(line)
        assert "9 120" in await shell.expect("hid0")
        await shell.send("hidden-word")
        await shell.expect("^11$")
        await shell.call("close")
        left = await client.call("exec", host="far", command="ps -A -o args")
    assert "sleep 31415" not in left["stdout"].splitlines()
    assert audit.typed() == [f"{line} [enter]", "[input not shown] [enter]"]
