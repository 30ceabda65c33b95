import asyncio
import hmac
import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import shellquay_webhook_approver as plugin
from shellquay import QuayError
from shellquay_webhook_approver import approver

pytestmark = pytest.mark.anyio

SECRET = secrets.token_hex(16)
# With no classifier, every command needs approval.
COUNT = "echo ran >> count"


def sign(direction, body, secret=SECRET):
    return "sha256=" + hmac.digest(secret.encode(), direction + b"." + body, "sha256").hex()


def signed(request, secret=SECRET, **fields):
    body = json.dumps({"nonce": request["nonce"], **fields}).encode()
    return 200, sign(b"answer", body, secret), body


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, signature, content = 403, "", b""
        if self.headers["X-Shellquay-Signature"] == sign(b"request", body):
            self.server.requests.append(json.loads(body))
            status, signature, content = self.server.reply(json.loads(body))
        self.send_response(status)
        self.send_header("X-Shellquay-Signature", signature)
        self.send_header("Location", "/again")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def service(quay, monkeypatch):
    """A team's service on loopback. `service.reply` turns a request into status, signature and body."""
    monkeypatch.setattr(approver, "POLL_SEC", 0.02)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        settings = {"webhook_url": f"http://127.0.0.1:{server.server_port}/", "webhook_secret": SECRET}
        server.configure = lambda **more: quay.configure(
            "local", "approve", "redact", "audit", plugin, **settings | more
        )
        server.configure()
        yield server
        server.shutdown()


async def attempt(quay, command=COUNT):
    """Run a command. The client's user would approve it, so a refusal proves that they were not asked."""
    async with quay.client(answer=True) as client:
        result = await client.call("exec", command=command)
    assert (quay.work / "count").exists() == ("error" not in result)
    return result


async def test_a_signed_approval_runs_the_command_and_is_audited(quay, service):
    decisions = iter(["pending", "pending", "approve"])
    service.reply = lambda request: signed(request, decision=next(decisions), by="on-call", note="go ahead")
    assert (await attempt(quay))["approval"] == "go ahead"
    first = service.requests[0]
    assert (first["action"], first["host"], first["grade"], first["cwd"]) == (COUNT, "local", "opaque", str(quay.work))
    assert [len({request[key] for request in service.requests}) for key in ("id", "nonce")] == [1, 3]
    async with quay.client() as client:
        assert (await client.call("history"))["entries"][0]["approved_by"] == "webhook (on-call)"


async def test_a_signed_denial_refuses_with_its_note(quay, service):
    service.reply = lambda request: signed(request, decision="deny", note="not\x1b today")
    result = await attempt(quay)
    assert result["error"] == "command_denied"
    assert result["message"].endswith(r"not\x1b today")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda request: signed(request, "another secret", decision="approve"), "valid signature"),
        (lambda request: (200, "", signed(request, decision="approve")[2]), "valid signature"),
        (lambda request: (200, "é", signed(request, decision="approve")[2]), "valid signature"),
        (lambda request: signed({"nonce": "of an earlier request"}, decision="approve"), "nonce"),
        (lambda request: signed(request, decision=True), "no decision"),
        (lambda request: signed(request, decision="approve", note="x" * 70_000), "more than 64 KiB"),
        (lambda request: (200, sign(b"answer", b"yes"), b"yes"), "JSON"),
        (lambda request: (500, *signed(request, decision="approve")[1:]), "status 500"),
        (lambda request: (307, "", b""), "status 307"),
    ],
)
async def test_any_other_answer_fails_closed(quay, service, reply, cause):
    service.reply = reply
    result = await attempt(quay)
    assert result["error"] == "approval_unavailable"
    assert cause in result["message"]


async def test_a_service_that_is_silent_or_down_fails_closed(quay, service):
    service.configure(webhook_wait_sec=1)
    service.shutdown()
    assert "no answer in time" in (await attempt(quay))["message"]
    service.server_close()
    assert "could not be reached" in (await attempt(quay))["message"]


async def test_a_late_approval_lets_the_repeated_call_run_once(quay, service):
    service.configure(webhook_wait_sec=1)
    service.reply = lambda request: signed(request, decision="pending")
    async with quay.client() as client:
        assert (await client.call("exec", command=COUNT))["error"] == "approval_pending"
        approved = service.requests[0]["id"]
        service.reply = lambda request: signed(request, decision="approve" if request["id"] == approved else "deny")
        await asyncio.gather(*(client.call("exec", command=COUNT) for _ in range(3)))
    assert (quay.work / "count").read_text() == "ran\n"


async def test_secrets_are_masked_in_requests(quay, service):
    service.reply = lambda request: signed(request, decision="deny")
    token = "ghp_" + secrets.token_hex(18)
    await attempt(quay, f"GITHUB_TOKEN={token} true")
    assert token not in json.dumps(service.requests)
    assert "[quay-redacted:" in service.requests[0]["action"]


async def test_doctor_pings_the_service(quay, service):
    async def statuses():
        (check,) = plugin.shellquay_health_checks(quay.runtime())
        return [line.status for line in await check()]

    service.reply = signed
    assert await statuses() == ["ok"]
    service.configure(webhook_secret=secrets.token_hex(16))
    assert await statuses() == ["failed"]
    quay.configure(plugin)
    assert await statuses() == []


async def test_the_plugin_does_nothing_until_configured(quay):
    quay.configure("local", "approve", plugin)
    assert (await attempt(quay))["exit_code"] == 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"webhook_url": "http://approvals.invalid/", "webhook_secret": SECRET}, "https URL"),
        ({"webhook_url": "https://approvals.invalid/"}, "needs webhook_secret"),
        ({"webhook_url": "https://approvals.invalid/", "webhook_secret": "short"}, "at least 16"),
        ({"approvers": ["webhook"]}, "set webhook_url"),
    ],
)
def test_unsafe_or_partial_settings_stop_start_up(quay, settings, cause):
    quay.configure("local", plugin, **settings)
    with pytest.raises(QuayError, match=cause):
        quay.runtime().check()
