"""One transfer, from the caller's words to the result. Both directions take the same steps."""

import asyncio
import errno
import logging
import os
import posixpath
import shlex
from dataclasses import dataclass
from typing import cast

import anyio

from shellquay import (
    Action,
    Call,
    Command,
    ErrorCode,
    Fence,
    Finding,
    Grade,
    Host,
    QuayError,
    Result,
    Runtime,
    Script,
    Source,
    Verdict,
    printable,
    shorten,
)
from shellquay.transports.files import Files, FileTransport, Kind
from shellquay_transfers.landing import Occupied, check_replaceable, land
from shellquay_transfers.local import LocalDisk, real_path, touches_home
from shellquay_transfers.progress import Progress
from shellquay_transfers.trees import SinkTree, SourceTree, Tree, below

CLEAN_UP_SEC = 15
SKIPPED_SHOWN = 10

logger = logging.getLogger(__name__)


@dataclass
class _End:
    """The source or the destination. Until `look`, `path` is as the caller gave it."""

    disk: LocalDisk | Files
    path: str
    kind: Kind | None = None

    async def look(self) -> None:
        self.path = await self.disk.resolve(self.path.rstrip("/") or "/")
        (self.kind,) = await self.disk.kinds([self.path])

    async def check_unmoved(self) -> None:
        if await self.disk.resolve(self.path) != self.path:
            raise OSError(errno.EIO, "It leads somewhere else than when it was approved", self.path)


class Transfer:
    def __init__(self, runtime: Runtime, call: Call, local_path: str, remote_path: str, overwrite: bool) -> None:
        self._runtime = runtime
        self._call = call
        self._upload = call.tool == "upload"
        self._local_path = local_path
        self._remote_path = remote_path
        self._overwrite = overwrite
        self._progress = Progress()
        self._leftover: str | None = None
        self._destination = ""
        self._landing = False

    async def run(self, host_name: str) -> Result:
        # Reaching a host may ask a person, so what is refused in any case is refused before that.
        named = await self._runtime.hosts.resolve(self._call.principal, host_name)
        await self._refuse_if_forbidden(named, self._likely_local_path(), self._remote_path)
        if not isinstance(named.transport, FileTransport):
            message = f"The {named.transport.name} transport offers no transfers. Use cp in a command."
            raise QuayError("invalid_arguments", message)
        host = await self._runtime.pipeline.reach(self._call, host_name)
        try:
            async with cast(FileTransport, host.transport).files(host) as files:
                return await self._run(host, files)
        except (OSError, Occupied) as error:
            raise self._explain(error) from error
        finally:
            if self._leftover:
                await self._clean_up(host, self._leftover)

    def _likely_local_path(self) -> str:
        """A file can go into a folder, such as `~`, that is itself forbidden. Only the host knows if it is a file."""
        path = real_path(self._local_path)
        if self._upload or not os.path.isdir(path):
            return path
        return real_path(below(path, _last_name(self._remote_path)))

    async def _run(self, host: Host, files: Files) -> Result:
        local, remote = _End(LocalDisk(), self._local_path), _End(files, self._remote_path)
        source, destination = (local, remote) if self._upload else (remote, local)
        async with self._progress.watched():
            await self._look(source, destination)
        await self._refuse_if_forbidden(host, local.path, remote.path)
        if destination.kind and source.kind:
            if not self._overwrite:
                raise Occupied(destination.path)
            check_replaceable(destination.path, destination.kind, source.kind)
        action = self._action(host, local.path, remote.path, *_replacing(destination))
        async with await self._runtime.pipeline.admit(self._call, action) as ticket:
            try:
                async with self._progress.watched(self._call.client):
                    tree = await self._copy(files, source, destination)
            except (OSError, Occupied) as error:
                raise self._explain(error) from error
            except QuayError as error:
                if error.code != "connection_failed":
                    raise
                state = "has each file either old or new" if self._landing else "is as it was"
                message = f"The {self._call.tool} broke off, and its destination {state}. {error.message}"
                raise QuayError(error.code, message) from error
            result = self._result(tree, destination.path)
            await ticket.finish("ok", message=f"files: {result['files']}, bytes: {result['bytes']}")
        return result | ({"approval": ticket.approval_note} if ticket.approval_note else {})

    async def _look(self, source: _End, destination: _End) -> None:
        name = _last_name(source.path)
        wants_folder = destination.path.endswith("/")
        await source.look()
        if source.kind not in ("file", "folder"):
            problem = "It is neither a file nor a folder" if source.kind else "No such file or folder"
            raise OSError(errno.ENOENT, problem, source.path)
        await destination.look()
        if source.kind == "file" and destination.kind == "folder":
            destination.path = below(destination.path, name)
            await destination.look()
        elif source.kind == "file" and wants_folder:
            raise OSError(errno.ENOENT, "No such folder", destination.path)

    async def _copy(self, files: Files, source: _End, destination: _End) -> Tree:
        await source.check_unmoved()
        await destination.check_unmoved()
        # A folder may be a mount, or lie where we can't write, so what is merged into it starts inside it.
        parent = (posixpath if self._upload else os.path).dirname(destination.path)
        folder = destination.path if destination.kind == "folder" else parent
        staged = below(folder, f".shellquay-{os.urandom(6).hex()}.part")
        tree: Tree
        self._leftover, self._destination = staged, destination.path
        if self._upload:
            tree = SourceTree(source.path, self._progress)
            await asyncio.to_thread(tree.scan)
            await files.put(staged, tree)
        else:
            tree = SinkTree(staged, self._progress)
            await files.get(source.path, tree)
        if not tree.entries or tree.entries[0].kind != source.kind:
            raise OSError(errno.EIO, "It changed while it was being sent", source.path)
        self._call.principal.check()
        replace, self._landing = destination.kind is not None, True
        await land(destination.disk, tree.entries, staged, destination.path, replace, self._progress)
        self._leftover = None
        return tree

    async def _clean_up(self, host: Host, staged: str) -> None:
        with anyio.move_on_after(CLEAN_UP_SEC, shield=True):
            try:
                if self._upload:
                    async with cast(FileTransport, host.transport).files(host) as files:
                        await files.remove(staged)
                else:
                    await LocalDisk().remove(staged)
                return
            except (OSError, QuayError):
                pass
        logger.warning("A failed %s may have left %s behind.", self._call.tool, printable(staged))

    async def _refuse_if_forbidden(self, host: Host, local: str, remote: str) -> None:
        """The pipeline records the refusal, and raises it."""
        code: ErrorCode = "local_path_forbidden"
        as_command = Script(Source(self._call.tool), (Command(self._call.tool, (), self._call.tool),))
        if self._call.principal.remote:
            reason = "Transfers reach the server's own disk, so they are not available over the network."
        elif touches_home(local, self._runtime.config.home):
            reason = "local_path is, lies in or holds shellquay's own folder. Name a path apart from it."
        elif objection := Fence(host.settings.allow, host.settings.deny).objection(as_command):
            code, reason = "command_denied", f"Refused, because {objection}."
        else:
            return
        refusal = Finding(Grade.PRIVILEGED, reason, refusal=code)
        await self._runtime.pipeline.admit(self._call, self._action(host, local, remote, refusal))

    def _action(self, host: Host, local: str, remote: str, *findings: Finding) -> Action:
        ends = [shlex.quote(local), f"{host.name}:{shlex.quote(remote)}"]
        source, destination = ends if self._upload else reversed(ends)
        reason = "copies files from this machine to a host" if self._upload else "copies files to this machine"
        verdict = Verdict.of(Finding(Grade.PRIVILEGED, reason), *findings)
        return Action(host, printable(f"{self._call.tool} {source} {destination}"), verdict)

    def _result(self, tree: Tree, path: str) -> Result:
        files = sum(entry.kind == "file" for entry in tree.entries)
        result: Result = {"bytes": self._progress.bytes, "files": files, "path": self._shown(path)}
        if tree.skipped:
            what = "special files" if self._upload else "special files and links that lead out of the folder"
            result["skipped"] = [self._shown(shorten(each, 300)) for each in tree.skipped[:SKIPPED_SHOWN]]
            result["hint"] = f"Left out {len(tree.skipped)}: {what} are not copied."
        return result

    def _shown(self, path: str) -> str:
        return printable(self._runtime.masker.text(path.encode(errors="replace").decode()))

    def _explain(self, error: OSError | Occupied) -> QuayError:
        if isinstance(error, Occupied):
            return QuayError(
                "remote_file_exists" if self._upload else "local_file_exists",
                f"{self._shown(str(error))} exists, so nothing was copied. Choose another path, or pass "
                "overwrite to replace a file or to merge into a folder.",
            )
        where = f"{error.filename2 or error.filename}: " if error.filename else ""
        cause = f"{where}{error.strerror or error}"
        if self._leftover:  # The caller has never seen the temporary name.
            cause = cause.replace(self._leftover, self._destination)
        cause = self._shown(cause).rstrip(".")
        return QuayError("transfer_failed", f"The {self._call.tool} failed: {shorten(cause, 1000)}.")


def _last_name(path: str) -> str:
    return os.path.basename(os.path.normpath(path))


def _replacing(destination: _End) -> list[Finding]:
    if destination.kind is None:
        return []
    merges = destination.kind == "folder"
    reason = "replaces files of the same name in a folder" if merges else "replaces an existing file"
    return [Finding(Grade.DESTRUCTIVE, reason)]
