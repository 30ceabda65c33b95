"""Takes snapshots of a workspace. A checkpoint is a snapshot that has been given an id and is kept."""

import asyncio
import json
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from shellquay import QuayError
from shellquay_checkpoints import storage
from shellquay_checkpoints.history import GC_EVERY, History, Kind, State
from shellquay_checkpoints.manifest import NO_ROOM, OVER_LIMIT, Manifest
from shellquay_checkpoints.scan import Scan
from shellquay_checkpoints.script import ScriptFailed, assign, command, split_list
from shellquay_checkpoints.selection import MAX_NEW_FILES, beyond
from shellquay_checkpoints.settings import MB
from shellquay_checkpoints.timeline import Timeline, is_abandoned
from shellquay_checkpoints.workspace import Workspace, new_id

MAX_SCANNED_FILES = 2_000_000
# One snapshot leaves part of the cap for the changes that follow it.
_SHARE_OF_CAP = 0.8
_BYTES_PER_SNAPSHOT, _BYTES_PER_FILE = 32 * 1024, 300
_LIBRARIES = "timeline storage repositories snapshot"

_without_reflinks: set[tuple[str, str]] = set()


@dataclass(frozen=True)
class Request:
    kind: Kind | None = None
    """With a kind, the snapshot is recorded as a checkpoint, or an equal checkpoint is reused."""
    label: str = ""
    session: str = ""
    first: Sequence[str] = ()
    """Lines that mark a command as running or as ended, before the workspace is scanned."""
    note: Mapping[str, object] = field(default_factory=dict)
    """For the timeline."""
    required: Collection[str] = ()
    """Files to store before any others."""
    for_restore: bool = False
    """A restore may need any checkpoint, so its snapshots exceed the cap rather than delete one."""

    @property
    def retries_skipped(self) -> bool:
        return self.for_restore or self.kind == "manual" or bool(self.required)


@dataclass(frozen=True)
class Snapshot:
    state: State
    manifest_text: str
    checkpoint_id: str = ""

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.parse(self.manifest_text)

    @property
    def unprotected(self) -> dict[str, str]:
        history = {".git": "could not be linked or copied"} if self.state.repositories == "unsaved" else {}
        return self.manifest.skipped | history


async def read_history(workspace: Workspace) -> History:
    (listing,) = await workspace.run("", "list_checkpoints")
    return History(listing)


async def read_timeline(workspace: Workspace) -> Timeline:
    (log,) = await workspace.run("timeline", "read_log")
    return await asyncio.to_thread(Timeline.parse, log)


async def pin(workspace: Workspace, snapshot: Snapshot, paths: Collection[str]) -> set[str]:
    """Return those of the paths that the snapshot's checkpoint holds. If it has all, keep it for seven days."""
    cloned = set(paths).intersection(snapshot.manifest.clones)
    (held,) = await workspace.run("snapshot", command("pin_checkpoint", snapshot.checkpoint_id, *set(paths) - cloned))
    return cloned | set(paths).intersection(split_list(held))


async def take_snapshot(workspace: Workspace, request: Request) -> Snapshot:
    """Store the workspace's current state."""
    # First a file may have changed while git was reading it. Then the previous scan's cached index may be corrupt.
    for _ in range(2):
        with suppress(ScriptFailed):
            return await _take(workspace, request, from_scratch=False)
    return await _take(workspace, request, from_scratch=True)


async def _take(workspace: Workspace, request: Request, from_scratch: bool) -> Snapshot:
    work = new_id()
    retry = assign("retry", int(request.retries_skipped))
    running, listing, unchanged, *changes = await workspace.run(
        _LIBRARIES,
        assign("from_scratch", int(from_scratch)),
        assign("max_files", MAX_SCANNED_FILES),
        retry,
        "create_store",
        command("prepare_log", workspace.key, workspace.root),
        *request.first,
        command("log_scan", json.dumps({**request.note, "time": round(time.time(), 2)})),
        "scan",
        work=work,
    )
    history = History(listing)
    abandoned = list(filter(is_abandoned, split_list(running)))
    lines = [command("mark_ended", *abandoned)] if abandoned else []
    if changes:
        try:
            scan = await asyncio.to_thread(Scan, changes, workspace.scope, workspace.settings)
            lines += await _fit(workspace, scan, request, work)
            await _clone(workspace, scan, work)
        except QuayError:
            await workspace.run("", "remove_work_dir", work=work)
            raise
        snapshot = Snapshot(State("", ""), await asyncio.to_thread(lambda: scan.manifest().dump()))
        lines += [
            retry,
            assign("activity", ",".join(split_list(running)) or "idle"),
            assign("follows", history.checkpoints[0].id if history.checkpoints and not request.kind else ""),
            *await asyncio.to_thread(scan.commands, snapshot.manifest_text),
        ]
    else:
        state, _, manifest = unchanged.partition("\n")
        snapshot = Snapshot(State(*state.split()), manifest)
        lines += map(assign, ("tree", "repositories"), snapshot.state)

    draft = history.draft(request.kind, request.label, request.session, work) if request.kind else None
    reusable = history.reusable(draft) if draft else None
    same_state = reusable.state if reusable else ()
    if draft:
        expired = history.expired(draft, workspace.settings.checkpoint_keep)
        run_gc = int(draft.number % GC_EVERY == 0)
        lines.append(command("record_checkpoint", draft.id, draft.message, " ".join(same_state), run_gc, *expired))
    if changes or abandoned or (draft and snapshot.state != same_state):
        (state,) = await workspace.run(_LIBRARIES, *lines, 'echo "$tree $repositories"', work=work)
        snapshot = replace(snapshot, state=State(*state.split()))
    if draft is None:
        return snapshot
    return replace(snapshot, checkpoint_id=reusable.id if reusable and snapshot.state == same_state else draft.id)


async def _fit(workspace: Workspace, scan: Scan, request: Request, work: str) -> list[str]:
    """Make room for the scan's files, and skip those that don't fit. Return the lines that say what is left."""
    settings = workspace.settings
    cap = settings.checkpoint_max_total_mb * MB
    limit = min(settings.checkpoint_max_snapshot_mb * MB, cap * _SHARE_OF_CAP)
    scan.skip_as_before(OVER_LIMIT, except_for=request.required)
    if not request.retries_skipped:
        scan.skip_as_before(NO_ROOM, except_for=())
    sizes = scan.new_sizes()
    committed: set[str] | None = None

    async def skip_beyond(limit: float, reason: str) -> None:
        nonlocal committed
        if sum(sizes.values()) <= limit and len(sizes) <= MAX_NEW_FILES:
            return
        if committed is None:
            tracked, modified = await workspace.run("snapshot", "list_committed", work=work)
            committed = set(split_list(tracked)).difference(split_list(modified))
        ranks = dict.fromkeys(committed, 3) | dict.fromkeys(scan.ignored, 2) | dict.fromkeys(request.required, 0)
        left_out = await asyncio.to_thread(beyond, sizes, limit, lambda path: ranks.get(path, 1))
        scan.skip(left_out, reason)
        for path in left_out:
            del sizes[path]

    await skip_beyond(limit, OVER_LIMIT)
    overhead = _BYTES_PER_SNAPSHOT + _BYTES_PER_FILE * len(sizes)
    space = await storage.make_room(workspace, scan.space, sum(sizes.values()) + overhead, not request.for_restore)
    room = (space.spare if request.for_restore else space.room(cap)) - overhead
    if room < 0 and sizes:
        raise QuayError("checkpoint_unavailable", _why_no_room(workspace, space.spare < overhead))
    await skip_beyond(max(room, 0), NO_ROOM)
    added = sum(sizes.values())
    return [assign("added_kb", (added + overhead) // 1024), assign("room_kb", int(min(room - added, limit)) // 1024)]


def _why_no_room(workspace: Workspace, disk_is_full: bool) -> str:
    if disk_is_full:
        return f"The disk that has {workspace.storage.folder} is nearly full. Free some space, or set checkpoint_dir."
    return (
        "checkpoint_max_total_mb is used up by checkpoints that must be kept. "
        "Raise it, or free the storage with `shellquay undo --free`."
    )


async def _clone(workspace: Workspace, scan: Scan, work: str) -> None:
    """Save the files that are too large to store as reflinks, where the file system has them."""
    names, place = scan.clone_names(), (workspace.host.name, workspace.store)
    cloned = set(scan.old_clones.values())
    new = [word for path, name in names.items() if name not in cloned for word in (name, path)]
    if new and place not in _without_reflinks:
        (output,) = await workspace.run("snapshot", command("clone_files", *new), work=work)
        cloned.update(split_list(output))
        if split_list(output) == ["unsupported"] and not scan.old_clones:
            _without_reflinks.add(place)
    scan.clones = {path: name for path, name in names.items() if name in cloned}
