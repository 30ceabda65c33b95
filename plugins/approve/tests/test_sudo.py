"""Passwords for the real sudo, as an ordinary user."""

import asyncio
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

import pytest

from shellquay import Action, Arguments, Tool, hookimpl
from shellquay.testing import eventually
from shellquay_approve.sudo import passwords
from support import sshd
from support.shells import SHELLS, shell_command
from support.sudo import USER, sudo_machine

pytestmark = pytest.mark.anyio

NEEDED = "sudo_password_required"


@pytest.fixture(scope="module")
def namespace():
    with sudo_machine() as started:
        yield started


@pytest.fixture
def machine(namespace):
    namespace.reset()
    return namespace


class RootTool:
    """Stands for the file tools."""

    @hookimpl
    def shellquay_tools(self, runtime):
        async def handle(call, arguments):
            async def work(execution):
                ran = await execution.run_as_root('id -u; echo "$1"; head -c 5; exit 3', ["a b"], stdin=b"d\nata")
                return {"stdout": ran.stdout.decode(), "exit_code": ran.exit_code}

            return await runtime.pipeline.run(call, Action(await runtime.pipeline.reach(call, "box"), "as root"), work)

        return [Tool("as_root", "", Arguments, handle, asks=True)]


class Person:
    """Sits at a console, and types the next of `typing` at each password prompt. An empty one refuses."""

    def __init__(self, quay):
        self.queue = quay.runtime().approval_queues[0]
        self.typing, self.asked = [], []

    async def answer(self):
        for request in await self.queue.pending():
            if request.password_prompt and self.typing:
                self.asked.append(request)
                typed = self.typing.pop(0)
                await (self.queue.send_password(request.id, typed) if typed else self.queue.answer(request.id, False))


@asynccontextmanager
async def present(quay, *typing):
    person = Person(quay)
    person.typing += typing

    async def stay():
        while True:
            await person.answer()
            await asyncio.sleep(0.05)

    await person.queue.pending()
    staying = asyncio.create_task(stay())
    try:
        yield person
    finally:
        staying.cancel()
        (quay.home / "approvals/last-poll").unlink()


def configure(quay, machine, *plugins, hosts=None, **settings):
    hosts = hosts or {"box": machine.host()}
    quay.configure("classify", "approve", machine, RootTool(), *plugins, hosts=hosts, **settings)


async def on_box(client, command, **options):
    return await client.call("exec", host="box", command=command, **options)


def places_with(password, *folders):
    """The arguments and environments of all processes, and the files in the folders, that hold the password."""
    files = [*Path("/proc").glob("[0-9]*/cmdline"), *Path("/proc").glob("[0-9]*/environ")]
    found = []
    for file in [*files, *(each for folder in folders for each in folder.rglob("*"))]:
        with suppress(OSError):
            found += [file] if file.is_file() and password.split()[0].encode() in file.read_bytes() else []
    return found


FORMS = {
    "echo in | sudo tee out >/dev/null; sudo cat out; sudo rm out": "in\n",
    "echo $(sudo id -u) `sudo -u daemon id -un`; sudo id -u | sudo cat": "0 daemon\n0\n",
    "printf 'a\\nb\\n' | while read -r x; do sudo -H -- echo $x; done; sudo cat": "a\nb\n",
    "sudo sh -c 'echo \"$SUDO_COMMAND\"' | wc -w; sudo sh -c 'exit 7'; echo $?": "4\n7\n",
}


async def test_one_password_serves_every_form_of_command_in_every_shell(quay, machine):
    machine.reset(f"Defaults timestamp_timeout=0\n{USER} ALL=(ALL) ALL")
    configure(quay, machine, hosts={name: machine.host(shell=shell_command(name)) for name in SHELLS})
    async with quay.client(answer=True) as client, present(quay, *[machine.password] * len(SHELLS)) as person:
        for name in SHELLS:
            session = await client.session(host=name)
            result = await client.run(session, "\n".join(FORMS))
            assert (result["stdout"], result["stderr"]) == ("".join(FORMS.values()), ""), name
            traced = await client.run(session, "set -x; sudo id -u")
            assert traced["stdout"] == "0\n"
            assert "TOKEN" not in traced["stderr"]
            assert (await client.run(session, "set +x; command -v sudo"))["stdout"] == "/usr/bin/sudo\n"
    assert [each.password_prompt for each in person.asked] == [f"sudo password for {USER} on {n}" for n in SHELLS]
    assert machine.failures == 0


@pytest.mark.parametrize("over_ssh", [False, True])
async def test_jobs_and_scripts_get_root_and_the_password_is_left_nowhere(quay, machine, over_ssh, caplog):
    if reason := over_ssh and sshd.why_unavailable():
        pytest.skip(reason)
    with machine.sshd() if over_ssh else nullcontext() as server:
        home = server.home if server else machine.home
        hosts = {"box": server.host(login_environment=False)} if server else None
        configure(quay, machine, "ssh", "audit", "redact", hosts=hosts)
        async with quay.client(answer=True) as client, present(quay, "wrong", machine.password) as person:
            assert (await on_box(client, "echo ran >>once; sudo id -u; cat once; rm once"))["stdout"] == "0\nran\n"
            assert (await client.call("as_root")) == {"stdout": "0\na b\nd\nata", "exit_code": 3}
            session = await client.session(host="box")
            for command, options in [("sudo id -u &", {}), ("sudo id -u", {"detach": True})]:
                result = await client.run(session, command, **options)
                output = result["stdout"]
                if "job_id" in result:
                    output += (await client.call("job_wait", job_id=result["job_id"]))["stdout"]
                assert output == "0\n"
            (home / "hold").touch()
            holding = "sudo -E sh -c 'echo up; while [ -e hold ]; do sleep 0.1; done'"
            job = await client.run(session, holding, background=True)
            assert (await client.call("job_wait", job_id=job["job_id"], pattern="up"))["running"]
            assert places_with(machine.password, home, quay.home) == []
            (home / "hold").unlink()

            (home / "printed").write_text(machine.password)
            assert "[quay-redacted:" in (await on_box(client, "cat printed"))["stdout"]
            await eventually(lambda: not list(home.glob(".shellquay/.shellquay-sudo-*")))
    assert [each.password_prompt[:6] for each in person.asked] == ["sudo p", "Wrong "]
    assert person.asked[0].prompt.startswith("echo ran >>once; sudo id -u; cat once; rm once\nHost: box")
    assert machine.failures == 1
    assert machine.password.split()[0] not in caplog.text + "".join(client.prompts)


async def test_nothing_but_the_approved_sudo_commands_gets_root(quay, machine):
    (machine.home / "bin").mkdir(exist_ok=True)
    for name, text in {"bin/sudo": "echo other sudo", "own": "echo mine", "other": "/usr/bin/$1 id -u"}.items():
        (machine.home / name).write_text(f"#!/bin/sh\n{text}\n")
        (machine.home / name).chmod(0o755)
    (machine.home / "sourced").write_text("$1 id -u\n")
    configure(quay, machine)
    async with quay.client(answer=True) as client, present(quay, machine.password) as person:
        first = await on_box(client, "PATH=~/bin:$PATH; export SUDO_ASKPASS=~/own; sudo id -un")
        assert first["stdout"] == "root\n"
        for command in ("./other sudo", "sudo true; ./other sudo", "sudo true; . ./sourced sudo", "sudo -n id -u"):
            result = await on_box(client, command)
            assert (result["stdout"], result["exit_code"]) == ("", 1), command
        for command in ("sudo true; SUDO_ASKPASS=~/own sudo -A id -u", "sudo true; echo mine | sudo -S cat"):
            result = await on_box(client, command)
            assert (result["stdout"], result["exit_code"]) == ("", 1), command

        session = await client.session(host="box")
        await client.run(session, "alias sudo='echo alias'")
        obstacles = {
            "alias named sudo": await client.run(session, "touch ran; sudo id"),
            "function or alias": await on_box(client, "touch ran; sudo() { cat; }; sudo id"),
            "sudo xargs": await on_box(client, "touch ran; echo a | xargs sudo echo"),
            "plain `sudo`": await on_box(client, "touch ran; /usr/bin/sudo id"),
        }
    for advice, result in obstacles.items():
        assert (result["error"], advice in result["message"]) == (NEEDED, True), result
    assert not (machine.home / "ran").exists()
    assert len(person.asked) == 1


@pytest.mark.parametrize(("tool", "mode"), [("exec", "auto"), ("exec", "legacy"), ("as_root", "auto")])
async def test_with_no_console_nothing_runs_and_the_approval_is_kept_for_one_run(quay, machine, tool, mode):
    (machine.home / "count").unlink(missing_ok=True)
    configure(quay, machine, "audit", approvers=["elicitation"])
    command = "export LANGUAGE=de LC_ALL=C.UTF-8; echo >>count; sudo id -u"
    arguments = {"host": "box", "command": command} if tool == "exec" else {}
    async with quay.client(answer=True, mode=mode) as client:
        first = await client.call(tool, **arguments)
        assert first["error"] == NEEDED
        assert f"in a terminal of their own and type it at request {first['request_id']}" in first["message"]
        assert (await client.call(tool, **arguments))["request_id"] == first["request_id"]
        assert not (machine.home / "count").exists()
        assert [each["outcome"] for each in (await client.call("history"))["entries"]] == ["pending"]
        async with present(quay, "wrong", machine.password) as person:
            assert not await person.queue.answer(first["request_id"], True)
            await eventually(lambda: len(person.asked) == 2)
            assert (await client.call(tool, **arguments))["stdout"].startswith("0\n")
        assert len(client.prompts) == 1
        assert (await client.call(tool, **arguments))["stdout"].startswith("0\n")
        assert len(client.prompts) == 2
    assert machine.failures == 1


async def test_nopasswd_rules_ask_for_nothing(quay, machine):
    configure(quay, machine)
    async with quay.client(answer=True) as client:
        machine.reset(f"{USER} ALL=(ALL) ALL\n{USER} ALL=(root) NOPASSWD: /usr/bin/id -u, /bin/echo a*, /bin/cat")
        allowed = "sudo id -u; x=ab; sudo echo $x; echo in | sudo cat; echo a | xargs sudo echo; sudo -n id -u"
        assert (await on_box(client, allowed))["stdout"] == "0\nab\nin\na\n0\n"
        for command in ("sudo id -u; sudo id -g", "sudo echo b"):
            result = await on_box(client, command)
            assert (result["error"], "stdout" in result) == (NEEDED, False)
        for sudoers in (f"{USER} ALL=(ALL) ALL, NOPASSWD: ALL", f"Defaults !authenticate\n{USER} ALL=(ALL) ALL"):
            machine.reset(sudoers)
            assert (await on_box(client, "sudo id -g"))["stdout"] == "0\n"
            assert (await client.call("as_root"))["exit_code"] == 3
    assert machine.failures == 0


async def test_an_unforeseen_prompt_holds_the_command_instead_of_repeating_it(quay, machine):
    machine.reset(f"{USER} ALL=(ALL) ALL\n{USER} ALL=(root) NOPASSWD: /usr/bin/id -u")
    configure(quay, machine)
    async with quay.client(answer=True) as client:
        for typed, output in (("", "before\n137\n"), (machine.password, "before\nroot\n0\n")):
            job = await on_box(client, "echo before; sudo id $(echo -un); echo $?", background=True)
            results = [job]

            async def is_waiting(results=results):
                results.append(await client.call("job_wait", job_id=results[0]["job_id"], wait_sec=0.1))
                return "sudo is waiting for a password" in results[-1]["hint"]

            await eventually(is_waiting)
            async with present(quay, typed):
                results.append(await client.call("job_wait", job_id=job["job_id"]))
            assert "".join(each["stdout"] for each in results) == output
            assert ("would not give" in results[-1].get("hint", "")) == (not typed)
    assert machine.failures == 0


async def test_a_command_that_nobody_approved_needs_the_password_typed_for_it(quay, machine):
    configure(quay, machine, "audit", approval_mode="auto")
    async with quay.client() as client, present(quay, machine.password, "") as person:
        assert (await on_box(client, "sudo id -u"))["stdout"] == "0\n"
        assert (await on_box(client, "sudo id -u"))["error"] == "command_denied"
        assert (await client.call("history"))["entries"][0]["outcome"] == "refused"
    configure(quay, machine, approvers=["token"])
    async with quay.client() as client, present(quay, machine.password, machine.password) as person:
        for _ in range(2):
            token = (await on_box(client, "sudo id -u"))["confirmation_token"]
            assert (await on_box(client, "sudo id -u", confirmation_token=token))["stdout"] == "0\n"
    assert len(person.asked) == 2


async def test_a_changed_or_expired_password_is_asked_for_again(quay, machine, monkeypatch):
    machine.reset(f"Defaults passwd_tries=1\n{USER} ALL=(ALL) ALL")
    configure(quay, machine)
    async with quay.client(answer=True) as client, present(quay, machine.password) as person:
        assert (await on_box(client, "sudo id -u"))["stdout"] == "0\n"
        machine.change_password()
        person.typing += [machine.password] * 2
        assert (await on_box(client, "sudo id -u | sudo cat"))["stdout"] == "0\n"
        assert (len(person.asked), machine.failures) == (2, 1)
        later = passwords.time.time() + passwords.KEEP_SEC
        monkeypatch.setattr(passwords, "time", type("Clock", (), {"time": lambda: later, "monotonic": lambda: 0}))
        assert (await on_box(client, "sudo id -u"))["stdout"] == "0\n"
    assert len(person.asked) == 3


async def test_a_user_who_may_not_use_sudo_is_told_so(quay, machine):
    machine.reset("root ALL=(ALL) ALL")
    configure(quay, machine)
    async with quay.client(answer=True) as client, present(quay, machine.password, machine.password):
        result = await client.call("as_root")
    assert result["error"] == "sudo_unavailable"
    assert "may not run sudo" in result["message"]


@pytest.mark.parametrize(("mode", "prompts"), [("ask-destructive", 2), ("auto", 4)])
async def test_other_requests_wait_until_sudo_has_accepted_a_password(quay, machine, mode, prompts):
    configure(quay, machine, approval_mode=mode)
    async with quay.client(answer=True) as client, present(quay) as person:
        calls = asyncio.gather(*(on_box(client, f"sudo echo {n}") for n in range(3)))

        async def all_waiting():
            return len(await person.queue.pending()) == 3

        await eventually(all_waiting)
        while not calls.done():
            for request in (await person.queue.pending())[:1]:
                await person.queue.send_password(request.id, machine.password if person.asked else "wrong")
                person.asked.append(request.password_prompt[:6])
            await asyncio.wait([calls], timeout=0.02)
    assert [each["stdout"] for each in calls.result()] == ["0\n", "1\n", "2\n"]
    assert (person.asked[:2], len(person.asked), machine.failures) == (["sudo p", "Wrong "], prompts, 1)


@pytest.mark.parametrize("name", [USER, "buildbox"])
async def test_a_password_that_is_a_public_name_is_not_masked(quay, machine, name):
    machine.change_password(name)
    configure(quay, machine, "redact", hosts={"buildbox": machine.host()})
    try:
        async with quay.client(answer=True) as client, present(quay, name):
            assert (await client.call("exec", host="buildbox", command=f"sudo echo {name}"))["stdout"] == f"{name}\n"
    finally:
        machine.change_password()


async def test_the_file_tools_in_a_folder_that_only_root_can_enter(quay, machine):
    folder, readme = machine.folder / "private", machine.folder / "root-only"
    folder.mkdir(0o700)
    for file in (folder / "real", readme):
        file.write_text("a\n")
        file.chmod(0o600)
    (folder / "link").symlink_to("real")
    (folder / "key").symlink_to("/etc/shadow")
    configure(quay, machine, "files", "audit")
    async with quay.client(answer=True) as client, present(quay, machine.password):
        call = partial(client.call, host="box", sudo=True)
        assert (await call("edit_file", path=str(readme), old="a", new="b"))["replacements"] == 1
        assert [each["outcome"] for each in (await client.call("history"))["entries"]] == ["ok", "ok"]
        assert (await call("read_file", path=f"{folder}/link"))["content"] == "a\n"
        assert (await call("read_file", path=f"{folder}/key"))["error"] == "file_access_denied"
        for name in ("real", "link"):
            assert (await call("write_file", path=f"{folder}/{name}", content=""))["error"] == "file_exists"
        assert "Only root can see whether" in client.prompts[-1]
        machine.reset(f"{USER} ALL=(ALL) /usr/bin/id")
        assert "sudoers must allow" in (await call("read_file", path=str(readme)))["message"]


async def test_remembering_the_read_for_an_edit_covers_reads(quay, machine):
    machine.reset(f"{USER} ALL=(ALL) NOPASSWD: ALL")
    (file := machine.folder / "remembered").touch(0o600)
    configure(quay, machine, "files")
    async with quay.client() as client:
        call = partial(client.call, host="box", sudo=True, path=str(file))
        await call("edit_file", old="a", new="b")
        queue = Person(quay).queue
        (request,) = await queue.peek()
        assert request.remember == "sudo with any read-only command, on box"
        await queue.remember(request.id)
        assert (await call("read_file"))["approval"].startswith("Not asked again")


async def test_a_remembered_approval_may_use_the_password(quay, machine):
    configure(quay, machine)
    async with quay.client() as client:
        request_id = (await on_box(client, "sudo id -u"))["request_id"]
        async with present(quay, machine.password) as person:
            assert await person.queue.remember(request_id)
            for command in ("sudo id -u", "sudo id -g"):
                assert (await on_box(client, command))["stdout"] == "0\n"
    assert len(person.asked) == 1
