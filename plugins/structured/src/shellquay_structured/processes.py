"""JSON output for ps. The options that select processes differ between systems, so they are passed on unchanged."""

import re
import shlex
from collections.abc import Sequence
from functools import partial

from shellquay import Rewrite, regex
from shellquay_structured.invocation import Invocation, unquoted
from shellquay_structured.parsing import Row, lines, parse_with_jc, require

_FORMAT = regex(r"(-?[AadeHLNTwxcfm]*)o(.*)|()--format(?:=(.*))?")
_TAKES_VALUE = regex(r"-[A-Za-z]*[CGUgpqstuk]|--(?:sort|pid|ppid|user|User|group|Group|sid|tty)")
_UNSUPPORTED = regex(r"--(?:help|version|info|headers|cols|columns|width).*|-?[A-Za-z]*[VO]|L")
# Marks the position of the first `-o`. The new `-o` must go there, because ps ignores options after a bare process
# id.
_FORMAT_PLACEHOLDER = ""
_COMMAND_COLUMNS = ("args", "cmd", "command")
# Columns whose values can contain spaces, each with a width that fits any value.
_FIXED_WIDTHS = {"comm": 64, "ucmd": 64, "ucomm": 64, "fname": 64, "lstart": 48, "start": 24, "bsdstart": 24}
_COLUMN_ALIASES = {"pcpu": "%cpu", "pmem": "%mem"}
_NUMERIC_COLUMNS = (
    "uid",
    "gid",
    "pgid",
    "sid",
    "lwp",
    "nlwp",
    "tid",
    "spid",
    "ni",
    "nice",
    "pri",
    "sz",
    "etimes",
    "psr",
)


def ps(command: Invocation, variant: str) -> Rewrite | None:
    split = _split(command.words)
    if split is None:
        return None
    kept, columns = split
    if variant != "busybox":
        # `ww` prints full command lines, regardless of COLUMNS. A first word without a dash (`aux`) must stay
        # first.
        kept = [f"ww{kept[0]}", *kept[1:]] if kept and kept[0].isalpha() else ["-ww", *kept]
    if not columns:
        return Rewrite(command.with_arguments(*kept), partial(_parse_processes, (), ()))
    with_spaces = sorted(
        (each for each in columns if each in (*_COMMAND_COLUMNS, *_FIXED_WIDTHS)), key=_COMMAND_COLUMNS.__contains__
    )
    plain = [each for each in columns if each not in with_spaces]
    # One column with spaces can be parsed by putting it last. Any others need a fixed width and go first, which
    # only procps supports.
    fixed, last = with_spaces[:-1], with_spaces[-1:]
    if fixed and (variant != "procps" or not set(fixed) <= _FIXED_WIDTHS.keys()):
        return None
    wide = {"user": "user:32", "group": "group:32"} if variant == "procps" else {}
    layout = [*(f"{each}:{_FIXED_WIDTHS[each]}" for each in fixed), *(wide.get(each, each) for each in plain), *last]
    at = kept.index(_FORMAT_PLACEHOLDER)
    rewritten = command.with_arguments(*kept[:at], "-o", shlex.quote(",".join(layout)), *kept[at + 1 :])
    return Rewrite(rewritten, partial(_parse_processes, fixed, [*plain, *last]))


def _split(words: Sequence[str]) -> tuple[list[str], list[str]] | None:
    """Return the words other than format options, and the requested columns. Return None if unsupported."""
    kept: list[str] = []
    columns: list[str] = []
    remaining = iter(words)
    for word in remaining:
        plain = unquoted(word)
        dashless_option = plain.isalpha() and not kept
        is_option = plain.startswith("-") or dashless_option or plain == "o"
        if not is_option or (kept and _TAKES_VALUE.fullmatch(kept[-1])):
            kept.append(word)
        elif match := _FORMAT.fullmatch(plain):
            wanted = match[2] or match[4] or unquoted(next(remaining, ""))
            if not regex(r"(?:[\w%]++(?::\d++)?(?:=[\w%]*+)?[, ]*+)++").fullmatch(wanted):
                return None
            if match[1] not in ("-", "", None):
                kept.append(match[1])
            elif plain.startswith("o"):
                kept.append("w")  # Any option without a dash makes ps select more processes, so keep one.
            if not columns:
                kept.append(_FORMAT_PLACEHOLDER)
            columns += re.findall(r"(?:^|[, ])([\w%]+)", wanted)
        elif _UNSUPPORTED.fullmatch(plain) or (dashless_option and "h" in plain):
            return None
        elif not plain.startswith("--no-head"):
            kept.append(word)
    return kept, list(dict.fromkeys(columns))


def _parse_processes(fixed: Sequence[str], columns: Sequence[str], text: str, exit_code: int) -> list[Row]:
    header, *rows = lines(text)
    names = [_COLUMN_ALIASES.get(each, each) for each in columns] or header.split()
    require(columns or ("PID" in names and names[-1] in ("CMD", "COMMAND")), "header_unrecognized")
    fixed_fields: list[Row] = [{} for _ in rows]
    for column in fixed:
        for at, row in enumerate(rows):
            fixed_fields[at][column], rows[at] = row[: _FIXED_WIDTHS[column]].strip(), row[_FIXED_WIDTHS[column] + 1 :]
    # jc drops a decimal comma, and would read 1,5 as 15.
    percent_columns = [at for at, name in enumerate(names) if name.lower() in ("%cpu", "%mem")]
    rows = [_with_decimal_points(row, percent_columns) for row in rows] if percent_columns else rows
    processes = parse_with_jc("ps", [" ".join(names), *rows])
    require(len(processes) == len(rows))
    for process in processes:
        require(len(process) == len(set(names)))
        # An unexpected space in one column would shift the following ones, so check that they look right.
        require(process.get("pid", 0) is not None and re.fullmatch(r"[\d:.,-]+", process.get("time", "0")))
        for key in process.keys() & _NUMERIC_COLUMNS:
            if re.fullmatch(r"-?\d+", process[key]):
                process[key] = int(process[key])
    return [fields | process for fields, process in zip(fixed_fields, processes, strict=True)]


def _with_decimal_points(row: str, columns: Sequence[int]) -> str:
    fields = row.split(None, columns[-1] + 1)
    return " ".join(field.replace(",", ".") if at in columns else field for at, field in enumerate(fields))
