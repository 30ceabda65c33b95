"""The console backend, between servers and a queue in this process."""

import asyncio
import json
import secrets
import shutil
from contextlib import asynccontextmanager

import pytest

from shellquay import Action, Call, Principal, QuayError
from shellquay.testing import eventually
from shellquay_approve import console, endpoints, pending
from shellquay_approve.health import check_backends

pytestmark = pytest.mark.anyio

# With no classifier, every command needs approval.
COUNT = "echo ran >> count"


@pytest.fixture
def queue(quay):
    quay.configure("local", "approve")
    return quay.runtime().approvers[-1]


@asynccontextmanager
async def open_console(queue):
    async def poll():
        while True:
            await queue.pending()
            await asyncio.sleep(0.05)

    await queue.pending()
    polling = asyncio.create_task(poll())
    try:
        yield
    finally:
        polling.cancel()


def runs(quay):
    file = quay.work / "count"
    return len(file.read_text().split()) if file.exists() else 0


async def refusal(runtime, text, principal):
    action = Action(runtime.hosts.registered()["local"], text)
    with pytest.raises(QuayError) as caught:
        await runtime.pipeline.run(Call("exec", principal=principal), action, None)
    return caught.value


@pytest.mark.parametrize("endpoint", [endpoints.NativeEndpoint, endpoints.LoopbackEndpoint])
async def test_the_same_call_runs_once_after_approval(quay, queue, monkeypatch, endpoint):
    monkeypatch.setattr(endpoints, "NativeEndpoint", endpoint)
    monkeypatch.setattr(console, "HEARTBEAT_TIMEOUT_SEC", 0)
    async with quay.client() as client:
        first = await client.call("exec", command=COUNT)
        assert first["error"] == "approval_pending"
        assert "Tell the user to run `shellquay approve`" in first["message"]
        assert (await client.call("exec", command=COUNT))["request_id"] == first["request_id"]
        (request,) = await queue.pending()
        assert (request.id, request.prompt.splitlines()[0]) == (first["request_id"], COUNT)
        assert await queue.answer(request.id, True)
        assert not await queue.answer(request.id, False)
        assert runs(quay) == 0
        for other in ({"command": COUNT + " "}, {"command": COUNT, "cwd": "/"}):
            assert (await client.call("exec", **other))["error"] == "approval_pending"
        assert (await client.call("exec", command=COUNT))["exit_code"] == 0
        assert (await client.call("exec", command=COUNT))["error"] == "approval_pending"
        assert runs(quay) == 1
    assert [entry.name for entry in (quay.home / "approvals").iterdir()] == ["last-poll"]


@pytest.mark.parametrize("approved", [True, False])
async def test_a_call_waits_while_a_person_is_present(quay, queue, approved):
    async with quay.client() as client, open_console(queue):
        session = await client.session()
        call = asyncio.create_task(client.run(session, COUNT))
        (request,) = await eventually(queue.pending)
        assert request.session_id == session
        await queue.answer(request.id, approved)
        assert (await call).get("error") == (None if approved else "command_denied")
        assert runs(quay) == approved


async def test_one_approval_runs_only_one_of_several_identical_calls(quay, queue):
    async with quay.client() as client, open_console(queue):
        calls = [asyncio.create_task(client.call("exec", command=COUNT)) for _ in range(3)]
        for approved in (True, False, False):
            (request,) = await eventually(queue.pending)
            await queue.answer(request.id, approved)
        errors = [result.get("error", "") for result in await asyncio.gather(*calls)]
        assert (sorted(errors), runs(quay)) == (["", "command_denied", "command_denied"], 1)


async def test_a_call_stops_waiting_before_the_client_gives_up(quay, queue):
    quay.configure("local", "approve", approval_wait_sec=0.3)
    async with quay.client() as client, open_console(queue):
        pending = await client.call("exec", command=COUNT)
        await queue.answer(pending["request_id"], False)
        assert (await client.call("exec", command=COUNT))["error"] == "command_denied"


async def test_a_call_stops_waiting_when_the_person_leaves(quay, queue, monkeypatch):
    monkeypatch.setattr(console, "HEARTBEAT_TIMEOUT_SEC", 0.5)
    quay.configure("local", "approve", approval_wait_sec=3600)
    async with quay.client() as client:
        async with open_console(queue):
            call = asyncio.create_task(client.call("exec", command=COUNT))
            await eventually(queue.pending)
        assert (await call)["error"] == "approval_pending"


async def test_a_cancelled_call_removes_its_request(quay, queue):
    async def empty():
        return not await queue.pending()

    async with quay.client() as client, open_console(queue):
        call = asyncio.create_task(client.call("exec", command=COUNT))
        (request,) = await eventually(queue.pending)
        call.cancel()
        await eventually(empty)
        assert not await queue.answer(request.id, True)


async def test_an_unanswered_request_is_denied(quay, queue):
    quay.configure("local", "approve", approval_ttl_sec=0.3)
    async with quay.client() as client, open_console(queue):
        result = await client.call("exec", command=COUNT)
        assert (result["error"], runs(quay), await queue.pending()) == ("command_denied", 0, [])
        assert "Nobody answered" in result["message"]


@pytest.mark.parametrize("answered", [True, False])
async def test_requests_and_unused_approvals_expire(quay, queue, monkeypatch, answered):
    async with quay.client() as client:
        first = await client.call("exec", command=COUNT)
        if answered:
            assert await queue.answer(first["request_id"], True)
        now = pending.time.time
        monkeypatch.setattr(pending.time, "time", lambda: now() + 601)
        assert not await queue.answer(first["request_id"], True)
        again = await client.call("exec", command=COUNT)
        assert again["request_id"] != first["request_id"]


async def test_each_principal_has_its_own_request_limit(quay, queue):
    runtime, guest = quay.runtime(), Principal("grant:ci", remote=True)
    errors = [await refusal(runtime, f"job {n}", guest) for n in range(pending.MAX_OPEN_PER_PRINCIPAL + 1)]
    assert [error.code for error in errors[-2:]] == ["approval_pending", "approval_unavailable"]
    assert "operator" in errors[0].message
    await queue.answer(errors[0].details["request_id"], True)
    assert (await refusal(runtime, "job 0", Principal())).code == "approval_pending"
    assert "Asked under: grant:ci" in (await queue.peek())[0].prompt
    await runtime.close()


async def test_a_home_folder_too_long_for_a_socket_path_works_and_is_named(quay, queue, monkeypatch):
    home = shutil.copytree(quay.home, quay.work / ("long" * 40))
    monkeypatch.setenv("SHELLQUAY_HOME", str(home))
    async with quay.client() as client:
        pending = await client.call("exec", command=COUNT)
        assert f"`SHELLQUAY_HOME={home} shellquay approve`" in pending["message"]
        assert await quay.runtime().approvers[-1].answer(pending["request_id"], True)
        assert (await client.call("exec", command=COUNT))["exit_code"] == 0


async def test_a_large_command_reaches_the_console_whole_and_never_the_disk(quay, queue):
    command = f"echo {secrets.token_hex(400_000)}"
    async with quay.client() as client:
        await client.call("exec", command=command)
        for _ in range(2):
            assert (await queue.pending())[0].prompt.endswith(command)
        files = [each for each in quay.user_home.rglob("*") if each.is_file()]
        assert not any(command[5:45] in each.read_text() for each in files)


async def test_a_server_listens_again_after_its_folder_is_removed(quay, queue):
    async with quay.client() as client:
        await client.call("exec", command=COUNT)
        shutil.rmtree(quay.home / "approvals")
        await client.call("exec", command=COUNT)
        assert len(await queue.pending()) == 1


async def test_the_loopback_endpoint_ignores_a_caller_without_its_password(quay, queue, monkeypatch):
    monkeypatch.setattr(endpoints, "NativeEndpoint", endpoints.LoopbackEndpoint)
    async with quay.client() as client:
        pending = await client.call("exec", command=COUNT)
        (entry,) = (quay.home / "approvals").iterdir()
        reader, writer = await asyncio.open_connection("127.0.0.1", int(entry.read_text().split()[0]))
        writer.write(b"guess 1\n%b\n" % json.dumps({"answer": pending["request_id"], "approved": True}).encode())
        assert await reader.read() == b""
        writer.close()
        assert len(await queue.pending()) == 1


@pytest.mark.parametrize(
    ("approvers", "worst"),
    [
        (["elicitation", "console"], "ok"),
        ([], "warning"),
        (["token"], "warning"),
        (["console", "elicitation"], "warning"),
    ],
)
async def test_doctor_checks_the_configured_backends(quay, approvers, worst):
    quay.configure("approve", approvers=approvers)
    assert (await check_backends(quay.runtime()))[-1].status == worst


async def test_an_unusable_folder_refuses_and_doctor_says_so(quay, queue):
    (quay.home / "approvals").touch()
    async with quay.client() as client:
        assert (await client.call("exec", command=COUNT))["error"] == "approval_unavailable"
    assert (await check_backends(quay.runtime()))[-1].status == "failed"
