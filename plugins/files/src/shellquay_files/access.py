"""Takes one call's reading and writing of a file through the pipeline."""

import hashlib
import os
import posixpath
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from shellquay import (
    Call,
    CommandAction,
    Execution,
    FileReadAction,
    FileWriteAction,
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
from shellquay_files.host_files import HostFile, Runner

_VERSION_KEY = os.urandom(32)


class FileAccess:
    def __init__(self, runtime: Runtime, call: Call, arguments: FileArguments, host: Host, cwd: str | None) -> None:
        """`cwd` is the session's folder."""
        self.host = host
        self.path = arguments.path if arguments.path.startswith("~/") else posixpath.join(cwd or ".", arguments.path)
        self.read_was_approved = False
        self._pipeline = runtime.pipeline
        self._call = call
        self._session_id = arguments.session_id
        self._sudo = arguments.sudo
        self._cwd = cwd
        self._encoded_path = host.encode(self.path, "path")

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
        return access

    async def locate(self) -> HostFile:
        """Find out where the path leads and what is there, as inspection does for a command. No contents are read."""
        file = await host_files.read(partial(run_script, self.host), self.host, self._encoded_path, contents=False)
        await self._pipeline.refuse_early(self._call, self._read_action(file.names, sudo=False))
        return file

    async def read(self, *, to_change: bool) -> HostFile:
        """Read the file. One that is read `to_change` may be missing, and is only read as root if it has to be."""
        plain = self._read_action([self.path], sudo=False)
        if (self._sudo and not to_change) or await self._pipeline.refuse_early(self._call, plain):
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
            try:
                hint = await host_files.write(self._runner(execution), file, change.data)
            except BaseException as error:
                execution.note_created = None  # Whatever is there now is not this session's work.
                if isinstance(error, QuayError) and error.code == "connection_failed":
                    message = f"{error.message} The file has either its old or its new contents. Read it to check."
                    raise QuayError(error.code, message) from error
                raise
            execution.report(message=f"{change.summary}. {hint}".strip())
            return change.fields | ({"hint": hint} if hint else {})

        action = self._write_action(file.names, file)
        if not self._sudo:
            file.check_writable()  # Otherwise a person would be asked in vain.
        # An approval holds for one detail. This ties it to every byte, also to those that the diff doesn't show.
        versions = f"version {_version(file.data) if action.overwrites else 'none'} to {_version(change.data)}"
        detail = f"Change: {change.summary}, from {versions}\n{change.diff}".removesuffix("\n").expandtabs(4)
        return await self._pipeline.run(self._call, replace(action, detail=detail), work)

    async def _read_unasked(self, action: FileReadAction, to_change: bool) -> tuple[HostFile, bool]:
        """Resolving and reading share a round trip. The contents are dropped if the real path needs approval."""

        async def work(execution: Execution) -> Result:
            file = await host_files.read(partial(run_script, self.host), self.host, self._encoded_path)
            asks = await self._pipeline.refuse_early(self._call, self._read_action(file.names, sudo=False))
            if asks or (self._sudo and file.state == "denied"):
                execution.report("failed", message=f"Not read, because {printable(file.path)} needs approval.")
                return {"file": replace(file, data=b""), "usable": False}
            _check(file, to_change)
            return {"file": file, "usable": True}

        result = await self._pipeline.run(self._call, action, work)
        return result["file"], result["usable"]

    async def _read_with_approval(self, located: HostFile, to_change: bool) -> HostFile:
        async def work(execution: Execution) -> Result:
            file = await host_files.read(self._runner(execution), self.host, located.real)
            if file.real != located.real:
                raise located.error("file_changed", f"leads to {printable(file.path)}. Give that path")
            _check(file, to_change)
            return {"file": replace(located, state=file.state, data=file.data)}

        result = await self._pipeline.run(self._call, self._read_action(located.names, self._sudo), work)
        self.read_was_approved = True
        file: HostFile = result["file"]
        return file

    def _runner(self, execution: Execution) -> Runner:
        return execution.run_as_root if self._sudo else partial(run_script, self.host)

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
        cwd = self._cwd or (self.host.decode(file.project) if file else None)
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
