"""Programs, terminals and connections, tested without core's sessions."""

import asyncio
import os
import shutil
from dataclasses import replace

import pytest

from shellquay import QuayError, run_script
from shellquay.testing import Recorder, eventually, process_alive
from shellquay_ssh import pool

pytestmark = pytest.mark.anyio

SPECIAL_WORDS = ["", "a b", "it's", '"$HOME"', "back\\slash\\", "\\'", "two\nlines\n", "wow! !!", "=ls ~ *", "%s %b"]
SHELLS = ["sh", "bash", "zsh", "fish", "tcsh"]


async def start(host, *argv):
    recorder = Recorder()
    return await host.transport.open(host, argv, recorder), recorder


def logins(server):
    return server.log().count("Accepted publickey")


@pytest.mark.parametrize("shell", SHELLS)
async def test_any_login_shell_passes_arguments_and_input(start_sshd, connect_host, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    server = start_sshd(shell=shell)
    host = await connect_host(server.host())
    for words in (SPECIAL_WORDS, ["é☃\udcff", "x\\!" * 3000]):
        result = await run_script(host, r'read -r line; printf "%s\0" "$line" "$@"', words, stdin=b"typed\n")
        assert result.stdout.split(b"\0")[:-1] == [b"typed", *map(os.fsencode, words)]


async def test_an_overlong_argument_is_refused_and_the_connection_lives(server, connect_host):
    host = await connect_host(server.host())
    with pytest.raises(QuayError) as refusal:
        await run_script(host, ":", ["x" * 300_000])
    assert refusal.value.code == "command_too_long"
    assert (await run_script(host, "exit 3")).exit_code == 3
    assert logins(server) == 1


async def test_output_after_close_and_a_signal_are_reported(server, connect_host):
    channel, recorder = await start(await connect_host(server.host()), "sh", "-c", "cat; echo after; kill -9 $$")
    await channel.write(b"before\n")
    channel.close()
    assert await recorder.end == 137
    assert recorder.output == b"before\nafter\n"


async def test_a_detached_child_does_not_keep_its_channel(server, connect_host):
    channel, recorder = await start(await connect_host(server.host()), "sh", "-c", "sleep 600 & echo $!")
    channel.close()
    assert await recorder.end == 0
    assert process_alive(recorder.output.decode())
    os.kill(int(recorder.output), 9)


@pytest.mark.parametrize(("config", "count"), [("", 64), ("MaxSessions 1", 6), ("MaxSessions 3\nMaxStartups 2", 12)])
async def test_simultaneous_programs_fit_the_servers_limits(start_sshd, connect_host, config, count):
    server = start_sshd(config=config, shell="sh")
    host = await connect_host(server.host())
    started = await asyncio.gather(*(start(host, "cat") for _ in range(count)))
    for number, (channel, _) in enumerate(started):
        await channel.write(b"%d" % number)
        channel.close()
    assert [await recorder.end for _, recorder in started] == [0] * count
    assert [int(recorder.output) for _, recorder in started] == list(range(count))
    assert config or (logins(server) <= 9 and "MaxStartups" not in server.log())


async def test_a_server_that_allows_no_sessions_is_an_error(start_sshd, connect_host):
    with pytest.raises(QuayError, match="refuses sessions"):
        await connect_host(start_sshd(config="MaxSessions 0").host())


async def test_cycles_and_cancelled_opens_leak_nothing(start_sshd, connect_host):
    server = start_sshd(shell="sh")
    host = await connect_host(server.host())
    descriptors, tasks = len(os.listdir("/dev/fd")), len(asyncio.all_tasks())
    for number in range(200):
        opening = asyncio.create_task(start(host, "cat"))
        for _ in range(number % 12):
            await asyncio.sleep(0)
        if opening.cancel() and not isinstance((await asyncio.gather(opening, return_exceptions=True))[0], tuple):
            assert (await run_script(host, "exit 7")).exit_code == 7
        else:
            opening.result()[0].close()
    await eventually(lambda: "cat" not in server.descendants().values())
    await eventually(lambda: len(asyncio.all_tasks()) <= tasks)
    assert len(os.listdir("/dev/fd")) - descriptors == logins(server) - 1 < 3


async def test_idle_connections_close_and_the_next_call_reconnects(server, connect_host, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_SEC", 0.1)
    host = await connect_host(server.host())
    await eventually(lambda: not server.descendants())
    assert (await run_script(host, "echo again")).stdout == b"again\n"


@pytest.mark.parametrize(("fault", "cause"), [("cut", "closed it"), ("freeze", "not responding")])
async def test_a_lost_link_is_reported_and_the_next_call_reconnects(
    server, relay, connect_host, break_link, fault, cause
):
    host = await connect_host(server.host(port=relay.port))
    _, recorder = await start(host, "sh", "-c", "echo ran >>count; echo up; cat")
    await eventually(lambda: recorder.output)
    break_link(fault)
    error = await recorder.end
    assert error.code == "connection_failed"
    assert cause in error.message
    relay.thaw()
    assert (await run_script(host, "cat count")).stdout == b"ran\n"


async def test_keepalive_sec_sets_how_soon_a_frozen_link_is_noticed(server, relay, connect_host):
    _, recorder = await start(await connect_host(server.host(port=relay.port, keepalive_sec=0.5)), "cat")
    relay.freeze()
    assert "not responding" in (await asyncio.wait_for(recorder.end, 15)).message  # The default takes 20 s.


async def test_calls_that_queue_for_a_frozen_host_fail_together(server, relay, connect_host, break_link):
    host = await connect_host(server.host(port=relay.port, connect_timeout_sec=61))
    account = await host.transport.log_in(host)
    assert account.route.connect_timeout_sec == 61
    account.route = replace(account.route, connect_timeout_sec=0.5)
    break_link("freeze")
    outcomes = await asyncio.gather(*(run_script(host, ":") for _ in range(30)), return_exceptions=True)
    assert all("no answer in 0.5 s" in outcome.message for outcome in outcomes)
    relay.thaw()
    assert (await run_script(host, "exit 5")).exit_code == 5


async def test_a_terminal_has_a_size_tells_whether_it_echoes_and_hangs_up(server, connect_host):
    (server.home / ".bashrc").write_text("echo welcome\n")
    host, recorder = await connect_host(server.host()), Recorder()
    script = "stty size; read a; stty size; stty -echo; echo secret:$$:; read b"
    pty = await host.transport.open_pty(host, ["sh", "-c", script], 30, 100, recorder)
    await eventually(lambda: recorder.output == b"30 100\r\n")
    assert await pty.echoes() is True
    await pty.resize(40, 120)
    await pty.write(b"\n")
    await eventually(lambda: recorder.output.endswith(b":\r\n"))
    assert b"40 120" in recorder.output
    assert await pty.echoes() is False
    pty.close()
    await recorder.end
    assert not process_alive(int(recorder.output.split(b":")[1]))
    with pytest.raises(QuayError):
        await pty.write(b"late")
