"""JSON output for git status and git log."""

import re

from shellquay import ParseError, Rewrite
from shellquay_structured.invocation import (
    Argument,
    Invocation,
    has_option,
    index_after_operands,
    only_options,
    operands,
    without_options,
)
from shellquay_structured.parsing import Row, lines, require

_OPTIONS_WITH_VALUES = (
    "-C -c --git-dir --work-tree -n --grep --author --committer --since --until --after --before --date -S -G"
)
_STATUS_LAYOUT = "-s --short -b --branch -sb -bs --long --porcelain -z -v --verbose --column --no-column"
_STATUS_OPTIONS = "-u -uno -unormal -uall --untracked-files --ignored --ignore-submodules --renames --no-renames"
_LOG_LAYOUT = """
    --oneline --decorate --no-decorate --color --no-color --abbrev-commit --date --relative-date --graph
    --stat --numstat --shortstat --name-only --name-status
"""
_LOG_OTHER_OUTPUT = re.compile(
    r"-[pugzhLc]|-U|--(?:format|pretty|patch|unified|raw|summary|dirstat|compact|word-diff|color-words|cc|help"
    r"|walk-reflogs|show-signature|output|line-prefix|log-size|check|binary|show-linear|remerge|diff-merges)"
)

_PATH = r'"(?:[^"\\]|\\.)*"'
_ENTRY = re.compile(rf"(.)(.) (?:({_PATH}|\S+) -> )?(.+)")
_BRANCH = re.compile(r"## (?:No commits yet on |Initial commit on )?(.+?)(?:\.\.\.(\S+))?(?: \[(.*)\])?")
_STATES = {
    " ": None,
    "M": "modified",
    "T": "type_changed",
    "A": "added",
    "D": "deleted",
    "R": "renamed",
    "C": "copied",
    "U": "unmerged",
    "?": "untracked",
    "!": "ignored",
}

# jc's git log parser isn't used: it depends on the user's git configuration, and strips indentation from messages.
# Our format indents each message, so none of its lines can be mistaken for a field or a file name.
_FIELDS = {
    "commit": "%H",
    "parents": "%P",
    "refs": "%D",
    "author": "%aN",
    "author_email": "%aE",
    "date": "%aI",
    "committer": "%cN",
    "commit_date": "%cI",
}
_LONG_FORMAT = "".join(f"{name} {code}%n" for name, code in _FIELDS.items()) + "%w(0,1,1)%B"
_SHORT_FORMAT = "commit %H%n %s"
_CHANGE = re.compile(r"(\d+|-)\t(\d+|-)\t(.+)")
_NAME_STATUS = re.compile(r"([A-Z])\d*\t(?:(.+)\t)?(.+)")


def git(command: Invocation, variant: str) -> Rewrite | None:
    arguments = command.arguments(_OPTIONS_WITH_VALUES, clusters=False)
    verb = operands(arguments)[:1]
    if verb not in (["status"], ["log"]):
        return None
    at = index_after_operands(arguments, 1)
    before, after = arguments[:at], arguments[at:]
    if verb == ["status"]:
        kept = without_options(after, _STATUS_LAYOUT)
        if not only_options(kept, _STATUS_OPTIONS):
            return None
        return Rewrite(command.with_arguments(*before, "--porcelain --branch", *kept), _parse_status)
    if any(_LOG_OTHER_OUTPUT.match(each.name) for each in after):
        return None
    return Rewrite(
        command.with_arguments(*before, *_log_options(after), *without_options(after, _LOG_LAYOUT)), _parse_log
    )


def _log_options(arguments: list[Argument]) -> list[str]:
    layout = _SHORT_FORMAT if has_option(arguments, "--oneline") else _LONG_FORMAT
    options = [f"--format='{layout}'", "--no-color", "--no-show-signature", "--encoding=UTF-8"]
    if has_option(arguments, "--graph"):
        options.append("--topo-order")
    if has_option(arguments, "--name-only --name-status"):
        options.append("--name-status")
    elif has_option(arguments, "--stat --numstat --shortstat"):
        options.append("--numstat")
    return options


def _parse_status(text: str, exit_code: int) -> Row:
    header, *rows = lines(text)
    branch = _BRANCH.fullmatch(header)
    if not branch:
        raise ParseError("header_unrecognized")
    counts = dict(re.findall(r"(ahead|behind) (\d+)", branch[3] or ""))
    return {
        "branch": None if branch[1] == "HEAD (no branch)" else branch[1],
        "upstream": branch[2],
        "ahead": int(counts.get("ahead", 0)),
        "behind": int(counts.get("behind", 0)),
        "files": [_parse_status_entry(row) for row in rows],
    }


def _parse_status_entry(row: str) -> Row:
    entry = _ENTRY.fullmatch(row)
    if not entry or not {entry[1], entry[2]} <= _STATES.keys():
        raise ParseError("row_unparsable")
    staged, unstaged = _STATES[entry[1]], _STATES[entry[2]]
    if row[:2] in ("AA", "DD") or "U" in row[:2]:
        staged = unstaged = "unmerged"
    file: Row = {"path": _unquote_path(entry[4]), "staged": None if entry[1] in "?!" else staged, "unstaged": unstaged}
    return file | ({"from": _unquote_path(entry[3])} if entry[3] else {})


def _unquote_path(text: str) -> str:
    """Decode a path that git has quoted with C-style escapes, which it does byte by byte."""
    if not re.fullmatch(_PATH, text):
        return text
    return text[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="backslashreplace")


def _parse_log(text: str, exit_code: int) -> list[Row]:
    commits: list[Row] = []
    for line in lines(text) if text or exit_code else []:
        name, _, value = line.partition(" ")
        if name == "commit":
            commits.append({"commit": value, "message": []})
            continue
        require(commits, "header_unrecognized")
        commit = commits[-1]
        if not name:
            commit["message"].append(value)
        elif name in _FIELDS:
            commit[name] = value.replace(", ", "\n").splitlines() if name == "refs" else value
        else:
            commit.setdefault("files", []).append(_parse_changed_file(line))
    for commit in commits:
        commit["message"] = "\n".join(commit["message"]).rstrip("\n")
        if "parents" in commit:
            commit["parents"] = commit["parents"].split()
    return commits


def _parse_rename(text: str) -> Row:
    """Parse a path that may be a rename, which git writes as `old => new` or `folder/{old => new}/name`."""
    if " => " not in text:
        return {"path": _unquote_path(text)}
    shared = re.fullmatch(r"(.*/|)\{(.*) => (.*)\}(/.*|)", text)
    sides = [shared[1] + shared[side] + shared[4] for side in (2, 3)] if shared else text.split(" => ", 1)
    old, new = (_unquote_path(side.replace("//", "/")) for side in sides)
    return {"path": new, "from": old}


def _parse_changed_file(line: str) -> Row:
    if change := _CHANGE.fullmatch(line):
        added, deleted = (None if count == "-" else int(count) for count in change.group(1, 2))
        return _parse_rename(change[3]) | {"insertions": added, "deletions": deleted}
    if (named := _NAME_STATUS.fullmatch(line)) and named[1] in _STATES:
        return {"path": _unquote_path(named[3]), "status": _STATES[named[1]]} | (
            {"from": _unquote_path(named[2])} if named[2] else {}
        )
    raise ParseError("row_unparsable")
