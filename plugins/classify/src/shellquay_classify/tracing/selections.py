"""Commands that choose the files to delete or overwrite by themselves: find and git."""

import posixpath
import re
from dataclasses import replace

from shellquay_classify.grading.effects import Use
from shellquay_classify.options import names
from shellquay_classify.syntax.words import Computed
from shellquay_classify.tracing.changes import Changer
from shellquay_classify.tracing.paths import Path
from shellquay_classify.tracing.words import Glob

_FIND_TESTS = names("-name -iname -path -ipath -wholename -type -maxdepth -mindepth -mtime -size")
_FIND_OPERATORS = names("! -not -o -or -a -and ( ) -empty -depth -prune")
_GIT_OPTIONS = names(
    "-C -q -f -r -d -s -S -W --quiet --force --source --staged --worktree --ours --theirs --ignore-unmatch --no-pager"
)


def delete_found(changer: Changer, args: list[str]) -> bool:
    """Record what `find … -delete` or `find … -exec rm {} +` deletes. False if it is neither."""
    while args[-1:] == ["-print"]:
        args = args[:-1]
    action = re.search(r"\0(?:-delete|-exec\0rm(?:\0-[rRfv]+|\0--)*\0\{\}\0[+;])$", "\0" + "\0".join(args))
    if not action and "-delete" not in args:
        return False
    selection = args[: -action[0].count("\0")] if action else args
    count = next((at for at, arg in enumerate(selection) if arg[:1] in "-(!"), len(selection))
    roots, tests = selection[:count] or ["."], selection[count:]
    paths = [path for root in roots for path in changer.paths(root)]
    # With -delete, find ignores -prune.
    plain = action and _only_tests(tests) and not ("-prune" in tests and "-delete" in args)
    found = None
    too_wide = any(path.normal.count("/") < 2 or path.normal == changer.shell.value("HOME") for path in paths)
    if plain and not too_wide and len(changer.shell.folders) == 1 and all(type(each) is str for each in selection):
        found = changer.ask("find", changer.shell.folders[0], *roots, *tests)
    if found is None or any(each.files is None for each in found):
        changer.account.complete &= bool(plain)
        for path in paths:
            changer.lose("delete", path, tuple(replace(each, files=None) for each in changer.answers("path", path)))
        return True
    for path in paths:
        changer.check_not_replaced(path, changer.answers("path", path))
    for each in found:
        # -delete only removes a folder that is empty.
        changer.add("delete", each, loses=each.existing != "folder" or "-delete" not in args)
    return True


def _only_tests(words: list[str]) -> bool:
    remaining = iter(words)
    return all(word in _FIND_OPERATORS or (word in _FIND_TESTS and next(remaining, None)) for word in remaining)


class Git:
    """Follows the git commands of one line. The host's answers are about the index as it was before the first."""

    def __init__(self) -> None:
        self._verbs: set[str] = set()

    def note(self, verb: str) -> None:
        """Record a git command that changes something."""
        self._verbs.add(verb)

    def discard(self, changer: Changer, use: Use, *, after_changes: bool) -> bool:
        """Record the files that the command discards. Return whether it is a checkout of files."""
        options, shell = use.call.options, changer.shell
        verb, *operands = options.operands
        redirected = any(shell.value(name) for name in ("GIT_DIR", "GIT_WORK_TREE") if shell.knows_variables)
        if redirected or options.has(["--git-dir", "--work-tree"]) or "GIT_DIR" in use.call.command.env:
            changer.account.complete = False
            return False
        folders = [path.absolute for path in changer.paths(".")]
        args = use.call.command.args
        after_dashes = len(args) - args.index("--") - 1 if "--" in args else None
        names_files = False
        for folder in folders:
            revision, specs = (options.values(["-s", "--source"]) or [""])[-1], operands
            if verb == "checkout" and operands and not options.has(["-b", "-B", "--orphan", "--detach", "-t"]):
                first = operands[0]
                if after_dashes is not None:
                    is_revision = after_dashes < len(operands)
                else:
                    is_revision = not self._is_path(changer, folder, operands)
                revision, specs = (first, operands[1:]) if is_revision else ("", operands)
                names_files |= bool(specs)
            elif verb in ("checkout", "switch", "reset"):
                specs = []
            self._discard_in(changer, use, folder, revision, specs, after_changes=after_changes)
        return names_files

    def _is_path(self, changer: Changer, folder: str, operands: list[str]) -> bool:
        """Whether git takes the first operand of a checkout for a path. A branch that is only remote is no path."""
        first = operands[0]
        if isinstance(first, Computed) or first == "-":
            return False
        is_revision = changer.ask("revision", folder, first)
        exists = any(each.existing for each in changer.ask("entry", posixpath.join(folder, first)) or ())
        is_edited = changer.ask("changed", folder, "", *_pathspecs(operands))
        return is_revision == () and bool(exists or is_edited or len(operands) > 1)

    def _discard_in(
        self, changer: Changer, use: Use, folder: str, revision: str, specs: list[str], *, after_changes: bool
    ) -> None:
        options = use.call.options
        verb = options.operands[0]
        if Computed in map(type, [revision, *specs]):
            changer.account.computed = True
            changer.account.complete = bool(changer.shell.file)
            return
        known = _GIT_OPTIONS.issuperset(options.flags)
        if verb == "restore" and options.has(["-S", "--staged"]) and not options.may_have(["-W", "--worktree"]):
            return
        if verb == "rm" and options.may_have(["--cached"]):
            return
        if verb == "clean":
            # Earlier commands can change which files are tracked or ignored.
            known &= not (self._verbs or after_changes)
            found = changer.ask("untracked", folder, *_pathspecs(specs)) if known else None
        elif specs and verb == "rm":
            found = changer.ask("tracked", folder, *_pathspecs(specs)) if known and not self._verbs else None
        elif specs:
            known &= self._verbs <= names("checkout-files restore reset clean fetch")
            found = changer.ask("changed", folder, revision, *_pathspecs(specs)) if known else None
        elif options.may_have(["-f", "--force", "--hard", "--merge", "--discard-changes", "-p", "--patch"]):
            found = None
        else:  # After other git commands, a name that is unknown now may have become a path.
            is_branch = revision and changer.ask("revision", folder, revision)
            changer.account.complete &= known and bool(is_branch or not self._verbs)
            return
        if found is None or any(each.files is None for each in found):
            # It stays inside the work tree, but there is no telling what it would lose.
            changer.account.always_asks = True
            for each in changer.answers("path", Path(folder)):
                changer.add("append", each, loses=False)
            return
        for spec in specs or ["."]:
            for path in changer.paths(spec):
                changer.check_not_replaced(path, ())
        for each in {each.path: each for each in found}.values():
            changer.add("delete", each)


def _pathspecs(words: list[str]) -> list[str]:
    """Git matches a pattern against whole paths, and the shell against folders too."""
    return [*words, *(f"{word}/*" for word in words if isinstance(word, Glob))]
