"""Channels and terminals, as core and other plugins use them."""

import asyncio

import pytest

from shellquay import QuayError, run_script
from shellquay.testing import eventually

pytestmark = pytest.mark.anyio


class Heard:
    def __init__(self):
        self.output = b""
        self.end = asyncio.get_running_loop().create_future()

    def received(self, stream, data):
        self.output += data

    def ended(self, exit_code, error=None):
        self.end.set_result((exit_code, error))

    async def shows(self, text):
        await eventually(lambda: text in self.output)


@pytest.fixture
async def host(quay, engine, box, register):
    register(box, user="app")
    runtime = quay.runtime()
    yield runtime.hosts.registered()["box"]
    await runtime.close()


async def test_closing_gives_end_of_file_after_all_that_was_written(host):
    heard = Heard()
    channel = await host.transport.open(host, ["wc", "-c"], heard)
    await channel.write(bytes(5_000_000))
    channel.close()
    assert (await heard.end, heard.output) == ((0, None), b"5000000\n")


async def test_a_program_that_ends_without_reading_frees_its_writer(host):
    result = await run_script(host, "sleep 0.2; echo no >&2; exit 1", stdin=bytes(20_000_000))
    assert (result.exit_code, result.stderr) == (1, b"no\n")


@pytest.mark.parametrize(("script", "code"), [("exit 126", 126), ("kill -9 $$", 137), ("kill $$", 143)])
async def test_a_program_s_own_end_is_no_error(host, script, code):
    result = await run_script(host, rf"printf 'out\r\n'; echo err >&2; {script}")
    assert (result.exit_code, result.stdout, result.stderr) == (code, b"out\r\n", b"err\n")


async def test_a_terminal_has_its_size_and_tells_when_it_hides_input(host):
    heard = Heard()
    script = "stty size; read a; stty -echo; echo Password:; read b; stty size; exit 3"
    pty = await host.transport.open_pty(host, ["sh", "-c", script], 11, 57, heard)
    await heard.shows(b"\n")
    assert (heard.output, await pty.echoes()) == (b"11 57\r\n", True)
    await pty.write(b"shown\n")
    await heard.shows(b"Password:")
    assert await pty.echoes() is False
    await pty.resize(30, 100)
    await pty.write(b"hidden\n")
    assert await heard.end == (3, None)
    assert heard.output == b"11 57\r\nshown\r\nPassword:\r\n30 100\r\n"
    with pytest.raises(QuayError):
        await pty.write(b"late")


async def test_the_engine_s_detach_keys_reach_the_program(host):
    heard = Heard()
    script = "stty raw -echo; echo ready; head -c 1 | od -An -tx1; head -c 1 | od -An -tx1"
    pty = await host.transport.open_pty(host, ["sh", "-c", script], 24, 80, heard)
    await heard.shows(b"ready")
    await pty.write(b"\x10")
    await heard.shows(b" 10")
    await pty.write(b"\x11")
    await heard.shows(b" 11")


@pytest.mark.parametrize(("start", "code"), [("", 129), ("trap '' HUP;", 137)], ids=["obedient", "stubborn"])
async def test_closing_a_terminal_ends_its_program(host, start, code):
    heard = Heard()
    pty = await host.transport.open_pty(host, ["sh", "-c", f"{start} echo ready; exec sleep 100"], 24, 80, heard)
    await heard.shows(b"ready")
    pty.close()
    assert await heard.end == (code, None)
