import asyncio
import os
import shutil
import termios
import uuid
from contextlib import asynccontextmanager, suppress

import pytest

from shellquay import AuditSink, hookimpl
from shellquay.testing import eventually
from shellquay_terminal.emulator import Mode, load_emulator


class TerminalClient:
    """Calls the tools of one terminal."""

    def __init__(self, client, **named):
        self.client, self.named = client, named

    @classmethod
    async def open(cls, client, command, **options):
        opened = await client.call("shell_open", command=command, **options)
        assert "terminal_id" in opened, opened
        return cls(client, terminal_id=opened["terminal_id"])

    async def call(self, tool, **arguments):
        return await self.client.call(f"shell_{tool}", **self.named, **arguments)

    async def send(self, text, enter=True, operation_id=None):
        return await self.call("send", text=text, enter=enter, operation_id=operation_id or str(uuid.uuid4()))

    async def key(self, key):
        return await self.call("key", key=key, operation_id=str(uuid.uuid4()))

    async def expect(self, pattern):
        result = await self.call("wait", pattern=pattern, wait_sec=20)
        assert result.get("matched"), result
        return result["text"]

    async def screen_with(self, text):
        async def shown():
            lines = (await self.call("screen"))["lines"]
            return any(text in line for line in lines) and lines

        return await eventually(shown)


class UserTerminal:
    """The PTY of the person who runs `terminal share` or `terminal attach`."""

    def __init__(self):
        self.master, self.slave = os.openpty()
        os.set_blocking(self.master, False)
        self.emulator = load_emulator()(30, 100, None)
        self.resize(30, 100)
        self.seen = b""

    def resize(self, rows, cols):
        termios.tcsetwinsize(self.master, (rows, cols))
        self.emulator.resize(rows, cols)
        self.rows = rows

    def type(self, keys):
        os.write(self.master, keys.encode())

    def screen(self):
        with suppress(BlockingIOError):
            while data := os.read(self.master, 65536):
                self.seen += data
                self.emulator.feed(data)
        return [row.text.rstrip() for row in self.emulator.rows()[-self.rows :]]

    async def sees(self, output):
        await eventually(lambda: self.screen() and output in self.seen)

    async def shows(self, text):
        await eventually(lambda: text in "\n".join(self.screen()))


@pytest.fixture
def person():
    terminal = UserTerminal()
    with open(terminal.master), open(terminal.slave):
        yield terminal


class Recorder(AuditSink):
    def __init__(self):
        self.events = []

    @hookimpl
    def shellquay_audit_sinks(self):
        return [self]

    async def record(self, event, host):
        self.events.append(event)

    def typed(self):
        return [each["command"] for each in self.events if each["event"] == "result" and each["tool"] == "shell_send"]


@pytest.fixture
def audit():
    return Recorder()


@pytest.fixture
def configure(quay, audit):
    return lambda *more, **keys: quay.configure(
        "local", "classify", "approve", "redact", "terminal", audit, *more, **keys
    )


@pytest.fixture
def attached(quay, person):
    """Runs `terminal attach` on the person's PTY, detaches at the end, and checks that the PTY is as it was."""

    @asynccontextmanager
    async def attach(terminal, *options):
        before = termios.tcgetattr(person.slave)
        argv = quay.argv("terminal", "attach", *options, terminal.named["terminal_id"])
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), person.slave)
        process = await asyncio.create_subprocess_exec(*argv, **streams)
        try:
            await eventually(lambda: "Ctrl-]" in person.screen()[-1])
            yield process
            if process.returncode is None:
                person.type("\x1d")
            await eventually(lambda: person.screen() and process.returncode is not None)
        finally:
            if process.returncode is None:
                process.kill()
            await process.wait()
        person.screen()
        assert termios.tcgetattr(person.slave) == before
        assert not person.emulator.on_alternate_screen()
        assert [mode for mode in Mode if person.emulator.mode(mode)] == [Mode.CURSOR_VISIBLE]

    return attach


@pytest.fixture
def driver():
    return TerminalClient


@pytest.fixture
def token():
    """A secret that the redactor recognises by its format."""
    return "ghp_" + "Zk3mQ9xW" + "7bT2vLp8RcN4hJ6yD1sGf5uAeXo0"


@pytest.fixture
def program():
    def find(*names):
        return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")

    return find
