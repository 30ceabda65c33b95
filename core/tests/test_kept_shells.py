import asyncio
import os
import signal

import pytest

from shellquay import QuayError, run_script
from shellquay.testing import eventually, process_alive

pytestmark = pytest.mark.anyio


@pytest.fixture
async def runtime(quay):
    quay.configure("local")
    runtime = quay.runtime()
    yield runtime
    await runtime.close()


async def kept(runtime, script, *args, **options):
    return await run_script(runtime.hosts.registered()["local"], script, args, kept_shell=True, **options)


async def shell_pid(runtime):
    return int((await kept(runtime, "echo $$")).stdout)


async def test_a_script_gets_its_input_and_leaves_no_state(runtime):
    first = await shell_pid(runtime)
    data = b"it's \\ \xff\n\n" * 20_000
    done = await kept(runtime, 'cat; printf "%s\\0 1" "$1" >&2; X=1; cd /tmp; exit 3', "a 'b'", stdin=data)
    assert (done.exit_code, done.stdout, done.stderr) == (3, data, b"a 'b'\0 1")
    assert (await kept(runtime, "if")).exit_code == 2
    assert (await kept(runtime, 'cat; echo "$X$PWD $$"')).stdout == b"/ %d\n" % first


async def test_a_shell_that_was_killed_or_timed_out_is_replaced(runtime):
    first = await shell_pid(runtime)
    os.kill(first, signal.SIGKILL)
    second = await shell_pid(runtime)
    with pytest.raises(QuayError, match="did not answer"):
        await kept(runtime, "sleep 1; echo late", timeout_sec=0.05)
    assert len({first, second, await shell_pid(runtime)}) == 3


async def test_few_shells_stay_after_a_burst_and_none_after_the_server(runtime):
    pids = set(await asyncio.gather(*(shell_pid(runtime) for _ in range(8))))
    await eventually(lambda: sum(map(process_alive, pids)) == 2)
    await runtime.close()
    await eventually(lambda: not any(map(process_alive, pids)))
