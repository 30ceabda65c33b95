"""An ordinary account with the real sudo: what it can't see, and what the log says while it waits for a password."""

import asyncio

import pytest

from shellquay import Call, CommandAction, Grade
from shellquay.pipeline import waiting
from shellquay.testing import eventually
from shellquay_approve.remember.credentials import may_read_credentials
from support.sudo import sudo_machine

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def machine():
    with sudo_machine() as started:
        yield started


async def test_what_cannot_be_seen_may_be_overwritten_or_hold_credentials(quay, machine):
    for name in ("priv/data", "priv/sub/a", "copy/priv/data", "copy/sub/a", "tree/priv/data", "a.conf"):
        (machine.home / name).parent.mkdir(parents=True, exist_ok=True)
        (machine.home / name).write_text("x")
    (machine.home / "priv").chmod(0o700)
    (machine.home / "link").symlink_to("priv/sub")
    quay.configure("classify", machine, hosts={"box": machine.host()})
    runtime = quay.runtime()

    async def inspected(command):
        action = CommandAction(runtime.hosts.registered()["box"], f"sudo {command}", cwd=str(machine.home))
        return await runtime.pipeline.inspect(Call("exec"), runtime.pipeline.grade(action))

    losing = ["cp a.conf priv/data", "mv a.conf priv/data", "cp a.conf priv/", "tee priv/sub/a", "cp a.conf link/a"]
    losing += ["cp -r tree/. .", "cp -r priv copy", "cp -r priv/sub copy"]
    keeping = ["cp a.conf a.bak", "tee -a priv/data", "mkdir priv/new", "cp a.conf missing/a"]
    try:
        found = [each for each in losing + keeping if (await inspected(each)).verdict.grade == Grade.DESTRUCTIVE]
        assert found == losing
        reads = ["grep -r x ./priv", "grep -r x link/", "cat priv/data", "grep -r x ./tree"]
        assert [each for each in reads if await may_read_credentials(await inspected(each), runtime)] == reads[:2]
    finally:
        await runtime.close()


async def test_the_log_follows_a_wait_for_the_password(quay, machine, monkeypatch):
    quay.configure("classify", "approve", "audit", machine, hosts={"box": machine.host()}, auto_approve=["sudo id"])
    console = quay.runtime().approval_queues[0]
    async with quay.client() as client:

        async def listed():
            return [(each["outcome"], each.get("refused_by")) for each in (await client.call("history"))["entries"]]

        async def is_listed(*outcomes):
            return [outcome for outcome, _ in await listed()] == list(outcomes)

        request_id = (await client.call("exec", host="box", command="sudo id"))["request_id"]
        assert await console.answer(request_id, False)
        await eventually(lambda: is_listed("refused"))
        assert await listed() == [("refused", "console (root)")]

        monkeypatch.setattr(waiting, "RECORD_AFTER_SEC", 0.05)
        await console.pending()
        monkeypatch.setattr(type(console), "is_open", lambda self: True)
        call = asyncio.create_task(client.call("exec", host="box", command="sudo id -u"))
        (request,) = await eventually(console.pending)
        await eventually(lambda: is_listed("pending", "refused"))
        await console.send_password(request.id, machine.password)
        assert (await call)["stdout"] == "0\n"
        assert await is_listed("ok", "refused")
