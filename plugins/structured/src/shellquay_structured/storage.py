"""JSON output for df, du, free, lsblk and findmnt."""

import re

from shellquay import ParseError, Rewrite
from shellquay_structured.invocation import Invocation, has_option, only_options, without_options
from shellquay_structured.parsing import Row, json_document, lines, parse_with_jc, require

_UNITS = "-h --human-readable --si -k -m -B --block-size"
_DF_OPTIONS = "-a --all -l --local -t --type -x --exclude-type --total -T --print-type -i --inodes"
_DU_VALUE_OPTIONS = "-d --max-depth -t --threshold --exclude -X --exclude-from -I"
_DU_OPTIONS = """
    -a --all -s --summarize -c --total -x --one-file-system -L --dereference -H -D -P -l --count-links -S
    --separate-dirs -A --apparent-size -b --bytes --inodes
"""
_FREE_UNITS = "-h --human --si -b -k -m -g --bytes --kilo --mega --giga --tera --kibi --mebi --gibi --tebi"


def df(command: Invocation, variant: str) -> Rewrite | None:
    arguments = command.arguments("-B --block-size -t --type -x --exclude-type")
    kept = without_options(arguments, f"{_UNITS} -H -g -P --portability")
    shows_type, inodes = has_option(kept, "-T --print-type"), has_option(kept, "-i --inodes")
    # On the BSDs, `-T` and `-i` have different meanings and output formats.
    if not only_options(kept, _DF_OPTIONS) or (variant == "bsd" and (shows_type or inodes)):
        return None
    counts = ("inodes", "inodes_used", "inodes_free") if inodes else ("size_bytes", "used_bytes", "available_bytes")
    # jc isn't used, because it relies on English column headers. POSIX specifies the column order for every locale.
    row = re.compile(r"(\S.*?)" + (r" +(\S+)" if shows_type else "()") + r" +(-?\d+|-)" * 3 + r" +(\d+%|-) +(/.*|-)")

    def filesystem(line: str) -> Row:
        match = row.fullmatch(line)
        if not match:
            raise ParseError("row_unparsable")
        name, kind, *numbers, percent, mount = match.groups()
        return {
            "filesystem": name,
            **({"type": kind} if shows_type else {}),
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
    kept = without_options(command.arguments(f"-B --block-size {_DU_VALUE_OPTIONS}"), f"{_UNITS} -g")
    if not only_options(kept, f"{_DU_VALUE_OPTIONS} {_DU_OPTIONS}"):
        return None
    key = "inodes" if has_option(kept, "--inodes") else "size_bytes"
    exact = has_option(kept, "-b --bytes --inodes")

    def sizes(text: str, exit_code: int) -> list[Row]:
        table = lines(text) if text or exit_code else []
        require(all(re.match(r" *\d+\t", line) for line in table))
        rows = parse_with_jc("du", table, raw=True)
        require(len(rows) == len(table))
        return [{key: int(row["size"]) * (1 if exact else 1024), "name": row["name"]} for row in rows]

    return Rewrite(command.with_arguments(*([] if exact else ["-k"]), *kept), sizes)


def free(command: Invocation, variant: str) -> Rewrite | None:
    kept = without_options(command.arguments(), _FREE_UNITS)
    if not only_options(kept, "-w --wide -t --total -l --lohi"):
        return None
    return Rewrite(command.with_arguments("-b", *kept, assignment="LC_ALL=C"), _parse_free)


def _parse_free(text: str, exit_code: int) -> list[Row]:
    header, *rows = lines(text)
    require(header.split()[:3] == ["total", "used", "free"], "header_unrecognized")
    # Old versions print an extra "-/+ buffers/cache" row. It has different columns, and is derived from the others.
    rows = [row for row in rows if not row.startswith("-/+")]
    require(all(re.fullmatch(r"\w+:(?: +\d+)+ *", row) for row in rows))
    return parse_with_jc("free", [header, *rows])


def lsblk(command: Invocation, variant: str) -> Rewrite | None:
    return _util_linux(command, "-e --exclude -I --include -x --sort -E --dedup -w --width -Q --filter", "")


def findmnt(command: Invocation, variant: str) -> Rewrite | None:
    options_with_values = "-t --types -O --options -S --source -T --target -M --mountpoint -F --tab-file -N --task -d"
    return _util_linux(command, options_with_values, "-p --poll -x --verify")


def _util_linux(command: Invocation, options_with_values: str, other_modes: str) -> Rewrite | None:
    arguments = command.arguments(f"-o --output {options_with_values}")
    if command.in_busybox or has_option(arguments, f"-h --help -V --version -H --list-columns {other_modes}"):
        return None
    # `--raw` and `--pairs` print a flat list instead of a tree, so keep that shape.
    flat = ["--list"] if has_option(arguments, "-r --raw -P --pairs") else []
    kept = without_options(arguments, "-J --json -b --bytes -r --raw -P --pairs")
    return Rewrite(command.with_arguments("--json --bytes", *flat, *kept), json_document)
