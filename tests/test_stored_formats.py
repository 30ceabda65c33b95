"""What each release stored still opens whole. Never edit the files in stored/: add a folder for a new format.

Grants expire, so theirs is built in the plugin's own tests.
"""

import hashlib
import io
import json
import os
import shutil
import stat
import subprocess
import tarfile
from pathlib import Path

import pytest

V1 = Path(__file__).parent / "stored/v1"
V2 = Path(__file__).parent / "stored/v2"


def store_of(quay):
    return quay.home / "checkpoints" / hashlib.sha256(json.dumps(["local", str(quay.work)]).encode()).hexdigest()[:20]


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
    store = store_of(quay)
    left_out = [quay.work / name for name in (".env", "build/output", "server.key")]
    for path in left_out:
        path.parent.mkdir(exist_ok=True)
        path.touch()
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
    assert all(path.exists() for path in left_out)


def test_version_2_checkpoints_are_restored_with_their_history(quay):
    def moved(member, destination=None):
        """The sample's workspace was /tmp/sample, and its history is stored under that path."""
        member.name = member.name.replace("/tmp/sample", str(quay.work))
        member.uid, member.gid, member.uname, member.gname = os.getuid(), os.getgid(), "", ""
        return member

    store = store_of(quay)
    with tarfile.open(V2 / "checkpoints.tar.gz") as sample:
        sample.extractall(store, filter=moved)
    for path in (store / "workspace", *store.glob("history/*/*.heads")):
        path.write_text(path.read_text().replace("/tmp/sample", str(quay.work)))
    for path in store.glob("history/*/*.tar"):
        with tarfile.open(fileobj=io.BytesIO(path.read_bytes())) as old, tarfile.open(path, "w") as new:
            for member in old:
                new.addfile(moved(member), old.extractfile(member))

    listed = json.loads(quay.cli("undo", "--list", "--json").stdout)["checkpoints"]
    assert [each["command"] for each in listed] == ["touch later", "rm .env"]
    assert quay.cli("undo", "--yes", "--all", listed[1]["id"]).returncode == 0
    assert [(quay.work / name).read_text() for name in (".env", "build/rules", "notes")] == [
        "DEBUG=1\n",
        "all:\n",
        "old\n",
    ]
    assert (quay.work / "large").read_text().split() == [str(number) for number in range(1, 1001)]
    assert subprocess.run(["git", "log", "--format=%s"], capture_output=True, text=True).stdout == "unpushed\n"
    assert "+edited between commands" in quay.cli("undo", "--diff", listed[0]["id"], "--all").stdout
