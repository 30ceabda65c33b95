"""Core's part of transfers. The host is a folder of the test's; real transports run `TransferContract`."""

import asyncio
import json
import os
from contextlib import asynccontextmanager

import pytest

from shellquay import Answer, Approver, AuditSink, Client, Principal, hookimpl
from shellquay.protocol.dispatch import Dispatcher
from shellquay.transports.files import Entry, Files, FileTransport
from shellquay_transfers import progress, trees
from shellquay_transfers.local import LocalDisk
from shellquay_transfers.progress import Progress
from shellquay_transfers.trees import SinkTree, SourceTree

pytestmark = pytest.mark.anyio


async def copy(source, sink):
    for entry in source.entries:
        if entry.kind != "file":
            sink.add(entry)
            continue
        with source.open(entry) as read, sink.create(entry) as write:
            for offset in reversed(range(0, entry.size, 100_000)):
                await write(offset, await read(offset, 100_000))


class FolderFiles(LocalDisk, Files):
    async def put(self, root, source):
        await copy(source, SinkTree(root, Progress()))

    async def get(self, root, sink):
        source = SourceTree(root, Progress())
        source.scan()
        await copy(source, sink)


class Surroundings(FileTransport, Approver, AuditSink):
    """The host, the person who is asked, and the audit log."""

    name = "far"
    builtin_hosts = ("far",)
    default_rank = 0

    def __init__(self, folder):
        self.folder = folder
        self.disk = FolderFiles()
        self.connections, self.asked, self.events = 0, [], []
        self.while_asked = lambda: True

    def address(self, host):
        return "far away"

    async def connect(self, host, gate):
        self.connections += 1

    async def open(self, host, argv, receiver):
        raise AssertionError("a transfer runs no command")

    @asynccontextmanager
    async def files(self, host):
        yield self.disk

    async def ask(self, request):
        self.asked.append(request)
        return Answer(self.while_asked() is not False, "tester")

    async def record(self, event, host):
        self.events.append(event)

    @hookimpl
    def shellquay_transports(self):
        return [self]

    @hookimpl
    def shellquay_approvers(self):
        return [self]

    @hookimpl
    def shellquay_audit_sinks(self):
        return [self]


@pytest.fixture
def far(quay, tmp_path):
    surroundings = Surroundings(tmp_path.resolve())
    (surroundings.folder / "theirs").write_text("theirs")
    (quay.work / "mine").write_text("mine")
    quay.configure("transfers", surroundings)
    return surroundings


@pytest.fixture
def transfer(quay, far):
    async def transfer(tool, local, remote, overwrite=False, principal=None, client=None):
        runtime = quay.runtime()
        paths = {"local_path": str(local), "remote_path": str(far.folder / remote)}
        given = {"host": "far", "overwrite": overwrite, **paths}
        dispatcher = Dispatcher(runtime, runtime.tools)
        return await dispatcher.call(tool, given, principal or Principal(), client or Client())

    return transfer


async def test_the_tools_are_listed_only_with_this_plugin_and_a_file_transport(quay, far):
    def listed():
        runtime = quay.runtime()
        return [each for each in Dispatcher(runtime, runtime.tools).listing() if each["name"].endswith("load")]

    assert [each["name"] for each in listed()] == ["upload", "download"]
    assert len(json.dumps(listed(), separators=",:")) <= 1050
    quay.configure("transfers", "local")
    assert listed() == []
    quay.configure(far)
    assert listed() == []


async def test_a_host_without_files_says_so(quay, far):
    quay.configure("transfers", "local", far)
    async with quay.client() as client:
        result = await client.call("upload", host="local", local_path="mine", remote_path="copy")
    assert (result["error"], far.asked) == ("invalid_arguments", [])


async def test_only_what_replaces_something_is_destructive(quay, far, transfer):
    await transfer("upload", "mine", "new", overwrite=True)
    await transfer("upload", "mine", "new", overwrite=True)
    await transfer("download", "got", "theirs")
    await transfer("download", "mine", "theirs", overwrite=True)
    assert [str(each.action.verdict.grade) for each in far.asked] == ["privileged", "destructive"] * 2
    assert far.asked[0].action.text == f"upload {quay.work}/mine far:{far.folder}/new"
    assert far.asked[2].action.text == f"download far:{far.folder}/theirs {quay.work}/got"
    assert [(each["event"], each.get("outcome")) for each in far.events] == [("intent", None), ("result", "ok")] * 4


@pytest.mark.parametrize(
    "settings",
    [{}, {"approval_mode": "deny"}, {"approval_mode": "read-only"}, {"deny": ["upload"]}, {"allow": ["ls"]}],
    ids=str,
)
async def test_a_refusal_copies_nothing(quay, far, transfer, settings):
    quay.configure("transfers", far, **settings)
    far.while_asked = lambda: False
    assert (await transfer("upload", "mine", "new"))["error"] == "command_denied"
    assert (os.listdir(far.folder), len(far.asked)) == (["theirs"], 0 if settings else 1)
    assert [each["outcome"] for each in far.events] == ["refused"]


async def test_an_allow_list_can_name_transfers(quay, far, transfer):
    quay.configure("transfers", far, allow=["download"])
    assert (await transfer("download", "got", "theirs"))["bytes"] == 6


@pytest.mark.parametrize("tool", ["upload", "download"])
async def test_the_own_folder_is_refused_before_anyone_is_asked(quay, far, transfer, tool):
    (quay.work / "link").symlink_to(quay.home)
    (quay.work / "dotfiles").mkdir()
    (quay.home / "config.toml").rename(quay.work / "dotfiles/quay.toml")
    (quay.home / "config.toml").symlink_to(quay.work / "dotfiles/quay.toml")
    inside = ["~/.shellquay", "~/.shellquay/absent/x", "../home/.shellquay/", "link/new", "dotfiles/quay.toml"]
    for path in inside:
        assert (await transfer(tool, path, "theirs", overwrite=True))["error"] == "local_path_forbidden", path
    assert far.connections == 0
    for path in ["~", "..", "dotfiles"]:
        assert (await transfer(tool, path, ".", overwrite=True))["error"] == "local_path_forbidden", path
    assert far.asked == []
    assert [each["error"] for each in far.events] == ["local_path_forbidden"] * 8


async def test_a_file_can_be_downloaded_into_the_home_folder(quay, far, transfer):
    assert (await transfer("download", "~", "theirs"))["path"] == f"{quay.user_home}/theirs"
    (far.folder / ".shellquay").touch()
    assert (await transfer("download", "~", ".shellquay", overwrite=True))["error"] == "local_path_forbidden"


async def test_a_failure_names_the_destination_and_not_the_temporary_file(far, transfer):
    async def put(root, source):
        raise PermissionError(13, "Permission denied", root)

    far.disk.put = put
    message = (await transfer("upload", "mine", "new"))["message"]
    assert message == f"The upload failed: {far.folder}/new: Permission denied."


async def test_the_own_folder_is_not_reached_through_a_link_in_a_folder(quay, far, transfer):
    (quay.work / "box").mkdir()
    (quay.work / "box/theirs").symlink_to(quay.home / "config.toml")
    assert (await transfer("download", "box", "theirs", overwrite=True))["error"] == "local_path_forbidden"
    (far.folder / "tree/home").mkdir(parents=True)
    (far.folder / "tree/home/new").touch()
    (quay.work / "box/home").symlink_to(quay.home)
    assert (await transfer("download", "box", "tree", overwrite=True))["error"] == "transfer_failed"
    assert os.listdir(quay.home) == ["config.toml"]
    assert (await transfer("upload", "box", "box"))["files"] == 0
    assert (await transfer("download", "~/.shellquay-notes", "theirs"))["files"] == 1


@pytest.mark.parametrize("tool", ["upload", "download"])
async def test_a_remote_principal_cannot_transfer(quay, far, transfer, tool):
    quay.configure("transfers", far, approval_mode="auto")
    result = await transfer(tool, "mine", "theirs", True, Principal("guest", frozenset(["far"]), remote=True))
    assert (result["error"], far.connections) == ("local_path_forbidden", 0)


async def test_what_appears_during_the_approval_is_not_replaced(quay, far, transfer):
    far.while_asked = lambda: (quay.work / "got").write_text("meanwhile")
    assert (await transfer("download", "got", "theirs", overwrite=True))["error"] == "local_file_exists"
    assert (sorted(os.listdir(quay.work)), (quay.work / "got").read_text()) == (["got", "mine"], "meanwhile")
    assert far.events[-1]["error"] == "local_file_exists"


async def test_a_path_that_is_redirected_during_the_approval_is_refused(quay, far, transfer):
    def redirect():
        (quay.work / "mine").unlink()
        (quay.work / "mine").symlink_to(quay.home / "config.toml")

    far.while_asked = redirect
    assert "somewhere else" in (await transfer("upload", "mine", "new"))["message"]
    assert os.listdir(far.folder) == ["theirs"]


@pytest.mark.parametrize(
    "name", ["../out", "..", "ROOT/out", "/out", "a/../../out", "up/out", "a//b", "a/.", "a\0", "a", ""]
)
async def test_names_from_a_host_stay_inside(quay, far, transfer, name):
    async def get(root, sink):
        for entry in (Entry("", "folder"), Entry("a", "folder"), Entry("up", "link", target="a")):
            sink.add(entry)
        with sink.create(Entry(name.replace("ROOT", str(quay.work)), "file")):
            pass

    far.disk.get = get
    assert (await transfer("download", "got", "."))["error"] == "transfer_failed"
    assert os.listdir(quay.work) == ["mine"]


async def test_a_hard_link_from_a_host_cannot_name_a_local_file(quay, far, transfer):
    async def get(root, sink):
        sink.add(Entry("", "folder"))
        sink.duplicate(Entry("copy", "file"), "../mine")

    far.disk.get = get
    assert (await transfer("download", "got", "."))["error"] == "transfer_failed"


async def test_special_bits_and_special_files_stay_behind(quay, far, transfer):
    (quay.work / "mine").chmod(0o6755)
    os.mkfifo(quay.work / "pipe")
    assert (await transfer("upload", ".", "copy"))["skipped"] == ["pipe"]
    assert (far.folder / "copy/mine").stat().st_mode & 0o7777 == 0o755


async def test_a_file_that_shrinks_or_has_no_size_fails(quay, far, transfer):
    async def put(root, source):
        (quay.work / "mine").write_text("")
        await FolderFiles().put(root, source)

    far.disk.put = put
    assert "changed" in (await transfer("upload", "mine", "theirs", overwrite=True))["message"]
    assert "no fixed size" in (await transfer("upload", "/proc/version", "theirs", overwrite=True))["message"]
    assert (os.listdir(far.folder), (far.folder / "theirs").read_text()) == (["theirs"], "theirs")


async def test_progress_is_reported_and_a_stall_ends_the_transfer(quay, far, transfer, monkeypatch):
    heard = asyncio.Queue()

    class Listener(Client):
        progress = staticmethod(heard.put)

    async def get(root, sink):
        with sink.create(Entry("", "file", size=9000)) as write:
            await write(0, bytes(3000))
            while await heard.get() != "Transferred 3,000 of 9,000 bytes":
                pass
            monkeypatch.setattr(progress, "STALL_SEC", 0.05)
            await write(3000, b"x")
            await asyncio.Event().wait()

    far.disk.get = get
    monkeypatch.setattr(progress, "REPORT_EVERY_SEC", 0.01)
    result = await transfer("download", "mine", "theirs", overwrite=True, client=Listener())
    assert "Nothing moved for 0.05 s" in result["message"]
    assert (os.listdir(quay.work), (quay.work / "mine").read_text()) == (["mine"], "mine")


async def test_limits_are_named(far, transfer, monkeypatch):
    for path in ("", "a\0b", "x" * 5000):
        assert (await transfer("upload", path, "new"))["error"] == "invalid_arguments"
    assert "too long" in (await transfer("download", "x" * 300, "theirs"))["message"]
    monkeypatch.setattr(trees, "MAX_ENTRIES", 1)
    assert "over 1 entries" in (await transfer("upload", ".", "new"))["message"]
