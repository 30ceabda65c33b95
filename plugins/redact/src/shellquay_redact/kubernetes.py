"""Finds all the values in a Kubernetes Secret, whatever their keys are called.

The `kind` field may come before or after the values, or be missing from truncated output.
"""

import base64
from collections.abc import Iterator

from shellquay import CONTEXT_BYTES, Secret, regex
from shellquay_redact.scanner import Rule
from shellquay_redact.values import is_real_value

KIND = "kubernetes-secret"
_YAML_KIND = rb"""kind: ["']?Secret["']?$"""
_YAML_MAP = rb"\b(?:data|stringData):$"
_SECRET_TYPE = rb"(?:Opaque|(?:bootstrap\.)?kubernetes\.io/[a-z-]+|helm\.sh/release\.v1)"
_SECRET_INDICATOR = rb"""\btype"?: ?["']?%b|kubernetes\.io/service-account\.name|kind\\?":\\?"Secret\b""" % _SECRET_TYPE
_SEARCH_WINDOW_BYTES = 4096
_YAML_ENTRY = rb"""(?m)^( ++)[\w."'-]++: ++(?:[|>][+-]?\n ++)?([^\n]++(?:\n\1 [^\n]*+|\n(?=\n\1 ))*+)"""

# A manifest may be escaped inside a string, as in the last-applied annotation.
_JSON_KIND = rb'kind\\?": ?\\?"Secret(?:List)?\\?"'
_JSON_STRING = rb'(?:"(?:[^"\\]++|\\.)*+"|\\"(?:[^"\\]++|\\[^"])*+\\")'
_JSON_MAP = (
    rb'"(?:data|stringData)\\?": ?\{((?:\s*+%b: ?%b,?)++)\s*+\}' % (_JSON_STRING, _JSON_STRING)
    + rb'(?:,\s*+\\?"immutable\\?": ?\w++)?(?:,\s*+\\?"kind\\?": ?\\?"(\w++))?'
)
_JSON_DATA = rb'"(?:data|stringData)": ?\{'
# The last value may be truncated.
_JSON_ENTRY = rb'\s*+"[\w.-]++": ?"((?:[^"\\\n]++|\\.)*+)(?:",?|$)'
_ENCODED = rb"[A-Za-z0-9+/]*+={0,2}"


def _read_yaml(data: bytes, start: int, lower_bound: int) -> Iterator[Secret]:
    lower_bound = max(lower_bound, start - CONTEXT_BYTES)
    indent = data[max(lower_bound, start - 40) : start].rpartition(b"\n")[2]
    if indent.strip(b" -"):
        return
    depth = len(indent)
    upper_bound = _next_match_offset(_YAML_KIND, data, start)
    # An object ends at a document marker, at a less indented line, or where the next object's keys begin.
    boundary = rb"^---" + (rb"|^ {0,%d}[^ \n#]" % (depth - 1) if depth else b"")
    first = lower_bound
    for line in regex(rb"(?m)%b|^ {%d}apiVersion:" % (boundary, depth)).finditer(data, lower_bound, start):
        first = line.start()
    after = regex(rb"(?m)%b|^ {%d}kind:" % (boundary, depth)).search(data, start + 1, upper_bound)
    maps = regex(rb"(?m)^[ -]{%d}(?:data|stringData):\n((?: {%d}[^\n]*+\n?|\n)++)" % (depth, depth + 1))
    for block in maps.finditer(data, first, after.start() if after else upper_bound):
        for entry in regex(_YAML_ENTRY).finditer(data, *block.span(1)):
            if is_real_value(entry[2].strip(b"\"'")):
                yield Secret(*entry.span(2), KIND)
    yield from _entries_above(data, start - depth, lower_bound, rb" {%d}[\w.-]++: (%b)" % (depth + 2, _ENCODED))


def _entries_above(data: bytes, end: int, lower_bound: int, entry: bytes) -> Iterator[Secret]:
    """Find the entries just before `end`, for a map whose `data:` line was cut off, for example by `tail`."""
    while end > lower_bound:
        start = max(lower_bound, data.rfind(b"\n", lower_bound, end - 1) + 1)
        if not (match := regex(entry).fullmatch(data, start, end - 1)):
            return
        if match[1] and len(match[1]) % 4 == 0:
            yield Secret(*match.span(1), KIND)
        end = start


def _read_yaml_map(data: bytes, start: int, lower_bound: int) -> Iterator[Secret]:
    before = data[max(lower_bound, start - _SEARCH_WINDOW_BYTES) : start]
    indent = before.rpartition(b"\n")[2]
    if len(indent) > 40 or indent.strip(b" -"):
        return
    block = regex(rb"\w++:\n((?: {%d}(?! *+(?:data|stringData):\n)[^\n]*+\n?)++)" % (len(indent) + 1)).match(
        data, start
    )
    if not block:
        return
    after = data[block.end() : min(block.end() + _SEARCH_WINDOW_BYTES, _next_match_offset(_YAML_MAP, data, start))]
    boundary = regex(rb"(?m)^---|^ {0,%d}- " % max(0, len(indent) - 2))
    context = boundary.split(before)[-1] + b"\n" + boundary.split(after, 1)[0]
    if regex(rb"(?m)^[ -]{%d}kind:" % len(indent)).search(context):
        return
    spans = [entry.span(2) for entry in regex(_YAML_ENTRY).finditer(data, *block.span(1))]
    yield from _values_if_secret(data, start, spans, context)


def _read_json_map(data: bytes, start: int, lower_bound: int) -> Iterator[Secret]:
    spans, at = [], data.index(b"{", start) + 1
    while entry := regex(b"(?m)" + _JSON_ENTRY).match(data, at):
        spans.append(entry.span(1))
        at = entry.end()
    if spans:
        end = min(at + _SEARCH_WINDOW_BYTES, _next_match_offset(_JSON_DATA, data, start))
        context = data[max(lower_bound, start - _SEARCH_WINDOW_BYTES) : start] + data[at:end]
        # Other APIs also have a base64 `data` field, so require evidence that this is a Kubernetes object.
        is_object = (
            b'"apiVersion"' in context or regex(_SECRET_INDICATOR).search(context) or data[start + 1] == ord("s")
        )
        if is_object and b'"kind"' not in context:
            yield from _values_if_secret(data, start + 1, spans, context)


def _values_if_secret(data: bytes, name_at: int, spans: list[tuple[int, int]], context: bytes) -> Iterator[Secret]:
    """Yield a map's values if it appears to belong to a Secret, when the object's `kind` is not visible.

    A ConfigMap's values are plain text, while a Secret's are base64.
    """
    values = [data[start:end].strip(b"\"'") for start, end in spans]
    encoded = all(regex(_ENCODED).fullmatch(value) for value in values) and any(map(_decodes_to_text, values))
    if encoded or data.startswith(b"stringData", name_at) or regex(_SECRET_INDICATOR).search(context):
        yield from (Secret(*span, KIND) for span, value in zip(spans, values, strict=True) if is_real_value(value))


def _decodes_to_text(encoded: bytes) -> bool:
    groups = encoded[: min(len(encoded), 256) // 4 * 4]
    if len(groups) < 8 or b"=" in groups[:-2]:
        return False
    return regex(rb"[\t-\r -~]++").fullmatch(base64.b64decode(groups + b"==")) is not None


def _read_json(data: bytes, start: int, lower_bound: int) -> Iterator[Secret]:
    end = _next_match_offset(rb'kind\\?": ?\\?"(?:Secret|ConfigMap)', data, start)
    for block in regex(_JSON_MAP).finditer(data, max(lower_bound, start - CONTEXT_BYTES), end + 32):
        if block[2] == b"Secret" if block.start() < start else block[2] is None and block.end() <= end:
            for entry in regex(rb"%b: ?(%b)" % (_JSON_STRING, _JSON_STRING)).finditer(data, *block.span(1)):
                quote = 2 if entry[1].startswith(b"\\") else 1
                if is_real_value(entry[1][quote:-quote]):
                    yield Secret(entry.start(1) + quote, entry.end(1) - quote, KIND)
    if closing := regex(rb'(?m)^ *+\},\n *+"\Z').search(data, max(lower_bound, start - 100), start):
        yield from _entries_above(data, closing.start(), lower_bound, rb' ++"[\w.-]++": "(%b)",?' % _ENCODED)


def _next_match_offset(pattern: bytes, data: bytes, start: int) -> int:
    match = regex(b"(?m)" + pattern).search(data, start + 1)
    return match.start() if match else len(data)


RULES = [
    Rule(_YAML_KIND, _read_yaml),
    Rule(_JSON_KIND, _read_json),
    Rule(_YAML_MAP, _read_yaml_map),
    Rule(_JSON_DATA, _read_json_map),
]
