"""`shellquay grant`, and what it stores."""

import hashlib
import json
import re
import time
from datetime import datetime

import pytest

from shellquay_grants.store import GrantStore

LOCAL = ("--host", "local", "--label", "a label")


@pytest.fixture(autouse=True)
def _plugins(quay):
    quay.configure("local", "audit", "grants")


def create(quay, *options):
    return json.loads(quay.cli("grant", "create", "--json", *LOCAL, *options).stdout)


def test_a_grant_is_created_listed_and_revoked(quay):
    started = time.time()
    observe, control = create(quay), create(quay, "--preset", "control")
    for grant, seconds in ((observe, 3600), (control, 900)):
        assert grant.keys() == {"grant_id", "token", "mcp_url", "expires_at"}
        assert re.fullmatch(r"sqg_[\w-]{43}", grant["token"])
        assert started - 1 <= datetime.fromisoformat(grant["expires_at"]).timestamp() - seconds <= time.time()
    file = quay.home / "grants" / f"{observe['grant_id']}.json"
    assert file.stat().st_mode & 0o777 == 0o600
    assert json.loads(file.read_text())["token_sha256"] == hashlib.sha256(observe["token"].encode()).hexdigest()
    assert not any(observe["token"].encode() in path.read_bytes() for path in quay.home.rglob("*") if path.is_file())

    listed = json.loads(quay.cli("grant", "list", "--json").stdout)
    assert [(each["preset"], each["hosts"], each["label"]) for each in listed] == [
        (preset, ["local"], "a label") for preset in ("control", "observe")
    ]
    assert quay.cli("grant", "revoke", control["grant_id"]).returncode == 0
    assert quay.cli("grant", "revoke", control["grant_id"]).returncode == 1
    assert json.loads(quay.cli("grant", "revoke-all", "--json").stdout) == {"revoked": [observe["grant_id"]]}
    history = quay.cli("history", "--json").stdout
    assert f"create {control['grant_id']} (a label)" in history
    assert f"revoke {control['grant_id']}" in history


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ([*LOCAL, "--ttl", "43201"], 2, "43200"),
        ([*LOCAL, "--preset", "control", "--ttl", "3601"], 2, "3600"),
        ([*LOCAL, "--ttl", "0"], 2, "--ttl"),
        ([*LOCAL, "--keys"], 2, "--keys"),
        ([*LOCAL, "--label", "x" * 81], 2, "80"),
        ([*LOCAL, "--label", "a\x1b[2J\u202e"], 2, "control characters"),
        ([*LOCAL, "--host", "web"], 1, "web"),
        (["--terminal", "term_0", "--label", "x"], 1, "terminal list"),
    ],
)
def test_refusals(quay, options, status, cause):
    done = quay.cli("grant", "create", *options)
    assert (done.returncode, done.stdout) == (status, "")
    assert cause in done.stderr
    assert not list(quay.home.glob("grants/*"))


def test_only_version_1_grant_files_are_accepted(quay):
    stored = {
        "version": 1,
        "id": "grant_a",
        "offer_id": "hosts",
        "label": "old",
        "preset": "observe",
        "keys": False,
        "hosts": ["local"],
        "expires_at": time.time() + 60,
        "token_sha256": hashlib.sha256(b"bearer").hexdigest(),
    }
    store = GrantStore(quay.home)
    store.folder.mkdir()
    (store.folder / "grant_a.json").write_text(json.dumps(stored))
    (store.folder / "grant_b.json").write_text(json.dumps(stored | {"id": "grant_b", "version": 2}))
    (store.folder / "grant_c.json").write_text("{")
    (store.folder / "grant_d.json").write_text(json.dumps(stored | {"id": "grant_d", "expires_at": 1}))
    assert [grant.id for grant in store.live("hosts")] == ["grant_a"]
    assert store.by_token("hosts", "bearer").hosts == {"local"}
    assert store.by_token("term_0", "bearer") is None
    assert "grant revoke grant_c" in quay.cli("doctor").stdout
    assert quay.cli("grant", "revoke", "../config").returncode == 1
    assert quay.cli("grant", "revoke-all").returncode == 0
    assert store.ids() == []
