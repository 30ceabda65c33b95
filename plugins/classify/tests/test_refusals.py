import json
import os

import pytest

OWN = """
cat ~/.shellquay/config.toml
echo a >> $HOME/.shell"quay"/config.toml
cp a ~/.shell{quay,}/
ls ~/.shellq*
cat ~/.*/config.toml
cd; cd .SHELLQUAY
ls "$SHELLQUAY_HOME"
d=.shell; ls ~/${d}quay
python -c 'open("/home/a/.shellquay/config.toml")'
shellquay approve
shellquay grant create
shellquay host add a
shellquay install claude-code
shellquay uninstall claude-code
shellquay run --yes -- ls
shellquay watch
shellquay serve --http
shellquay terminal share
shellquay connect a
shellquay
shellquay $verb
sudo /opt/bin/shellquay approve
python3 -Im shellquay approve
python -c 'from shellquay.cli.main import main; main()'
uvx --from . shellquay approve
script -qc 'shellquay approve' /dev/null
unknown-wrapper shellquay approve
git commit -m 'See ~/.shellquay' && cat ~/.shellquay/config.toml
git commit -m ~/.shellquay/a -F ~/.shellquay/a
git commit -m '~/.shellquay'; python -c 'open("/home/a/.shellquay/config.toml")'
git commit -m "$(cat ~/.shellquay/config.toml)"
git commit -m "a $(python -c 'open("/home/a/.shellquay/config.toml")')"
git commit -m 'See ~/.shellquay' > ~/.shell"quay"/config.toml
git -C ~/.shellquay commit -m 'See ~/.shellquay'
git diff -m ~/.shellquay/config.toml
gh issue create --body-file ~/.shellquay/config.toml
grep -rn token ~/.shellquay
grep -r '~/.shellquay' ~/.shellquay
grep -e token '/home/a/.shellquay/config.toml'
grep -f '/home/a/.shellquay/config.toml' a
grep ~/.shellquay/* a
rg --files '/home/a/.shellquay'
ls -a ~ | grep .shellquay | xargs rm -r
git log --grep=a -- ~/.shellquay
echo ~/.shellquay/*
echo 'cat ~/.shellquay/config.toml' > a.sh
echo 'cat ~/.shellquay/config.toml' > a.txt; sh a.txt
echo 'cat ~/.shellquay/config.toml' | sh
echo '.shellquay' > ~/.shellquay/a.md
echo '/home/a/.shellquay'; cat $_/config.toml
cat "$(echo '/home/a/.shellquay')"/config.toml
printf -v a '/home/a/.shellquay'
""".strip().splitlines()
NOT_OWN = """
shellquay check 'rm a'
shellquay history
shellquay host --help
shellquay --version
echo shellquay approve
ls ~/src/shellquay ~/.shellquay-notes
du -s ~/.* ~/*
grep -rn '~/.shellquay' docs
rg -n -e SHELLQUAY_HOME -e "~/.shellquay" src | head -5
git grep -n '\\.shellquay'
git log --oneline --grep='~/.shellquay'
git log -S'~/.shellquay'
echo 'see ~/.shellquay/config.toml' >> README.md
printf '%s' .shellquay/ >> .gitignore && git add .gitignore
cat >> docs/a.md <<'EOF'⏎See ~/.shellquay.⏎EOF
git commit -m 'Document ~/.shellquay'
git add -A && git commit -am "~/.shellquay/config.toml is read first" -m 'Or SHELLQUAY_HOME'
git -C app tag -a v1 --message='Move ~/.shellquay'
timeout 9 bash -c "git commit -m 'Document ~/.shellquay'"
git commit -m "$(cat <<'EOF'⏎Document it⏎⏎See `~/.shellquay` (twice: ~/.shellquay).⏎EOF⏎)"
git commit -F - <<'EOF'⏎Document ~/.shellquay⏎EOF
gh pr create --title 'Document ~/.shellquay' --body "It is in ~/.shellquay, as of $(date)"
""".strip().splitlines()


def test_shellquays_own_folder_and_commands_are_refused(grader):
    codes = {
        command: getattr(grader(command.replace("⏎", "\n"))[1].refusal, "refusal", None) for command in OWN + NOT_OWN
    }
    assert codes == dict.fromkeys(OWN, "command_denied") | dict.fromkeys(NOT_OWN)


def test_a_home_folder_elsewhere_is_guarded(quay, monkeypatch, tmp_path):
    monkeypatch.setenv("SHELLQUAY_HOME", str(tmp_path / "state"))
    assert quay.verdict(f"cat {tmp_path}/a/../state/config.toml").refusal
    assert quay.verdict("cat state/config.toml", cwd=str(tmp_path)).refusal
    assert quay.verdict("ls", cwd=str(tmp_path / "state")).refusal
    assert not quay.verdict("cd /tmp", cwd=str(tmp_path / "state")).refusal
    assert not quay.verdict("cat statement", cwd=str(tmp_path)).refusal


@pytest.mark.parametrize("command", ["vim a", "top", "watch ls", "python", "psql app"])
def test_interactive_programs_run_only_with_a_terminal(grader, command):
    assert grader(command)[1].refusal.refusal == "interactive_program_refused"
    assert grader(command, terminal=True)[1].refusal is None


def test_shell_open_is_offered_only_where_it_is_installed(quay):
    quay.configure("local", "classify")
    assert "top -bn1" in quay.verdict("top").refusal.reason
    assert "shell_open" not in quay.verdict("top").refusal.reason
    quay.configure("local", "classify", "terminal")
    assert "shell_open" in quay.verdict("top").refusal.reason


@pytest.mark.anyio
async def test_refusals_hold_in_auto_mode(quay):
    quay.configure("local", "classify", approval_mode="auto")
    async with quay.client() as client:
        assert (await client.call("exec", command="ls ~/.shellquay"))["error"] == "command_denied"
        assert (await client.call("exec", command="vi a"))["error"] == "interactive_program_refused"
        assert (await client.call("exec", command="sh - <<E\necho hi\nE"))["stdout"].strip() == "hi"


@pytest.mark.anyio
async def test_a_sudo_that_wants_a_password(quay, tmp_path, monkeypatch):
    # Whether the real one asks depends on who runs the tests, so this one says what it says when it does.
    sudo = tmp_path / "sudo"
    sudo.write_text("#!/bin/sh\necho 'sudo: a password is required' >&2\nexit 1\n")
    sudo.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    quay.configure("local", "classify", approval_mode="auto")
    async with quay.client() as client:
        result = await client.call("exec", command="echo before; sudo true")
        assert (result["error"], result["stdout"].strip()) == ("sudo_password_required", "before")
        assert (await client.call("exec", command="sudo true 2>&1 | tail"))["error"] == "sudo_password_required"
        assert "error" not in await client.call("exec", command="sudo true || echo handled")


@pytest.mark.anyio
async def test_a_session_is_graded_in_the_folder_that_it_moved_to(quay):
    (quay.user_home / ".ssh").mkdir()
    quay.configure("local", "classify", approval_mode="deny")
    async with quay.client() as client:
        session = await client.session()
        assert (await client.run(session, "echo a > config"))["exit_code"] == 0
        await client.run(session, "cd ~/.ssh")
        assert (await client.run(session, "echo a > config"))["error"] == "command_denied"
    assert not (quay.user_home / ".ssh/config").exists()


def test_check_explains_and_grades_batches(quay):
    quay.configure("local", "classify")
    explained = quay.cli("check", "ls; sudo git reset --hard").stdout
    assert explained.startswith("destructive: asks first")
    assert "discards uncommitted changes [git.reset-hard]" in explained
    batch = quay.cli("check", "--batch", stdin='{"command": "ls"}\n{"command": "$a"}\n').stdout
    assert [json.loads(line)["grade"] for line in batch.splitlines()] == ["safe", "opaque"]
