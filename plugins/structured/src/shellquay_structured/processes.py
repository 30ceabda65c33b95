"""ps. Its options for choosing processes differ between systems, so those are passed on untouched."""

import re
import shlex
from collections.abc import Sequence
from functools import partial

from shellquay import Rewrite, regex
from shellquay_structured.invocation import Invocation, unquoted
from shellquay_structured.reading import Row, lines, require, with_jc

_FORMAT = regex(r"(-?[AadeHLNTwxcfm]*)o(.*)|()--format(?:=(.*))?")
_TAKES_VALUE = regex(r"-[A-Za-z]*[CGUgpqstuk]|--(?:sort|pid|ppid|user|User|group|Group|sid|tty)")
_UNSUPPORTED = regex(r"--(?:help|version|info|headers|cols|columns|width).*|-?[A-Za-z]*[VO]|L")
# Holds the place of the first `-o`, because ps reads no options after a bare process id.
_COLUMNS_HERE = ""
_COMMANDS = ("args", "cmd", "command")
# Columns that can hold spaces, with a width that holds any of their values.
_SPACED = {"comm": 64, "ucmd": 64, "ucomm": 64, "fname": 64, "lstart": 48, "start": 24, "bsdstart": 24}
_KEYS = {"pcpu": "%cpu", "pmem": "%mem"}
_NUMBERS = ("uid", "gid", "pgid", "sid", "lwp", "nlwp", "tid", "spid", "ni", "nice", "pri", "sz", "etimes", "psr")


def ps(command: Invocation, variant: str) -> Rewrite | None:
    split = _split(command.words)
    if split is None:
        return None
    kept, columns = split
    if variant != "busybox":
        # Whole command lines, whatever COLUMNS says. A dashless first word must stay first.
        kept = [f"ww{kept[0]}", *kept[1:]] if kept and kept[0].isalpha() else ["-ww", *kept]
    if not columns:
        return Rewrite(command.with_arguments(*kept), partial(_processes, (), ()))
    spaced = sorted((each for each in columns if each in (*_COMMANDS, *_SPACED)), key=_COMMANDS.__contains__)
    plain = [each for each in columns if each not in spaced]
    # One such column can go last. procps can give the others a fixed width, at the front.
    fixed, last = spaced[:-1], spaced[-1:]
    if fixed and (variant != "procps" or not set(fixed) <= _SPACED.keys()):
        return None
    wide = {"user": "user:32", "group": "group:32"} if variant == "procps" else {}
    layout = [*(f"{each}:{_SPACED[each]}" for each in fixed), *(wide.get(each, each) for each in plain), *last]
    at = kept.index(_COLUMNS_HERE)
    rewritten = command.with_arguments(*kept[:at], "-o", shlex.quote(",".join(layout)), *kept[at + 1 :])
    return Rewrite(rewritten, partial(_processes, fixed, [*plain, *last]))


def _split(words: Sequence[str]) -> tuple[list[str], list[str]] | None:
    """The words that don't choose columns, and the columns."""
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
                kept.append("w")  # Any dashless option widens the selection.
            if not columns:
                kept.append(_COLUMNS_HERE)
            columns += re.findall(r"(?:^|[, ])([\w%]+)", wanted)
        elif _UNSUPPORTED.fullmatch(plain) or (dashless_option and "h" in plain):
            return None
        elif not plain.startswith("--no-head"):
            kept.append(word)
    return kept, list(dict.fromkeys(columns))


def _processes(fixed: Sequence[str], columns: Sequence[str], text: str, exit_code: int) -> list[Row]:
    header, *rows = lines(text)
    names = [_KEYS.get(each, each) for each in columns] or header.split()
    require(columns or ("PID" in names and names[-1] in ("CMD", "COMMAND")), "header_unrecognized")
    fronts: list[Row] = [{} for _ in rows]
    for column in fixed:
        for at, row in enumerate(rows):
            fronts[at][column], rows[at] = row[: _SPACED[column]].strip(), row[_SPACED[column] + 1 :]
    # jc drops a decimal comma, and would read 1,5 as 15.
    shares = [at for at, name in enumerate(names) if name.lower() in ("%cpu", "%mem")]
    rows = [_with_decimal_points(row, shares) for row in rows] if shares else rows
    processes = with_jc("ps", [" ".join(names), *rows])
    require(len(processes) == len(rows))
    for process in processes:
        require(len(process) == len(set(names)))
        # A space in a column that should have none shifts the rest.
        require(process.get("pid", 0) is not None and re.fullmatch(r"[\d:.,-]+", process.get("time", "0")))
        for key in process.keys() & _NUMBERS:
            if re.fullmatch(r"-?\d+", process[key]):
                process[key] = int(process[key])
    return [front | process for front, process in zip(fronts, processes, strict=True)]


def _with_decimal_points(row: str, columns: Sequence[int]) -> str:
    fields = row.split(None, columns[-1] + 1)
    return " ".join(field.replace(",", ".") if at in columns else field for at, field in enumerate(fields))
