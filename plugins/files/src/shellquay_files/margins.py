"""Indents and comments out all lines of a secret alike, although the caller sees it as one mask on one line."""

import re

MARGIN = re.compile(r"(?:[ \t#;%*>!]|//|::|(?:--|'|REM|rem|dnl)(?=[ \t]))*")
"""The indentation and comment marks at the start of a line."""


def realigned(value: bytes, old_prefix: str, new_prefix: str) -> bytes | None:
    """The secret for a line on which `new_prefix` stands before it. None if it is unclear what its other lines need."""
    (old, old_opening), (new, new_opening) = _split(old_prefix), _split(new_prefix)
    if bool(old_opening) != bool(new_opening):
        return None
    if old == new:
        return value
    # After `KEY="`, indentation may be a part of the value, as in a shell, or be required, as in YAML.
    if new_opening and old.strip() == new.strip():
        return None
    first, *rest = value.split(b"\n")
    lines, before, after = [first], old.encode(), new.encode()
    for line in rest:
        if line.startswith(before):
            lines.append(after + line[len(before) :])
        elif line.strip() == before.strip():  # An empty line often lacks the indentation.
            lines.append(after.rstrip() + line[len(line.rstrip(b"\r")) :])
        else:
            return None
    return b"\n".join(lines)


def _split(prefix: str) -> tuple[str, str]:
    opening = MARGIN.sub("", prefix, count=1)
    return prefix.removesuffix(opening), opening
