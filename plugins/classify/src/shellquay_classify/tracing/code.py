"""Finds the literal paths that code in other languages deletes or overwrites."""

import re
from collections.abc import Iterator

from shellquay import regex
from shellquay_classify.syntax.words import Computed

_STRING = r"""(?:r?"[^"\\\n$]*+"|r?'[^'\\\n]*+'|`[^`\\\n$]*+`)"""
_HOME = r"""(?:(?:pathlib\.)?Path\.home\(\)|(?:os|require\(.(?:node:)?os.\))\.homedir\(\)|Dir\.home|process\.env\.HOME
    |os\.environ\[.HOME.\]|os\.getenv\(.HOME.\)|ENV\[.HOME.\])"""
_WRAPPER = r"(?:(?:os\.)?path\.(?:expanduser|join|resolve|abspath)|(?:pathlib\.)?Path|File\.(?:expand_path|join)|str)?"
# Strings and the home folder, joined by `/`, `+` or calls that build a path.
_PATH = rf"""(?:{_WRAPPER}\(\s*+){{0,3}} (?:{_HOME}|{_STRING})
    (?: \){{0,2}} (?:\.expanduser\(\))? \s*+[/+]\s*+ {_STRING} ){{0,9}}"""
_JOINED = rf"(?:(?:os\.)?path\.(?:join|resolve)|File\.join)\(\s*+{_PATH}\)?(?:\s*+,\s*+{_STRING}){{1,9}}(?=\))"
_ARGUMENT = rf"(?P<path>{_JOINED}|{_PATH}(?:\)\.expanduser\()?)\){{0,3}}"
_DELETE = r"""(?:\b(?:rmtree|remove_tree|unlink(?:Sync)?|rm(?:dir)?Sync|removeSync|emptyDirSync|rm_rf?|rm_f)
    |\b(?:os|fs|fsp|promises|Deno|File|FileUtils)\.(?:remove|rm|delete))"""
_CALLS = (
    ("delete", rf"{_DELETE}(?:\(\s*+|\ +){_ARGUMENT}(?=\s*[,;\n]|(?<=\))(?![\s]*[/+.%])|\Z)"),
    ("delete", rf"{_ARGUMENT}\.unlink\("),
    ("overwrite", rf"\bf?open(?:Sync)?\(\s*+{_ARGUMENT}\s*,\s*(?:mode=)?[\"']w"),
    ("overwrite", rf"\b(?:writeFile(?:Sync)?|writeTextFile|File\.write|file_put_contents)\(\s*+{_ARGUMENT}\s*,"),
    ("overwrite", rf"{_ARGUMENT}\.(?:write_(?:text|bytes)\(|open\([\"']w)"),
)
_IMPORT = r"import\ (?:(?:os|shutil|pathlib),?\ ?)++|from\ pathlib\ import\ Path"
_PLAIN_DELETION = rf"""(?: os\.(?:remove|unlink) | shutil\.rmtree | require\(["'](?:node:)?fs["']\)\.(?:rm|unlink)Sync
    | (?P<object>(?:pathlib\.)?Path) ) \( (?P<path>{_STRING}) (?(object)\)\.unlink\((?:missing_ok=True)?
    | (?:,\ ?(?:ignore_errors=True|\{{(?:\ ?(?:recursive|force):\ ?true,?)++\ ?\}}))? ) \)"""
_MAY_CHANGE = regex(r"rm|remove|unlink|delete|emptyDir|open|[wW]rite|file_put")
_COMMENT = regex(r"^\s*(?:\#|//)")
_CHANGES_FOLDER = regex(r"\bchdir\b")
_MAX_LINE_CHARS = 500


def literal_changes(code: str, home: str) -> Iterator[tuple[str, str, str]]:
    """Yield `delete` or `overwrite`, the path, and the line of code."""
    changes_folder = bool(_CHANGES_FOLDER.search(code))
    for line in code.split("\n"):
        if not _MAY_CHANGE.search(line) or _COMMENT.match(line):
            continue
        for does, pattern in _CALLS:
            for match in regex(pattern, re.X).finditer(line[:_MAX_LINE_CHARS]):
                # `(folder / "a").unlink()` and `f"{name}"` only end in a literal.
                if re.search(r"(?:[/+%]\s*|\w)$", line[: match.start("path")]) and match.start("path") == match.start():
                    continue
                path = _path(match["path"], home)
                if path.startswith("/") or not changes_folder:
                    yield does, path, line.strip()[:_MAX_LINE_CHARS]


def only_deleted(code: str) -> list[str] | None:
    """The literal paths that Python or JavaScript deletes. None if it may do anything else."""
    paths = []
    for statement in filter(None, map(str.strip, re.split("[;\n]", code))):
        if match := regex(_PLAIN_DELETION, re.X).fullmatch(statement):
            paths.append(match["path"].removeprefix("r")[1:-1])
        elif not regex(_IMPORT, re.X).fullmatch(statement):
            return None
    return paths


def _path(expression: str, home: str) -> str:
    path = ""
    for match in regex(rf"(?P<joint>\+\s*)?(?:(?P<home>{_HOME})|(?P<text>{_STRING}))", re.X).finditer(expression):
        piece = home if match["home"] else match["text"].removeprefix("r")[1:-1]
        path += piece if match["joint"] or not path else f"/{piece}"
    if re.match("~(?:/|$)", path) and re.search("expanduser|expand_path", expression):
        path = home + path[1:]
    return Computed(path) if isinstance(home, Computed) and path.startswith(home) else path
