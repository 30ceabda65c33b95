import asyncio
from contextlib import asynccontextmanager

import pytest

from shellquay import ApprovalQueue
from shellquay.testing import eventually
from shellquay_watch import sessions
from shellquay_watch.app import WatchApp
from shellquay_watch.approval_dialog import ApprovalDialog
from shellquay_watch.transcript import RED
from support.sudo import sudo_machine

pytestmark = pytest.mark.anyio

HOSTILE = "[bold red]x[/] [/oops] [@click=app.quit]y \x1b]0;title\x07 \x1b[2J \x9b1m \u202e \r end"
ESCAPED = r"[bold red]x[/] [/oops] [@click=app.quit]y \x1b]0;title\x07 \x1b[2J \x9b1m \u202e \r end"


class Viewer:
    def __init__(self, app, pilot):
        self.app, self.press, self.resize = app, pilot.press, pilot.resize_terminal

    def strips(self):
        return self.app.screen._compositor.render_strips()

    def text(self):
        return "\n".join(strip.text for strip in self.strips())

    async def shows(self, *texts):
        try:
            await eventually(lambda: all(text in self.text() for text in texts))
        except TimeoutError:
            pytest.fail(f"{texts} not in:\n{self.text()}")


@asynccontextmanager
async def viewer(quay, events=None, size=(140, 30)):
    runtime = quay.runtime()
    queues = [each for each in runtime.approvers if isinstance(each, ApprovalQueue)]
    app = WatchApp(events or runtime.audit_sinks[0].follow(1000), queues)
    async with app.run_test(size=size) as pilot:
        yield Viewer(app, pilot)


def result(n, **fields):
    who = {"principal": "owner", "client": "c", "tool": "exec", "host": "web", "pid": 1}
    return {"event": "result", "id": str(n), "time": "2027-01-02T03:04:05.000Z", "outcome": "ok", **who, **fields}


async def test_it_shows_the_sessions_of_two_servers_live_across_rotation(quay):
    quay.configure("local", "classify", "audit", approval_mode="deny", audit_file_mb=0.001)
    async with quay.client() as one, quay.client() as two, viewer(quay) as view:
        await view.shows("Nothing yet")
        first, second = await one.session(), await two.session()
        await one.run(first, "echo out$((1+1)); echo err$((1+1)) >&2; (exit 3)")
        await one.run(first, "rm scratch")
        await view.shows(first, second, "out2", "err2", "exit 3", "refused (command_denied)", "destructive")
        colours = {
            each.text.strip(): each.style.color.name for strip in view.strips() for each in strip if each.style.color
        }
        assert colours["err2"] == RED != colours["out2"]

        job = await two.run(second, "sleep 60", wait_sec=0.05)
        await view.press("2")
        await view.shows("$ sleep 60", "└ running")
        assert "out2" not in view.text()
        await two.call("job_kill", job_id=job["job_id"])
        await view.shows("└ interrupted")
        await view.press("up")
        await view.shows("out2")
        await one.call("session_destroy", session_id=first)
        await view.shows("2 local ended", "out2")
        await view.press("q")
        assert view.app.return_code == 0


async def test_scrolling_and_searching(quay):
    quay.configure("local", "audit", approval_mode="auto")
    async with quay.client() as client, viewer(quay) as view:
        session = await client.session()
        await client.run(session, "seq -f 'row%g.' 100")
        await view.shows("row100.")
        await view.resize(140, 20)
        await view.shows("row100.", "└ exit 0")

        await view.press("pageup")
        await view.shows("row75.")
        await client.run(session, "echo newest")
        await eventually(lambda: any(row.plain == "newest" for row in view.app.transcript.rows))
        assert "row75." in view.text()
        await view.press("pagedown", "pagedown")
        await view.shows("newest")

        await view.press("slash", "q", "backspace", *"ROW1", "enter")
        await view.shows("▶row100.", "12 of 12")
        await view.press("n")
        await view.shows("▶row19.", "11 of 12")
        await view.press("N")
        await view.shows("▶row100.")
        await view.press("slash", *"[/x", "enter")
        await view.shows("[/x: no match")


async def test_everything_from_the_log_stays_text(quay):
    quay.configure("audit")
    fields = ["command", "stdout", "stderr", "message", "cwd", "client", "host", "session_id", "grade", "approved_by"]

    async def events():
        yield result(1, **dict.fromkeys(fields, HOSTILE), reasons=["[/why]\x1b"], error=HOSTILE, principal=HOSTILE)

    async with viewer(quay, events(), size=(260, 30)) as view:
        await view.shows(f"  {ESCAPED}", f"$ {ESCAPED}", "1 [bold red]x[/]", "─ [bold red]x[/]")
        assert view.text().replace("\n", "").isprintable()


async def test_long_and_wide_lines_wrap_without_loss(quay):
    quay.configure("audit")
    line = "語e\u0301x" * 60

    async def events():
        yield result(1, command="true", stdout=line)

    async with viewer(quay, events(), size=(80, 24)) as view:
        await view.shows("語")
        rows = view.app.transcript.rows[1:-1]
        assert len(rows) > 3
        assert "".join(row.plain for row in rows) == line
        await view.shows(*(row.plain for row in rows))


@pytest.mark.parametrize(("key", "ran"), [("y", True), ("n", False)])
async def test_an_approval_is_answered_only_after_it_was_opened(quay, key, ran):
    quay.configure("local", "classify", "audit", "approve")
    (quay.work / "scratch").touch()
    async with quay.client() as client, viewer(quay) as view:
        await eventually((quay.home / "approvals/last-poll").exists)
        call = asyncio.ensure_future(client.call("exec", command="rm scratch # [/oops]"))
        await view.shows("1 waiting for approval", "rm scratch # [/oops]")
        await view.press("y", "a")
        await view.shows("Run it?")
        assert not call.done()
        await view.press(key)
        assert (await call).get("error") == (None if ran else "command_denied")
        await view.shows("approved by console" if ran else "refused")
    assert (quay.work / "scratch").exists() != ran


async def test_a_withdrawn_request_closes_and_leaves_the_next_unanswered(quay):
    for name in ("first", "second"):
        (quay.work / name).touch()
    quay.configure("local", "classify", "audit", "approve")
    async with quay.client() as client, viewer(quay) as view:
        await eventually((quay.home / "approvals/last-poll").exists)
        first = asyncio.ensure_future(client.call("exec", command="rm first"))
        await view.shows("1 waiting")
        second = asyncio.ensure_future(client.call("exec", command="rm second"))
        await view.shows("2 waiting")
        await view.press("a", "escape")
        await view.shows("rm second")
        await view.press("a")
        second.cancel()
        await eventually(lambda: not isinstance(view.app.screen, ApprovalDialog))
        await view.press("y")
        await view.shows("1 waiting", "rm first")
        assert not first.done()
        first.cancel()


def test_the_tracker_stays_bounded_and_keeps_running_actions():
    events = sessions.SessionTracker()
    events.add(result("job", command="x" * 2**20) | {"event": "intent"})
    for n in range(3000):
        events.add(result(n))
        events.add(result(f"in {n}", session_id=f"s{n}"))
    outside, *ended = events.groups()
    assert len(outside.actions) == sessions.MAX_ACTIONS + 1
    assert "1,040,576 more characters" in outside.actions["job"]["command"]
    assert [group.session_id for group in ended] == [f"s{2999 - n}" for n in range(sessions.MAX_ENDED_SESSIONS)]


def test_an_action_that_opens_a_terminal_moves_to_it():
    events = sessions.SessionTracker()
    events.add(result(1) | {"event": "intent"})
    events.add(result(1, session_id="terminal"))
    (group,) = events.groups()
    assert (group.session_id, list(group.actions), group.running) == ("terminal", ["1"], set())


async def test_a_sudo_password_is_typed_into_a_dialog(quay):
    with sudo_machine() as machine:
        machine.change_password("q/ay")  # Each of these keys is a command outside the dialog.
        quay.configure("classify", "approve", "audit", machine, hosts={"box": machine.host()})
        async with quay.client(answer=True) as client, viewer(quay) as view:
            await eventually((quay.home / "approvals/last-poll").exists)
            call = asyncio.create_task(client.call("exec", host="box", command="sudo id -u"))
            await view.shows("1 waiting for a sudo password")
            await view.press("a")
            await view.shows("sudo id -u", "sudo password for nobody on box")
            await view.press(*machine.password)
            await view.shows("••••")
            await view.press("enter")
            assert (await call)["stdout"] == "0\n"
            await view.shows("exit 0")
            assert machine.password not in view.text()


async def test_remembering_revoking_and_giving_a_reason(quay):
    quay.configure("local", "classify", "approve", "audit")
    command = 'eval "$(echo true)"'
    async with quay.client() as client, viewer(quay) as view:
        await eventually((quay.home / "approvals/last-poll").exists)

        async def answer(*keys):
            call = asyncio.create_task(client.call("exec", command=command))
            await view.shows("1 waiting for approval")
            await view.press("a")
            await view.shows("r approve, and for an hour also allow exactly this command, on local")
            await view.press(*keys)
            return await call

        assert (await answer("r"))["exit_code"] == 0
        assert "remembered approval" in (await client.call("exec", command=command))["approval"]
        await view.press("m")
        await view.shows("Remembered approvals", f"From: {command}")
        await view.press("d")
        await eventually(lambda: is_empty(view.app._queues[0].remembered()))
        assert (await answer("e", *"yq", "enter"))["message"].endswith("The person's reason: yq")


async def is_empty(listing):
    return not await listing
