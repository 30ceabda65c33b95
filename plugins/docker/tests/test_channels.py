"""Channels and terminals, as core and other plugins use them."""

import random
import struct

import pytest

from shellquay import QuayError, run_script
from shellquay.testing import Recorder
from shellquay_docker.frames import FrameParser

pytestmark = pytest.mark.anyio


@pytest.fixture
async def host(quay, engine, box, register):
    register(box, user="app")
    runtime = quay.runtime()
    yield runtime.hosts.registered()["box"]
    await runtime.close()


@pytest.mark.parametrize("read_bytes", [1, 3, 8, 13, 1000, 100_000])
def test_frames_are_demultiplexed_however_they_are_split(read_bytes):
    rng = random.Random(read_bytes)
    frames = [(rng.choice([1, 1, 2]), rng.randbytes(rng.choice([0, 1, 8, 300]))) for _ in range(200)]
    wire = b"".join(struct.pack(">BxxxL", stream, len(data)) + data for stream, data in frames)
    messages = []
    parser = FrameParser(messages.append)
    for start in range(0, len(wire), read_bytes):
        parser.feed(wire[start : start + read_bytes])
    got, sent = ([(stream, byte) for stream, data in each for byte in data] for each in (messages, frames))
    assert got == sent


async def test_closing_gives_end_of_file_after_all_that_was_written(host):
    recorder = Recorder()
    channel = await host.transport.open(host, ["wc", "-c"], recorder)
    await channel.write(bytes(5_000_000))
    channel.close()
    assert (await recorder.end, recorder.output) == (0, b"5000000\n")


async def test_a_program_that_ends_without_reading_frees_its_writer(host):
    result = await run_script(host, "sleep 0.2; echo no >&2; exit 1", stdin=bytes(20_000_000))
    assert (result.exit_code, result.stderr) == (1, b"no\n")


@pytest.mark.parametrize(("script", "code"), [("exit 126", 126), ("kill -9 $$", 137), ("kill $$", 143)])
async def test_a_program_s_own_end_is_no_error(host, script, code):
    result = await run_script(host, rf"printf 'out\r\n'; echo err >&2; {script}")
    assert (result.exit_code, result.stdout, result.stderr) == (code, b"out\r\n", b"err\n")


async def test_a_terminal_has_its_size_and_tells_when_it_hides_input(host):
    recorder = Recorder()
    script = "stty size; read a; stty -echo; echo Password:; read b; stty size; exit 3"
    pty = await host.transport.open_pty(host, ["sh", "-c", script], 11, 57, recorder)
    await recorder.shows(b"\n")
    assert (recorder.output, await pty.echoes()) == (b"11 57\r\n", True)
    await pty.write(b"shown\n")
    await recorder.shows(b"Password:")
    assert await pty.echoes() is False
    await pty.resize(30, 100)
    await pty.write(b"hidden\n")
    assert await recorder.end == 3
    assert recorder.output == b"11 57\r\nshown\r\nPassword:\r\n30 100\r\n"
    with pytest.raises(QuayError):
        await pty.write(b"late")


async def test_the_engine_s_detach_keys_reach_the_program(host):
    recorder = Recorder()
    script = "stty raw -echo; echo ready; head -c 1 | od -An -tx1; head -c 1 | od -An -tx1"
    pty = await host.transport.open_pty(host, ["sh", "-c", script], 24, 80, recorder)
    await recorder.shows(b"ready")
    await pty.write(b"\x10")
    await recorder.shows(b" 10")
    await pty.write(b"\x11")
    await recorder.shows(b" 11")


@pytest.mark.parametrize(("start", "linger_sec", "code"), [("", 60, 129), ("trap '' HUP;", 0.3, 137)])
async def test_closing_a_terminal_ends_its_program(host, monkeypatch, start, linger_sec, code):
    monkeypatch.setattr("shellquay_docker.channels.LINGER_SEC", linger_sec)
    recorder = Recorder()
    pty = await host.transport.open_pty(host, ["sh", "-c", f"{start} echo ready; exec sleep 100"], 24, 80, recorder)
    await recorder.shows(b"ready")
    pty.close()
    assert await recorder.end == code
