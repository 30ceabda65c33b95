"""Session limits, jobs and budgets, through the tools."""

import asyncio
import gc

import pytest

from shellquay.output import store
from shellquay.output.spool import Spool
from shellquay.sessions import job_table
from shellquay.testing import eventually, process_alive

pytestmark = pytest.mark.anyio


@pytest.fixture
async def client(quay):
    quay.configure("local", approval_mode="auto", max_sessions=3)
    async with quay.client() as client:
        yield client


async def test_sessions_are_limited_listed_and_destroyed(client, quay):
    results = await asyncio.gather(*(client.call("session_create") for _ in range(4)))
    assert sorted(each.get("error", "") for each in results) == ["", "", "", "session_limit_exceeded"]
    first = (await client.call("session_list"))["sessions"][0]
    assert first | {"session_id": ""} == {
        "session_id": "",
        "host": "local",
        "cwd": str(quay.work),
        "idle_sec": 0,
        "jobs": [],
    }
    for destroyed in (True, False):
        assert await client.call("session_destroy", session_id=first["session_id"]) == {"destroyed": destroyed}
    assert (await client.run(first["session_id"], "true"))["error"] == "session_not_found"
    assert await client.session()


async def test_sessions_run_side_by_side(client):
    one, other = await client.session(), await client.session()
    waits = "touch {}; until [ -e {} ]; do sleep 0.02; done"
    results = await asyncio.gather(client.run(one, waits.format("a", "b")), client.run(other, waits.format("b", "a")))
    assert [result["exit_code"] for result in results] == [0, 0]


async def test_an_idle_session_expires_unless_a_job_runs(quay):
    quay.configure("local", approval_mode="auto", session_ttl_sec=1)
    async with quay.client() as client:
        busy = await client.session()
        await client.run(busy, "sleep 100", background=True)
        idle = await client.session()
        pid = (await client.run(idle, "echo $$"))["stdout"]
        await eventually(lambda: not process_alive(pid))
        assert (await client.run(idle, "true"))["error"] == "session_expired"
        assert (await client.run(busy, "true"))["exit_code"] == 0


@pytest.mark.parametrize("cwd", ["absent", "-", "a'; touch made; '", "\0"])
async def test_a_bad_folder_runs_nothing(client, quay, cwd):
    assert (await client.call("exec", command="touch made", cwd=cwd))["error"] == "invalid_arguments"
    assert not list(quay.work.iterdir())


async def test_odd_folders_can_be_entered(client, quay):
    (quay.user_home / "a b:'\n$x").mkdir()
    result = await client.call("exec", command="true", cwd="~/a b:'\n$x")
    assert result["cwd"] == f"{quay.user_home}/a b:'\n$x"


async def test_a_missing_shell_is_named(quay):
    quay.configure("local", hosts={"local": {"shell": "/no/such/shell"}})
    async with quay.client() as client:
        result = await client.call("session_create")
    assert (result["error"], "/no/such/shell" in result["message"]) == ("unsupported_shell", True)


async def test_pagers_editors_and_credential_prompts_cannot_hang(client, quay):
    (quay.user_home / ".gitconfig").write_text("[user]\nname=a\nemail=a@example.invalid\n[core]\npager=less\neditor=vi")
    session = await client.session()
    await client.run(session, "git init -q . && git commit -q --allow-empty -m first")
    for command, succeeds in [
        ("git -p log", True),
        ("git commit --allow-empty", False),
        ("printf 'protocol=https\\nhost=example.invalid\\n' | git credential fill", False),
        ("read -r answer </dev/tty", False),
    ]:
        assert ((await client.run(session, command, wait_sec=20))["exit_code"] == 0) == succeeds, command


async def test_job_wait_returns_new_output_on_a_pattern_a_timeout_or_the_end(client, quay):
    command = "echo first; printf 'Ready> '; until [ -e go ]; do sleep 0.02; done; echo last; exit 2"
    job_id = (await client.call("exec", command=command, background=True))["job_id"]
    seen = await client.call("job_wait", job_id=job_id, pattern="^Ready>")
    assert (seen["matched"], seen["stdout"]) == (True, "first\nReady> ")
    again = await client.call("job_wait", job_id=job_id, pattern="first", wait_sec=0.05)
    assert (again["matched"], again["stdout"], again["running"]) == (False, "", True)
    (quay.work / "go").touch()
    end = await client.call("job_wait", job_id=job_id)
    assert (end["stdout"], end["exit_code"]) == ("last\n", 2)
    assert (await client.call("job_kill", job_id=job_id))["exit_code"] == 2


async def test_what_exec_leaves_in_the_background_is_a_job(client):
    started = await client.call("exec", command="sleep 100 & echo $!")
    assert process_alive(started["stdout"])
    await client.call("job_kill", job_id=started["job_id"])
    assert not process_alive(started["stdout"])


async def test_old_finished_jobs_make_room(client, monkeypatch):
    monkeypatch.setattr(job_table, "MAX_FINISHED", 2)
    monkeypatch.setattr(job_table, "MAX_FINISHED_BYTES", 1)
    ids = []
    for _ in range(3):
        ids.append((await client.call("exec", command="seq 200000", background=True))["job_id"])
        await client.call("job_wait", job_id=ids[-1])
    assert (await client.call("job_wait", job_id=ids[0]))["error"] == "job_not_found"
    assert (await client.call("job_wait", job_id=ids[1]))["stdout"].endswith("\n200000\n")


async def test_an_idle_session_holds_no_output_beyond_the_store(client, monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 0)
    session = await client.session()
    total = (await client.run(session, "seq 123457"))["stdout_meta"]["total_bytes"]
    gc.collect()
    assert [each for each in gc.get_objects() if type(each) is Spool and each.total == total] == []


async def test_the_default_timeout_applies(quay):
    quay.configure("local", approval_mode="auto", default_timeout_sec=0.2)
    async with quay.client() as client:
        assert (await client.call("exec", command="sleep 100"))["timed_out"]


async def test_a_grep_budget_sees_what_is_too_long_to_keep(client):
    budget = {"grep": {"pattern": "^2500000$", "context": 1}}
    result = await client.call("exec", command="seq 5000000; exit 3", budget=budget)
    assert (result["stdout"], result["exit_code"]) == ("2499999\n2500000\n2500001\n", 3)
    meta = result["stdout_meta"]
    assert (meta["lines_total"], meta["lines_kept"]) == (5_000_000, 3)
    found = await client.call("fetch_output", output_ref=meta["output_ref"], grep="^(7|2500000|4999999)$")
    assert (found["chunk"], "not kept" in found["hint"]) == ("7\n4999999\n", True)


async def test_a_grep_budget_finds_a_word_in_one_long_line(client):
    command = "head -c 524285 /dev/zero | tr '\\0' x; printf needle; head -c 3000000 /dev/zero | tr '\\0' x"
    result = await client.call("exec", command=command, budget={"grep": {"pattern": "needle"}})
    assert result["stdout"].startswith("xxx")


async def test_a_budget_can_only_lower_the_limit(client):
    session = await client.session(output_budget={"keep": {"mode": "tail", "n": 1}})
    assert (await client.run(session, "seq 9"))["stdout"] == "9\n"
    assert len((await client.run(session, "seq 99999", budget={"max_chars": 10**6}))["stdout"]) <= 16_000


async def test_cut_output_can_be_paged(client):
    meta = (await client.call("exec", command="seq 20000 >&2"))["stderr_meta"]
    text, cursor = "", 0
    while cursor is not None:
        page = await client.call("fetch_output", output_ref=meta["output_ref"], cursor=cursor)
        text, cursor = text + page["chunk"], page["next_cursor"]
    assert text.split() == [str(n) for n in range(1, 20_001)]


@pytest.mark.parametrize("background", [True, False])
@pytest.mark.parametrize("filters", ["grep ERROR", "grep -v fine | sed s/x/y/ | cut -c1-9"])
async def test_a_followed_log_comes_through_its_filters(quay, filters, background):
    quay.configure("local", "classify", approval_mode="auto")
    (quay.work / "log").write_text("fine\nERROR\n")
    async with quay.client() as client:
        session = await client.session()
        job = await client.run(session, f"tail -f log | {filters}", background=background, wait_sec=0)
        seen = await client.call("job_wait", job_id=job["job_id"], pattern="ERROR", wait_sec=20)
        assert job["stdout"] + seen["stdout"] == "ERROR\n"
        await client.call("job_kill", job_id=job["job_id"])
        assert (await client.run(session, "type -t grep sed"))["stdout"] == "file\nfile\n"


async def test_a_pipeline_that_stays_silent_gets_a_hint_about_buffering(quay):
    quay.configure("local", "classify", approval_mode="auto")
    silent = ["(echo a; sleep 100) | sort", "sh -c 'sleep 100 | /bin/grep a'", "sleep 100"]
    async with quay.client() as client:
        jobs = [await client.call("exec", command=command, background=True) for command in silent]
        results = await asyncio.gather(*(client.call("job_wait", job_id=job["job_id"], wait_sec=1.1) for job in jobs))
    assert ["buffering" in result["hint"] for result in results] == [True, True, False]


async def test_line_buffering_changes_no_result(quay):
    quay.configure("local", "classify", approval_mode="auto", hosts={"local": {"shell": "dash"}})
    (quay.work / "library").write_text("sed() { echo mine; }")
    async with quay.client() as client:
        job = await client.call("exec", command="env printf a,b,c | awk -v RS=, 'END{print NR}'", background=True)
        assert (await client.call("job_wait", job_id=job["job_id"]))["stdout"] == "3\n"
        session = await client.session()
        await client.run(session, ". ./library")
        assert (await client.run(session, "tail -f --pid=999999999 library | sed s/a/b/"))["stdout"] == "mine\n"


async def test_all_of_the_callers_jobs_are_listed(client):
    session = await client.session()
    of_none = await client.call("exec", command="sleep 100", background=True)
    finished = await client.run(session, "true", background=True)
    await client.call("job_wait", job_id=finished["job_id"])
    assert (await client.call("session_list"))["jobs"] == [
        {"job_id": of_none["job_id"], "host": "local", "command": "sleep 100", "running": True, "detached": False},
        {"job_id": finished["job_id"], "host": "local", "command": "true", "running": False, "detached": False},
    ]


async def test_hosts_come_in_pages_and_can_be_filtered(quay):
    hosts = {f"web{n:03}": {"transport": "local", "label": f"Rack {n % 2}"} for n in range(250)}
    quay.configure("local", hosts=hosts)
    async with quay.client() as client:
        pages = [await client.call("list_hosts")]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(await client.call("list_hosts", cursor=cursor))
        assert [each["host"] for page in pages for each in page["hosts"]] == ["local", *hosts]
        assert (len(pages), {page["total"] for page in pages}) == (3, {251})
        totals = [(await client.call("list_hosts", filter=each))["total"] for each in ("web01?", "rack 1", "none")]
        assert totals == [10, 125, 0]
        assert (await client.call("list_hosts", cursor="?"))["error"] == "invalid_arguments"
