import asyncio
import os
from contextlib import asynccontextmanager

import pytest

from shellquay import QuayError
from shellquay.testing import Recorder, process_alive
from shellquay_local.pty import open_pty

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def running(script):
    seen = Recorder()
    pty = await open_pty(["sh", "-c", script], {"PATH": os.environ["PATH"], "WORD": "given"}, 7, 33, seen)
    try:
        yield pty, seen
    finally:
        pty.close()
        await seen.end


async def test_the_program_has_a_controlling_terminal_of_the_given_size():
    async with running("stty size </dev/tty; echo $WORD >&2; exit 3") as (_, seen):
        assert await seen.end == 3
        assert seen.output == b"7 33\r\ngiven\r\n"


async def test_resizing_signals_the_program():
    async with running("trap 'stty size' WINCH; echo ready; while :; do sleep 0.05; done") as (pty, seen):
        await seen.shows(b"ready")
        await pty.resize(40, 100)
        await seen.shows(b"40 100")


async def test_ctrl_c_interrupts():
    async with running("echo ready; exec sleep 100") as (pty, seen):
        await seen.shows(b"ready")
        await pty.write(b"\x03")
        assert await seen.end == 130


@pytest.mark.parametrize(("settings", "echoes"), [("echo", True), ("-echo", False), ("-echo -icanon", None)])
async def test_echo_is_reported(settings, echoes):
    async with running(f"stty {settings}; echo ready; cat") as (pty, seen):
        await seen.shows(b"ready")
        assert await pty.echoes() is echoes


async def test_all_output_arrives_before_the_end():
    async with running("head -c 3000000 /dev/zero") as (_, seen):
        assert await seen.end == 0
        assert len(seen.output) == 3_000_000


async def test_a_long_write_waits_for_the_program():
    async with running("stty raw -echo; echo ready; head -c 300000 | wc -c") as (pty, seen):
        await seen.shows(b"ready")
        await pty.write(b"x" * 300_000)
        await seen.shows(b"300000")


async def test_a_write_that_is_cut_short_raises():
    async with running("stty raw -echo; echo ready; sleep 100") as (pty, seen):
        await seen.shows(b"ready")
        writing = asyncio.create_task(pty.write(b"x" * 1_000_000))
        await asyncio.sleep(0)
        pty.close()
        with pytest.raises(QuayError, match="closed before"):
            await writing


async def test_paused_output_is_kept_for_later():
    async with running("echo one; read line; echo two; exec cat") as (pty, seen):
        await seen.shows(b"one")
        pty.pause_output(True)
        await pty.write(b"\r")
        await asyncio.sleep(0.2)
        assert b"two" not in seen.output
        pty.pause_output(False)
        await seen.shows(b"two")


async def test_closing_ends_a_program_that_ignores_the_hang_up_and_frees_the_descriptors():
    before = len(os.listdir("/dev/fd"))
    async with running("trap '' HUP; echo $$ ready; while :; do sleep 1; done") as (_, seen):
        await seen.shows(b"ready")
    assert seen.end.result() == 137
    assert not process_alive(seen.output.split()[0].decode())
    assert len(os.listdir("/dev/fd")) == before


async def test_a_missing_program_is_named():
    with pytest.raises(QuayError, match="no-such-program"):
        await open_pty(["no-such-program"], {}, 24, 80, Recorder())
