"""`shellquay undo`: a person's way back to a checkpoint. It needs no running server."""

import json
import os
import posixpath
import shlex
import sys
from argparse import REMAINDER, ArgumentParser, Namespace

from shellquay import Call, Client, Host, QuayError, Runtime, refuse_agents
from shellquay_checkpoints import listings, storage
from shellquay_checkpoints.actions import Actions
from shellquay_checkpoints.paths import ROOT
from shellquay_checkpoints.preview import CHANGED_BY_OTHERS, LIVE_DATABASE, Preview, Selection, patch
from shellquay_checkpoints.restore import Restore
from shellquay_checkpoints.scope import workspace_path
from shellquay_checkpoints.workspace import Workspace, enclosing_root, resolve
from shellquay_checkpoints.workspaces import Workspaces

_USAGE = "%(prog)s [--host H] [--dir D] [--list | --diff | --storage | --free] [--all] [--yes] [--json] [ID] [-- PATH…]"
_DIFF_BYTES, _DIFF_LINES_BEFORE_ASKING, _CHECKPOINTS_BEFORE_ASKING = 64 << 20, 200, 5
_PATHS_IN_ADVICE = 20


def configure(parser: ArgumentParser, runtime: Runtime) -> None:
    _add_options(parser)
    # argparse would drop the `--` that tells a path from an id, so `run` parses these words itself.
    parser.add_argument(
        "words", nargs=REMAINDER, metavar="ID -- PATH…", help="the checkpoint (default: the last change), and paths"
    )


def _add_options(parser: ArgumentParser) -> None:
    parser.usage = _USAGE
    parser.add_argument("--host", metavar="H", help="where the workspace is (default: local)")
    parser.add_argument("--dir", metavar="D", help="a folder in the workspace (default: this one)")
    parser.add_argument("--list", action="store_true", help="list the checkpoints, and the command after each")
    parser.add_argument("--diff", action="store_true", help="only show what would change")
    parser.add_argument("--storage", action="store_true", help="show the space that each workspace's checkpoints use")
    parser.add_argument("--free", action="store_true", help="delete the workspace's checkpoints")
    parser.add_argument("--all", action="store_true", help="also undo others' changes; with --free, every workspace")
    parser.add_argument("--yes", action="store_true", help="go ahead without being asked")
    parser.add_argument("--json", action="store_true", help="print JSON")


def _parse_words(arguments: Namespace) -> None:
    words = arguments.words
    split = words.index("--") if "--" in words else len(words)
    parser = ArgumentParser(prog="shellquay undo", allow_abbrev=False)
    _add_options(parser)
    parser.add_argument("id", nargs="?")
    parser.parse_args(words[:split], arguments)
    arguments.paths = words[split + 1 :]
    jobs = [f"--{name}" for name in ("list", "diff", "storage", "free") if getattr(arguments, name)]
    if len(jobs) > 1:
        parser.error(f"{jobs[0]} and {jobs[1]} can't be used together")
    if jobs and not arguments.diff and (arguments.id or arguments.paths):
        parser.error(f"{jobs[0]} takes no checkpoint or path")
    if "" in (arguments.dir, *arguments.paths):
        parser.error("a path can't be empty")


class _Person(Client):
    can_repeat = False
    is_person = True

    def __init__(self, assume_yes: bool) -> None:
        self.name = "shellquay undo --yes" if assume_yes else "shellquay undo"
        self.has_agreed = False
        self._assume_yes = assume_yes

    async def confirm(self, prompt: str, key: str) -> bool:
        refuse_agents("approve an undo")
        _say(prompt)
        if not self._assume_yes:
            if not sys.stdin.isatty():
                raise QuayError("approval_unavailable", "There is no terminal to ask on. Give --yes.")
            print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise QuayError("command_denied", "Not confirmed, so nothing was changed.")
        self.has_agreed = True
        return True


async def run(runtime: Runtime, arguments: Namespace) -> int:
    try:
        _parse_words(arguments)
    except SystemExit as exit_request:
        return int(exit_request.code or 0)
    undo = _Undo(runtime, arguments)
    try:
        return await undo.run()
    except QuayError as error:
        if error.code != "approval_unavailable" or arguments.yes or sys.stdin.isatty():
            raise
        _say(f"shellquay: {error.message}")
        return 2


class _Undo:
    def __init__(self, runtime: Runtime, arguments: Namespace) -> None:
        self._runtime, self._arguments = runtime, arguments
        self._workspaces = runtime.observer(Workspaces)
        self._reports = self._workspaces.reports
        self._actions = Actions(runtime, self._workspaces)
        self._person = _Person(arguments.yes)
        # The fences and the audit log know a restore by its tool's name, whoever asks for it.
        self._call = Call("undo" if arguments.free else "session_restore", client=self._person)

    async def run(self) -> int:
        arguments = self._arguments
        host = await self._runtime.pipeline.reach(self._call, arguments.host)
        self._person.has_agreed = False  # A yes to a new connection is no yes to the restore.
        if arguments.storage or (arguments.free and arguments.all):
            workspace, folder = await self._workspaces.get(host, "/"), "/"
        else:
            workspace, folder = await self._find_workspace(host)
        if arguments.storage:
            return self._print(*await listings.stores(workspace, self._reports))
        if arguments.list:
            return self._print(*await listings.checkpoints(workspace, self._reports))
        if arguments.free:
            freed = await self._actions.free(self._call, workspace, arguments.all, self._ask_unless_asked)
            return self._print({"freed_bytes": freed}, f"Freed {listings.megabytes(freed)}.")
        return await self._restore(workspace, await self._paths(workspace, folder))

    async def _find_workspace(self, host: Host) -> tuple[Workspace, str]:
        """Return the workspace, and the folder that paths are relative to."""
        here = _working_folder() if host.transport.is_local else ""
        place = await self._workspaces.storage(host)
        root = folder = None
        if self._arguments.dir or host.transport.is_local:
            (folder,) = await resolve(host, here, [self._arguments.dir or "."])
            root = await enclosing_root(host, place, folder, prefer_itself=bool(self._arguments.dir))
        if root is None:
            stores, _ = await storage.measure(place.workspace(host, "/"))
            roots = [store.root for store in stores if store.key == place.workspace(host, store.root).key]
            if folder or len(roots) != 1:
                problem = f"No checkpoint covers {self._reports.name(folder)}." if folder else "Give --dir."
                others = "".join(f"\n  {self._reports.name(each)}" for each in sorted(roots)[:20])
                hint = f"On {host.name}, --dir can be:{others}" if roots else f"Host {host.name} has no checkpoints."
                raise QuayError("checkpoint_not_found", f"{problem} {hint}")
            (root,) = roots
        return place.workspace(host, root), folder or root

    async def _paths(self, workspace: Workspace, folder: str) -> tuple[str, ...]:
        if not self._arguments.paths:
            return (ROOT,)
        # The last part is not resolved, because a symlink is restored as itself.
        folders, names = zip(*(posixpath.split(path.rstrip("/") or "/") for path in self._arguments.paths), strict=True)
        resolved = await resolve(workspace.host, folder, [each or "." for each in folders])
        paths = {workspace_path(workspace.root, path, "PATH") for path in map(posixpath.join, resolved, names)}
        return tuple(sorted(paths))

    async def _restore(self, workspace: Workspace, paths: tuple[str, ...]) -> int:
        arguments = self._arguments
        restore = Restore(workspace, Selection(only_agents=not arguments.all, paths=paths))
        preview = await restore.preview(arguments.id)
        if not (arguments.id or arguments.paths) and (other := await listings.newer_changes_elsewhere(workspace)):
            _say(f"Agents' newest changes are in another workspace. To undo those: {self._command(other)}")
        if not (arguments.id or arguments.all) and (unreported := await restore.unreported_change()):
            _say(
                f"The client asked about `{self._reports.name(unreported[0])}` and has not reported that it ran, so "
                "changes since then count as yours. If it did run: "
                + self._command(workspace.root, "--all", unreported[1])
            )
        if preview is None or preview.plan.is_empty:
            self._explain_nothing(preview)
            fields = self._reports.restored(preview) if preview else {}
            return self._print({"files_changed": 0, **fields}, "" if arguments.diff else "Nothing to undo.")
        if doubt := self._doubt(workspace, preview):
            if arguments.yes and not arguments.diff:
                raise QuayError("invalid_arguments", f"Nothing was restored. {doubt}")
            _say(f"Warning: {doubt}\n")
        diff = self._reports.text(await patch(workspace, preview.plan, _DIFF_BYTES), keep="\n\t").removesuffix("\n")
        if arguments.diff:
            _say("\n".join(self._reports.approval_prompt(workspace.root, preview)))
            return self._print({"dry_run": True, **self._reports.restored(preview), "diff": diff}, diff)

        _say((await listings.checkpoints(workspace, self._reports, _CHECKPOINTS_BEFORE_ASKING))[1] + "\n")
        lines = diff.split("\n")
        if len(lines) > _DIFF_LINES_BEFORE_ASKING:
            lines[_DIFF_LINES_BEFORE_ASKING:] = ["… (--diff shows the rest)"]
        _say("\n".join([*lines, ""]))
        result = await self._actions.restore(self._call, restore, preview, self._ask_unless_asked)
        if "failed" in result:
            _say("\n  ".join([f"shellquay: {result['hint']}", *result["failed"]]))
        self._suggest_options(preview)
        result["reverse"] = self._reverse_command(workspace, result["undo_checkpoint_id"], paths)
        count = f"{result['files_changed']} file{'s' * (result['files_changed'] != 1)}"
        history = " and the git history" if preview.plan.repositories else ""
        self._print(
            result, f"Restored {count}{history} to {result['restored_to']}. To reverse this:\n  {result['reverse']}"
        )
        return int("failed" in result)

    def _doubt(self, workspace: Workspace, preview: Preview) -> str:
        if not (earlier := preview.alternative):
            return ""
        newest = {*preview.plan.written, *preview.plan.deleted}
        others = sorted({*earlier.plan.written, *earlier.plan.deleted} - newest)
        names = ", ".join(map(self._reports.name, sorted(newest)[:3])) + ", …" * (len(newest) > 3)
        choices = {"only those": [preview.checkpoint.id], "both": [earlier.checkpoint.id]}
        if 0 < len(others) <= _PATHS_IN_ADVICE:
            choices = {"only the earlier change": [earlier.checkpoint.id, "--", *others], **choices}
        return (
            f"The newest changes ({names}) may be your own, because it is unknown when a command of the client's "
            "own shell ended. An agent changed files before them too."
        ) + "".join(f"\n  To undo {what}: {self._command(workspace.root, *words)}" for what, words in choices.items())

    async def _ask_unless_asked(self, prompt: str) -> None:
        """Ask even where the approval mode doesn't, and keep an agent's command out in every mode."""
        if not self._person.has_agreed:
            await self._person.confirm(prompt, "")

    def _explain_nothing(self, preview: Preview | None) -> None:
        if preview is None:
            who = "Nothing has changed" if self._arguments.all else "No agent's command has changed anything"
            where = " in these paths" if self._arguments.paths else ""
            _say(f"{who}{where} since the last restore or the first checkpoint. See --list, and give an ID or --all.")
            return
        if left := self._reports.listing("left", preview.plan.left_alone):
            _say("\n  ".join(["Left unchanged:", *left["left"]]))
        if preview.moved_heads:
            _say(f"Warning: {self._reports.head_warning(preview)}")
        self._suggest_options(preview)

    def _suggest_options(self, preview: Preview) -> None:
        reasons = set(preview.plan.left_alone.values())
        if CHANGED_BY_OTHERS in reasons:
            _say(f"To undo others' changes too, use: --all {preview.checkpoint.id}")
        if LIVE_DATABASE in reasons:
            _say(f"To restore a database, stop its program or name it: {preview.checkpoint.id} -- PATH")

    def _reverse_command(self, workspace: Workspace, checkpoint_id: str, paths: tuple[str, ...]) -> str:
        named = ["--", *paths] if self._arguments.paths else []
        return self._command(workspace.root, checkpoint_id, *named)

    def _command(self, root: str, *words: str) -> str:
        host = ["--host", self._arguments.host] if self._arguments.host else []
        return self._reports.text(shlex.join(["shellquay", "undo", *host, "--dir", root, *words]))

    def _print(self, data: object, text: str) -> int:
        if self._arguments.json or text:
            print(json.dumps(data) if self._arguments.json else text)
        return 0


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.environ.get("PWD", "/")  # It has been deleted, which may be the very thing to undo.


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
