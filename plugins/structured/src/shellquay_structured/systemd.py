"""JSON output for systemctl and journalctl."""

import re
from itertools import takewhile
from typing import Any

from shellquay import Cleaner, Rewrite
from shellquay_structured.invocation import (
    Invocation,
    has_option,
    only_options,
    operands,
    option_values,
    without_options,
)
from shellquay_structured.parsing import Row, json_document, json_values, lines, require

_LISTINGS = ("list-units", "list-timers", "list-sockets", "list-unit-files")
_SYSTEMCTL_VALUE_OPTIONS = "-t --type --state -H --host -M --machine -o --output --root"
_SYSTEMCTL_LAYOUT = "-o --output --no-pager --no-legend --legend --plain -l --full -q --quiet"
_SYSTEMCTL_OPTIONS = "-a --all --failed --user --system -r --recursive --show-types --no-ask-password"

_JOURNAL_VALUE_OPTIONS = """
    -u --unit --user-unit -t --identifier -p --priority -g --grep -S --since -U --until -c --cursor
    --after-cursor -D --directory --file --root -M --machine --namespace --facility -o --output --output-fields
"""
_JOURNAL_OPTIONS = """
    -n --lines -b --boot -k --dmesg -r --reverse -m --merge -e --pager-end --system --user --utc --no-tail
    --case-sensitive --no-hostname
"""
_JOURNAL_LAYOUT = "-o --output -a --all -l --full --no-full --no-pager -q --quiet -x --catalog"
# Journal fields that are omitted by default: they make up most of an entry and are rarely useful.
_METADATA_FIELDS = re.compile(
    r"__(?!REALTIME)|_SOURCE_|_SYSTEMD_(?!UNIT|USER_UNIT)|_AUDIT_|_SELINUX_|CODE_"
    r"|(?:_BOOT_ID|_MACHINE_ID|_STREAM_ID|_CAP_EFFECTIVE|_RUNTIME_SCOPE|_TRANSPORT|_CMDLINE|_EXE|_GID)$"
)


def systemctl(command: Invocation, variant: str) -> Rewrite | None:
    arguments = command.arguments(_SYSTEMCTL_VALUE_OPTIONS)
    verb = [*operands(arguments), "list-units"][0]
    known = only_options(arguments, f"{_SYSTEMCTL_VALUE_OPTIONS} {_SYSTEMCTL_LAYOUT} {_SYSTEMCTL_OPTIONS}")
    if verb not in _LISTINGS or not known or has_option(arguments, "--"):
        return None
    kept = without_options(arguments, _SYSTEMCTL_LAYOUT)
    return Rewrite(command.with_arguments(*kept, "--output=json --no-pager --plain --full"), _parse_units)


def _parse_units(text: str, exit_code: int) -> Any:
    """Parse JSON, or a table: before version 246, systemctl ignores `--output` for listings."""
    if text.lstrip().startswith("["):
        return json_document(text, exit_code)
    header, *rows = takewhile(str.strip, lines(text.lstrip("\n")))
    if re.match(r"0 [a-z ]+ listed", header):
        return []
    require(re.fullmatch(r"[A-Z ]+", header) and "UNIT" in header, "header_unrecognized")
    columns = list(re.finditer(r"UNIT FILE|VENDOR PRESET|\S+", header))
    ends = [*(column.start() for column in columns[1:]), None]
    require(all(row[end - 1 : end] in ("", " ") for row in rows for end in ends if end))
    return [
        {
            column[0].lower().replace(" ", "_"): row[column.start() : end].strip()
            for column, end in zip(columns, ends, strict=True)
        }
        for row in rows
    ]


def journalctl(command: Invocation, variant: str) -> Rewrite | None:
    arguments = command.arguments(_JOURNAL_VALUE_OPTIONS)
    # In `-b -1`, the number is a value and not an option.
    options = [each for each in arguments if not each.name[1:].isdigit()]
    if not only_options(options, f"{_JOURNAL_VALUE_OPTIONS} {_JOURNAL_OPTIONS} {_JOURNAL_LAYOUT}") or has_option(
        options, "--"
    ):
        return None
    formats = option_values(options, "-o --output")
    all_fields = has_option(options, "--output-fields") or any(each.startswith(("json", "verbose")) for each in formats)

    def entries(text: str, exit_code: int) -> list[Row]:
        found = json_values(re.sub(r"(?m)^-- .*", "", text), exit_code)
        require(all(isinstance(entry, dict) for entry in found), "invalid_json")
        return [
            {name: _as_text(value) for name, value in entry.items() if all_fields or not _METADATA_FIELDS.match(name)}
            for entry in found
        ]

    # Put the new options first, so that they don't come between an option such as `-n` and its optional value.
    kept = without_options(arguments, _JOURNAL_LAYOUT)
    return Rewrite(command.with_arguments("--output=json --all --no-pager", *kept), entries)


def _as_text(value: Any) -> Any:
    """Convert byte arrays to text, so that redaction can find secrets in them.

    journalctl prints a field as an array of numbers if it has colour codes or non-UTF-8 bytes.
    """
    if not isinstance(value, list):
        return value
    if all(isinstance(item, int) for item in value):
        cleaner = Cleaner()
        return (cleaner.feed(bytes(value)) + cleaner.finish()).decode(errors="replace")
    return [_as_text(item) for item in value]
