"""df, du, free, lsblk and findmnt."""

import re

from shellquay import ParseError, Rewrite
from shellquay_structured.invocation import Invocation, has, only, without
from shellquay_structured.reading import Row, json_document, lines, require, with_jc

_UNITS = "-h --human-readable --si -k -m -B --block-size"
_DF_OPTIONS = "-a --all -l --local -t --type -x --exclude-type --total -T --print-type -i --inodes"
_DU_VALUED = "-d --max-depth -t --threshold --exclude -X --exclude-from -I"
_DU_OPTIONS = """
    -a --all -s --summarize -c --total -x --one-file-system -L --dereference -H -D -P -l --count-links -S
    --separate-dirs -A --apparent-size -b --bytes --inodes
"""
_FREE_UNITS = "-h --human --si -b -k -m -g --bytes --kilo --mega --giga --tera --kibi --mebi --gibi --tebi"


def df(command: Invocation, variant: str) -> Rewrite | None:
    arguments = command.arguments("-B --block-size -t --type -x --exclude-type")
    kept = without(arguments, f"{_UNITS} -H -g -P --portability")
    typed, inodes = has(kept, "-T --print-type"), has(kept, "-i --inodes")
    # The BSDs give these two letters other meanings and layouts.
    if not only(kept, _DF_OPTIONS) or (variant == "bsd" and (typed or inodes)):
        return None
    counts = ("inodes", "inodes_used", "inodes_free") if inodes else ("size_bytes", "used_bytes", "available_bytes")
    # jc goes by the header's English words and their positions. POSIX fixes the order in every locale.
    row = re.compile(r"(\S.*?)" + (r" +(\S+)" if typed else "()") + r" +(-?\d+|-)" * 3 + r" +(\d+%|-) +(/.*|-)")

    def filesystem(line: str) -> Row:
        match = row.fullmatch(line)
        if not match:
            raise ParseError("row_unparsable")
        name, kind, *numbers, percent, mount = match.groups()
        return {
            "filesystem": name,
            **({"type": kind} if typed else {}),
            **{key: _number(each, 1 if inodes else 1024) for key, each in zip(counts, numbers, strict=True)},
            "use_percent": _number(percent.removesuffix("%"), 1),
            "mounted_on": mount,
        }

    def filesystems(text: str, exit_code: int) -> list[Row]:
        header, *rows = lines(text)
        require((inodes or "1024" in header) and not row.fullmatch(header), "header_unrecognized")
        return [filesystem(line) for line in rows]

    return Rewrite(command.with_arguments("-kP", *kept), filesystems)


def _number(text: str, unit: int) -> int | None:
    return None if text == "-" else int(text) * unit


def du(command: Invocation, variant: str) -> Rewrite | None:
    kept = without(command.arguments(f"-B --block-size {_DU_VALUED}"), f"{_UNITS} -g")
    if not only(kept, f"{_DU_VALUED} {_DU_OPTIONS}"):
        return None
    key = "inodes" if has(kept, "--inodes") else "size_bytes"
    exact = has(kept, "-b --bytes --inodes")

    def sizes(text: str, exit_code: int) -> list[Row]:
        table = lines(text) if text or exit_code else []
        require(all(re.match(r" *\d+\t", line) for line in table))
        rows = with_jc("du", table, raw=True)
        require(len(rows) == len(table))
        return [{key: int(row["size"]) * (1 if exact else 1024), "name": row["name"]} for row in rows]

    return Rewrite(command.with_arguments(*([] if exact else ["-k"]), *kept), sizes)


def free(command: Invocation, variant: str) -> Rewrite | None:
    kept = without(command.arguments(), _FREE_UNITS)
    if not only(kept, "-w --wide -t --total -l --lohi"):
        return None
    return Rewrite(command.with_arguments("-b", *kept, assignment="LC_ALL=C"), _memory)


def _memory(text: str, exit_code: int) -> list[Row]:
    header, *rows = lines(text)
    require(header.split()[:3] == ["total", "used", "free"], "header_unrecognized")
    # Old versions add a row that follows from the others, under other columns.
    rows = [row for row in rows if not row.startswith("-/+")]
    require(all(re.fullmatch(r"\w+:(?: +\d+)+ *", row) for row in rows))
    return with_jc("free", [header, *rows])


def lsblk(command: Invocation, variant: str) -> Rewrite | None:
    return _util_linux(command, "-e --exclude -I --include -x --sort -E --dedup -w --width -Q --filter", "")


def findmnt(command: Invocation, variant: str) -> Rewrite | None:
    valued = "-t --types -O --options -S --source -T --target -M --mountpoint -F --tab-file -N --task -d"
    return _util_linux(command, valued, "-p --poll -x --verify")


def _util_linux(command: Invocation, valued: str, other_modes: str) -> Rewrite | None:
    arguments = command.arguments(f"-o --output {valued}")
    if command.in_busybox or has(arguments, f"-h --help -V --version -H --list-columns {other_modes}"):
        return None
    # Raw output and pairs are flat lists.
    flat = ["--list"] if has(arguments, "-r --raw -P --pairs") else []
    kept = without(arguments, "-J --json -b --bytes -r --raw -P --pairs")
    return Rewrite(command.with_arguments("--json --bytes", *flat, *kept), json_document)
