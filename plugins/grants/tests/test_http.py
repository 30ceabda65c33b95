"""`shellquay serve --http`, as a real process."""

import asyncio
import json
import shutil
import ssl

import pytest
import sh
from mcp.shared.exceptions import MCPError

from shellquay.testing import eventually, process_alive
from shellquay_grants.grant_server import MAX_BODY_BYTES, MAX_CALLS
from support.endpoints import BareClient, grant_client, served
from support.sshd import free_port

pytestmark = pytest.mark.anyio

OBSERVE = ("--host", "web")
CONTROL = (*OBSERVE, "--preset", "control")
SERVE = ("serve", "--http", "--json", "--port", "0")


@pytest.fixture(autouse=True)
def _plugins(quay):
    hosts = {"web": {"transport": "local"}, "db": {"transport": "local"}}
    quay.configure("local", "classify", "approve", "audit", "ssh", "transfers", "grants", hosts=hosts)


@pytest.fixture
def server():
    with served(*SERVE) as server:
        yield server


async def test_a_grant_reaches_only_its_own_hosts_and_sessions(quay, server):
    async with grant_client(server.grant(*CONTROL)) as one, grant_client(server.grant(*OBSERVE), "legacy") as other:
        assert [each["host"] for each in (await one.call("list_hosts"))["hosts"]] == ["web"]
        for host in ("db", "local", None):
            assert (await one.call("exec", host=host, command="true"))["error"] == "host_not_found"
        session = await one.session(host="web")
        big = await one.run(session, "touch made; seq 50000")
        job = await one.run(session, "sleep 100", background=True)
        assert (quay.work / "made").exists()

        assert (await other.call("exec", host="web", command="ls"))["stdout"].strip() == "made"
        assert (await other.call("exec", host="web", command="touch other"))["error"] == "command_denied"
        assert (await other.call("session_list"))["sessions"] == []
        assert (await other.run(session, "true"))["error"] == "session_not_found"
        assert (await other.call("job_kill", job_id=job["job_id"]))["error"] == "job_not_found"
        assert "chunk" not in await other.call("fetch_output", output_ref=big["stdout_meta"]["output_ref"])
        history = json.dumps(await other.call("history"))
        assert "touch other" in history
        assert "seq 50000" not in history

        assert not {tool.name for tool in (await one.mcp.list_tools()).tools} & {"upload", "download"}
        with pytest.raises(MCPError, match="no tool 'download'"):
            await one.call("download", host="web", remote_path="made", local_path="copy")


async def test_approval_goes_to_the_console_and_never_to_the_grants_client(quay, server):
    asked = []

    async def elicit(context, params):
        asked.append(params)

    (quay.work / "scratch").touch()
    grant = server.grant(*CONTROL)
    console = quay.runtime().approvers[-1]
    await console.pending()
    async with grant_client(grant, elicitation_callback=elicit) as client:
        removing = asyncio.create_task(client.call("exec", host="web", command="rm -r scratch"))
        (request,) = await eventually(console.pending)
        assert grant["grant_id"] in request.prompt
        assert await console.answer(request.id, True)
        assert (await removing)["exit_code"] == 0
    assert not asked


@pytest.mark.parametrize(("mode", "ending"), [("auto", "revoke"), ("legacy", "revoke"), ("auto", "expiry")])
async def test_the_end_of_a_grant_cancels_its_calls_and_closes_what_it_opened(quay, server, mode, ending):
    kept = server.grant(*CONTROL)
    bystander = BareClient(server.mcp_url, kept["token"])
    kept_session = bystander.call("session_create", host="web")["session_id"]
    grant = server.grant(*CONTROL, "--ttl", "4" if ending == "expiry" else "600")
    async with grant_client(grant, mode) as client:
        session = await client.session(host="web")
        waiting = asyncio.create_task(client.run(session, "sleep 100 & echo $$ $! >pids; wait"))
        pids = await eventually(lambda: (file := quay.work / "pids").exists() and file.read_text().split())
        if ending == "revoke":
            await asyncio.to_thread(quay.cli, "grant", "revoke", grant["grant_id"])
        assert (await waiting)["error"] == "auth_failed"
    await eventually(lambda: not any(map(process_alive, pids)))
    assert BareClient(server.mcp_url, grant["token"]).post_call("list_hosts")[0] == 401
    assert bystander.call("session_exec", session_id=kept_session, command="true")["exit_code"] == 0


def test_requests_need_a_valid_token_origin_and_host(server):
    token = server.grant(*OBSERVE)["token"]
    own = server.mcp_url.removesuffix("/mcp")

    def status(bearer=token, path="/mcp", arguments=None, **headers):
        return BareClient(own, bearer).post_call("list_hosts", arguments, headers, path)[0]

    assert status() == status(Origin=own) == status(Host="localhost:9000", Origin="http://localhost:9000") == 200
    assert status(None) == status(token[:-1]) == status(None, Authorization=f"Basic {token}") == 401
    assert status(None, f"/mcp?access_token={token}") == status(None, Cookie=f"token={token}") == 401
    for origin in ("https://other.example", "http://127.0.0.1:1", "null", "", "http://[", f"{own}.other.example"):
        assert status(Origin=origin) == status(None, Origin=origin) == 403, origin
    assert status(Host="other.example", Origin="http://other.example") == 403
    assert status(Host="other.example") == 421
    assert status(path="/") == 404
    assert status(**{"Content-Length": str(MAX_BODY_BYTES + 1)}) == 413
    assert BareClient(own).request("/mcp").getheader("WWW-Authenticate").startswith("Bearer")


def test_a_protocol_session_belongs_to_its_grant(server):
    one, other = (BareClient(server.mcp_url, server.grant(*OBSERVE)["token"]) for _ in range(2))
    accept = {"Accept": "application/json, text/event-stream"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "one", "version": "1"}}
    opened = one.request("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}, accept)
    opened.read()
    session = accept | {"Mcp-Session-Id": opened.getheader("Mcp-Session-Id")}
    ping = {"jsonrpc": "2.0", "id": 2, "method": "ping"}
    assert (one.status("/mcp", ping, session), other.status("/mcp", ping, session)) == (200, 404)


async def test_concurrent_calls_are_limited(server):
    async with grant_client(server.grant(*CONTROL)) as client:
        job = await client.call("exec", host="web", command="sleep 100", background=True)
        waits = [asyncio.create_task(client.call("job_wait", job_id=job["job_id"])) for _ in range(MAX_CALLS + 1)]
        (refused,), waiting = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        assert refused.result()["error"] == "session_limit_exceeded"
        for each in waiting:
            each.cancel()

        async def accepted():
            return "hosts" in await client.call("list_hosts")

        await eventually(accepted)


def test_a_grant_for_hosts_outlasts_the_server_and_a_second_server_is_refused(quay):
    with served(*SERVE) as server:
        token = server.grant(*OBSERVE)["token"]
        assert BareClient(server.mcp_url, token).call("list_hosts")["hosts"]
        second = quay.cli(*SERVE)
        assert second.returncode == 1
        assert server.mcp_url in second.stderr
    with served(*SERVE) as server:
        assert BareClient(server.mcp_url, token).call("list_hosts")["hosts"]


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--bind", "0.0.0.0"], 1, "needs TLS"),
        (["--tls-cert", "missing.pem"], 1, "missing.pem"),
        (["--public-url", "http://shell.example/"], 2, "https"),
    ],
)
def test_unsafe_listening_is_refused(quay, options, status, cause):
    done = quay.cli(*SERVE, *options)
    assert done.returncode == status
    assert cause in done.stderr


async def test_tls():
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    sh.openssl.req("-x509", "-newkey", "ed25519", "-nodes", "-keyout", "key", "-out", "cert", *subject)
    with served(*SERVE, "--tls-cert", "cert", "--tls-key", "key") as server:
        grant = server.grant(*OBSERVE)
        assert grant["mcp_url"].startswith("https://127.0.0.1:")
        async with grant_client(grant, verify=ssl.create_default_context(cafile="cert")) as client:
            assert (await client.call("exec", host="web", command="echo hi"))["stdout"].strip() == "hi"


def test_behind_a_proxy():
    port = free_port()
    with served(*SERVE, "--port", str(port), "--public-url", "https://shell.example/quay") as server:
        grant = server.grant(*OBSERVE)
        assert grant["mcp_url"] == "https://shell.example/quay/mcp"
        proxy = BareClient(f"http://127.0.0.1:{port}", grant["token"])
        for origin, status in (("https://shell.example", 200), ("https://other.example", 403)):
            assert proxy.post_call("list_hosts", None, {"Host": "shell.example", "Origin": origin})[0] == status
