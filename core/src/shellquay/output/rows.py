"""Fitting JSON data into a size limit by keeping its first rows.

The rows are the items of the list that makes up most of the data, or else the entries of an object.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from shellquay.contracts.calls import Result

compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode

_MAX_DEPTH = 8
_MAX_SHRINKAGE = 8
"""Masking can make data shorter, but seldom by more than this factor."""
_MAX_RECORD_KEYS = 32
"""An object with more keys than this is taken for a table, with one row for each key."""
_CONTEXT_ENTRIES = 16
_CONTEXT_ENTRY_CHARS = 256

_Entries = list[tuple[Any, Any]]


@dataclass
class _Step:
    """One level on the way to the rows. It holds positions, not keys, because masking can change a key."""

    child: int
    omitted: set[int] = field(default_factory=set)


def fit(data: Any, limit: int, mask: Callable[[Any], Any]) -> tuple[Any, Result | None] | None:
    """Return the masked data in at most `limit` characters, and what was cut, if anything. None if no row fits."""
    size = len(compact(data))
    if size <= limit or (_is_scalar(data) and size <= _MAX_SHRINKAGE * limit):
        data = mask(data)
        if (size := len(compact(data))) <= limit:
            return data, None
    if _is_scalar(data):
        return None
    steps = _path_to_rows(data, size, limit, _MAX_DEPTH)
    total = len(_at(data, steps)[0])
    room = limit
    while True:
        sample, count = _sample(data, steps, room, limit)
        result = mask(sample)
        rows, path = _at(result, steps)
        _remove_omitted(result, steps)
        kept = _keep_what_fits(result, rows, count, limit)
        # If masking made room for every row of the sample, more may fit.
        if kept < count or count == total or room >= _MAX_SHRINKAGE * limit:
            break
        room *= 2
    if not kept:
        return None
    meta: Result = {"rows_total": total, "rows_kept": kept}
    if path:
        meta["path"] = path
    if omitted := sum(len(step.omitted) for step in steps):
        meta["keys_omitted"] = omitted
    return result, meta if kept < total or omitted else None


def _path_to_rows(value: Any, size: int, room: int, depth: int) -> list[_Step]:
    items = [item for _, item in _entries(value)]
    if not depth or (isinstance(value, list) and len(items) != 1):
        return []
    sizes = {at: len(compact(item)) for at, item in enumerate(items) if not _is_scalar(item)}
    if not sizes:
        return []
    step = _Step(max(sizes, key=sizes.__getitem__))
    rest = size - sizes[step.child]
    if rest > room * 3 // 4:
        if len(items) > _MAX_RECORD_KEYS or sizes[step.child] <= room:
            return []
        step.omitted, rest = _siblings_to_omit(value, step.child, room // 2)
    steps = [step, *_path_to_rows(items[step.child], sizes[step.child], room - rest, depth - 1)]
    # What could itself be a row is only entered to reach a list, so that no row loses some of its fields.
    could_be_row = isinstance(value, list) or step.omitted
    return [] if could_be_row and not isinstance(_at(value, steps)[0], list) else steps


def _siblings_to_omit(value: Any, child: int, room: int) -> tuple[set[int], int]:
    """The positions of the entries that don't fit beside the child, and the size of those that do."""
    omitted, used = set(), 0
    for at, entry in enumerate(_entries(value)):
        if at == child:
            continue
        if used + (size := _entry_size(entry)) > room:
            omitted.add(at)
        else:
            used += size
    return omitted, used


def _sample(value: Any, steps: list[_Step], room: int, limit: int) -> tuple[Any, int]:
    """Copy the data with only the rows that may fit, and count them.

    A few short entries after them come along, as a redactor may need them: a Secret's `kind` follows its `data`.
    """
    entries = _entries(value)
    if steps:
        step = steps[0]
        for at in step.omitted:
            if _entry_size(entries[at]) > _CONTEXT_ENTRY_CHARS:
                entries[at] = entries[at][0], None
        key, child = entries[step.child]
        child, count = _sample(child, steps[1:], room, limit)
        entries[step.child] = key, child
        return _like(value, entries), count
    count = 0
    while count < len(entries) and room > 0 and (size := _entry_size(entries[count])) <= _MAX_SHRINKAGE * limit:
        count, room = count + 1, room - size
    later = entries[count:]
    nearest = later[:_CONTEXT_ENTRIES] + later[_CONTEXT_ENTRIES:][-_CONTEXT_ENTRIES:]
    context = [entry for entry in nearest if _is_scalar(entry[1]) and _entry_size(entry) <= _CONTEXT_ENTRY_CHARS]
    return _like(value, entries[:count] + context), count


def _keep_what_fits(document: Any, rows: Any, count: int, limit: int) -> int:
    """Shorten `rows`, which is part of `document`, to at most `count` rows. Return how many are left."""
    entries = _entries(rows)[:count]
    rows.clear()
    room = limit - len(compact(document)) + 1  # The last row has no comma.
    for key, item in entries:
        if (room := room - _entry_size((key, item))) < 0:
            break
        if key is None:
            rows.append(item)
        else:
            rows[key] = item
    return len(rows)


def _remove_omitted(value: Any, steps: list[_Step]) -> None:
    for step in steps:
        entries = _entries(value)
        for at in step.omitted:
            del value[entries[at][0]]
        value = entries[step.child][1]


def _at(value: Any, steps: list[_Step]) -> tuple[Any, str]:
    """The value that the steps lead to, and its JSON Pointer."""
    path = ""
    for step in steps:
        key, value = _entries(value)[step.child]
        path += "/" + (str(step.child) if key is None else key.replace("~", "~0").replace("/", "~1"))
    return value, path


def _entries(value: Any) -> _Entries:
    """An object's keys and values, or a list's items with None for the key."""
    return list(value.items()) if isinstance(value, dict) else [(None, item) for item in value]


def _like(value: Any, entries: _Entries) -> Any:
    return dict(entries) if isinstance(value, dict) else [item for _, item in entries]


def _entry_size(entry: tuple[Any, Any]) -> int:
    """Its length as JSON, with the comma after it."""
    key, item = entry
    return len(compact(item)) + 1 + (0 if key is None else len(compact(key)) + 1)


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, dict | list)
