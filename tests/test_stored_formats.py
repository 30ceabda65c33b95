"""What each release stored still opens whole. Never edit the files in stored/: add a folder for a new format.

Grants expire, so theirs is built in the plugin's own tests.
"""

import hashlib
import json
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

V1 = Path(__file__).parent / "stored/v1"


def test_settings(quay):
    shutil.copy(V1 / "config.toml", quay.home)
    runtime = quay.runtime()
    runtime.check()
    hosts = {name: (host.address, host.settings.approval_mode) for name, host in runtime.hosts.registered().items()}
    assert hosts["web"] == ("deploy@web.example.com:2222", "ask-writes")
    assert list(hosts) == ["local", "web", "db"]
    assert str(quay.verdict("make deploy").grade) == "destructive"


def test_the_audit_log_is_read_and_continued(quay):
    (quay.home / "audit").mkdir(mode=0o700)
    shutil.copy(V1 / "audit-00000001.jsonl", quay.home / "audit")
    quay.cli("run", "true")
    entries = json.loads(quay.cli("history", "--json").stdout)["entries"]
    assert sorted((entry["command"], entry["outcome"]) for entry in entries) == [
        ("echo hello", "ok"),
        ("false", "failed"),
        ("helm uninstall shop", "refused"),
        ("true", "ok"),
    ]
    assert quay.cli("audit", "verify").returncode == 0


@pytest.mark.anyio
async def test_a_checkpoint_is_found_and_restored(quay):
    key = hashlib.sha256(json.dumps(["local", str(quay.work)]).encode()).hexdigest()[:20]
    store = quay.home / "checkpoints" / key
    async with quay.client(answer=True) as client:
        session = await client.session(workspace=".")
        await client.call("session_checkpoint", session_id=session)
        stream = (V1 / "checkpoints.fast-export").read_bytes()
        subprocess.run(["git", "--git-dir", store, "fast-import", "--quiet"], input=stream, check=True)
        listed = (await client.call("session_checkpoints", session_id=session))["checkpoints"]
        (old,) = (each for each in listed if each["label"] == "released")
        await client.call("session_restore", session_id=session, checkpoint_id=old["id"])
    assert (quay.work / "link").readlink() == Path("src/app.py")
    assert (quay.work / "link").read_text() == "print(1)\n"
    assert stat.S_IMODE((quay.work / "private").stat().st_mode) == 0o600
