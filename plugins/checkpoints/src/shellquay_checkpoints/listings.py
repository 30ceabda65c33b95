"""What `shellquay undo --list` and `--storage` show. Each function returns JSON data and the same as text."""

from datetime import datetime

from shellquay import Result, shorten, table
from shellquay_checkpoints import storage
from shellquay_checkpoints.reports import Reports
from shellquay_checkpoints.script import command
from shellquay_checkpoints.settings import MB
from shellquay_checkpoints.snapshots import Snapshot, read_history, read_timeline
from shellquay_checkpoints.timeline import Timeline
from shellquay_checkpoints.workspace import Workspace


async def checkpoints(workspace: Workspace, reports: Reports, limit: int | None = None) -> tuple[Result, str]:
    history = (await read_history(workspace)).checkpoints
    commands = (await read_timeline(workspace)).commands_after(history)
    listed = []
    for each in history[:limit]:
        # Commands that change nothing share a checkpoint, so the last of them is the one that changed the files.
        labelled = "" if each.kind == "manual" else each.label.removeprefix("before: ")
        last = commands[each.id][-1] if commands[each.id] else {"command": labelled, "session_id": each.session or None}
        listed.append(
            {
                "id": each.id,
                "created": each.created,
                "kind": each.kind,
                "label": reports.name(each.label),
                "command": reports.name(str(last["command"])),
                "session_id": last["session_id"],
                "earlier_commands": [reports.name(note["command"]) for note in commands[each.id][:-1]],
            }
        )
    rows = [[each["id"], _local_time(each["created"]), each["session_id"] or "-", _what(each)] for each in listed]
    text = f"Checkpoints of {reports.name(workspace.root)} on {workspace.host.name}, newest first:\n"
    text += table([["ID", "TAKEN", "SESSION", "FOLLOWED BY"], *rows])
    data = {"host": workspace.host.name, "workspace": reports.text(workspace.root), "checkpoints": listed}
    if history and limit is None:
        (manifest,) = await workspace.run("compare", command("show_manifest", history[0].tree))
        data |= (unprotected := reports.listing("not_saved", Snapshot(history[0].state, manifest).unprotected))
        if unprotected:
            text += "\n  ".join(["\n\nNot in the newest checkpoint:", *unprotected["not_saved"]])
            text += f"\n  ({unprotected['not_saved_total']} in all)" if "not_saved_total" in unprotected else ""
    return data, text


async def newer_changes_elsewhere(workspace: Workspace) -> str | None:
    """Return the other workspace on the host that agents changed last, unless they changed this one later."""
    own = (await read_timeline(workspace)).last_change()
    *sections, _ = await workspace.run("timeline", "read_other_logs")
    changes = {root: Timeline.parse(log).last_change() for root, log in zip(sections[::2], sections[1::2], strict=True)}
    root = max(changes, key=changes.__getitem__, default=None)
    return root if root and changes[root] > own else None


async def stores(workspace: Workspace, reports: Reports) -> tuple[Result, str]:
    found, _ = await storage.measure(workspace)
    found.sort(key=lambda store: -store.most_bytes)
    used = sum(store.most_bytes for store in found)
    cap = int(workspace.settings.checkpoint_max_total_mb * MB)
    listed = [
        {
            "workspace": reports.text(store.root),
            "bytes": store.most_bytes,
            "checkpoints": len(store.history.checkpoints),
            "kept_for_deletions": len(store.kept),
        }
        for store in found
    ]
    folder = reports.text(workspace.storage.folder)
    data = {"host": workspace.host.name, "folder": folder, "bytes": used, "max_bytes": cap, "workspaces": listed}
    rows = [[megabytes(store.most_bytes), len(store.history.checkpoints), reports.text(store.root)] for store in found]
    text = f"{folder} on {workspace.host.name} uses {megabytes(used)} of {megabytes(cap)}."
    return data, text + ("\n" + table([["SIZE", "CHECKPOINTS", "WORKSPACE"], *rows]) if rows else "")


def megabytes(size: int) -> str:
    return f"{size / MB:,.1f} MB"


def _what(listed: Result) -> str:
    notes = {"manual": f"(manual: {listed['label']})" if listed["label"] else "(manual)"}
    earlier = f"(after {len(listed['earlier_commands'])} that changed nothing)" if listed["earlier_commands"] else ""
    return " ".join(filter(None, [shorten(listed["command"], 80), earlier, notes.get(listed["kind"])]))


def _local_time(created: object) -> str:
    return datetime.fromisoformat(str(created)).astimezone().strftime("%Y-%m-%d %H:%M:%S")
