"""Runs one transfer: resolve the paths, get approval, copy to a temporary name, then rename.

Uploads and downloads follow the same steps.
"""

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
    Call,
    CommandAction,
    Execution,
    FileReadAction,
    FileWriteAction,
    Finding,
    Grade,
    Host,
    QuayError,
    Result,
    Runtime,
    TransferAction,
    printable,
    shorten,
)
from shellquay.transports.files import Files, FileTransport, Kind
from shellquay_transfers.commit import DestinationExists, check_replaceable, commit_staged
from shellquay_transfers.local import LocalFileSystem, overlaps_home, real_path
from shellquay_transfers.progress import Progress
from shellquay_transfers.trees import PERMISSIONS, DownloadSink, LocalTree, UploadSource, join_path

CLEAN_UP_TIMEOUT_SEC = 15
MAX_PATHS_LISTED = 10

logger = logging.getLogger(__name__)


@dataclass
class _Endpoint:
    """The source or the destination. `path` is the caller's text until `resolve` makes it absolute."""

    filesystem: LocalFileSystem | Files
    path: str
    kind: Kind | None = None

    async def resolve(self) -> None:
        self.path = await self.filesystem.resolve(self.path.rstrip("/") or "/")
        (self.kind,) = await self.filesystem.kinds([self.path])

    async def check_not_redirected(self) -> None:
        if await self.filesystem.resolve(self.path) != self.path:
            raise OSError(errno.EIO, "The path now resolves to a different location than the one approved", self.path)


class Transfer:
    def __init__(self, runtime: Runtime, call: Call, local_path: str, remote_path: str, overwrite: bool) -> None:
        self._runtime = runtime
        self._call = call
        self._upload = call.tool == "upload"
        self._local_path = local_path
        self._remote_path = remote_path
        self._overwrite = overwrite
        self._progress = Progress()
        self._staged_path: str | None = None
        self._destination = ""
        self._committing = False
        self._split_links: list[str] = []

    async def run(self, host_name: str) -> Result:
        # Connecting may prompt the user, so first refuse whatever would be refused anyway.
        configured_host = await self._runtime.hosts.resolve(self._call.principal, host_name)
        await self._refuse_if_forbidden(configured_host, self._expected_local_path(), self._remote_path)
        if not isinstance(configured_host.transport, FileTransport):
            message = f"The {configured_host.transport.name} transport doesn't support transfers. Use cp in a command."
            raise QuayError("invalid_arguments", message)
        host = await self._runtime.pipeline.reach(self._call, host_name)
        try:
            async with cast(FileTransport, host.transport).files(host) as files:
                return await self._run(host, files)
        except (OSError, DestinationExists) as error:
            raise self._to_quay_error(error) from error
        finally:
            if self._staged_path:
                await self._clean_up(host, self._staged_path)

    def _expected_local_path(self) -> str:
        """Return the local path to check before connecting, assuming that the source is a file.

        A file may be downloaded into a folder, such as `~`, that is forbidden as a destination itself. The check is
        repeated after connecting, when the source's kind is known.
        """
        path = real_path(self._local_path)
        if self._upload or not os.path.isdir(path):
            return path
        return real_path(join_path(path, _basename(self._remote_path)))

    async def _run(self, host: Host, files: Files) -> Result:
        local, remote = _Endpoint(LocalFileSystem(), self._local_path), _Endpoint(files, self._remote_path)
        source, destination = (local, remote) if self._upload else (remote, local)
        async with self._progress.monitor():
            await self._resolve_endpoints(source, destination)
        overwrites = self._overwrite and destination.kind is not None
        await self._refuse_if_forbidden(host, local.path, remote.path, overwrites=overwrites)
        if destination.kind and source.kind:
            if not self._overwrite:
                raise DestinationExists(destination.path)
            check_replaceable(destination.path, destination.kind, source.kind)

        async def work(execution: Execution) -> Result:
            await self._refuse_locally(action, overwrites)  # The policy may have changed while a person was asked.
            try:
                async with self._progress.monitor(self._call.client):
                    tree = await self._copy(files, source, destination)
            except (OSError, DestinationExists) as error:
                raise self._to_quay_error(error) from error
            except QuayError as error:
                if error.code != "connection_failed":
                    raise
                state = "may have a mix of old and new files" if self._committing else "is unchanged"
                message = f"The {self._call.tool} was interrupted, and its destination {state}. {error.message}"
                raise QuayError(error.code, message) from error
            result = self._result(tree, destination.path)
            execution.report(message=f"files: {result['files']}, bytes: {result['bytes']}")
            return result

        action = self._action(host, local.path, remote.path, *_overwrite_findings(destination))
        return await self._runtime.pipeline.run(self._call, action, work)

    async def _resolve_endpoints(self, source: _Endpoint, destination: _Endpoint) -> None:
        name = _basename(source.path)
        wants_folder = destination.path.endswith("/")
        await source.resolve()
        if source.kind not in ("file", "folder"):
            problem = "It is neither a file nor a folder" if source.kind else "No such file or folder"
            raise OSError(errno.ENOENT, problem, source.path)
        await destination.resolve()
        if source.kind == "file" and destination.kind == "folder":
            destination.path = join_path(destination.path, name)
            await destination.resolve()
        elif source.kind == "file" and wants_folder:
            raise OSError(errno.ENOENT, "No such folder", destination.path)

    async def _copy(self, files: Files, source: _Endpoint, destination: _Endpoint) -> LocalTree:
        await source.check_not_redirected()
        await destination.check_not_redirected()
        # Stage a merge inside the destination folder: that folder may be a mount point, or its parent may be
        # read-only.
        parent = (posixpath if self._upload else os.path).dirname(destination.path)
        folder = destination.path if destination.kind == "folder" else parent
        staged = join_path(folder, f".shellquay-{os.urandom(6).hex()}.part")
        tree: LocalTree
        self._staged_path, self._destination = staged, destination.path
        # A copy that is to take another file's mode stays private until then.
        takes_mode = destination.kind == "file" and await destination.filesystem.attributes([destination.path])
        permissions = 0o600 if takes_mode else PERMISSIONS
        if self._upload:
            tree = UploadSource(source.path, self._progress, permissions)
            await asyncio.to_thread(tree.scan)
            await files.put(staged, tree)
        else:
            tree = DownloadSink(staged, self._progress, permissions, merges=destination.kind == "folder")
            await files.get(source.path, tree)
        if not tree.entries or tree.entries[0].kind != source.kind:
            raise OSError(errno.EIO, "The source changed during the transfer", source.path)
        self._call.principal.check()
        replace, self._committing = destination.kind is not None, True
        self._split_links = await commit_staged(
            destination.filesystem, tree.entries, staged, destination.path, replace, self._progress
        )
        self._staged_path = None
        return tree

    async def _clean_up(self, host: Host, staged: str) -> None:
        with anyio.move_on_after(CLEAN_UP_TIMEOUT_SEC, shield=True):
            try:
                if self._upload:
                    async with cast(FileTransport, host.transport).files(host) as files:
                        await files.remove(staged)
                else:
                    await LocalFileSystem().remove(staged)
                return
            except (OSError, QuayError):
                pass
        logger.warning("A failed %s may have left %s behind.", self._call.tool, printable(staged))

    async def _refuse_if_forbidden(self, host: Host, local: str, remote: str, *, overwrites: bool = False) -> None:
        action = self._action(host, local, remote)
        await self._runtime.pipeline.refuse_early(self._call, action)
        await self._refuse_locally(action, overwrites)

    async def _refuse_locally(self, transfer: TransferAction, overwrites: bool) -> None:
        """A transfer also reads or writes on this machine, which has a policy of its own."""
        host, path = self._runtime.hosts.this_machine(), transfer.local_path
        like = CommandAction(host, shlex.join(["cat" if self._upload else "tee", "--", printable(path)]))
        await self._runtime.pipeline.refuse_early(
            self._call,
            FileReadAction(host, transfer.text, path=path, equivalent=like)
            if self._upload
            else FileWriteAction(host, transfer.text, path=path, overwrites=overwrites, equivalent=like),
        )

    def _action(self, host: Host, local: str, remote: str, *findings: Finding) -> TransferAction:
        endpoints = [shlex.quote(local), f"{host.name}:{shlex.quote(remote)}"]
        source, destination = endpoints if self._upload else reversed(endpoints)
        return TransferAction(
            host,
            printable(f"{self._call.tool} {source} {destination}"),
            direction="upload" if self._upload else "download",
            local_path=local,
            remote_path=remote,
            findings=[*findings, *self._refusals(local)],
        )

    def _refusals(self, local: str) -> list[Finding]:
        if self._call.principal.remote:
            reason = "Transfers access the server's own disk, so they are not available over the network."
        elif overlaps_home(local, self._runtime.config.home):
            reason = "local_path is shellquay's own folder, is inside it or contains it. Choose another path."
        else:
            return []
        return [Finding(Grade.PRIVILEGED, reason, refusal="local_path_forbidden")]

    def _result(self, tree: LocalTree, path: str) -> Result:
        files = sum(entry.kind == "file" for entry in tree.entries)
        result: Result = {"bytes": self._progress.bytes, "files": files, "path": self._display(path)}
        hints = []
        if tree.skipped:
            what = "special files" if self._upload else "special files and links that point outside the folder"
            result["skipped"] = self._listing(tree.skipped)
            hints.append(f"Skipped {len(tree.skipped)}: {what} are not copied.")
        if split := self._split_links:
            result["hard_links_split"] = self._listing(split)
            hints.append(f"Split the hard links of {len(split)}: their other names still have the old contents.")
        return result | ({"hint": " ".join(hints)} if hints else {})

    def _listing(self, paths: list[str]) -> list[str]:
        return [self._display(shorten(each, 300)) for each in paths[:MAX_PATHS_LISTED]]

    def _display(self, path: str) -> str:
        return printable(self._runtime.masker.text(path.encode(errors="replace").decode()))

    def _to_quay_error(self, error: OSError | DestinationExists) -> QuayError:
        if isinstance(error, DestinationExists):
            return QuayError(
                "remote_file_exists" if self._upload else "local_file_exists",
                f"{self._display(str(error))} exists, so nothing was copied. Choose another path, or pass "
                "overwrite to replace a file or to merge into a folder.",
            )
        where = f"{error.filename2 or error.filename}: " if error.filename else ""
        cause = f"{where}{error.strerror or error}"
        if self._staged_path:  # Report the destination: the temporary name means nothing to the caller.
            cause = cause.replace(self._staged_path, self._destination)
        cause = self._display(cause).rstrip(".")
        return QuayError("transfer_failed", f"The {self._call.tool} failed: {shorten(cause, 1000)}.")


def _basename(path: str) -> str:
    return os.path.basename(os.path.normpath(path))


def _overwrite_findings(destination: _Endpoint) -> list[Finding]:
    if destination.kind is None:
        return []
    merges = destination.kind == "folder"
    reason = "replaces files of the same name in a folder" if merges else "replaces an existing file"
    return [Finding(Grade.DESTRUCTIVE, reason)]
