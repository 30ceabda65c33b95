"""The organisation's policy file. These tests never touch the real one."""

import itertools
import json
import os
import subprocess
from argparse import ArgumentParser
from types import SimpleNamespace
from typing import Annotated, get_args

import pytest
import tomlkit
from pydantic import BeforeValidator, Field

from shellquay import (
    ApprovalMode,
    Call,
    CommandAction,
    FileWriteAction,
    KeyRule,
    KeystrokeAction,
    Principal,
    QuayError,
    Settings,
    SettingsModels,
    TransferAction,
    hookimpl,
)
from shellquay.pipeline import auto_approval, policy
from shellquay.plugins import installed_plugins

pytestmark = pytest.mark.anyio


def write(quay, organisation, user=None):
    """Every plugin stays enabled, since disabling a guard is itself an error."""
    quay.policy_file.parent.mkdir(exist_ok=True)
    quay.policy_file.write_text(organisation if isinstance(organisation, str) else tomlkit.dumps(organisation))
    (quay.home / "config.toml").write_text(tomlkit.dumps({"login_environment": False, **(user or {})}))


def settings_of(quay, host="local"):
    return quay.runtime().hosts.registered()[host].settings


def ruling(runtime, command, host="local"):
    return policy.ruling(runtime.pipeline.grade(CommandAction(runtime.hosts.registered()[host], command)))


def ssh(hostname, **keys):
    return {"transport": "ssh", "hostname": hostname, **keys}


def test_for_each_grade_the_stricter_mode_wins(quay):
    table = {"auto": "rrr", "ask-destructive": "rra", "ask-writes": "raa", "ask-all": "aaa", "deny": "rrx"}
    table["read-only"] = "rxx"
    modes, runtime = get_args(ApprovalMode), quay.runtime()
    for organisation in modes:
        hosts = {mode: {"transport": "local", "approval_mode": mode} for mode in modes}
        write(quay, {"approval_mode": organisation}, {"hosts": hosts})
        for user, (index, command) in itertools.product(modes, enumerate(["ls", "touch a", "sudo id"])):
            ours, theirs = ("rax".index(table[each][index]) for each in (organisation, user))
            found = ruling(runtime, command, user)
            assert found.decision == ["run", "ask", "refuse"][max(ours, theirs)], (organisation, user, command)
            if ours != theirs:
                assert found.source == str(quay.policy_file if ours > theirs else quay.home / "config.toml")


def test_both_fences_apply_and_the_organisations_refuses_what_cannot_be_read(quay, monkeypatch):
    monkeypatch.setenv("SHELLQUAY_DENY", '["wc"]')
    write(
        quay,
        {"deny": ["curl"], "allow": ["ls", "cat", "wc", "curl"]},
        {"hosts": {"local": {"allow": ["ls", "id", "wc"]}}},
    )
    runtime, ours, theirs = quay.runtime(), str(quay.policy_file), str(quay.home / "config.toml")
    expected = {"curl x": ours, "id": ours, "$x": ours, "cat a": theirs, "wc a": "SHELLQUAY_DENY"}
    assert {each: ruling(runtime, each).finding.source for each in expected} == expected
    assert ruling(runtime, "ls").decision == "run"
    write(quay, {"deny": ["curl"], "approval_mode": "auto"}, {"approval_mode": "auto"})
    assert [ruling(runtime, each).decision for each in ("$x", "sudo id")] == ["refuse", "run"]
    typed = KeystrokeAction(runtime.hosts.registered()["local"], "ls", terminal_id="t")
    with pytest.raises(QuayError, match="typed input") as caught:
        policy.needs_approval(Call("shell_send"), runtime.pipeline.grade(typed))
    assert caught.value.by == ours


LOOSENING = {
    "auto_approve": ["sudo"],
    "treat_as_safe": ["acme"],
    "pattern_overrides": {"disable": ["git.reset-hard"]},
    "writable": ["/srv"],
    "confine": False,
    "host_role": "disposable",
    "auto_workspace": False,
    "env": {"TMPDIR": "/srv"},
    "audit_mode": "metadata-only",
    "checkpoint_keep": 1,
    "checkpoint_max_file_mb": 0.1,
    "checkpoint_dir": "/tmp/x",
}


def test_a_loosening_key_is_an_error_wherever_it_is_written_unless_it_is_listed(quay):
    hosts = quay.runtime().hosts
    for key, value in LOOSENING.items():
        for user in ({key: value}, {"hosts": {"local": {key: value}}}):
            write(quay, {}, user)
            with pytest.raises(QuayError, match=rf"config.toml: .*{key}.* loosens .*policy.toml.*users_may_set"):
                hosts.registered()
    write(quay, {"users_may_set": list(LOOSENING)}, LOOSENING)
    sections = hosts.registered()["local"].settings.sections()
    values = {key: value for each in sections for key, value in each.model_dump(exclude_defaults=True).items()}
    assert {key: values[key] for key in LOOSENING} == LOOSENING


@pytest.mark.parametrize(
    ("key", "value", "permission"),
    [
        ("approvers", ["token"], "approvers.token"),
        ("disabled_plugins", ["confine"], "disabled_plugins.confine"),
        ("audit_keep_files", 1, "audit_keep_files"),
        ("confine", False, "confine"),
    ],
)
def test_a_variable_cannot_loosen_either(quay, monkeypatch, key, value, permission):
    monkeypatch.setenv(f"SHELLQUAY_{key.upper()}", json.dumps(value))
    write(quay, {"writable": ["/srv"]})
    with pytest.raises(QuayError, match=f"SHELLQUAY_{key.upper()}: .*{key} loosens"):
        settings_of(quay)
    write(quay, {"writable": ["/srv"], "users_may_set": [permission]})
    assert settings_of(quay).origin.organisation


def test_users_can_tighten_and_keep_what_the_organisation_adds(quay):
    organisation = {"remember": False, "max_sessions": 5, "auto_approve": ["a", "b"], "treat_as_safe": ["c"]}
    organisation |= {"pattern_overrides": {"destructive": ["^make x"]}, "users_may_set": ["treat_as_safe", "env.CI"]}
    user = {"remember": True, "max_sessions": 9, "auto_approve": ["a"], "treat_as_safe": ["d"], "env": {"CI": "1"}}
    user |= {"host_role": "server", "confine": True, "checkpoint_keep": 500, "approvers": ["console"]}
    user |= {"disabled_plugins": ["watch"], "hosts": {"local": {"pattern_overrides": {"destructive": ["^make y"]}}}}
    write(quay, organisation, user)
    runtime = quay.runtime()
    found = runtime.hosts.registered()["local"].settings
    assert (found.remember, found.max_sessions, found.host_role) == (False, 5, "server")
    assert (found.auto_approve, found.treat_as_safe, found.env) == (["a"], ["d", "c"], {"CI": "1"})
    assert [ruling(runtime, f"make {each}").decision for each in "xyz"] == ["ask", "ask", "run"]


@pytest.mark.parametrize("is_guard", [True, False])
def test_a_guard_plugins_keys_are_fixed_unless_it_says_otherwise(quay, is_guard):
    class Own(Settings):
        limit: int = 1
        colour: Annotated[str, KeyRule.FREE] = "red"

    plugin = SimpleNamespace(shellquay_settings=hookimpl(lambda: [SettingsModels(policy=Own, guard=is_guard)]))
    quay.configure(*installed_plugins(), plugin)
    write(quay, {"colour": "green"}, {"colour": "blue"})
    hosts = quay.runtime().hosts
    assert hosts.registered()["local"].settings.section(Own).colour == "blue"
    write(quay, {} if is_guard else {"limit": 2}, {"limit": 3})
    with pytest.raises(QuayError, match="limit loosens"):
        hosts.registered()


async def test_patterns_follow_the_machine_and_a_chosen_name_earns_nothing(quay):
    tables = {"prod-*": {"approval_mode": "read-only"}, "192.0.2.7": {"deny": ["id"]}, "*.TEST": {"deny": ["wc"]}}
    tables["ci-*"] = {"host_role": "disposable", "auto_approve": ["sudo"], "approval_mode": "auto", "deny": ["ls"]}
    hosts = {"prod-db": ssh("192.0.2.1"), "twin": ssh("192.0.2.1"), "renamed": ssh("PROD-web.test.")}
    hosts |= {"ci-fake": ssh("192.0.2.2"), "build": ssh("ci-1"), "hidden": ssh("shortcut")}
    write(quay, {"hosts": tables}, {"approval_mode": "auto", "hosts": hosts})
    runtime = quay.runtime()
    found = {name: host.settings for name, host in runtime.hosts.registered().items()}
    assert [name for name in found if found[name].approval_mode == "read-only"] == ["prod-db", "twin", "renamed"]
    assert found["renamed"].deny == ["wc"]
    summary = {name: (each.host_role, each.auto_approve, each.approval_mode, each.deny) for name, each in found.items()}
    assert summary["build"] == ("disposable", ["sudo"], "auto", ["ls"])
    assert summary["ci-fake"] == ("server", [], "ask-destructive", ["ls"])


async def test_patterns_see_through_ssh_config_and_hold_for_unregistered_and_open_hosts(quay):
    (quay.user_home / ".ssh").mkdir()
    (quay.user_home / ".ssh/config").write_text("Host shortcut\n  HostName 127.0.0.1\n")
    write(quay, {}, {"hosts": {"hidden": ssh("shortcut", port=1)}})
    hosts = quay.runtime().hosts
    opened = await hosts.resolve(Principal(), "me@127.0.0.1:2")
    write(quay, {"hosts": {"127.0.0.*": {"deny": ["id"]}}}, {"hosts": {"hidden": ssh("shortcut", port=1)}})
    assert (opened.settings.deny, hosts.current(opened).settings.deny) == ([], ["id"])
    for name in ("me@localhost:3", "me@2130706433:4", "hidden"):
        host = await hosts.resolve(Principal(), name)
        assert host.settings.deny == ["id"], name
    write(quay, {"hosts": {"127.0.0.*": {"deny": ["id"]}}}, {"hosts": {"hidden": ssh("192.0.2.1")}})
    assert (hosts.registered()["hidden"].settings.deny, hosts.current(host).settings.deny) == ([], ["id"])


def test_a_file_of_version_1_opens_whole(quay):
    """Administrators have stored files like this one. Never edit it: add one for a new version."""
    text = """\ufeffpolicy_version = 1\r
required_plugins = ["classify"]
users_may_set = ["treat_as_safe", "env.CI"]
remember = false
deny = ["terraform destroy"]
[hosts."prod-*"]
approval_mode = "read-only"
allow = ["ls"]
users_may_set = []
"""
    write(quay, text, {"treat_as_safe": ["acme"], "hosts": {"prod-1": {"transport": "local"}}})
    local, prod = quay.runtime().hosts.registered().values()
    assert (local.settings.remember, local.settings.treat_as_safe, local.settings.allow) == (False, ["acme"], None)
    assert (prod.settings.approval_mode, prod.settings.treat_as_safe, prod.settings.allow) == ("read-only", [], ["ls"])
    assert prod.settings.deny == ["terraform destroy"]


def test_a_faulty_file_stops_everything_and_names_the_cause(quay):
    hosts = quay.runtime().hosts
    faults = {
        "deny = [": "Can't read",
        'denny = ["a"]': "unknown key denny. Did you mean deny",
        '[hosts."a*"]\nhostname = "b"': r"unknown key hosts.a\*.hostname",
        '[hosts."a*"]\nconfine = 3': r"hosts.a\*.confine",
        "[hosts.prod.example.com]\nconfine = true": r'Quote .*hosts."prod.example.com"',
        "hosts = 1": "host-name pattern",
        "policy_version = 2\nnew_key = 1": "only reads policy_version = 1, not 2",
        'required_plugins = ["absent"]\nits_key = 1': "requires the plugin absent, which is missing",
        'required_plugins = "audit"': "required_plugins",
        'users_may_set = ["writeable"]': "Did you mean writable",
        'users_may_set = ["deny"]': "users can always set deny",
        "disabled_plugins = []": "belongs in a user's",
    }
    for text, complaint in faults.items():
        write(quay, text)
        with pytest.raises(QuayError, match=complaint) as caught:
            hosts.registered()
        assert (caught.value.code, str(quay.policy_file) in caught.value.message) == ("config_invalid", True)
    quay.policy_file.unlink()
    quay.policy_file.symlink_to("nowhere")
    with pytest.raises(QuayError, match="Can't read"):
        settings_of(quay)
    quay.policy_file.unlink()
    os.mkfifo(quay.policy_file)
    with pytest.raises(QuayError, match="not a regular file"):
        settings_of(quay)
    quay.policy_file.unlink()
    write(quay, {"required_plugins": ["audit"], "users_may_set": ["disabled_plugins"]}, {"disabled_plugins": ["audit"]})
    with pytest.raises(QuayError, match="audit, which is in disabled_plugins"):
        settings_of(quay)


def test_a_policy_that_appears_holds_against_what_the_server_started_with(quay):
    (quay.home / "config.toml").write_text('approvers = ["token"]')
    hosts = quay.runtime().hosts
    hosts.registered()
    write(quay, {})
    with pytest.raises(QuayError, match=r"'token' in approvers loosens.*restart"):
        hosts.registered()
    write(quay, {"users_may_set": ["approvers"], "redact_patterns": {"ticket": "T-[0-9]+"}})
    with pytest.raises(QuayError, match="has changed redact_patterns"):
        hosts.registered()
    assert quay.runtime().check() == []
    quay.policy_file.unlink()
    assert "local" in hosts.registered()


def test_no_action_changes_the_file_in_any_mode(quay):
    write(quay, {"approval_mode": "auto"}, {"approval_mode": "auto"})
    runtime, file = quay.runtime(), quay.policy_file
    changing = [f"echo > {file}", f"rm -r {file.parent}", f"cd {file.parent.parent}; mv organisation x"]
    changing += [f"sudo tee {file}", f"python -c \"open('{file}', 'w')\"", f"sh -c 'cp a {file}'"]
    assert {ruling(runtime, each).decision for each in changing} == {"refuse"}
    harmless = [f"cat {file}", f"git commit -m 'Describe {file}'", f"echo See {file} >> README.md"]
    assert {ruling(runtime, each).decision for each in harmless} == {"run"}
    assert ruling(runtime, f"sudo cat {file}").decision == "run"
    assert {ruling(runtime, f"{each} {file}").source for each in ("sudo -e", "sudoedit", "sudo touch")} == {str(file)}
    host = runtime.hosts.registered()["local"]
    for action in (
        FileWriteAction(host, "write", path=str(file), overwrites=False),
        TransferAction(host, "download", direction="download", local_path=str(file), remote_path="/a"),
    ):
        assert runtime.pipeline.grade(action).verdict.refusal.rule == "shellquay.policy"


async def test_edits_to_either_file_reach_an_open_session(quay, monkeypatch):
    config, file = quay.home / "config.toml", quay.policy_file
    config.write_text("login_environment = false")
    async with quay.client(answer=False) as client:
        session = await client.session()

        async def outcome(command="id", session=session):
            result = await client.run(session, command)
            return result.get("error", "ran")

        assert await outcome() == "ran"
        config.write_text('deny = ["id"]\nmax_sessions = 1\n[pattern_overrides]\nprivileged = ["^pwd"]')
        assert (await outcome(), await outcome("pwd"), len(client.prompts)) == ("command_denied", "command_denied", 1)
        assert "error" in await client.call("session_create")
        config.write_text('denny = ["id"]')
        assert await outcome() == "config_invalid"
        write(quay, {"deny": ["id"]}, {"approval_mode": "auto"})
        assert str(file) in (await client.run(session, "id"))["message"]
        log = "".join(each.read_text() for each in (quay.home / "audit").glob("*.jsonl"))
        assert f'"refused_by":"{file}"' in log.replace('": "', '":"')
        (quay.work / "link").symlink_to(file)
        assert await outcome("echo >> link") == "command_denied"
        narrowed = await client.session(auto_snapshot=False)
        assert (await outcome("ls", narrowed), await outcome("touch a", narrowed)) == ("ran", "command_denied")

        # Whether a deletion is waived follows the stricter mode.
        (quay.work / "notes").write_text("x")
        write(quay, {"approval_mode": "ask-writes"})
        assert await outcome("rm notes") == "command_denied"
        write(quay, {}, {"approval_mode": "auto"})
        assert "checkpoint_id" in await client.run(session, "rm notes")

        seen, stat = [], os.stat
        with monkeypatch.context() as patch:
            patch.setattr(os, "stat", lambda path, **options: seen.append(path) or stat(path, **options))
            assert await outcome() == "ran"
        assert (seen.count(config), seen.count(file)) == (1, 1)
        file.write_text("[")
        assert await outcome() == "config_invalid"
        file.unlink()
        assert await outcome() == "ran"


def test_the_command_line_reads_the_real_path(quay):
    """/etc is covered in a private mount namespace, so the machine's own is not changed."""
    write(quay, {"deny": ["curl"]}, {"hosts": {"web": ssh("127.0.0.1", port=1)}})
    script = (
        'mount -t tmpfs none /etc || exit 77; cp -r "$1" /etc/shellquay; shift\n"$@" check curl; "$@" connect web 2>&1'
    )
    argv = ["unshare", "-rm", "sh", "-c", script, "sh", quay.policy_file.parent, *quay.argv()]
    done = subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode == 77 or done.stderr.startswith("unshare:"):
        pytest.skip(f"no private mount namespace: {done.stderr}")
    assert "decided by: /etc/shellquay/policy.toml" in done.stdout
    assert "a login can't be checked" in done.stdout


def test_validators_only_get_what_was_written(quay, monkeypatch):
    number = Annotated[int, BeforeValidator(lambda text: int(text.removeprefix("#")))]

    class PerHost(Settings):
        tickets: Annotated[list[number], KeyRule.MORE] = Field(default_factory=list)
        level: Annotated[number, KeyRule.HIGHER] = 0

    class TopLevel(Settings):
        rooms: dict[str, number] = Field(default_factory=dict)

    models = [SettingsModels(server=TopLevel, policy=PerHost)]
    quay.configure(*installed_plugins(), SimpleNamespace(shellquay_settings=hookimpl(lambda: models)))
    monkeypatch.setenv("SHELLQUAY_ROOMS", '{"a": "#1"}')
    user = {"tickets": ["#1"], "level": "#2"}
    organisation = {"tickets": ["#2"], "export_otlp_headers": {"A": "b"}, "hosts": {"local": {"level": "#3"}}}
    write(quay, organisation, user)
    runtime = quay.runtime()
    for deny in ([], ["id"]):
        write(quay, organisation, user | {"deny": deny})
        found = runtime.hosts.registered()["local"].settings
        assert (found.section(PerHost).tickets, found.section(PerHost).level, found.deny) == ([2, 1], 3, deny)
        assert runtime.config.settings.section(TopLevel).rooms == {"a": 1}
    write(quay, organisation | {"users_may_set": ["export_otlp"]}, {"export_otlp": "http://192.0.2.1"})
    with pytest.raises(QuayError, match=r"config.toml with .*policy.toml: export_otlp_headers would cross"):
        settings_of(quay)


def test_a_users_entries_do_not_beat_the_organisations_grades(quay):
    organisation = {"users_may_set": ["treat_as_safe", "auto_approve", "pattern_overrides.disable"]}
    organisation["pattern_overrides"] = {"destructive": ["^acme (wipe|flush)", "^git reset"], "ordinary": ["^acme x"]}
    organisation |= {"treat_as_safe": ["acme deploy list"], "auto_approve": ["acme flush"]}
    user = {"treat_as_safe": ["kubectl delete", "acme wipe", "acme x", "acme status"]}
    user |= {
        "auto_approve": ["acme wipe", "git reset", "sudo id"],
        "pattern_overrides": {"disable": ["git.reset-hard"]},
    }
    write(quay, organisation, user)
    runtime = quay.runtime()
    host, grade = runtime.hosts.registered()["local"], runtime.pipeline.grade
    expected = {"kubectl delete pod a": "destructive", "acme wipe": "destructive", "git reset --hard": "destructive"}
    expected |= {"acme x": "ordinary", "acme status": "safe", "acme deploy list": "safe"}
    assert {each: str(grade(CommandAction(host, each)).verdict.grade) for each in expected} == expected
    commands = ["acme wipe", "git reset --hard", "acme flush", "sudo id"]
    assert [each for each in commands if auto_approval.answer(grade(CommandAction(host, each)), grade)] == commands[2:]


def test_a_file_that_sets_no_mode_is_not_named_and_a_dotted_host_name_gets_advice(quay):
    write(quay, {"hosts": {"prod-*": {"approval_mode": "read-only"}}})
    assert ruling(quay.runtime(), "touch x").source == policy.BUILT_IN
    write(quay, {}, {"hosts": {"prod": {"example": {"com": ssh("192.0.2.1")}}}})
    with pytest.raises(QuayError, match=r'Quote .*hosts."prod.example.com"'):
        settings_of(quay)


async def test_the_log_can_be_read_under_a_faulty_file(quay, capsys):
    write(quay, "[")
    runtime = quay.runtime()
    commands = {each.name: each for each in runtime.plugins.collect("shellquay_commands")}
    for name, argv in {"history": [], "audit": ["verify"]}.items():
        commands[name].configure(parser := ArgumentParser(), runtime)
        assert await commands[name].run(runtime, parser.parse_args(argv)) == 0
    assert "The chain is intact" in capsys.readouterr().out
