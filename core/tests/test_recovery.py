"""What a restarted shell keeps, and what it admits to lacking."""

import random
import shlex
import subprocess
import sys

import pytest

from shellquay import CommandAction
from shellquay.sessions import supervisor
from shellquay.sessions.effects import Effects
from shellquay.testing import eventually
from shellquay.testing.session_cases import LIKE_SH_C
from support.shells import BASHES, SHELLS, shell_command

pytestmark = pytest.mark.anyio


@pytest.fixture
async def start(quay):
    quay.configure("local", "classify", approval_mode="auto")
    async with quay.client() as client:

        async def start(shell):
            quay.configure("local", "classify", approval_mode="auto", hosts={"local": {"shell": shell_command(shell)}})
            session = await client.session()
            return lambda command, **options: client.run(session, command, **options)

        yield start


@pytest.mark.parametrize("shell", [*BASHES, "dash", "zsh"])
async def test_a_virtualenv_stays_active(start, quay, shell):
    run = await start(shell)
    await run(f"{sys.executable} -m venv --without-pip env && . env/bin/activate")
    restarted = await run("exit")
    assert (await run("command -v python"))["stdout"] == f"{quay.work}/env/bin/python\n"
    if shell == "dash":
        assert "functions from sourced files" in restarted["hint"]
    else:
        assert (await run('deactivate; echo "[${VIRTUAL_ENV-}]"'))["stdout"] == "[]\n"


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize("shell", SHELLS)
async def test_any_value_survives_a_restart(start, quay, shell, locale):
    dice, run = random.Random(1), await start(shell)
    pieces = [*"'\"\\$`\n\t\r !#=:%é€\x1e\x01\x7f", "$(touch ran)", "\nX=1", "$'", "\\n", "\ndeclare -x ", "a"]
    values = ["".join(dice.choices(pieces, k=dice.randrange(8))) for _ in range(120)]
    setting = [
        f"{dice.choice(['', 'export ', 'readonly '])}V{n}={shlex.quote(value)}" for n, value in enumerate(values)
    ]
    await run(f"export LC_ALL={locale}; RAW=$(printf 'a\\377\\201b')")
    await run("\n".join(setting))
    saving = 'printf "%s\\0" "$RAW" ' + " ".join(f'"$V{n}"' for n in range(len(values)))
    assert "hint" not in await run("exit")
    await run(f"{saving} >values")
    assert (quay.work / "values").read_bytes().split(b"\0")[:-1] == [b"a\377\201b", *map(str.encode, values)]
    assert not (quay.work / "ran").exists()


async def test_losses_are_named(start):
    run = await start("dash")
    await run("ulimit -n 99; false && hidden() { :; }; redirected() { :; } >/dev/null; mkdir d; cd d; rmdir ../d")
    hint = (await run("LATE=1; exec true"))["hint"]
    for loss in (
        "resource limits",
        "function hidden",
        "/d, which is gone",
        "command itself set",
    ):
        assert loss in hint
    assert [(await run(name))["exit_code"] for name in ("hidden", "redirected")] == [127, 0]


async def test_restoring_runs_none_of_the_old_commands(start, quay):
    run = await start("dash")
    await run("echo a >>log; f() { echo }; echo '}' >>log; }; echo b >>log; { :; }")
    await run("V='\necho c >>log\n$(echo d >>log)'")
    await run("exit")
    assert (await run('cat log; f; echo "$V" | wc -l'))["stdout"] == "a\nb\n}\n3\n"


async def test_a_loss_that_no_result_told_of_stops_the_next_command(start, quay):
    run = await start("bash")
    pid = (await run("ulimit -n 99; echo $$"))["stdout"].strip()
    await (await start("bash"))(f"kill -9 {pid}; while kill -0 {pid}; do sleep 0.02; done; sleep 0.05")
    refused = await run("touch made")
    assert (refused["error"], "resource limits" in refused["message"]) == ("session_terminated", True)
    assert not (quay.work / "made").exists()
    assert (await run("true"))["exit_code"] == 0


async def test_so_does_a_loss_in_a_job_that_nobody_collected(start, quay):
    run = await start("bash")
    await run("STAGE=$(sleep 30)", timeout_sec=0.2, wait_sec=0)

    async def free():
        result = await run('touch "made$STAGE"')
        return result.get("error") != "session_busy" and result

    assert (await eventually(free))["error"] == "session_terminated"
    assert not (quay.work / "made").exists()


@pytest.mark.parametrize("shell", SHELLS)
async def test_a_timeout_that_races_the_commands_end_keeps_the_state_or_says_so(start, shell):
    dice, run = random.Random(2), await start(shell)
    await run("KEPT=yes")
    for number in range(15):
        raced = await run(f"N={number}; sleep 0.01; echo {number}", timeout_sec=dice.uniform(0.008, 0.016))
        assert (raced["stdout"], raced["exit_code"]) in [(f"{number}\n", 0), (f"{number}\n", 124), ("", 124)]
        kept, set_by_it = (await run('echo "$KEPT ${N-none}"'))["stdout"].split()
        assert kept == "yes"
        assert set_by_it == str(number) or "command itself set" in raced["hint"] or not raced["stdout"]


async def test_a_timeout_does_not_fire_the_exit_trap(start, quay):
    run = await start("bash")
    await run("trap 'touch cleaned' EXIT")
    await run("A=1; sleep 30", timeout_sec=0.3)
    assert not (quay.work / "cleaned").exists()
    assert "touch cleaned" in (await run("trap -p EXIT"))["stdout"]


async def test_a_child_gets_the_chance_to_clean_up(start):
    run = await start("bash")
    script = "import signal as s, time; s.signal(2, lambda *_: exit(print('tidied'))); print('up'); time.sleep(30)"
    assert (await run(f'{sys.executable} -c "{script}"', timeout_sec=2))["stdout"] == "up\ntidied\n"


async def test_a_shell_that_ignores_everything_is_still_replaced(start):
    run = await start("bash")
    await run("KEPT=1; trap '' INT TERM USR2")
    assert (await run("A=1; while :; do :; done", timeout_sec=0.2))["timed_out"]
    assert (await run("echo $KEPT"))["stdout"] == "1\n"


async def test_late_output_stays_apart_where_no_pipe_can_be_made(start, monkeypatch):
    monkeypatch.setattr(supervisor, "_RELAY", "exit 1")
    run = await start("bash")
    assert (await run("A=1; (until [ -e go ]; do sleep 0.02; done; echo late; touch done) &"))["shell_restarted"]
    assert (await run("touch go; until [ -e done ]; do sleep 0.02; done; echo $A"))["stdout"] == "1\n"


async def test_without_a_parser_state_is_saved_after_every_command_and_doubt_is_named(quay):
    quay.configure("local", approval_mode="auto", hosts={"posix": {"transport": "local", "shell": "dash"}})
    async with quay.client() as client:
        for host, kept in (("local", "1\nf\n"), ("posix", "1\n")):
            session = await client.session(host=host)
            await client.run(session, "A=1; f() { echo f; }")
            killed = await client.run(session, "kill -9 $$")
            assert ("any functions" in killed["hint"].replace("any variables, functions", "")) == (host == "posix")
            assert (await client.run(session, "echo $A; f"))["stdout"] == kept


@pytest.fixture
def changes_state(quay):
    quay.configure("local", "classify")
    runtime = quay.runtime()

    def changes_state(command):
        script = runtime.pipeline.grade(CommandAction(runtime.hosts.registered()["local"], command)).script
        return Effects.of(script, {"mine"}).changes_state

    return changes_state


@pytest.mark.parametrize(
    "command",
    ["A=1", "x; cd /", "if a; then export B; fi", "mine", "$CMD", "e\\xport A", "echo ${A:=1}", "((n++))", ">f read x",
     "f() { :; }", "command -p umask 1", "printf -v a b", "for a in b; do :; done", "a[1]+=2", ". ./env", "if",
     "wait -n -p a", 'printf "$x" a'],
)  # fmt: skip
def test_commands_that_may_change_state_save_it(changes_state, command):
    assert changes_state(command)


@pytest.mark.parametrize("command", ["echo $A", "git add . && ls --color=no 2>&1 | wc", 'echo "$(date)"', "[ -e a ]"])
def test_other_commands_need_no_fork(changes_state, command):
    assert not changes_state(command)


@pytest.mark.parametrize("shell", BASHES)
@pytest.mark.parametrize(
    "command",
    [*LIKE_SH_C, "trap 'echo ERR' ERR; false; false", "set -euo pipefail; echo ok", "exec > >(tee log); echo hi"],
)
async def test_exec_gives_what_bash_c_gives(quay, shell, command):
    quay.configure("local", "classify", approval_mode="auto", hosts={"local": {"shell": shell_command(shell)}})
    async with quay.client() as client:
        result = await client.call("exec", command=command)
    expected = subprocess.run([shell_command(shell), "-c", command], capture_output=True, text=True)
    assert (result["stdout"], result["stderr"], result["exit_code"]) == (
        expected.stdout,
        expected.stderr,
        expected.returncode,
    )


async def test_a_trap_is_never_kept_without_the_variables_that_it_uses(quay):
    quay.configure("local", "classify", approval_mode="auto")
    async with quay.client() as client:
        session = await client.session()
        command = """tmp=scratch; trap 'echo "[$tmp]" >fired' EXIT; f() { sleep 30; }; f"""
        assert "command itself set" in (await client.run(session, command, timeout_sec=0.3))["hint"]
    assert not (quay.work / "fired").exists()


async def test_a_shell_that_starts_slowly_is_not_taken_for_a_jobs_process(quay):
    quay.configure(
        "local", "classify", approval_mode="auto", hosts={"local": {"shell": "sh -c 'sleep 0.3; exec bash -s'"}}
    )
    async with quay.client() as client:
        session = await client.session()
        left = await client.run(session, "until [ -e go ]; do sleep 0.05; done & exit 3")
        (quay.work / "go").touch()
        assert "running" not in await client.call("job_wait", job_id=left["job_id"], wait_sec=20)
