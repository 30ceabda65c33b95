"""`shell_open` with `cwd` or `session_id`."""

import json
import shlex

import pytest

from shellquay_terminal.terminal import Terminal

pytestmark = pytest.mark.anyio

SECRET = "plain words 'nobody' $knows"


async def test_cwd(quay, configure, driver, audit):
    configure()
    folder = quay.user_home / "it's $here"
    folder.mkdir()
    async with quay.client(answer=True) as client:
        for bad in ("absent", "a\0b"):
            assert (await client.call("shell_open", command="pwd", cwd=bad))["message"].startswith("cwd: ")
        assert not client.prompts
        shell = await driver.open(client, "pwd", cwd="~/it's $here", cols=300)
        assert await shell.expect("\n") == f"{folder}\n"
    assert f", in {folder}" in client.prompts[0].splitlines()[1]
    assert {each["cwd"] for each in audit.events} == {str(folder)}


@pytest.mark.parametrize("shell", ["bash", "dash", "zsh"])
async def test_a_session_gives_its_folder_and_exports(quay, configure, driver, audit, program, monkeypatch, shell):
    configure(hosts={"local": {"shell": program(shell)}}, env={"REMOVED": "1", "USUAL": "usual"})
    (quay.work / "a/b").mkdir(parents=True)
    (quay.work / "a/vars").write_text(f"export DB_PASSWORD={shlex.quote(SECRET)} TWO='1\n2' EMPTY=")
    started, start = [], Terminal.start
    monkeypatch.setattr(Terminal, "start", lambda self, argv: started.append(argv) or start(self, argv))
    async with quay.client(answer=True) as client:
        session = await client.session()
        await client.run(session, 'cd a; . ./vars; OWN=1; unset REMOVED; export PATH="/my bin:$PATH"')
        audit.events.clear()
        show = 'echo "${PWD##*/}|${PATH%%:*}|${#DB_PASSWORD}|${#TWO}|${EMPTY-no}|${OWN-no}|${REMOVED-no}|$USUAL|$TERM"'
        for cwd, name in ((None, "a"), ("b", "b")):
            opened = await driver.open(client, f'{show}; echo "$GIT_EDITOR $DB_PASSWORD."', session_id=session, cwd=cwd)
            first, second = (await opened.expect(r"\.\n")).splitlines()
            assert first == f"{name}|/my bin|{len(SECRET)}|3||no|no|usual|xterm-256color"
            assert second.startswith(" [quay-redacted:")
    assert f", in {quay.work}/a/b" in client.prompts[-1]
    assert "DB_PASSWORD, EMPTY, PATH, REMOVED, TWO" in client.prompts[-1]
    assert "nobody" not in json.dumps([started, client.prompts, audit.events])
    assert (audit.events[0]["session_id"], audit.events[0]["cwd"]) == (session, f"{quay.work}/a")


async def test_a_virtualenv_outlasts_start_up_files(quay, configure, driver, program, tmp_path):
    configure(login_environment=False, approval_mode="auto", env={"TMPDIR": str(tmp_path / "tmp")})
    (tmp_path / "tmp").mkdir()
    for name in (".bashrc", ".profile", ".zshrc", ".config/fish/config.fish"):
        (quay.user_home / name).parent.mkdir(parents=True, exist_ok=True)
        (quay.user_home / name).write_text("export PATH=/usr/bin:/bin STARTED=yes; cd /\n")
    # Without this folder, fish starts a long job to fill it.
    (quay.user_home / ".local/share/fish/generated_completions").mkdir(parents=True)
    async with quay.client() as client:
        session = await client.session()
        await client.run(session, "export PATH=/venv/bin:$PATH PS1='(venv) '")
        for command in ("bash", "exec /bin/bash -l", "sh -il", "zsh", "zsh --login", "fish"):
            if command.startswith(("zsh", "fish")):
                program(command.split()[0])
            shell = await driver.open(client, command, session_id=session, cols=400)
            await shell.send("""sh -c 'echo "=${PATH%%:*} $STARTED $PWD $(env | grep -c ^_SHELLQUAY_[KHO])="'""")
            assert f"=/venv/bin yes {quay.work} 0=" in await shell.expect(r"=/.* \d+="), command
            await shell.call("close")
    assert not list((tmp_path / "tmp").glob("tmp.*"))


async def test_a_confined_sessions_daemons_are_not_passed_on(quay, configure, driver):
    configure("confine")
    async with quay.client(answer=True) as client:
        session = await client.session()
        confined = await client.run(session, "export PATH=/venv/bin:$PATH; touch file; echo $PATH")
        if "shellquay_confine" not in confined["stdout"]:
            pytest.skip("commands can't be confined here")
        shell = await driver.open(client, 'echo "$PATH $TMUX_TMPDIR $GRADLE_OPTS."', session_id=session)
        seen = await shell.expect(r"\.\n")
    assert seen == confined["stdout"].replace(confined["stdout"].split(":")[1] + ":", "").strip() + "  .\n"


async def test_a_session_that_does_not_fit_is_refused(quay, configure):
    configure(approval_mode="auto")
    async with quay.client() as client:
        for arguments, error in (
            ({"session_id": await client.session(deny=["helm"])}, "command_denied"),
            ({"session_id": await client.session(allow=["touch"])}, "command_denied"),
            ({"session_id": await client.session(), "host": "other"}, "invalid_arguments"),
            ({"session_id": "ses_absent"}, "session_not_found"),
        ):
            assert (await client.call("shell_open", command="touch ran", **arguments))["error"] == error
    assert not (quay.work / "ran").exists()
