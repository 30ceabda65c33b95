import shutil
import uuid

import pytest

from shellquay.testing import eventually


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
