"""The token backend, and the order in which backends are tried."""

import asyncio

import pytest

from shellquay import Action, Call, Principal, QuayError
from shellquay_approve import tokens

pytestmark = pytest.mark.anyio

# With no classifier, every command needs approval.
COUNT = "echo ran >> count"


@pytest.fixture(autouse=True)
def _tokens(quay):
    quay.configure("local", "approve", approvers=["token"], hosts={"twin": {"transport": "local"}})


async def token_for(client, tool="exec", **arguments):
    asked = await client.call(tool, command=COUNT, **arguments)
    assert (asked["error"], asked["expires_in_sec"]) == ("confirmation_required", 300)
    assert asked["prompt"].startswith(COUNT)
    return asked["confirmation_token"]


async def test_a_token_works_once_and_the_result_says_that_nothing_was_verified(quay):
    async with quay.client() as client:
        token = await token_for(client)
        assert not (quay.work / "count").exists()
        calls = [client.call("exec", command=COUNT, confirmation_token=token) for _ in range(2)]
        ran, refused = sorted(await asyncio.gather(*calls), key=lambda result: "error" in result)
    assert "can't verify that a person agreed" in ran["approval"]
    assert refused["error"] == "confirmation_token_used"
    assert (quay.work / "count").read_text() == "ran\n"


async def test_a_token_is_bound_to_the_action_the_host_and_the_session(quay):
    async with quay.client() as client:
        mine, other = await client.session(), await client.session()
        in_session, alone = await token_for(client, "session_exec", session_id=mine), await token_for(client)
        for result in (
            await client.run(other, COUNT, confirmation_token=in_session),
            await client.run(mine, "true", confirmation_token=in_session),
            await client.call("exec", command=COUNT, host="twin", confirmation_token=alone),
            await client.call("exec", command=COUNT, cwd="/", confirmation_token=alone),
        ):
            assert result["error"] == "confirmation_token_mismatch"
        assert (await client.run(mine, COUNT, confirmation_token=in_session))["exit_code"] == 0


async def test_a_token_expires_after_five_minutes(quay, monkeypatch):
    now = tokens.time.time
    async with quay.client() as client:
        issued = [await token_for(client), await token_for(client)]
        for token, later, error in zip(issued, (280, 301), (None, "confirmation_token_expired"), strict=True):
            monkeypatch.setattr(tokens.time, "time", lambda later=later: now() + later)
            assert (await client.call("exec", command=COUNT, confirmation_token=token)).get("error") == error


async def test_a_token_lives_only_in_its_servers_memory(quay):
    quay.configure("local", "approve", "audit", approvers=["token"])
    async with quay.client() as client:
        token = await token_for(client)
    assert not any(token.encode() in each.read_bytes() for each in quay.home.rglob("*") if each.is_file())
    async with quay.client() as client:
        result = await client.call("exec", command=COUNT, confirmation_token=token)
    assert result["error"] == "confirmation_token_invalid"


async def test_a_second_action_within_a_call_gets_its_own_token_and_remote_callers_get_none(quay):
    runtime = quay.runtime()

    async def work(execution):
        return {"ran": execution.action.text}

    connect, command = (Action(runtime.hosts.registered()["local"], text) for text in ("connect", "run"))

    async def refusal(call, action):
        with pytest.raises(QuayError) as caught:
            await runtime.pipeline.run(call, action, work)
        return caught.value

    token = (await refusal(Call("exec"), connect)).details["confirmation_token"]
    call = Call("exec", tokens.TokenArguments(confirmation_token=token))
    assert (await runtime.pipeline.run(call, connect, work))["ran"] == "connect"
    assert (await refusal(call, command)).code == "confirmation_required"
    assert (
        await refusal(Call("exec", principal=Principal("guest", remote=True)), command)
    ).code == "approval_unavailable"


async def test_tokens_are_opt_in(quay):
    async def takers():
        async with quay.client() as client:
            tools = (await client.mcp.list_tools()).tools
        return {tool.name for tool in tools if "confirmation_token" in tool.input_schema["properties"]}

    assert {"exec", "session_exec"} <= await takers()
    quay.configure("local", "approve")
    assert await takers() == set()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize(
    ("approvers", "answer", "error"),
    [
        (["elicitation", "token"], True, None),
        (["elicitation", "token"], False, "command_denied"),
        (["elicitation", "token"], None, "confirmation_required"),
        (["elicitation"], None, "approval_unavailable"),
    ],
)
async def test_the_first_backend_that_can_ask_decides(quay, mode, approvers, answer, error):
    quay.configure("local", "approve", approvers=approvers)
    async with quay.client(answer=answer, mode=mode) as client:
        result = await client.call("exec", command=COUNT)
    assert (result.get("error"), (quay.work / "count").exists()) == (error, error is None)
    assert ("shellquay approve" in result.get("message", "")) == (answer is False)
