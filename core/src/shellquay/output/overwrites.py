"""What carriage returns and backspaces mean within one line.

Old and new text are never overlaid column by column, as a terminal would do. That could overwrite the part by
which a secret is recognised, and leave the rest of it visible.
"""

import re
from typing import Literal

from shellquay.regexes import regex

LineEnd = Literal["newline", "end of stream", "not yet"]

_SAMPLED_FRAMES = 256
_SAMPLE_SIZE = 16
_SAMPLE_BYTES = 256
_PROGRESS = regex(
    rb"\d ?%|[\w ]/s\b|\bETA\b|--:--|speed="  # a percentage, rate or estimate
    rb"|(?<![\d/.])\d++(?:/| of )\d++(?![\d/])"  # 3/10, but not a date
    rb"|\[[=#]|[=#-]>[ .-]|\xe2[\x94\x96\xa0-\xa3]|^[|/\\-](?: |$)(?![a-zA-Z])"  # a bar or spinner
    rb"|^\W*+[A-Za-z]{3,}ing\b|  $"  # "Downloading", or padding that covers a longer frame
)
# A comma that is neither punctuation nor a thousands separator, a semicolon or a tab.
_FIELD_SEPARATOR = regex(rb"(?<!\d),(?! )|,(?! |\d{3}(?!\d))|;(?! )|\S\t")
_CHANGES_IN_PROGRESS = b"0123456789 .:|/\\-=#>*"

_BOLD_OR_UNDERLINE = regex(r"_\x08(?=[^\x08])(?!_)|([^\x08])\x08(?=\1)")
_BACKSPACES_AND_TEXT = regex(r"(\x08*+)([^\x08]*+)")
_LONG_WORD = re.compile(r"\S{7}[^\s:.=\[(]")


def is_redraw(text: bytes, end: LineEnd, so_far: bool | None) -> bool:
    """Whether the carriage returns in `text` redraw one line, as opposed to ending lines as classic Mac OS did.

    `so_far` is the answer for the earlier part of a long line. Unclear cases count as lines, which loses nothing.
    """
    frames = list(filter(None, text.strip(b"\r").split(b"\r", _SAMPLED_FRAMES)))
    if len(frames) < 2:
        return so_far is not False
    # The last frame is often a summary that looks like none of the others.
    sample = [frame[:_SAMPLE_BYTES] for frame in frames[: -1 : 1 + len(frames) // _SAMPLE_SIZE]]
    returns_first = text.startswith(b"\r")
    if not returns_first and not so_far and _most_match(_FIELD_SEPARATOR, sample):
        return False
    if _most_match(_PROGRESS, sample):
        return True
    last = frames[-1].rpartition(b"\r")[2][:_SAMPLE_BYTES]
    shapes = {frame.translate(None, _CHANGES_IN_PROGRESS) for frame in (*sample, last)}
    if len(shapes) == 1:
        return so_far if so_far is not None else returns_first or end == "newline"
    return returns_first and end != "not yet" and not text.endswith(b"\r") and b"\r\r" not in text


def _most_match(pattern: re.Pattern[bytes], frames: list[bytes]) -> bool:
    return 2 * sum(pattern.search(frame) is not None for frame in frames) > len(frames)


def apply_backspaces(line: bytes) -> tuple[bytes, bool]:
    """Return the line as it ends up, and whether different text was overwritten.

    Backspaces at the end stay, because nothing has been written over that text yet.
    """
    if b"\b" not in line:
        return line, False
    text = _BOLD_OR_UNDERLINE.sub("", line.decode(errors="surrogateescape"))
    kept: list[str] = []
    overwritten = False
    for backspaces, new in _BACKSPACES_AND_TEXT.findall(text):
        start = max(0, len(kept) - len(backspaces))
        old = "".join(kept[start:])
        # A token that lost its last characters would no longer be recognised as a secret.
        shortens_word = old[:1].isalnum() and _LONG_WORD.fullmatch("".join(kept[max(0, start - 8) : start]))
        if new and (new.startswith(old) or not shortens_word):
            overwritten = overwritten or not new.startswith(old.rstrip())
            kept[start:] = new
        else:
            kept += backspaces + new
    return "".join(kept).encode(errors="surrogateescape"), overwritten
