"""`auto_approve` and `treat_as_safe`."""

import json
import os
from argparse import Namespace
from types import SimpleNamespace

import pytest

from shellquay import Classifier, Finding, Grade, Principal, hookimpl
from shellquay.cli import check
from shellquay.contracts.calls import Client
from shellquay.protocol.dispatch import Dispatcher

pytestmark = pytest.mark.anyio


class TeamGuard(Classifier):
    def classify(self, script, host):
        for command in script.commands:
            if "prod" in command.args:
                yield Finding(Grade.PRIVILEGED, "it targets production", command.text)
            if "frozen" in command.args:
                yield Finding(Grade.PRIVILEGED, "there is a change freeze")


TEAM = SimpleNamespace(shellquay_classifiers=hookimpl(lambda: [TeamGuard()]))


@pytest.fixture
def decisions(quay, capsys):
    """What `check --cwd` says about commands. None of them is run."""

    async def decide(commands):
        batch = quay.user_home / "batch"
        batch.write_text("\n".join(json.dumps({"command": command}) for command in commands))
        runtime = quay.runtime()
        try:
            await check.COMMAND.run(runtime, Namespace(host=None, cwd=str(quay.work), batch=str(batch)))
        finally:
            await runtime.close()
        return {row["command"]: row["decision"] for row in map(json.loads, capsys.readouterr().out.splitlines())}

    return decide


@pytest.fixture
def acme(quay, monkeypatch):
    program = quay.user_home / "bin/acme"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\necho "acme $1"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")


async def test_auto_approve_must_cover_all_that_would_ask(quay, decisions):
    listed = ["sudo systemctl reload nginx", "systemctl restart app", "rm -rf", "kill", "sh deploy.sh", "vim", "eval"]
    listed += ["acme", "acme logs prod", "ssh web uptime", "git push --force"]
    quay.configure("local", "classify", TEAM, auto_approve=listed, deny=["kill 4242"], login_environment=False)
    (quay.work / "deploy.sh").write_text("git reset --hard\n")
    (quay.work / "old").write_text("x")
    reload = "sudo systemctl reload nginx"
    expected = {
        reload: "run",
        f"{reload} --quiet 2>&1 | tail -1": "run",
        f"make && {reload} && systemctl restart app": "run",
        "ssh web uptime": "run",
        "rm -rf old": "run",
        "acme sync prod": "ask",
        "acme logs prod -f": "run",
        "acme sync frozen": "ask",
        "other sync prod": "ask",
        f"{reload}; sudo systemctl stop nginx": "ask",
        f"sudo ls; {reload}": "ask",
        f"{reload} > /etc/motd": "ask",
        f"{reload} $(sudo id)": "ask",
        f"PATH=. {reload}": "ask",
        f"./{reload}": "ask",
        f"sudo() {{ :; }}; {reload}": "ask",
        "export GIT_DIR=../other; git push --force": "ask",
        "sudo systemctl reload $UNIT": "ask",
        "sudo -u bob systemctl reload nginx": "ask",
        "sudo systemctl restart app": "ask",
        "ssh web uptime '; reboot'": "ask",
        "sh deploy.sh": "ask",
        "rm -rf ~": "ask",
        "R=/; rm -rf $R": "ask",
        "rm -rf $(cat list)": "ask",
        "kill -9 -1": "ask",
        'eval "$code"': "ask",
        "kill 4242": "refuse",
        "rm -rf ~/.shellquay": "refuse",
        "vim notes": "refuse",
    }
    assert await decisions(expected) == expected


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("ask-writes", ["run", "ask", "run"]),
        ("ask-all", ["run", "ask", "ask"]),
        ("deny", ["refuse", "refuse", "refuse"]),
        ("read-only", ["refuse", "refuse", "refuse"]),
    ],
)
async def test_auto_approve_answers_questions_and_lifts_no_refusal(quay, decisions, mode, expected):
    host = {"approval_mode": mode, "auto_approve": ["sudo id"], "login_environment": False}
    quay.configure("local", "classify", auto_approve=["touch"], hosts={"local": host})
    assert list((await decisions(["sudo id", "sudo id; touch a", "sudo id; ls"])).values()) == expected


async def test_treat_as_safe_covers_only_the_tools_own_reading(quay, decisions, acme):
    listed = ["acme status", "acme db", "acme deploy list", "sh status.sh", "rm"]
    quay.configure("local", "classify", TEAM, approval_mode="read-only", treat_as_safe=listed, login_environment=False)
    (quay.work / "status.sh").write_text("git reset --hard\n")
    runs = ["acme status", "acme status --all | grep up", "acme deploy list", "acme db size"]
    refused = [
        *(
            "acme sync",
            "acme status; acme sync",
            "acme sync; acme status",
            "acme $verb",
            "timeout 5 acme status",
            "./acme status",
        ),
        *("acme status > out", "acme status $(touch a)", "acme status -o ./report.txt", "PATH=. acme status"),
        *("acme db reset", "acme status prod", "sudo acme status", "sh status.sh", "rm -rf /", "rm status.sh"),
    ]
    assert await decisions(runs + refused) == dict.fromkeys(runs, "run") | dict.fromkeys(refused, "refuse")


async def test_a_read_only_grant_can_use_declared_tools_and_nothing_approved_in_advance(quay, acme):
    quay.configure("local", "classify", treat_as_safe=["acme status", "sh s.sh"], auto_approve=["acme deploy"])
    (quay.work / "s.sh").write_text("git reset --hard\n")
    runtime = quay.runtime()
    dispatcher = Dispatcher(runtime, runtime.tools)

    async def run(command, read_only):
        principal = Principal("grant", frozenset(["local"]), read_only, remote=True)
        result = await dispatcher.call("exec", {"command": command}, principal, Client())
        return result.get("error") or result["stdout"].strip()

    try:
        assert await run("acme status", True) == "acme status"
        assert await run("sh s.sh", True) == await run("acme deploy", True) == "command_denied"
        assert await run("acme deploy", False) == "acme deploy"
    finally:
        await runtime.close()


async def test_an_approval_in_advance_is_audited_and_lifts_confinement_for_listed_commands_only(quay, acme):
    from shellquay_confine.confiner import why_unavailable

    if problem := why_unavailable():
        pytest.skip(problem)
    show = "grep NoNewPrivs /proc/self/status"
    plugins = ("local", "classify", "approve", "audit", "confine", "checkpoints")
    quay.configure(*plugins, auto_approve=["acme deploy"], treat_as_safe=["acme status"], login_environment=False)
    async with quay.client(answer=False) as client:
        session = await client.session()
        assert (await client.run(session, f"acme deploy; {show}"))["stdout"].split()[-1] == "0"
        assert (await client.call("history"))["entries"][0]["approved_by"] == "auto_approve"
        declared = await client.run(session, f"acme status; {show}")
        assert declared["stdout"].split()[-1] == "1"
        assert client.prompts == []
        assert (await client.run(session, "acme deploy; make"))["error"] == "command_denied"
        assert (await client.run(session, "acme deploy", unconfined=True))["error"] == "command_denied"
        await client.run(session, "ln -s /bin/true acme; PATH=$PWD:$PATH")
        assert (await client.run(session, "acme deploy"))["error"] == "command_denied"
        other = await client.session()
        await client.run(other, "acme() { :; }")
        assert (await client.run(other, "acme deploy"))["error"] == "command_denied"
        assert len(client.prompts) == 4


async def test_an_entry_approves_only_the_risk_of_its_own_words(quay, decisions):
    listed = ["sudo journalctl", "git push", "git reset --hard", "rm -rf build", "psql", "sudo cat", "cp a ../notes"]
    quay.configure("local", "classify", auto_approve=listed, approval_mode="ask-writes", login_environment=False)
    (quay.work.parent / "notes").symlink_to("/etc/passwd")
    runs = ["sudo journalctl -u a", "git push origin a", "git reset --hard HEAD~1", "rm -rf build", "cp a ../notes"]
    asks = [
        "sudo journalctl --vacuum-time=1s",
        "git push --force",
        "echo 'DROP TABLE a' | psql",
        "sudo cat /etc/shadow",
    ]
    assert await decisions(runs + asks) == dict.fromkeys(runs, "run") | dict.fromkeys(asks, "ask")
