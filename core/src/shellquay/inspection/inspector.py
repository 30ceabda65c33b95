"""Inspects a command: the parser says what it needs to know, and the host answers."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial

from shellquay.contracts.actions import CommandAction
from shellquay.contracts.calls import Call
from shellquay.contracts.commands import Checkpointer
from shellquay.contracts.grading import Finding, Grade
from shellquay.contracts.inspection import Inspection, Query, ShellState, Workspace
from shellquay.contracts.syntax import Parser, Script, Trace
from shellquay.inspection.own_files import OwnFiles, made_by_mktemp
from shellquay.inspection.places import is_within
from shellquay.inspection.probe import Probe, ProbeFailed, is_git_data

INSPECT_WITHIN_SEC = 10.0
MAX_ROUND_TRIPS = 5
"""One is usual. A script that was read can raise further questions, and so can each script that it runs."""
_LONG_TEXT_CHARS = 16_000
_MAX_SESSIONS = 256
# After a longer command, a person may have saved something in a folder that it made.
_CLAIM_WITHIN_SEC = 120

NoteCreated = Callable[[str], Awaitable[None]]
"""Call this with the start of a command's output when it has ended, to record the files that it made."""


class Inspector:
    def __init__(self, parser: Parser | None, checkpointer: Checkpointer | None) -> None:
        self._parser = parser
        self._checkpointer = checkpointer
        self._own_files = lru_cache(_MAX_SESSIONS)(lambda principal, host, session_id: OwnFiles())

    async def inspect(self, call: Call, action: CommandAction) -> tuple[Script, NoteCreated | None]:
        """Return the command's script with its `inspection`."""
        own = self._own_files(call.principal.id, action.host.name, action.session_id)
        shell = replace(_shell_state(action), own_folders=own.temporary_folders)
        probe = Probe(action.host, shell.variables, own.entries)
        named = (
            self._checkpointer.session_workspace(action.session_id)
            if self._checkpointer and action.session_id
            else None
        )
        try:
            trace = await self._trace_with_facts(action, shell, probe, [Query("folder", named)] if named else [])
        except (TimeoutError, ProbeFailed) as error:
            cause = f"took over {INSPECT_WITHIN_SEC:g} s" if isinstance(error, TimeoutError) else "failed"
            failure = Finding(Grade.OPAQUE, f"inspecting its files on the host {cause}")
            inspection = Inspection((Workspace(named),) if named else (), variables=shell.variables)
            return replace(action.script, unreadable=(*action.script.unreadable, failure), inspection=inspection), None
        workspaces = tuple(dict.fromkeys(_workspaces(action, probe, named, trace.folders)))
        scripts = {file.path: file.text for found in probe.facts.values() for file in found or () if file.text}
        inspection = Inspection(workspaces, trace.changes, shell.variables, scripts=scripts)
        covered = self._covered(replace(action, script=replace(trace.script, inspection=inspection)), inspection)
        unprotected = frozenset(self._unprotected(action, inspection, probe))
        script = replace(trace.script, inspection=replace(inspection, covered=covered, unprotected=unprotected))
        creates = action.host.role != "disposable" and (trace.created or trace.temporary_names)
        return script, partial(_note_created, action, trace, shell, own, time.monotonic()) if creates else None

    async def _trace_with_facts(
        self, action: CommandAction, shell: ShellState, probe: Probe, extra: list[Query]
    ) -> Trace:
        trace = await self._trace(action, shell, probe)
        for _ in range(MAX_ROUND_TRIPS):
            if not (trace.queries or extra):
                break
            async with asyncio.timeout(INSPECT_WITHIN_SEC):
                await probe.ask([*trace.queries, *extra])
            shell, extra = replace(shell, variables={"HOME": probe.user.home, **shell.variables}), []
            trace = await self._trace(action, shell, probe)
        return trace

    async def _trace(self, action: CommandAction, shell: ShellState, probe: Probe) -> Trace:
        trace = None
        if self._parser:
            follow = partial(self._parser.trace, action.script, shell, probe.facts)
            # Reading a long script takes a while, which other sessions must not wait for.
            trace = (
                await asyncio.to_thread(follow) if len(action.text) + probe.text_chars > _LONG_TEXT_CHARS else follow()
            )
        query = Query("folder", action.cwd or "/")
        return trace or Trace(action.script, (query.path,), queries=() if query in probe.facts else (query,))

    def _covered(self, action: CommandAction, inspection: Inspection) -> frozenset[str]:
        if not self._checkpointer:
            return frozenset()
        files = (file for change in inspection.changes for file in change.files or () if not is_git_data(file.path))
        return frozenset(file.path for file in files if self._checkpointer.covers(action, file))

    def _unprotected(self, action: CommandAction, inspection: Inspection, probe: Probe) -> Iterator[str]:
        saves = self._checkpointer and action.host.role == "development"
        made: set[str] = set()
        for change in inspection.changes:
            path = change.path
            if change.existing is None and change.change != "delete":
                made.add(path)
            elif change.existing is None and not any(is_within(path, folder) for folder in made):
                in_workspace = any(is_within(path, each.root) for each in inspection.workspaces)
                if not (saves if in_workspace else probe.user.is_temporary(path, inspection.variables)):
                    yield path


def _shell_state(action: CommandAction) -> ShellState:
    if action.shell_state:
        return action.shell_state()
    host = action.host
    inherited = os.environ if host.transport.is_local else {}
    return ShellState({**inherited, **(host.login.variables if host.login else {}), **host.settings.env})


def _workspaces(
    action: CommandAction, probe: Probe, named: str | None, folders: tuple[str, ...]
) -> Iterator[Workspace]:
    host, user = action.host, probe.user
    if host.role == "disposable":
        return
    # On this machine, a workspace is also where a confined command may write, which an argument must not widen.
    if named and not (host.transport.is_local and user.is_too_wide(named)):
        around = user.workspace(named, probe.work_trees[Query("folder", named)], any_folder=False)
        yield Workspace(named, around.git_folders if around else ())
        return
    for query in (Query("folder", folder) for folder in folders if host.settings.auto_workspace):
        for found in probe.facts.get(query) or ():
            any_folder = host.transport.is_local and found.existing == "folder"
            if workspace := user.workspace(found.path, probe.work_trees[query], any_folder=any_folder):
                yield workspace


async def _note_created(
    action: CommandAction, trace: Trace, before: ShellState, own: OwnFiles, started: float, output: str
) -> None:
    after = _shell_state(action).variables if trace.temporary_names else {}
    texts = [*output.split(), *(value for name, value in after.items() if before.variables.get(name) != value)]
    paths = {*trace.created, *made_by_mktemp(trace.temporary_names, texts, action.cwd or "/")}
    if paths:
        probe = Probe(action.host, before.variables)
        async with asyncio.timeout(INSPECT_WITHIN_SEC):
            await probe.ask([Query("tree", path) for path in sorted(paths)])
        own.add(probe, before.variables, only_temporary=time.monotonic() - started > _CLAIM_WITHIN_SEC)
