"""Saves a command's workspaces before it runs, and records what it changed when it ends."""

import asyncio
import logging
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from uuid import UUID

import anyio

from shellquay import (
    Action,
    Checkpoint,
    Checkpointer,
    CommandAction,
    ExternalCommandAction,
    FileInfo,
    Host,
    QuayError,
    Result,
    mark_masked,
)
from shellquay_checkpoints.history import now
from shellquay_checkpoints.notices import Failure, Notices
from shellquay_checkpoints.paths import within
from shellquay_checkpoints.scope import covered_by_default, relative_to
from shellquay_checkpoints.script import ScriptFailed, assign, command
from shellquay_checkpoints.settings import MB, CheckpointSettings
from shellquay_checkpoints.snapshots import Request, Snapshot, pin, take_snapshot
from shellquay_checkpoints.timeline import JOB_SEC, new_command_id
from shellquay_checkpoints.workspace import Workspace
from shellquay_checkpoints.workspaces import Workspaces

# A snapshot that is cancelled this late would be cancelled again, so it counts as failed.
_CLIENTS_GIVE_UP_SEC = 25
_MAX_EXTERNAL, _MAX_TARGETS = 512, 20

logger = logging.getLogger(__name__)


@dataclass
class _Command:
    id: str
    workspaces: list[Workspace]
    changed_paths: list[str]
    external: bool
    saved: dict[Workspace, Snapshot] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)
    """By the workspace's folder."""

    session: str | None = None
    stage: str = "expected"
    """As in `ExternalCommandAction`. It has a file in the folder `running` only while `expected` or `background`."""
    asked_at: float | None = None

    def mark_running(self) -> list[str]:
        if self.stage == "asked":
            return [assign("started", self.id)]
        roots = [each.root for each in self.workspaces]
        keys = " ".join(each.key for each in self.workspaces)
        return [command("mark_running", self.id, keys, *roots, *self.changed_paths)]


@dataclass(frozen=True)
class _Problem(Checkpoint):
    command: _Command | None = None


class WorkspaceCheckpointer(Checkpointer):
    def __init__(self, workspaces: Workspaces) -> None:
        self._workspaces = workspaces
        self._reports = workspaces.reports
        self._running: dict[tuple[object, ...], list[_Command]] = {}
        self._external: dict[UUID, _Command] = {}
        """They stay after a presumed end, because a report may still come."""

    def session_workspace(self, session_id: str) -> str | None:
        return self._workspaces.options(session_id).workspace

    def is_narrowed(self, session_id: str) -> bool:
        return self._workspaces.options(session_id).narrows

    def covers(self, action: Action, file: FileInfo) -> bool:
        host = action.host
        if host.role == "disposable" or self._workspaces.options(action.session_id).narrows:
            return False
        if file.size > host.settings.section(CheckpointSettings).checkpoint_max_file_mb * MB:
            return False
        paths = filter(None, (relative_to(root, file.path) for root in _roots(action)))
        return any(covered_by_default(path, file, host.role == "development") for path in paths)

    async def save(self, action: Action, required: Collection[str]) -> Checkpoint:
        inspection = action.script.inspection
        changed = [each.path for each in inspection.changes] if inspection else []
        if action.host.role == "disposable" or not (_roots(action) or changed):
            return Checkpoint({}, "no checkpoint holds the files that it deletes" if required else "")
        detached = isinstance(action, CommandAction) and action.detached
        external = isinstance(action, ExternalCommandAction)
        running = _Command(new_command_id(outlives_server=detached, external=external), [], changed, external)
        running.session = action.session_id
        if isinstance(action, ExternalCommandAction) and action.stage == "asked":
            running.stage, running.asked_at = "asked", time.monotonic()
        try:
            storage = await self._workspaces.storage(action.host)
        except ScriptFailed as error:
            running.failures = {root: self._failed(action.host, root, error.message, 0) for root in _roots(action)}
        else:
            roots = [root for root in _roots(action) if not storage.is_private(root)]
            running.workspaces = [await self._workspaces.get(action.host, root, action.session_id) for root in roots]
        try:
            missing = await self._save(action, running, required)
            fields, problem = self._fields(running), self._problem(action, running, missing)
            # An external command may run in spite of a problem, and nobody will call `accept`.
            if external or not problem:
                await self._start(action, running)
                return Checkpoint(fields | self._newly_unprotected(running), problem)
        except BaseException:
            with anyio.move_on_after(5, shield=True), suppress(QuayError):
                await self._mark(action, command("mark_ended", running.id))
            raise
        await self._mark(action, command("mark_ended", running.id))
        return _Problem(fields, problem, running)

    async def accept(self, action: Action, checkpoint: Checkpoint) -> None:
        if isinstance(checkpoint, _Problem) and (running := checkpoint.command):
            for root in running.failures:
                self._notices(action.host, root).accept()
            await self._start(action, running, was_unmarked=True)

    async def command_ended(self, action: Action) -> None:
        if isinstance(action, ExternalCommandAction):
            with suppress(QuayError):
                await self._external_ended(action)
            return
        # Equal commands that overlap are interchangeable here: what counts is how many are still running.
        if not (commands := self._running.get(_identity(action))):
            return
        running = commands.pop(0)
        if not commands:
            del self._running[_identity(action)]
        # If this fails, later changes count as the command's own.
        with suppress(QuayError):
            await self._snapshot_after(action, running, Request(first=[command("mark_ended", running.id)]))

    async def _external_ended(self, action: ExternalCommandAction) -> None:
        if not (running := self._external.get(action.id)):
            return
        is_marked, ended = running.stage in ("expected", "background"), command("mark_ended", running.id)
        if action.stage == "expected":
            running.stage = "ended"
            if is_marked:
                await self._snapshot_after(action, running, Request(first=[ended]))
            return
        running.stage = action.stage
        lines = [] if is_marked else [*running.mark_running(), assign("started", "")]
        note: dict[str, object] = {"ran": running.id}
        if action.stage == "ended":
            del self._external[action.id]
            lines.append(ended)
            # The person may have gone on working while the question waited.
            note["certain"] = running.asked_at is None or time.monotonic() - running.asked_at < JOB_SEC
        await self._snapshot_after(action, running, Request(first=lines, note=note))

    async def _snapshot_after(self, action: Action, running: _Command, request: Request) -> None:
        if not running.saved:
            await self._mark(action, *request.first)
        for workspace in running.saved:
            await self._snapshot(workspace, request)

    def _superseded(self, running: _Command, workspace: Workspace) -> list[_Command]:
        """The session's earlier external commands, whose presumed end this one's snapshot can record too."""
        return [
            each
            for each in (self._external.values() if running.external else ())
            if (each.session, each.stage) == (running.session, "expected")
            and [saved.key for saved in each.saved] == [workspace.key]
        ]

    async def _save(self, action: Action, running: _Command, required: Collection[str]) -> set[str]:
        """Take the checkpoints. Return the required and the overwritten files that they don't hold."""
        missing, overwritten = set(required), _overwritten(action)
        text, session = self._reports.command(action.text, action.script), action.session_id or ""
        note: dict[str, object] = {"command": text, "session_id": action.session_id, "started": now()}
        for workspace in running.workspaces:
            self._workspaces.note_use(action.session_id, workspace.root)
            if not self._workspaces.options(action.session_id).auto_snapshot:
                continue
            failure = self._notices(workspace.host, workspace.root).failure()
            paths, replaced = _inside(workspace.root, missing), _inside(workspace.root, overwritten)
            earlier = self._superseded(running, workspace)
            first = [*(command("mark_ended", each.id) for each in earlier), *running.mark_running()]
            if running.external:
                note["targets"] = sorted(_inside(workspace.root, running.changed_paths))[:_MAX_TARGETS]
            request = Request("auto", f"before: {text}", session, first, dict(note), {*paths, *replaced})
            outcome = failure if failure and not failure.worth_retrying else await self._snapshot(workspace, request)
            if isinstance(outcome, Failure):
                running.failures[workspace.root] = outcome
                continue
            running.saved[workspace] = outcome
            for each in earlier:
                each.stage = "ended" if each.stage == "expected" else each.stage
            with suppress(QuayError):
                missing -= {paths[each] for each in await pin(workspace, outcome, paths)} if paths else set()
            missing |= {path for inner, path in replaced.items() if within(inner, outcome.unprotected)}
        return missing

    async def _snapshot(self, workspace: Workspace, request: Request) -> Snapshot | Failure:
        host, root = workspace.host, workspace.root
        async with self._workspaces.lock(workspace):
            started = time.monotonic()
            try:
                snapshot = await take_snapshot(workspace, request)
            except QuayError as error:
                if error.code != "checkpoint_unavailable":
                    raise
                return self._failed(host, root, error.message, time.monotonic() - started)
            except asyncio.CancelledError:
                if (seconds := time.monotonic() - started) > _CLIENTS_GIVE_UP_SEC:
                    self._failed(host, root, f"Its snapshot was cancelled after {seconds:.0f} s.", seconds)
                raise
        self._notices(host, root).forget_failure()
        return snapshot

    def _failed(self, host: Host, root: str, message: str, seconds: float) -> Failure:
        return self._notices(host, root).failed(self._reports.text(message), seconds)

    async def _start(self, action: Action, running: _Command, was_unmarked: bool = False) -> None:
        is_unsaved = not running.saved or len(running.saved) < len(running.workspaces)
        if (was_unmarked or is_unsaved) and running.stage != "asked":
            # Without a snapshot of its own, a workspace's timeline must still show that a command ran.
            lines = [command("prepare_log", each.key, each.root) for each in running.workspaces]
            lines.append(command("mark_running", running.id, "", *_roots(action), *running.changed_paths))
            marked = await self._mark(action, *lines, 'printf %s "$marked"')
            if not (marked or running.saved):
                return
        if isinstance(action, ExternalCommandAction):
            self._external[action.id] = running
            if len(self._external) > _MAX_EXTERNAL:
                del self._external[next(iter(self._external))]
        else:
            self._running.setdefault(_identity(action), []).append(running)

    async def _mark(self, action: Action, *lines: str) -> bool:
        """Return whether the lines printed anything. Storage that can't be written must not stop a command."""
        try:
            return any(await (await self._workspaces.get(action.host, "/")).run("timeline", *lines))
        except ScriptFailed:
            return False

    def _fields(self, running: _Command) -> Result:
        fields: Result = {}
        if running.saved:
            fields["checkpoint_id"] = mark_masked(next(iter(running.saved.values())).checkpoint_id)
        if running.failures:
            fields |= self._reports.failure(next(iter(running.failures.values())).message)
        return fields

    def _problem(self, action: Action, running: _Command, missing: set[str]) -> str:
        if action.host.settings.approval_mode == "auto":
            return ""
        problems = [
            f"{self._reports.name(root)} can't be saved, so changes to it can't be undone. {failure.message}"
            + (
                ""
                if failure.accepted or running.external
                else " If you agree, later commands there run without this question."
            )
            for root, failure in running.failures.items()
            if missing or not failure.accepted
        ]
        if missing and not problems:
            more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
            return f"no checkpoint could keep {self._reports.name(min(missing))}{more}, so this can't be undone"
        return " ".join(problems)

    def _newly_unprotected(self, running: _Command) -> Result:
        untold: dict[str, str] = {}
        for workspace, snapshot in running.saved.items():
            prefix = f"{workspace.root}/" if len(running.saved) > 1 else ""
            new = self._notices(workspace.host, workspace.root).untold(snapshot.unprotected)
            untold |= {prefix + path: reason for path, reason in new.items()}
        if not untold:
            return {}
        fields = self._reports.listing("not_saved", untold)
        logger.warning("warning: undo can't bring back: %s", ", ".join(fields["not_saved"]))
        return fields | {"checkpoint_hint": "Tell the user that undo can't bring back the paths in not_saved."}

    def _notices(self, host: Host, root: str) -> Notices:
        return Notices(self._workspaces.server_home, host, root)


def _roots(action: Action) -> list[str]:
    inspection = action.script.inspection
    return list(dict.fromkeys(each.root for each in inspection.workspaces)) if inspection else []


def _overwritten(action: Action) -> set[str]:
    """The files that the command may overwrite without asking only because its checkpoint should hold them."""
    if not (inspection := action.script.inspection):
        return set()
    files = (file for each in inspection.changes if each.change == "overwrite" for file in each.files or ())
    return {file.path for file in files if file.path in inspection.covered and not file.expendable}


def _inside(root: str, paths: Collection[str]) -> dict[str, str]:
    """The paths that lie in the folder, by their relative form."""
    return {inner: path for path in paths if (inner := relative_to(root, path))}


def _identity(action: Action) -> tuple[object, ...]:
    return (action.host.name, action.session_id, action.cwd, action.text, *_roots(action))
