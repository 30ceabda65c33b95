"""The login environment, `env` and `encoding`."""

import os
import shutil
import sys
import uuid

import pytest

from shellquay.sessions import environment
from shellquay.testing import eventually, process_alive, untagged
from shellquay_local import environment as inherited
from support.sshd import sshd, why_unavailable

pytestmark = pytest.mark.anyio

EXPORTS = 'echo welcome; echo run >>"$HOME/runs"; export PATH="$HOME/tools:$PATH" JAVA_HOME="/opt/a b" PAGER=less'
START_UP_FILES = {
    "bash": {".bash_profile": ". ~/.bashrc", ".bashrc": f"case $- in *i*) {EXPORTS};; esac"},
    "dash": {".profile": EXPORTS},
    "zsh": {".zshrc": EXPORTS},
    "fish": {".config/fish/config.fish": f"status is-interactive; and begin; {EXPORTS}; end"},
    "tcsh": {".login": 'echo run >>~/runs\nsetenv PATH "${HOME}/tools:${PATH}"\nsetenv JAVA_HOME "/opt/a b"'},
}
SHOW = 'echo "${PATH%%:*} $JAVA_HOME $PAGER"'


def write(home, files):
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text + "\n")


@pytest.fixture
def login(quay, monkeypatch):
    """Gives the user a login shell with these start-up files, and the server a desktop's bare PATH."""

    def login(files, shell="bash", **settings):
        monkeypatch.setenv("SHELL", shutil.which(shell) or pytest.skip(f"needs {shell}"))
        monkeypatch.setenv("PATH", "/usr/bin:/bin")
        monkeypatch.delenv("JAVA_HOME", raising=False)
        write(quay.user_home, files)
        quay.configure("local", "redact", approval_mode="auto", **settings)

    return login


@pytest.mark.parametrize("shell", START_UP_FILES)
async def test_commands_get_the_variables_of_one_login(quay, login, shell):
    login(START_UP_FILES[shell], shell)
    async with quay.client() as client:
        session = await client.session()
        await client.run(session, "exit")
        for result in (await client.call("exec", command=SHOW), await client.run(session, SHOW)):
            assert (result["stdout"], result["stderr"]) == (f"{quay.user_home}/tools /opt/a b cat\n", "")
    assert (quay.user_home / "runs").read_text() == "run\n"


@pytest.mark.skipif(bool(why_unavailable()), reason=str(why_unavailable()))
@pytest.mark.parametrize("shell", ["bash", "fish"])
async def test_so_do_commands_and_terminals_over_ssh(quay, shell):
    with sshd(shell=shell) as server:
        write(server.home, START_UP_FILES[shell])
        quay.configure("ssh", "terminal", approval_mode="auto", hosts={"web": server.host(env={"OWN": "a\nb"})})
        async with quay.client() as client:
            assert (await client.call("exec", host="web", command=SHOW))[
                "stdout"
            ] == f"{server.home}/tools /opt/a b cat\n"
            opened = await client.call("shell_open", host="web", command='echo "$JAVA_HOME" $OWN; sleep 9')
            assert (await client.call("shell_wait", **opened, pattern="/opt/a b a b"))["matched"]
        assert (server.home / "runs").read_text() == "run\n"


async def test_what_the_server_was_given_stays_in_force(quay, login, monkeypatch):
    login({".bash_profile": 'export PATH="$HOME/shims:$PATH" KUBECONFIG=prod PYTHONPATH="more:$PYTHONPATH" LANG=C'})
    given = {"PATH": "/work/env/bin:/usr/bin:/bin", "KUBECONFIG": "staging", "PYTHONPATH": "lib", "LANG": "C.UTF-8"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    async with quay.client() as client:
        path, *others = (await client.call("exec", command='echo "$PATH" $KUBECONFIG $PYTHONPATH $LANG'))[
            "stdout"
        ].split()
    assert path.split(":")[:2] == ["/work/env/bin", f"{quay.user_home}/shims"]
    assert others == ["staging", "more:lib", "C"]


@pytest.mark.parametrize("profile", ["echo $$ >pid; sleep 100", "echo $$ >pid; yes", "echo $$ >pid; exit 1"])
async def test_a_login_that_fails_is_done_without_and_named_once(quay, login, monkeypatch, profile):
    monkeypatch.setattr(environment, "LOGIN_WITHIN_SEC", 1)
    login({".bash_profile": profile})
    async with quay.client() as client:
        first, second = [await client.call("exec", command="echo ok") for _ in range(2)]
    assert (first["stdout"], "login environment" in first["hint"], "hint" in second) == ("ok\n", True, False)
    await eventually(lambda: not process_alive((quay.work / "pid").read_text()))


async def test_a_start_up_file_may_replace_the_shell_and_leaves_no_background_process(quay, login):
    login({".bash_profile": "sleep 100 & echo $! >pid; export SEEN=1; exec sh"})
    async with quay.client() as client:
        result = await client.call("exec", command="echo $SEEN")
    assert (result["stdout"], result["exit_code"], "hint" in result) == ("1\n", 0, False)
    await eventually(lambda: not process_alive((quay.work / "pid").read_text()))


async def test_its_secrets_are_masked_and_it_can_be_switched_off(quay, login):
    login(
        {".bash_profile": "export DEPLOY_TOKEN=k3Jd8Wq0Zp5Lx"},
        hosts={"plain": {"transport": "local", "login_environment": False}},
    )
    async with quay.client() as client:
        shown = [
            (await client.call("exec", host=host, command="echo $DEPLOY_TOKEN"))["stdout"]
            for host in ("local", "plain")
        ]
    assert untagged(shown) == ["[quay-redacted:known-value]\n", "\n"]


async def test_env_is_literal_and_a_hosts_adds_to_the_top_level(quay, login):
    odd = 'it\'s $(touch ran) "a"\nb'
    login(
        {".bash_profile": "export A=login"},
        env={"A": "top", "B": "top"},
        hosts={"local": {"env": {"B": odd, "PAGER": "more"}}},
    )
    async with quay.client() as client:
        assert (await client.call("exec", command="printenv A B PAGER; ls"))["stdout"] == f"top\n{odd}\nmore\n"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("env", {"A;B": "1"}),
        ("env", {"A": 1}),
        ("encoding", "utf-16"),
        ("encoding", "x"),
        ("encoding", "base64"),
        ("encoding", "utf-7"),
    ],
)
def test_bad_values_are_named(quay, key, value):
    quay.configure("local", **{key: value})
    done = quay.cli("run", "true")
    assert (done.returncode, f": {key}" in done.stderr, "Traceback" in done.stderr) == (1, True, False)


async def test_a_host_in_another_encoding(quay, login):
    login({}, encoding="latin-1", env={"DB_PASSWORD": "geheim-größe-9X"})
    os.mkdir(b"caf\xe9")
    async with quay.client() as client:
        session = await client.session(cwd="café")
        result = await client.run(session, 'printf größe >f; cat f; echo " $DB_PASSWORD"')
        refused = await client.run(session, "echo €")
    assert (untagged(result["stdout"]), result["cwd"]) == ("größe [quay-redacted:known-value]\n", f"{quay.work}/café")
    assert (quay.work / os.fsdecode(b"caf\xe9") / "f").read_bytes() == b"gr\xf6\xdfe"
    assert (refused["error"], "iso8859-1" in refused["message"]) == ("invalid_arguments", True)


async def test_a_terminal_in_another_encoding(quay):
    quay.configure("local", "terminal", approval_mode="auto", encoding="latin-1")
    async with quay.client() as client:
        opened = await client.call("shell_open", command="echo größe; head -n 1 >typed; echo taken; sleep 9")
        assert (await client.call("shell_wait", **opened, pattern="größe"))["matched"]
        await client.call("shell_send", **opened, text="é", enter=True, operation_id=str(uuid.uuid4()))
        await client.call("shell_wait", **opened, pattern="taken")
    assert (quay.work / "typed").read_bytes() == b"\xe9\n"


async def test_a_character_that_a_shell_could_take_for_syntax_is_refused(quay, login):
    login({}, encoding="shift_jis")
    async with quay.client() as client:
        assert (await client.call("exec", command="echo 日本"))["stdout"] == "日本\n"
        assert (await client.call("exec", command='echo "表"'))["error"] == "invalid_arguments"


@pytest.mark.parametrize(
    ("prefix", "mark", "kept"),
    [
        ("uv/archive-v0/x", "uv/CACHEDIR.TAG", False),
        ("tools/quay", "tools/quay/uv-receipt.toml", False),
        ("project/.venv", "project/.venv/CACHEDIR.TAG", True),
    ],
)
def test_only_the_environment_that_uv_made_for_us_leaves_the_path(tmp_path, monkeypatch, prefix, mark, kept):
    (tmp_path / prefix / "bin").mkdir(parents=True)
    (tmp_path / mark).touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path / prefix))
    monkeypatch.setattr(inherited, "_own_tool_folder", inherited._own_tool_folder.__wrapped__)
    monkeypatch.setenv("PATH", f"{tmp_path / prefix}/bin:/usr/bin")
    assert (prefix in inherited.child_environment()["PATH"]) == kept
