"""Formats results and approval prompts. File names are untrusted, so they are masked, escaped and limited."""

from collections.abc import Mapping, Sequence

from shellquay import Masker, Result, Script, mark_masked, printable, shorten
from shellquay_checkpoints.preview import Preview
from shellquay_checkpoints.restore import Outcome
from shellquay_checkpoints.script import as_bytes

NAMES_IN_RESULT = 50
NAMES_IN_PROMPT = 20
NOT_COVERED = (
    "Only the workspace's files and folders are restored: not the paths in `ignored` (dependencies, builds, caches), "
    "commits and branches of a repository that still exists, anything outside `paths`, processes or databases."
)


class Reports:
    def __init__(self, masker: Masker) -> None:
        self._masker = masker

    def text(self, text: str, keep: str = "") -> str:
        """Mask secrets in the text, and escape its control characters and non-UTF-8 bytes."""
        return printable(self._masker.window(as_bytes(text)).decode(errors="backslashreplace"), keep)

    def name(self, text: str) -> str:
        """Like `text`, but also shortened, for a path or label."""
        return shorten(self.text(text), 200)

    def command(self, text: str, script: Script) -> str:
        return shorten(printable(self._masker.command(text, script)[:200]), 192)

    def failure(self, message: str) -> Result:
        return {"checkpoint_error": self.text(f"checkpoint_unavailable: {message}")}

    def listing(self, field: str, paths: Sequence[str] | Mapping[str, str]) -> Result:
        """Return a result field that lists the first paths, with their reasons if given. Omit it if there are none."""
        fields: Result = {field: self._lines(paths, NAMES_IN_RESULT)} if paths else {}
        if len(paths) > NAMES_IN_RESULT:
            fields[f"{field}_total"] = len(paths)
        return fields

    def restored(self, preview: Preview, outcome: Outcome | None = None) -> Result:
        """Return the result fields for a restore, or for a dry run if there is no `outcome`."""
        plan = preview.plan
        failed = set(outcome.failed if outcome else ())
        written, deleted, folders = (
            [path for path in paths if path not in failed] for paths in (plan.written, plan.deleted, plan.folders)
        )
        undo = {"undo_checkpoint_id": mark_masked(outcome.undo_checkpoint_id)} if outcome else {}
        return {
            "restored_to": mark_masked(preview.checkpoint.id),
            **undo,
            "files_changed": len(written) + len(deleted),
            "deleted": [],
            **self.listing("deleted", deleted),
            **self.listing("written", written),
            **self.listing("folders", folders),
            **self.listing("repositories", list(plan.repositories)),
            **({"warning": self.head_warning(preview)} if preview.moved_heads else {}),
            **self.listing("failed", sorted(failed)),
            **self.listing("owner_not_restored", outcome.owner_not_restored if outcome else ()),
            **self.listing("left_alone", plan.left_alone),
            **self.listing("ignored", preview.ignored),
            "not_covered": NOT_COVERED,
        }

    def head_warning(self, preview: Preview) -> str:
        moves = " ".join(map(self.name, preview.moved_heads[:NAMES_IN_PROMPT]))
        return f"{moves} Commits and branches stay as they are, so restored files will show as uncommitted changes."

    def approval_prompt(self, root: str, preview: Preview) -> tuple[str, str]:
        """Return the action's text and detail.

        The plan's digest ties the approval to every path, including those that the prompt has no room to list.
        """
        plan, checkpoint_id, label = preview.plan, preview.checkpoint.id, preview.checkpoint.label
        groups: dict[str, Sequence[str] | Mapping[str, str]] = {
            "Delete": plan.deleted,
            "Overwrite": plan.overwritten,
            "Recreate": plan.created,
            "Recreate these folders or restore their permissions": plan.folders,
            "Bring back the git history in": list(plan.repositories),
            "Leave unchanged": plan.left_alone,
        }
        text = (
            f"Restore checkpoint {checkpoint_id}: delete {len(plan.deleted)}, overwrite {len(plan.overwritten)} "
            f"and recreate {len(plan.created)} files in {self.name(root)}"
        )
        lines = [self._job_warning(preview.jobs)] if preview.jobs else []
        lines += [f"Label: {self.name(label)}"] if label else []
        for title, paths in groups.items():
            if paths:
                lines += [f"{title}:", *(f"  {line}" for line in self._lines(paths, NAMES_IN_PROMPT))]
            if len(paths) > NAMES_IN_PROMPT:
                lines.append(f"(and {len(paths) - NAMES_IN_PROMPT} more)")
        if preview.moved_heads:
            lines.append(f"Warning: {self.head_warning(preview)}")
        lines.append(f"The current files are saved first, so this can be undone. Plan {plan.digest}.")
        return text, "\n".join(lines)

    def _job_warning(self, jobs: Sequence[str]) -> str:
        names = ", ".join(f"`{self.name(job)}`" if job else "a command with no checkpoint here" for job in jobs[:3])
        more = f" and {len(jobs) - 3} more" if len(jobs) > 3 else ""
        return (
            "Warning: some of these changes may be your own, because an agent's job was running, or its end is "
            f"unknown: {names}{more}.\n"
            "To restore only some files, add: -- PATH…"
        )

    def _lines(self, paths: Sequence[str] | Mapping[str, str], limit: int) -> list[str]:
        first = sorted(paths)[:limit]
        if isinstance(paths, Mapping):
            return [f"{self.name(path)} ({paths[path]})" for path in first]
        return list(map(self.name, first))
