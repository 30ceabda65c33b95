"""Real `terminal share` and `serve --http` processes, grants for them, and MCP clients over HTTP."""

import http.client
import itertools
import json
import subprocess
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from support.stdio import SHELLQUAY

MODERN = "2026-07-28"


class Served:
    """A running endpoint. The fields of the JSON line that announced it are its attributes."""

    def __init__(self, process, log, env):
        self.process, self.log, self._env = process, log, env
        deadline = time.monotonic() + 60
        while not (announced := [line for line in log.read_text().splitlines() if line.endswith("}")]):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline
            time.sleep(0.01)
        vars(self).update(json.loads(announced[0]))

    def grant(self, *options, label="test"):
        target = ["--terminal", self.terminal_id] if hasattr(self, "terminal_id") else []
        argv = [*SHELLQUAY, "grant", "create", "--json", "--label", label, *target, *options]
        return json.loads(subprocess.check_output(argv, env=self._env))

    def memory_mb(self):
        """Peak resident memory."""
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


@contextmanager
def served(*argv, env=None, **popen):
    """Run `shellquay ARGV`, which must include --json, and fail if it logs a traceback."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, **popen}
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen([*SHELLQUAY, *argv], stderr=log, env=env, **streams) as process,
    ):
        try:
            yield Served(process, Path(log.name), env)
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
        assert "Traceback" not in (logged := Path(log.name).read_text()), logged


@asynccontextmanager
async def grant_client(grant, mode="auto", verify=True, **options):
    """The SDK's client, with a grant's bearer."""
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    from shellquay.testing import QuayClient

    headers = {"Authorization": f"Bearer {grant['token']}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False, verify=verify) as http,
        Client(streamable_http_client(grant["mcp_url"], http_client=http), mode=mode, **options) as mcp,
    ):
        yield QuayClient(mcp, [])


class BareClient:
    """Plain HTTP on one connection. It adds almost nothing to a timing, and can send bad requests."""

    def __init__(self, url, token=None):
        self.connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
        self._authorization = {"Authorization": f"Bearer {token}"} if token else {}
        self._ids = itertools.count(1)

    def request(self, path, body=None, headers=None):
        """POST JSON, or GET if there is none. The response is returned unread."""
        given = {"Content-Type": "application/json", **self._authorization, **(headers or {})}
        self.connection.request("GET" if body is None else "POST", path, body and json.dumps(body), given)
        return self.connection.getresponse()

    def status(self, path, body=None, headers=None):
        response = self.request(path, body, headers)
        response.read()
        return response.status

    def post_call(self, tool, arguments=None, headers=None, path="/mcp"):
        meta = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}
        params = {"name": tool, "arguments": arguments or {}, "_meta": meta}
        routing = {"MCP-Protocol-Version": MODERN, "Mcp-Method": "tools/call", "Mcp-Name": tool}
        body = {"jsonrpc": "2.0", "id": next(self._ids), "method": "tools/call", "params": params}
        given = {"Accept": "application/json, text/event-stream", **routing, **(headers or {})}
        response = self.request(path, body, given)
        return response.status, response.read()

    def call(self, tool, /, **arguments):
        status, body = self.post_call(tool, arguments)
        assert status == 200, (status, body)
        return json.loads(body.rpartition(b"\ndata: ")[2])["result"]["structuredContent"]
