"""Small helpers for text that people read."""

import difflib
from collections.abc import Iterable, Sequence

from pydantic import ValidationError


def printable(text: str, keep: str = "") -> str:
    """Escape control, invisible and direction-changing characters, except those in `keep`."""
    if text.isprintable():
        return text
    hidden = {char for char in set(text) if not char.isprintable() and char not in keep}
    return text.translate({ord(char): ascii(char)[1:-1] for char in hidden})


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def table(rows: Sequence[Sequence[object]]) -> str:
    """Align rows in columns, for a terminal."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.5) -> str:
    nearest = difflib.get_close_matches(word[:100], list(choices), n=1, cutoff=cutoff)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def explain(error: ValidationError, noun: str, known: Iterable[str], prefix: str = "") -> str:
    """Name each bad key and its cause. Values are left out, because they may be secret."""
    problems = []
    for problem in error.errors(include_input=False)[:5]:
        where = shorten(prefix + ".".join(map(str, problem["loc"])), 100)
        if problem["type"] == "extra_forbidden":
            nearest = did_you_mean(str(problem["loc"][-1]), known, 0) if len(problem["loc"]) == 1 else ""
            problems.append(f"unknown {noun} {where}.{nearest}")
        else:
            cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
            problems.append(f"{where}: {cause}." if where else f"{cause}.")
    return " ".join(problems)
