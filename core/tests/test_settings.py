import stat
from types import SimpleNamespace

import pytest

from shellquay import QuayError, Settings, SettingsModels, hookimpl

pytestmark = pytest.mark.anyio


def load(quay, text):
    (quay.home / "config.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    runtime = quay.runtime()
    runtime.check()
    return runtime


def test_no_file_is_needed_and_the_folder_is_private(quay):
    quay.home.rmdir()
    assert quay.runtime().config.settings.approval_mode == "ask-destructive"
    assert stat.S_IMODE(quay.home.stat().st_mode) == 0o700


@pytest.mark.parametrize("text", ["max_sessions = 3", "\ufeff# mine\r\nmax_sessions = 3 # few\r\n\r\n"])
def test_files_as_people_save_them(quay, text):
    assert load(quay, text).config.settings.max_sessions == 3


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('aproval_mode = "auto"', "unknown key aproval_mode. Did you mean approval_mode?"),
        ('[hosts.local]\nshel = "sh"', "unknown key hosts.local.shel. Did you mean shell?"),
        ('Approval_Mode = "auto"', "unknown key Approval_Mode"),
        ('audit_mod = "full"', "unknown key audit_mod. Did you mean audit_mode?"),
        ('audit_mode = "some"', "audit_mode: Input should be 'full'"),
        ('[hosts.local]\naudit_mode = "some"', "hosts.local.audit_mode: Input should be 'full'"),
        ('approval_mode = "yes"', "approval_mode: Input should be 'auto'"),
        ("max_sessions = ", "line 1|end of document"),
        ("config_version = 2", "config_version"),
        ("hosts = 3", r"\[hosts.NAME\]"),
        ('[hosts.web]\nlabel = "x"', "hosts.web needs a transport"),
        ('[hosts.web]\ntransport = "SSH"', "Did you mean ssh"),
        ("a = 1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_fault_names_the_file_and_the_cause(quay, text, complaint):
    with pytest.raises(QuayError, match=complaint) as caught:
        load(quay, text)
    assert str(quay.home / "config.toml") in caught.value.message


@pytest.mark.parametrize(
    ("text", "nearest"), [('disabled_plugins = ["locl"]', "local"), ('approvers = ["elicitaton"]', "elicitation")]
)
def test_a_misspelt_name_is_refused(quay, text, nearest):
    with pytest.raises(QuayError, match=f"Did you mean {nearest}"):
        load(quay, text)


def test_variables_override_the_file_and_hosts_override_both(quay, monkeypatch):
    monkeypatch.setenv("SHELLQUAY_APPROVAL_MODE", "ask-all")
    monkeypatch.setenv("SHELLQUAY_DENY", '["curl"]')
    hosts = load(
        quay, 'approval_mode = "auto"\n[hosts.b]\ntransport = "local"\napproval_mode = "deny"\ndeny = ["wget"]'
    ).hosts
    policies = {name: (host.settings.approval_mode, host.settings.deny) for name, host in hosts.registered().items()}
    assert policies == {"local": ("ask-all", ["curl"]), "b": ("deny", ["curl", "wget"])}


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("SHELLQUAY_APROVAL_MODE", "auto", "Did you mean SHELLQUAY_APPROVAL_MODE"),
        ("SHELLQUAY_MAX_SESSIONS", "many", "SHELLQUAY_MAX_SESSIONS: max_sessions"),
        ("shellquay_approval_mode", "auto", "Did you mean SHELLQUAY_APPROVAL_MODE"),
        ("SHELLQUAY_AUDIT_MODE", "some", "SHELLQUAY_AUDIT_MODE: audit_mode"),
        ("SHELLQUAY_DENY", "rm", "Write lists as JSON"),
    ],
)
def test_a_bad_variable_is_named(quay, monkeypatch, name, value, complaint):
    monkeypatch.setenv(name, value)
    with pytest.raises(QuayError, match=complaint):
        load(quay, "")


def test_a_variable_replaces_a_whole_table(quay, monkeypatch):
    monkeypatch.setenv("SHELLQUAY_ENV", '{"From_Variable": "1"}')
    monkeypatch.setenv("SHELLQUAY_MAX_SESSIONS", "")
    settings = load(quay, 'max_sessions = 3\nenv = { From_File = "2" }').config.settings
    assert (settings.env, settings.max_sessions) == ({"From_Variable": "1"}, 3)


def test_a_file_that_cannot_be_read_does_not_count_as_missing(quay):
    (quay.home / "config.toml").mkdir()
    with pytest.raises(QuayError, match="Can't read"):
        quay.runtime()


def test_an_open_host_gets_a_plugins_new_policy_and_keeps_its_connection_keys(quay):
    class Limits(Settings):
        limit: int = 1

    plugin = SimpleNamespace(shellquay_settings=hookimpl(lambda: [SettingsModels(policy=Limits)]))
    quay.configure("ssh", plugin, limit=2, hosts={"web": {"transport": "ssh", "hostname": "old"}})
    hosts = quay.runtime().hosts
    opened = hosts.registered()["web"]
    quay.configure("ssh", plugin, limit=2, hosts={"web": {"transport": "ssh", "hostname": "new", "limit": 30}})
    current = hosts.current(opened)
    assert (opened.settings.section(Limits).limit, current.settings.section(Limits).limit) == (2, 30)
    assert current.address == opened.address != hosts.registered()["web"].address


async def test_host_edits_reach_open_sessions(quay):
    box = {"transport": "local", "label": "A box"}
    quay.configure("local", approval_mode="auto")
    async with quay.client() as client:
        quay.configure("local", approval_mode="auto", hosts={"box": box, "far": {"transport": "ssh", "port": 1}})
        assert [host["host"] for host in (await client.call("list_hosts"))["hosts"]] == ["local", "box", "far"]
        absent = await client.call("exec", host="far", command="true")
        assert (absent["error"], "plugins/ssh" in absent["message"]) == ("transport_not_installed", True)
        session = await client.session(host="box")
        quay.configure("local", approval_mode="auto", hosts={"box": box | {"approval_mode": "read-only"}})
        assert (await client.run(session, "true"))["error"] == "command_denied"
        (quay.home / "config.toml").write_text("[hosts")
        assert (await client.run(session, "true"))["error"] == "config_invalid"
        quay.configure("local", approval_mode="auto")
        assert (await client.run(session, "true"))["error"] == "host_not_found"
        quay.configure("local", approval_mode="auto", hosts={"box": box})
        assert (await client.run(session, "true"))["exit_code"] == 0
