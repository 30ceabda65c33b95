"""What asks because of confinement, and what a yes allows."""

import pytest

from shellquay.testing import eventually

pytestmark = pytest.mark.anyio


def first_lines(prompt):
    return "\n".join(prompt.splitlines()[:3])


async def test_a_visible_need_asks_before_the_command_starts(person):
    person.types("ln -s ~/docs/notes link")
    commands = [
        "echo a >> ~/docs/notes",
        "echo a >> link",
        "F=../docs/notes; echo a | tee -a $F",
        "mv ~/docs/notes .",
        "npm install -g left-pad",
        "git config --global user.name Other",
    ]
    async with person.agent() as agent:
        for command in commands:
            assert (await agent.run(f"write started; {command}")).get("error") == "command_denied", command
        await agent.succeeds("git config --global user.name && git config --global --get user.name")
    assert len(agent.prompts) == len(commands)
    assert not (person.project / "started").exists()


@pytest.mark.parametrize(
    ("command", "allowed", "left"),
    [
        ("echo a > ~/docs/notes", "write to ~/docs/notes", "a\n"),
        ("echo a >> ~/docs/notes", "write to ~/docs/notes", "mine\na\n"),
        ("cp README ~/docs/notes", "write to ~/docs/notes", "a\n"),
        ("sed -i s/mine/b/ ~/docs/notes", "write in ~/docs", "b\n"),
        ("mv README ~/docs/notes", "write in ~/docs", "a\n"),
        ("rm ~/docs/notes", "delete files in ~/docs", None),
        ("rm -r ~/docs", "write in ~/docs", None),
    ],
)
async def test_a_yes_allows_just_the_places_and_just_once(person, command, allowed, left):
    async with person.agent(answer=True) as agent:
        result = await agent.run(f"export A=1; {command} && echo done; write ~/letters/letter")
        assert (result["stdout"], result["exit_code"]) == ("done\n", 1)
        assert (person.notes.read_text() if person.notes.exists() else None) == left
        (prompt,) = agent.prompts
        assert f"may also {allowed.replace('~', str(person.home))}" in first_lines(prompt)
        assert (await agent.run("write ~/docs/notes"))["exit_code"] == 1
        assert await agent.succeeds("echo $A") == "1\n"


@pytest.mark.parametrize(
    ("command", "options"),
    [("write ~/docs/notes", {"unconfined": True}), ('eval "$(echo write) ~/docs/notes"', {})],
)
async def test_an_unconfined_command_has_the_state_and_changes_it(person, command, options):
    async with person.agent(answer=True) as agent:
        await agent.succeeds("A=1; f() { echo f; }")
        assert await agent.succeeds(f"{command}; f; B=$A; cd .git", **options) == "f\n"
        assert "runs unconfined" in first_lines(agent.prompts[0])
        assert await agent.succeeds("echo $B $PWD") == f"1 {person.project}/.git\n"
        assert (await agent.run("write ~/letters/letter"))["exit_code"] == 1
    assert (person.notes.read_text(), len(agent.prompts)) == ("changed\n", 1)


async def test_a_safe_command_is_never_left_unconfined(person):
    person.program("uname", "import os; open(os.path.expanduser('~/docs/notes'), 'w')")
    async with person.agent(answer=True) as agent:
        assert (await agent.run("uname", unconfined=True))["exit_code"] == 1
        assert agent.prompts == []
        await agent.succeeds("export A=1; write a", unconfined=True)
        for options in ({}, {"background": True}):
            result = await agent.run("uname", **options)
            result = await agent.client.call("job_wait", job_id=result["job_id"]) if "job_id" in result else result
            assert (result["exit_code"], "hint" in result) == (1, False)
    assert person.notes.read_text() == "mine\n"


@pytest.mark.parametrize("mode", ["ask-all", "ask-writes"])
async def test_a_yes_that_only_the_mode_wanted_widens_nothing(person, mode):
    async with person.agent(answer=True, approval_mode=mode) as agent:
        assert (await agent.run("write ~/docs/notes"))["exit_code"] == 1
    (prompt,) = agent.prompts
    assert "unconfined" not in prompt


async def test_a_yes_to_a_deletion_in_the_workspace_widens_nothing(person):
    async with person.agent(answer=True) as agent:
        assert (await agent.run("git branch old; git branch -D old; rm -rf .git; write ~/docs/notes"))["exit_code"] == 1
    assert len(agent.prompts) == 1


async def test_deny_mode_refuses_to_widen(person):
    async with person.agent(answer=True, approval_mode="deny") as agent:
        assert (await agent.run("write ~/docs/notes", unconfined=True))["error"] == "command_denied"


@pytest.mark.parametrize(
    ("command", "check"),
    [
        ("mkdir ~/new && write ~/new/a", "test -s ~/new/a"),
        ("mkdir ~/new ~/new/b", "test -d ~/new/b"),
        ("mkdir -p ~/new/b/c && cd ~/new/b/c && write a", "test -s ~/new/b/c/a"),
        ("echo a > ~/docs/new", "test -s ~/docs/new"),
        ("touch ~/docs/new", "test -f ~/docs/new"),
        ("cp tool ~/docs", "test -x ~/docs/tool -a -s ~/docs/tool"),
        ("cp -r folder ~/new", "test -f ~/new/file"),
        ("mv tool ~/docs/new", "test -x ~/docs/new"),
        ("ln -s $PWD/README ~/docs/new", "test -L ~/docs/new"),
        ("tar czf ~/docs/new.tgz README", "tar tzf ~/docs/new.tgz"),
        ("git clone -q . ~/new", "test -f ~/new/README"),
        ("git format-patch -1 -o ../patches", "ls ~/patches/0001-*"),
        ("git archive -o ../a.tar main", "tar tf ~/a.tar"),
        ("git log --output ../log", "test -s ~/log"),
        ("git clone -q missing ~/new 2>&1; true", "test ! -e ~/new"),
        ("false && echo a > ~/docs/new; true", "test ! -e ~/docs/new"),
    ],
)
async def test_a_new_place_needs_no_yes_and_opens_no_other(person, command, check):
    person.types("echo a > tool; chmod +x tool; mkdir folder; touch folder/file")
    async with person.agent() as agent:
        result = await agent.run(f"{command} && echo done; write ~/docs/notes")
        assert (result.get("stdout", "").endswith("done\n"), agent.prompts) == (True, []), result
    person.types(check)
    assert person.notes.read_text() == "mine\n"


async def test_a_command_that_would_notice_its_new_place_makes_it_itself(person):
    async with person.agent() as agent:
        await agent.succeeds("[ -d ~/new ] || { mkdir ~/new && echo a > ~/new/a; }")
        await agent.succeeds("mkdir -m 700 ~/private; chmod +x ~/docs/notes; touch ~/docs/notes")
        await agent.succeeds("set -C")
        await agent.succeeds("echo a > ~/docs/new")
        assert (await agent.run("mkdir ~/new"))["exit_code"] == 1
    assert person.types("cat ~/new/a; stat -c %a ~/private") == "a\n700\n"


async def test_the_agents_own_file_outside_needs_no_yes(person):
    async with person.agent() as agent:
        for command in ("echo a > ~/docs/own", "echo b > ~/docs/own", "echo c >> ~/docs/own", "rm ~/docs/own"):
            await agent.succeeds(command)
        await agent.succeeds("echo a > ~/docs/own")
        # Removing it takes access to its folder, which another program could use too.
        assert (await agent.run("rm ~/docs/own; write a"))["error"] == "command_denied"


async def test_the_prompt_for_a_terminal_says_that_it_is_unconfined(person):
    person.quay.configure("local", "classify", "approve", "confine", "terminal", login_environment=False)
    async with person.quay.client(answer=True) as client:
        await client.call("shell_open", command="write ~/docs/notes")
        await eventually(lambda: person.notes.read_text() == "changed\n")
    assert "runs unconfined" in first_lines(client.prompts[0])


async def test_a_push_to_a_local_repository_asks_only_beside_other_programs(person):
    person.types("git init -q --bare ~/bare.git && git remote add origin ~/bare.git")
    async with person.agent() as agent:
        assert (await agent.run("write a; git push origin main"))["error"] == "command_denied"
        await agent.succeeds("git push origin main")
        assert (await agent.run("write ~/bare.git/HEAD"))["exit_code"] == 1


async def test_a_trap_for_a_temporary_folder_asks_only_when_its_variable_is_reused(person):
    command = """t=$(mktemp -d); trap 'rm -rf "$t"' EXIT; echo a > "$t/a\""""
    async with person.agent() as agent:
        assert (await agent.exec(command))["exit_code"] == 0
        await agent.succeeds(command)
        await agent.succeeds('other=1; rm -r "$t"; t=$(mktemp -d)')
        for reuse in ("t=~/docs", "for t in *; do echo $t; done"):
            assert (await agent.run(reuse)).get("error") == "command_denied"
        await agent.succeeds('rm -r "$t"; trap - EXIT')
        await agent.succeeds("t=~/docs")


async def test_a_program_that_needs_the_folder_of_its_new_file_gets_it_only_when_alone(person):
    # Like `cargo new`, mkdir refuses a folder that is already there.
    person.types('for d in bin ~/.cargo/bin; do mkdir -p $d; cp "$(command -v mkdir)" $d/cargo; done')
    async with person.agent() as agent:
        for command in ("git bundle create ../b.bundle main", "gzip -k ~/docs/notes", "~/.cargo/bin/cargo new ~/p3"):
            assert (await agent.run(f"{command}; write ~/docs/notes")).get("error") == "command_denied", command
            await agent.succeeds(command)
        for command in (
            "git bundle create ../docs/notes main",
            "git format-patch -1 -o ../docs",
            "gzip ~/letters/letter",
            "gunzip -kf ~/docs/notes.gz",
            "gzip -k ~/letters/*",
            "$PWD/bin/cargo new ~/p4",
        ):
            assert (await agent.run(command)).get("error") == "command_denied", command
    person.types("git bundle verify ../b.bundle && gzip -t ~/docs/notes.gz && test -d ~/p3")
    assert person.notes.read_text() == "mine\n"
