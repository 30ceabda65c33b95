"""Takes one call's reading and writing of a file through the pipeline."""

import hashlib
import os
import posixpath
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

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
    SessionInfo,
    printable,
    run_script,
)
from shellquay_files import host_files
from shellquay_files.arguments import FileArguments
from shellquay_files.document import Change
from shellquay_files.host_files import Folders, HostFile

_VERSION_KEY = os.urandom(32)


class FileAccess:
    _folders: Folders

    def __init__(self, runtime: Runtime, call: Call, arguments: FileArguments, host: Host, cwd: str | None) -> None:
        """`cwd` is the session's folder."""
        self.host = host
        self.path = arguments.path if arguments.path.startswith("~/") else posixpath.join(cwd or ".", arguments.path)
        self.read_was_approved = False
        self.read_fields: Result = {}
        """What the pipeline adds to the result of a read, such as `approval`."""
        self._pipeline = runtime.pipeline
        self._call = call
        self._session_id = arguments.session_id
        self._sudo = arguments.sudo
        self._cwd = cwd
        self._encoded_path = host.encode(self.path, "path")
        self._read_as_user = partial(host_files.read, partial(run_script, host, kept_shell=True), host)

    @classmethod
    async def open(cls, runtime: Runtime, call: Call, arguments: FileArguments, *, writes: bool) -> "FileAccess":
        if arguments.session_id is None:
            access = cls(runtime, call, arguments, await runtime.hosts.resolve(call.principal, arguments.host), None)
        else:
            session = await _session(runtime, call, arguments.session_id)
            if arguments.host not in (None, session.host.name):
                message = f"The session is on host {session.host.name}. Give either host or session_id."
                raise QuayError("invalid_arguments", message)
            access = cls(runtime, call, arguments, runtime.hosts.current(session.host), session.cwd)
        # Connecting may ask a person, and reading is pointless if the write will be refused.
        action = access._write_action([access.path]) if writes else access._read_action([access.path], arguments.sudo)
        await runtime.pipeline.refuse_early(call, action)
        await runtime.pipeline.connect(call, access.host)
        if not access.host.transport.has_posix_shell(access.host):
            raise QuayError(
                "unsupported_shell", f"{call.tool} needs a POSIX shell, which host {access.host.name} lacks."
            )
        access._folders = await host_files.folders(access.host)
        access._encoded_path = access._folders.absolute(access._encoded_path)
        return access

    async def locate(self) -> HostFile:
        """Find out where the path leads and what is there, as inspection does for a command. No contents are read."""
        file = await self._read_as_user(self._encoded_path, contents=False)
        await self._pipeline.refuse_early(self._call, self._read_action(file.names, sudo=False))
        return file

    async def read(self, located: HostFile | None = None) -> HostFile:
        """Read the file. One that was `located` for a change may be missing, and is only read as root if it must be."""
        to_change = located is not None
        names = located.names if located else [self.host.decode(self._encoded_path)]
        plain = self._read_action(list(dict.fromkeys([self.path, *names])), sudo=False)
        needs_root = self._sudo and not (located and located.readable)
        if needs_root or await self._pipeline.refuse_early(self._call, plain):
            file = await self.locate()
            if file.is_missing and to_change:
                return file
        else:
            file, usable = await self._read_unasked(plain, to_change)
            if usable:
                return file
        return await self._read_with_approval(file, to_change)

    async def write(self, file: HostFile, change: Change) -> Result:
        async def work(execution: Execution) -> Result:
            run = execution.run_as_root if self._sudo else partial(run_script, self.host)
            try:
                hint = await host_files.write(run, file, change.data)
            except BaseException as error:
                execution.note_created = None  # Whatever is there now is not this session's work.
                if isinstance(error, QuayError) and error.code == "connection_failed":
                    message = f"{error.message} The file has either its old or its new contents. Read it to check."
                    raise QuayError(error.code, message) from error
                raise
            execution.report(message=f"{change.summary}. {hint}".strip())
            inspection = execution.action.script.inspection
            covered = bool(inspection and file.path in inspection.covered and not execution.accepted)
            return {"hint": hint, "covered": covered}

        action = self._write_action(file.names, file)
        if not self._sudo:
            file.check_writable()  # Otherwise a person would be asked in vain.
        # An approval holds for one detail. This ties it to every byte, also to those that the diff doesn't show.
        versions = f"version {_version(file.data) if action.overwrites else 'none'} to {_version(change.data)}"
        detail = f"Change: {change.summary}, from {versions}\n{change.diff}".removesuffix("\n").expandtabs(4)
        if file.state == "denied":
            detail += "\nOnly root can see whether this file exists. If it does, nothing is written."
        findings = [
            Finding(Grade.PRIVILEGED, f"this could reveal a secret: {each}", always_asks=True) for each in change.doubts
        ]
        result = await self._pipeline.run(self._call, replace(action, detail=detail, findings=findings), work)
        hint, covered = result.pop("hint"), result.pop("covered")
        if not ("checkpoint_id" in result and (covered if action.overwrites else await self._covers_new(file))):
            result.pop("checkpoint_id", None)
            if self.host.role != "disposable":
                effect = "reverse this change" if action.overwrites else "remove it"
                hint = f"{hint} No checkpoint covers this file, so undo won't {effect}.".strip()
        return result | change.fields | ({"hint": hint} if hint else {})

    async def _covers_new(self, file: HostFile) -> bool:
        """Whether checkpoints hold a file that was just made. Inspection can tell that only once it exists."""
        command = CommandAction(
            self.host, _command("tee", [file.path], sudo=False), session_id=self._session_id, cwd=self._folder_for(file)
        )
        inspection = None
        with suppress(QuayError):
            inspection = (await self._pipeline.inspect(self._call, self._pipeline.grade(command))).script.inspection
        return bool(inspection and file.path in inspection.covered)

    async def _read_unasked(self, action: FileReadAction, to_change: bool) -> tuple[HostFile, bool]:
        """Resolving and reading share a round trip. The contents are dropped if the real path needs approval."""

        async def work(execution: Execution) -> Result:
            file = await self._read_as_user(self._encoded_path)
            asks = await self._pipeline.refuse_early(self._call, self._read_action(file.names, sudo=False))
            if asks or (self._sudo and file.state == "denied"):
                execution.report("failed", message=f"Not read, because {printable(file.path)} needs approval.")
                return {"file": replace(file, data=b""), "usable": False}
            execution.report(command=self._read_action(file.names, sudo=False).text)
            _check(file, to_change)
            return {"file": file, "usable": True}

        result = await self._pipeline.run(self._call, action, work)
        return result["file"], result["usable"]

    async def _read_with_approval(self, located: HostFile, to_change: bool) -> HostFile:
        async def work(execution: Execution) -> Result:
            read = partial(host_files.read, execution.run_as_root, self.host) if self._sudo else self._read_as_user
            found = await read(located.real)
            file = replace(located, real=found.real, state=found.state, data=found.data)
            if file.real != located.real:
                leads_to = f"leads to {printable(file.path)}"
                if located.state != "denied":
                    raise located.error("file_changed", f"{leads_to}. Give that path")
                # Only root could see the symlink. The rules about its target apply too.
                if await self._pipeline.refuse_early(self._call, self._read_action([file.path], sudo=False)):
                    raise located.error("file_access_denied", f"{leads_to}, which needs approval. Give that path")
                execution.report(command=self._read_action(file.names, self._sudo).text)
            _check(file, to_change)
            return {"file": file}

        self.read_fields = await self._pipeline.run(self._call, self._read_action(located.names, self._sudo), work)
        self.read_was_approved = True
        file: HostFile = self.read_fields.pop("file")
        return file

    def _folder_for(self, file: HostFile) -> str:
        """Where a command on the file would run."""
        return self._cwd or self.host.decode(file.project or self._folders.start)

    def _read_action(self, names: Sequence[str], sudo: bool) -> FileReadAction:
        # Without a folder the command is not inspected, so reading never costs a checkpoint.
        equivalent = CommandAction(self.host, _command("cat", names, sudo), session_id=self._session_id)
        text = _command("read_file", names[-1:], sudo)
        text += "" if self._call.tool == "read_file" else f" (for {self._call.tool})"
        return FileReadAction(
            self.host,
            printable(text),
            session_id=self._session_id,
            cwd=self._cwd,
            equivalent=equivalent,
            path=names[-1],
        )

    def _write_action(self, names: Sequence[str], file: HostFile | None = None) -> FileWriteAction:
        overwrites = file is not None and file.state == "file"
        command = _command("tee" if overwrites else "touch", names, self._sudo)
        if file and file.state == "no_folder":
            command = f"{_command('mkdir -p', [posixpath.dirname(file.path)], self._sudo)} && {command}"
        cwd = self._folder_for(file) if file else self._cwd
        return FileWriteAction(
            self.host,
            printable(_command(self._call.tool, names[-1:], self._sudo)),
            session_id=self._session_id,
            cwd=cwd,
            equivalent=CommandAction(self.host, command, session_id=self._session_id, cwd=cwd),
            path=names[-1],
            overwrites=overwrites,
        )


async def _session(runtime: Runtime, call: Call, session_id: str) -> SessionInfo:
    """Wait for the session's earlier calls, which may change its folder. A job that it still runs is no obstacle."""
    try:
        async with runtime.sessions.hold(call, session_id) as session:
            return session
    except QuayError as error:
        if error.code != "session_busy":
            raise
    return runtime.sessions.find(call, session_id)


def _check(file: HostFile, to_change: bool) -> None:
    if not (file.is_missing and to_change):
        file.check()


def _command(program: str, paths: Sequence[str], sudo: bool) -> str:
    words = (f"~/{shlex.quote(path[2:])}" if path.startswith("~/") else shlex.quote(path) for path in paths)
    return " ".join(["sudo"] * sudo + [program, *words])


def _version(data: bytes) -> str:
    """It is keyed, since a prompt can reach the model, which could otherwise test guesses of a secret with it."""
    return hashlib.blake2b(data, key=_VERSION_KEY, digest_size=8).hexdigest()
