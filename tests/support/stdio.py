"""A bare MCP client on a server's stdio. It adds almost nothing to a timing, and can send bad input."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import tomlkit

SHELLQUAY = [sys.executable, "-m", "shellquay"]


class StdioServer:
    def __init__(self, argv=SHELLQUAY, **popen):
        self.process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **popen)
        self._ids = itertools.count(1)

    def __enter__(self):
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bare", "version": "1"}}
        self.request("initialize", hello)
        self.notify("notifications/initialized")
        return self

    def __exit__(self, *exception):
        self.process.stdin.close()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            self.process.stdout.close()

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def read(self):
        line = self.process.stdout.readline()
        assert line, "the server closed its stdout"
        return json.loads(line)

    def notify(self, method, params=None):
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params or {}}).encode())

    def send(self, method, params):
        request_id = next(self._ids)
        self.write(json.dumps({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}).encode())
        return request_id

    def request(self, method, params):
        request_id = self.send(method, params)
        while (reply := self.read()).get("id") != request_id:
            pass
        assert "result" in reply, reply
        return reply["result"]

    def call(self, tool, /, **arguments):
        return json.loads(self.request("tools/call", {"name": tool, "arguments": arguments})["content"][0]["text"])

    def memory_mb(self, field="VmHWM"):
        """Peak resident memory, or with "VmRSS" the present."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024


@contextmanager
def scratch_home(**settings):
    """Yield a scratch folder, and an environment whose HOME is that folder, with these settings."""
    with tempfile.TemporaryDirectory(prefix="shellquay-") as folder:
        home = Path(folder)
        (home / ".shellquay").mkdir(mode=0o700)
        (home / ".shellquay/config.toml").write_text(tomlkit.dumps(settings))
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("SHELLQUAY_", "XDG_"))}
        yield home, inherited | {"HOME": folder}
