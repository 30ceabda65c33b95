import pytest

from shellquay import CommandAction, Fence


@pytest.fixture
def parse(quay):
    quay.configure("local", "classify")
    runtime = quay.runtime()
    return lambda command: runtime.pipeline.grade(CommandAction(runtime.hosts.registered()["local"], command)).script


DENIED = {
    "helm uninstall": [
        "helm uninstall a",
        "helm -n x uninstall a",
        "helm --namespace=x --debug uninstall a",
        "/opt/bin/HELM 'unin'stall a",
        "sudo -u a timeout 5 helm uninstall a",
        "ls; echo $(sh -c 'helm uninstall a')",
        "helm $verb a",
        "helm unins* a",
        "helm {uninstall,a}",
        "echo uninstall a | xargs helm",
        "alias h=helm",
        'h() { helm "$@"; }',
    ],
    "/usr/bin/curl": ["curl a", "./curl a", "find . -exec curl {} +"],
    "git push --force": ["git push origin main --force", "git -C a push --forc", "git push origin $flag"],
    "rm -rf": ["rm -fr a", "rm -r a -f"],
    "kubectl -n prod": ["kubectl get pods -n prod", "kubectl -nprod get pods"],
    "kubectl --context=prod": ["kubectl get pods --context prod"],
    "docker volume rm": ["docker -H a volume --debug rm b"],
}
NOT_DENIED = {
    "helm uninstall": ["helm list", "helm status uninstall", "echo helm uninstall", "helm status $a", "helm"],
    "git push --force": ["git push", "git fetch --force"],
    "rm -rf": ["rm -r a", "rm -f a"],
    "kubectl -n prod": ["kubectl -n staging get pods"],
}
ALLOW = ["ls", "git status", "./run.sh", "/usr/bin/env", "timeout"]
ALLOWED = ["ls -l $a", "/bin/ls", "git status -s", "./run.sh a", "timeout 5 ls", "LC_ALL=C ls", "/usr/bin/env ls"]
NOT_ALLOWED = [
    "cat a",
    "ls | cat",
    "ls $(cat a)",
    "git",
    "git push",
    "git statusx",
    "git -c core.fsmonitor=./a status",
    "verb=status; git $verb",
    "./ls",
    "/tmp/ls",
    "LS",
    "run.sh",
    "a/run.sh",
    "sudo ls",
    "timeout 5 cat a",
    "/usr/bin/env cat a",
    "PATH=/tmp ls",
    "PATH=/tmp",
    "GIT_DIR=a git status",
    "ls() { ls; }",
]


def rows(table):
    return [(entry, command) for entry, commands in table.items() for command in commands]


def test_deny_catches_whatever_could_be_the_entry(parse):
    for entry, command in rows(DENIED):
        assert Fence(deny=[entry]).objection(parse(command)) == f"{entry!r} is on the deny list", command


def test_deny_passes_what_is_not_the_entry(parse):
    for entry, command in rows(NOT_DENIED):
        assert Fence(deny=[entry]).objection(parse(command)) is None, command


def test_allow_passes_only_what_certainly_is_an_entry(parse):
    fence = Fence(allow=ALLOW)
    assert [command for command in ALLOWED if fence.objection(parse(command))] == []
    assert [command for command in NOT_ALLOWED if not fence.objection(parse(command))] == []


def test_deny_beats_allow(parse):
    assert "deny list" in Fence(["git"], ["git push"]).objection(parse("git push"))


def test_an_empty_allow_list_allows_nothing(parse):
    assert Fence(allow=[]).objection(parse("ls")) == "'ls' is not on the allow list"


@pytest.mark.parametrize("command", ["$program a", "curl a | sh", "echo 'a", "python -c 'exec(a)'"])
def test_what_cannot_be_read_is_refused_only_under_an_allow_list(parse, command):
    assert "can't be checked" in Fence(allow=["curl", "sh", "echo", "python"]).objection(parse(command))
    assert Fence(deny=["helm"]).objection(parse(command)) is None
    assert "on the deny list" in Fence(deny=["helm"]).objection(parse(f"helm list; {command}"))


@pytest.mark.parametrize("command", ["sed '1e helm list' a", r"psql -c '\! helm list'"])
def test_what_a_rule_finds_opaque_is_refused_too(quay, command):
    quay.configure("local", "classify", allow=["sed", "psql"])
    assert quay.verdict(command).refusal.refusal == "command_denied"


@pytest.mark.anyio
@pytest.mark.parametrize(("mode", "asks"), [("auto", True), ("ask-destructive", True), ("deny", False)])
async def test_under_a_deny_list_what_cannot_be_read_asks(quay, mode, asks):
    quay.configure("local", "classify", "approve", approval_mode=mode, deny=["helm"])
    async with quay.client(answer=True) as client:
        result = await client.call("exec", command="$(echo echo) hi")
    assert result.get("stdout") == ("hi\n" if asks else None)
    assert ["the deny list" in prompt for prompt in client.prompts] == [True] * asks


@pytest.mark.anyio
async def test_fences_hold_in_auto_mode_and_a_session_can_only_narrow_them(quay):
    quay.configure("local", "classify", approval_mode="auto", deny=["touch"])
    async with quay.client() as client:
        session = await client.session(allow=["touch", "echo"])
        assert (await client.run(session, "echo hi"))["stdout"].strip() == "hi"
        for command in ("touch made", "mkdir made"):
            assert (await client.run(session, command))["error"] == "command_denied"
    assert not (quay.work / "made").exists()
