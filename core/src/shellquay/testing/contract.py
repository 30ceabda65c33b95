"""What must hold on every transport and shell.

Subclass `TransportContract` under a name that starts with `Test`, and give it a `host` fixture that calls
`quay.configure` with the transport's plugin and `approval_mode="auto"`, and returns the host's name. The host
needs `ps`, or a Linux /proc, and a folder that `mktemp -d` can use. If its shell is dash or ash, load a shell parser
too, because those shells can't print their functions.
"""

import asyncio
import base64
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import pytest

from shellquay.contracts.calls import Result
from shellquay.testing.harness import Quay, QuayClient, eventually
from shellquay.testing.session_cases import CASES, FAILS, LIKE_SH_C, is_running


@dataclass
class ScratchSession:
    """A session in an empty folder of its own."""

    client: QuayClient
    host: str
    id: str
    shell: str
    folder: str

    async def run(self, command: str, **options: Any) -> Result:
        return await self.client.run(self.id, command, **options)

    async def outside(self, command: str) -> Result:
        """Run a command in the same folder, but not in the session."""
        return await self.client.call("exec", host=self.host, cwd=self.folder, command=command)

    async def runs(self, pid_file: str) -> bool:
        await eventually(lambda: self._succeeds(f"test -s {pid_file}"))
        return await self._succeeds(is_running(pid_file))

    async def ends(self, pid_file: str) -> None:
        async def gone() -> bool:
            return not await self.runs(pid_file)

        await eventually(gone)

    async def _succeeds(self, command: str) -> bool:
        return bool((await self.outside(command))["exit_code"] == 0)


def _sleeper(pid_file: str) -> str:
    return f"sh -c 'echo $$ >{pid_file}; exec sleep 100'"


@pytest.mark.anyio
class TransportContract:
    @pytest.fixture
    async def session(self, quay: Quay, host: str) -> AsyncIterator[ScratchSession]:
        async with quay.client() as client:
            made = await client.call("exec", host=host, command="mktemp -d 2>/dev/null || mktemp -d /dev/shm/XXXXXX")
            assert made.get("exit_code") == 0, made
            created = await client.call("session_create", host=host, cwd=made["stdout"].strip())
            yield ScratchSession(client, host, created["session_id"], created["shell"], created["cwd"])
            await client.call("exec", host=host, command=f"rm -r '{created['cwd']}'")

    @pytest.mark.parametrize("steps", CASES.values(), ids=CASES)
    async def test_session_case(self, session: ScratchSession, steps: list[dict[str, Any]]) -> None:
        for step in steps:
            expected = dict(step)
            if expected.pop("shell", session.shell) != session.shell:
                continue
            result = await session.run(expected.pop("command"), timeout_sec=expected.pop("timeout_sec", 30))
            assert "error" not in result, (step, result)
            if expected.get("exit_code") is FAILS:
                assert result["exit_code"] not in (0, 124), (step, result)
                del expected["exit_code"]
            assert {key: result.get(key) for key in expected} == expected, (step, result)

    async def test_exec_carries_nothing_over(self, session: ScratchSession) -> None:
        first = await session.outside("LEFT=1; export LEFT; cd /; echo out; echo err >&2; exit 4")
        assert (first["stdout"], first["stderr"], first["exit_code"]) == ("out\n", "err\n", 4)
        assert (await session.outside('echo "[$LEFT]"; pwd'))["stdout"] == f"[]\n{session.folder}\n"

    async def test_a_large_heredoc_arrives_whole(self, session: ScratchSession) -> None:
        text = "".join(f"line {n} 'quoted' $x \\ é\n" for n in range(12_000))
        result = await session.run(f"cat >big <<'END'\n{text}END\nwc -c <big; tail -n 1 big")
        assert result["stdout"].split(maxsplit=1) == [str(len(text.encode())), text.splitlines(keepends=True)[-1]]

    async def test_binary_output_is_exact(self, session: ScratchSession) -> None:
        result = await session.run(r"printf '\211P\r\n\033[1m\0\377\036'")
        assert result["stdout_meta"]["encoding"] == "base64"
        assert base64.b64decode(result["stdout"]) == b"\x89P\r\n\x1b[1m\0\xff\x1e"

    async def test_long_output_has_true_totals(self, session: ScratchSession) -> None:
        result = await session.run("seq 300000")
        assert result["stdout"].startswith("1\n2\n")
        assert result["stdout"].endswith("\n300000\n")
        assert (result["stdout_meta"]["lines_total"], result["stdout_meta"]["total_bytes"]) == (300_000, 1_988_895)

    async def test_calls_on_one_session_keep_their_order(self, session: ScratchSession) -> None:
        results = await asyncio.gather(*(session.run(f'SEEN="${{SEEN-}}{n}"; echo "$SEEN"') for n in range(8)))
        assert [result["stdout"] for result in results] == ["01234567"[: n + 1] + "\n" for n in range(8)]

    async def test_a_slow_command_becomes_a_job(self, session: ScratchSession) -> None:
        job = await session.run("echo one; until [ -e go ]; do sleep 0.05; done; echo two; (exit 5)", wait_sec=0.2)
        assert job["running"]
        assert "exit_code" not in job
        busy = await session.run("true")
        assert (busy["error"], busy["job_id"]) == ("session_busy", job["job_id"])
        await session.outside(": >go")
        end = await session.client.call("job_wait", job_id=job["job_id"])
        assert (job["stdout"] + end["stdout"], end["exit_code"]) == ("one\ntwo\n", 5)
        assert (await session.client.call("job_wait", job_id=job["job_id"]))["exit_code"] == 5

    async def test_a_background_job_has_the_state_and_can_be_killed(self, session: ScratchSession) -> None:
        await session.run('WHO=me; greet() { echo "ready $WHO" >&2; }')
        job = await session.run(f"greet; {_sleeper('pid')}; : >after", background=True)
        seen = await session.client.call("job_wait", job_id=job["job_id"], pattern="^ready")
        assert (seen["matched"], seen["stderr"], seen["running"]) == (True, "ready me\n", True)
        assert (await session.run("echo free"))["stdout"] == "free\n"
        assert await session.runs("pid")
        assert (await session.client.call("job_kill", job_id=job["job_id"]))["exit_code"] == 130
        assert not await session.runs("pid")
        assert (await session.run("ls"))["stdout"] == "pid\n"

    @pytest.mark.parametrize("start", ["(%s) &", "sh -c '(%s) &'"], ids=["ampersand", "script"])
    async def test_later_output_belongs_to_a_job(self, session: ScratchSession, start: str) -> None:
        for round_ in range(2):
            late = f"until [ -e go{round_} ]; do sleep 0.05; done; echo late; echo note >&2; : >done{round_}"
            started = await session.run(start % late)
            assert (started["exit_code"], started["stdout"]) == (0, "")
            between = await session.run(f": >go{round_}; until [ -e done{round_} ]; do sleep 0.05; done; echo mine")
            assert (between["stdout"], between["stderr"]) == ("mine\n", "")
            end = await session.client.call("job_wait", job_id=started["job_id"])
            assert (end["stdout"], end["stderr"], end.get("running")) == ("late\n", "note\n", None)

    async def test_a_timeout_ends_the_tree_and_spares_earlier_work(self, session: ScratchSession) -> None:
        earlier = await session.run(f"{_sleeper('earlier')} &")
        tree = f"(env -i {_sleeper('bare')} &); setsid {_sleeper('escaped')} & echo partial; {_sleeper('child')}"
        job = await session.run(tree, wait_sec=0)
        for pid_file in ("bare", "escaped", "child"):
            assert await session.runs(pid_file)
        end = await session.client.call("job_kill", job_id=job["job_id"])
        assert job["stdout"] + end["stdout"] == "partial\n"
        assert [await session.runs(each) for each in ("bare", "escaped", "child", "earlier")] == [False] * 3 + [True]
        await session.client.call("job_kill", job_id=earlier["job_id"])
        assert not await session.runs("earlier")

    async def test_cancelling_a_call_ends_its_command(self, session: ScratchSession) -> None:
        await session.run("KEPT=yes")
        call = asyncio.ensure_future(session.run(f"{_sleeper('pid')}; : >after"))
        assert await session.runs("pid")
        call.cancel()
        await session.ends("pid")
        assert (await session.run('echo "$KEPT"; ls'))["stdout"] == "yes\npid\n"

    async def test_destroy_leaves_only_what_was_detached(self, session: ScratchSession) -> None:
        stubborn = """sh -c 'trap : HUP; echo $$ >stubborn; while :; do sleep 0.1; done'"""
        await session.run(f"echo $$ >shell; {stubborn} &")
        await session.run(f"nohup {_sleeper('nohup')} >/dev/null 2>&1 & setsid {_sleeper('setsid')} >/dev/null 2>&1 &")
        await session.run(_sleeper("job"), background=True)
        await session.run(_sleeper("foreground"), wait_sec=0)
        for pid_file in ("stubborn", "nohup", "setsid", "job", "foreground"):
            assert await session.runs(pid_file)
        assert await session.client.call("session_destroy", session_id=session.id) == {"destroyed": True}
        try:
            # Without /proc, a process that handles HUP can't be told from one that ignores it.
            has_proc = (await session.outside("test -r /proc/self/stat"))["exit_code"] == 0
            for pid_file in ("shell", "job", "foreground", *["stubborn"] * has_proc):
                await session.ends(pid_file)
            assert await session.runs("nohup")
            assert await session.runs("setsid")
        finally:
            await session.outside("kill $(cat nohup setsid stubborn)")

    async def test_a_shell_killed_from_outside_is_replaced(self, session: ScratchSession) -> None:
        await session.run("mkdir sub; echo $$ >pid; cd sub; STAGE=/kept")
        await session.outside("kill -9 $(cat pid)")
        await session.ends("pid")
        result = await session.run('echo "$STAGE"')
        assert (result["stdout"], result["cwd"], result["shell_restarted"]) == (
            "/kept\n",
            f"{session.folder}/sub",
            True,
        )

    async def test_exec_ends_as_sh_c_does(self, session: ScratchSession) -> None:
        for command, expected in LIKE_SH_C.items():
            result = await session.outside(command)
            assert (result["stdout"], result["stderr"], result["exit_code"]) == expected, (command, result)

    async def test_an_interrupted_exec_runs_its_exit_trap(self, session: ScratchSession) -> None:
        command = f"tidy() {{ sleep 0.1; echo tidied; }}; trap tidy EXIT; {_sleeper('pid')}; echo no"
        job = await session.client.call("exec", host=session.host, cwd=session.folder, command=command, wait_sec=0)
        assert await session.runs("pid")
        end = await session.client.call("job_kill", job_id=job["job_id"])
        assert (end["stdout"], end["exit_code"]) == ("tidied\n", 130)

    @pytest.mark.parametrize("last", ["true", "kill -9 $$"])
    async def test_an_exit_trap_waits_for_the_end_of_its_session(self, session: ScratchSession, last: str) -> None:
        await session.run("""WHO=old; trap 'echo "$WHO" >>fired' EXIT""")
        job = await session.run("trap 'echo own' EXIT; exit 2", background=True)
        assert (await session.client.call("job_wait", job_id=job["job_id"]))["stdout"] == "own\n"
        await session.client.call("job_wait", job_id=(await session.run("exit", background=True))["job_id"])
        await session.run("A=1; sleep 30", timeout_sec=0.2)
        forced_ends = ("exec true", "set -e; cd . || exit 1; false", "(exit 1)", "f() { :; }; f; : ${UNSET:?}")
        for command in (*forced_ends, "set +e; WHO=new", last):
            assert "error" not in await session.run(command)
        assert (await session.outside("ls"))["stdout"] == ""
        await session.client.call("session_destroy", session_id=session.id)
        assert (await session.outside("cat fired"))["stdout"] == "new\n"

    async def test_the_users_exit_fires_the_trap_once(self, session: ScratchSession) -> None:
        await session.run("""set -e -- word; trap 'echo "rc=$?" | tee -a fired' EXIT""")
        result = await session.run("KEPT=1; (exit 4) || exit")
        assert (result["stdout"], result["exit_code"]) == ("rc=4\n", 4)
        assert (await session.run("echo $KEPT $1; exit 5"))["stdout"] == "1 word\n"
        await session.run("trap 'echo died' EXIT; die() { exit 1; }")
        assert (await session.run("die"))["stdout"] == "died\n"
        assert (await session.run("trap 'echo same call | tee -a fired' EXIT; exit"))["stdout"] == "same call\n"
        await session.client.call("session_destroy", session_id=session.id)
        assert (await session.outside("cat fired"))["stdout"] == "rc=4\nsame call\n"

    async def test_a_detached_job_has_the_state_and_outlasts_its_server(
        self, quay: Quay, session: ScratchSession
    ) -> None:
        waits = "until [ -e go ]; do sleep 0.05; done"
        async with quay.client() as earlier:
            own = await earlier.session(host=session.host, cwd=session.folder)
            await earlier.run(own, 'WHO=me; greet() { echo "hello $WHO"; }')
            job = await earlier.run(own, f"greet; {waits}; echo last >&2; exit 6", detach=True)
            endless = await earlier.run(own, _sleeper("pid"), detach=True)
            assert (await earlier.call("job_wait", job_id=job["job_id"], pattern="hello"))["matched"]
        client = session.client
        listed = {each["job_id"]: each for each in (await client.call("session_list"))["jobs"]}
        assert [(listed[each["job_id"]]["running"], listed[each["job_id"]]["detached"]) for each in (job, endless)] == [
            (True, True)
        ] * 2
        await session.outside(": >go")
        end = await client.call("job_wait", job_id=job["job_id"])
        assert (end["stdout"], end["stderr"], end["exit_code"]) == ("hello me\n", "last\n", 6)
        assert await session.runs("pid")
        assert (await client.call("job_kill", job_id=endless["job_id"]))["exit_code"] == 130
        assert not await session.runs("pid")
