"""The plugin's own logic, with a local folder as the host. Real transports are tested by `TransferContract`."""

import asyncio
import json
import os
from contextlib import asynccontextmanager

import pytest

from shellquay import Answer, Approver, AuditSink, Client, Principal, QuayError, hookimpl
from shellquay.protocol.dispatch import Dispatcher
from shellquay.transports.files import Entry, Files, FileTransport
from shellquay_transfers import progress, trees
from shellquay_transfers.local import LocalFileSystem
from shellquay_transfers.progress import Progress
from shellquay_transfers.trees import DownloadSink, UploadSource

pytestmark = pytest.mark.anyio


async def copy(source, sink):
    for entry in source.entries:
        if entry.kind != "file":
            sink.add(entry)
            continue
        with source.open(entry) as read, sink.create(entry) as write:
            for offset in reversed(range(0, entry.size, 100_000)):
                await write(offset, await read(offset, 100_000))


class FakeFiles(LocalFileSystem, Files):
    async def put(self, root, source):
        await copy(source, DownloadSink(root, Progress()))

    async def get(self, root, sink):
        source = UploadSource(root, Progress())
        source.scan()
        await copy(source, sink)


class FakeEnvironment(FileTransport, Approver, AuditSink):
    """A fake transport, approver and audit sink in one plugin."""

    name = "fake"
    builtin_hosts = ("fake",)
    default_rank = 0

    def __init__(self, folder):
        self.folder = folder
        self.filesystem = FakeFiles()
        self.connections, self.approval_requests, self.events = 0, [], []
        self.on_approval = lambda: True

    def address(self, host):
        return "a local folder"

    async def connect(self, host, gate):
        self.connections += 1

    async def open(self, host, argv, receiver):
        raise QuayError("unsupported_shell", "A transfer needs no shell.")

    @asynccontextmanager
    async def files(self, host):
        yield self.filesystem

    async def ask(self, request):
        self.approval_requests.append(request)
        return Answer(self.on_approval() is not False, "tester")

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
def fake(quay, tmp_path):
    environment = FakeEnvironment(tmp_path.resolve())
    (environment.folder / "remote_file").write_text("remote")
    (quay.work / "local_file").write_text("local_file")
    quay.configure("transfers", environment)
    return environment


@pytest.fixture
def transfer(quay, fake):
    async def transfer(tool, local, remote, overwrite=False, principal=None, client=None):
        runtime = quay.runtime()
        paths = {"local_path": str(local), "remote_path": str(fake.folder / remote)}
        arguments = {"host": "fake", "overwrite": overwrite, **paths}
        dispatcher = Dispatcher(runtime, runtime.tools)
        return await dispatcher.call(tool, arguments, principal or Principal(), client or Client())

    return transfer


async def test_the_tools_are_listed_only_with_this_plugin_and_a_file_transport(quay, fake):
    def listed():
        runtime = quay.runtime()
        return [each for each in Dispatcher(runtime, runtime.tools).listing() if each["name"].endswith("load")]

    assert [each["name"] for each in listed()] == ["upload", "download"]
    assert len(json.dumps(listed(), separators=",:")) <= 1050
    quay.configure("transfers", "local")
    assert listed() == []
    quay.configure(fake)
    assert listed() == []


async def test_a_transport_without_file_support_is_an_error(quay, fake):
    quay.configure("transfers", "local", fake)
    async with quay.client() as client:
        result = await client.call("upload", host="local", local_path="local_file", remote_path="copy")
    assert (result["error"], fake.approval_requests) == ("invalid_arguments", [])


async def test_only_overwriting_is_destructive(quay, fake, transfer):
    await transfer("upload", "local_file", "new", overwrite=True)
    await transfer("upload", "local_file", "new", overwrite=True)
    await transfer("download", "downloaded", "remote_file")
    await transfer("download", "local_file", "remote_file", overwrite=True)
    assert [str(each.action.verdict.grade) for each in fake.approval_requests] == ["privileged", "destructive"] * 2
    assert fake.approval_requests[0].action.text == f"upload {quay.work}/local_file fake:{fake.folder}/new"
    assert fake.approval_requests[2].action.text == f"download fake:{fake.folder}/remote_file {quay.work}/downloaded"
    assert [(each["event"], each.get("outcome")) for each in fake.events] == [("intent", None), ("result", "ok")] * 4


@pytest.mark.parametrize(
    "settings",
    [{}, {"approval_mode": "deny"}, {"approval_mode": "read-only"}, {"deny": ["upload"]}, {"allow": ["ls"]}],
    ids=str,
)
async def test_a_refusal_copies_nothing(quay, fake, transfer, settings):
    quay.configure("transfers", fake, **settings)
    fake.on_approval = lambda: False
    assert (await transfer("upload", "local_file", "new"))["error"] == "command_denied"
    assert (os.listdir(fake.folder), len(fake.approval_requests)) == (["remote_file"], 0 if settings else 1)
    assert [each["outcome"] for each in fake.events] == ["refused"]


async def test_an_allow_list_can_name_transfers(quay, fake, transfer):
    quay.configure("transfers", fake, allow=["download"])
    assert (await transfer("download", "downloaded", "remote_file"))["bytes"] == 6


@pytest.mark.parametrize("tool", ["upload", "download"])
async def test_shellquays_folder_is_refused_before_anyone_is_asked(quay, fake, transfer, tool):
    (quay.work / "link").symlink_to(quay.home)
    (quay.work / "dotfiles").mkdir()
    (quay.home / "config.toml").rename(quay.work / "dotfiles/quay.toml")
    (quay.home / "config.toml").symlink_to(quay.work / "dotfiles/quay.toml")
    inside = ["~/.shellquay", "~/.shellquay/absent/x", "../home/.shellquay/", "link/new", "dotfiles/quay.toml"]
    for path in inside:
        assert (await transfer(tool, path, "remote_file", overwrite=True))["error"] == "local_path_forbidden", path
    assert fake.connections == 0
    for path in ["~", "..", "dotfiles"]:
        assert (await transfer(tool, path, ".", overwrite=True))["error"] == "local_path_forbidden", path
    assert fake.approval_requests == []
    assert [each["error"] for each in fake.events] == ["local_path_forbidden"] * 8


async def test_a_file_can_be_downloaded_into_the_home_folder(quay, fake, transfer):
    assert (await transfer("download", "~", "remote_file"))["path"] == f"{quay.user_home}/remote_file"
    (fake.folder / ".shellquay").touch()
    assert (await transfer("download", "~", ".shellquay", overwrite=True))["error"] == "local_path_forbidden"


async def test_a_failure_names_the_destination_and_not_the_temporary_file(fake, transfer):
    async def put(root, source):
        raise PermissionError(13, "Permission denied", root)

    fake.filesystem.put = put
    message = (await transfer("upload", "local_file", "new"))["message"]
    assert message == f"The upload failed: {fake.folder}/new: Permission denied."


async def test_shellquays_folder_is_not_reached_through_a_link_in_a_folder(quay, fake, transfer):
    (quay.work / "box").mkdir()
    (quay.work / "box/remote_file").symlink_to(quay.home / "config.toml")
    assert (await transfer("download", "box", "remote_file", overwrite=True))["error"] == "local_path_forbidden"
    (fake.folder / "tree/home").mkdir(parents=True)
    (fake.folder / "tree/home/new").touch()
    (quay.work / "box/home").symlink_to(quay.home)
    assert (await transfer("download", "box", "tree", overwrite=True))["error"] == "transfer_failed"
    assert os.listdir(quay.home) == ["config.toml"]
    assert (await transfer("upload", "box", "box"))["files"] == 0
    assert (await transfer("download", "~/.shellquay-notes", "remote_file"))["files"] == 1


@pytest.mark.parametrize("tool", ["upload", "download"])
async def test_a_remote_principal_cannot_transfer(quay, fake, transfer, tool):
    quay.configure("transfers", fake, approval_mode="auto")
    result = await transfer(
        tool, "local_file", "remote_file", True, Principal("guest", frozenset(["fake"]), remote=True)
    )
    assert (result["error"], fake.connections) == ("local_path_forbidden", 0)


async def test_a_file_created_during_approval_is_not_replaced(quay, fake, transfer):
    fake.on_approval = lambda: (quay.work / "downloaded").write_text("meanwhile")
    assert (await transfer("download", "downloaded", "remote_file", overwrite=True))["error"] == "local_file_exists"
    assert (sorted(os.listdir(quay.work)), (quay.work / "downloaded").read_text()) == (
        ["downloaded", "local_file"],
        "meanwhile",
    )
    assert fake.events[-1]["error"] == "local_file_exists"


async def test_a_path_that_is_redirected_during_the_approval_is_refused(quay, fake, transfer):
    def redirect():
        (quay.work / "local_file").unlink()
        (quay.work / "local_file").symlink_to(quay.home / "config.toml")

    fake.on_approval = redirect
    assert "different location" in (await transfer("upload", "local_file", "new"))["message"]
    assert os.listdir(fake.folder) == ["remote_file"]


@pytest.mark.parametrize(
    "name", ["../out", "..", "ROOT/out", "/out", "a/../../out", "up/out", "a//b", "a/.", "a\0", "a", ""]
)
async def test_names_from_a_host_cannot_escape_the_destination(quay, fake, transfer, name):
    async def get(root, sink):
        for entry in (Entry("", "folder"), Entry("a", "folder"), Entry("up", "link", target="a")):
            sink.add(entry)
        with sink.create(Entry(name.replace("ROOT", str(quay.work)), "file")):
            pass

    fake.filesystem.get = get
    assert (await transfer("download", "downloaded", "."))["error"] == "transfer_failed"
    assert os.listdir(quay.work) == ["local_file"]


async def test_a_hard_link_from_a_host_cannot_name_a_local_file(quay, fake, transfer):
    async def get(root, sink):
        sink.add(Entry("", "folder"))
        sink.duplicate(Entry("copy", "file"), "../local_file")

    fake.filesystem.get = get
    assert (await transfer("download", "downloaded", "."))["error"] == "transfer_failed"


async def test_special_bits_and_special_files_are_not_copied(quay, fake, transfer):
    (quay.work / "local_file").chmod(0o6755)
    os.mkfifo(quay.work / "pipe")
    assert (await transfer("upload", ".", "copy"))["skipped"] == ["pipe"]
    assert (fake.folder / "copy/local_file").stat().st_mode & 0o7777 == 0o755


async def test_a_file_that_shrinks_or_has_no_size_fails(quay, fake, transfer):
    async def put(root, source):
        (quay.work / "local_file").write_text("")
        await FakeFiles().put(root, source)

    fake.filesystem.put = put
    assert "changed" in (await transfer("upload", "local_file", "remote_file", overwrite=True))["message"]
    assert "no fixed size" in (await transfer("upload", "/proc/version", "remote_file", overwrite=True))["message"]
    assert (os.listdir(fake.folder), (fake.folder / "remote_file").read_text()) == (["remote_file"], "remote")


async def test_progress_is_reported_and_a_stall_ends_the_transfer(quay, fake, transfer, monkeypatch):
    reports = asyncio.Queue()

    class Listener(Client):
        progress = staticmethod(reports.put)

    async def get(root, sink):
        with sink.create(Entry("", "file", size=9000)) as write:
            await write(0, bytes(3000))
            while await reports.get() != "Transferred 3,000 of 9,000 bytes":
                pass
            monkeypatch.setattr(progress, "STALL_SEC", 0.05)
            await write(3000, b"x")
            await asyncio.Event().wait()

    fake.filesystem.get = get
    monkeypatch.setattr(progress, "REPORT_EVERY_SEC", 0.01)
    result = await transfer("download", "local_file", "remote_file", overwrite=True, client=Listener())
    assert "No progress for 0.05 s" in result["message"]
    assert (os.listdir(quay.work), (quay.work / "local_file").read_text()) == (["local_file"], "local_file")


async def test_errors_name_the_exceeded_limit(fake, transfer, monkeypatch):
    for path in ("", "a\0b", "x" * 5000):
        assert (await transfer("upload", path, "new"))["error"] == "invalid_arguments"
    assert "too long" in (await transfer("download", "x" * 300, "remote_file"))["message"]
    monkeypatch.setattr(trees, "MAX_ENTRIES", 1)
    assert "over 1 entries" in (await transfer("upload", ".", "new"))["message"]


@pytest.mark.parametrize("plugins", [(), ("local",)])
async def test_this_machines_own_policy_refuses_too(quay, fake, transfer, plugins):
    (quay.work / ".netrc").write_text("x")

    async def outcomes(**local):
        quay.configure("transfers", "classify", fake, *plugins, hosts={"local": local})
        calls = [("download", "local_file", "remote_file"), ("download", "new", "remote_file")]
        calls += [("upload", "local_file", "copy"), ("upload", ".netrc", "copy")]
        return ["error" not in await transfer(*each, overwrite=True) for each in calls]

    assert await outcomes(approval_mode="read-only") == [False, False, True, False]
    assert await outcomes(approval_mode="deny") == [False, True, True, False]
    assert (quay.work / "local_file").read_text() == "local_file"
    assert await outcomes(deny=["upload"]) == [True, True, False, False]


async def test_an_organisations_mode_for_this_machine_refuses_a_download(quay, fake, transfer):
    quay.policy_file.parent.mkdir()
    quay.policy_file.write_text('users_may_set = ["disabled_plugins"]\n[hosts.local]\napproval_mode = "read-only"')
    result = await transfer("download", "local_file", "remote_file", overwrite=True)
    assert (result["error"], fake.connections) == ("command_denied", 0)
    assert fake.events[-1]["refused_by"] == str(quay.policy_file)
