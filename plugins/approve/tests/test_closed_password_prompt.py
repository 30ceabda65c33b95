"""The console after a request for a password was answered elsewhere."""

import asyncio
import os
import time

import pytest

from shellquay import PendingApproval
from shellquay.testing import eventually
from shellquay_approve import interactive
from shellquay_approve.line_reader import LineReader

pytestmark = pytest.mark.anyio


class EmptyQueue:
    polls = 0

    async def pending(self):
        self.polls += 1
        return []


@pytest.mark.parametrize("half_typed", [False, True])
async def test_it_keeps_listening_and_hides_the_rest(monkeypatch, capsys, half_typed):
    keyboard, terminal = os.openpty()
    with open(terminal) as stdin, open(keyboard, "r+b", buffering=0) as keys:
        monkeypatch.setattr("sys.stdin", stdin)
        monkeypatch.setattr(interactive, "PAUSE_SEC", 30 if half_typed else 0)
        queue, request = EmptyQueue(), PendingApproval("1", "sudo id", time.time() + 600, None, "sudo password")
        asking = asyncio.create_task(interactive.ask_password(queue, LineReader(), request))
        await eventually(lambda: "sudo password" in capsys.readouterr().err)
        if half_typed:
            keys.write(b"half")
            await eventually(lambda: queue.polls > 1)
            assert not asking.done()
            keys.write(b"rest\n")
        await eventually(asking.done)
        os.set_blocking(keyboard, False)
        assert (asking.result(), keys.read()) == (False, None)
