"""The values of a Kubernetes Secret, whatever their keys. Its `kind` may come before or after them, or be cut off."""

import base64
from collections.abc import Iterator

from shellquay import CONTEXT_BYTES, Secret, regex
from shellquay_redact.scanner import Rule
from shellquay_redact.values import is_given

KIND = "kubernetes-secret"
_YAML_KIND = rb"""kind: ["']?Secret["']?$"""
_YAML_MAP = rb"\b(?:data|stringData):$"
_SECRET_TYPE = rb"(?:Opaque|(?:bootstrap\.)?kubernetes\.io/[a-z-]+|helm\.sh/release\.v1)"
_OTHER_SIGN = rb"""\btype"?: ?["']?%b|kubernetes\.io/service-account\.name|kind\\?":\\?"Secret\b""" % _SECRET_TYPE
_REACH_BYTES = 4096
_YAML_ENTRY = rb"""(?m)^( ++)[\w."'-]++: ++(?:[|>][+-]?\n ++)?([^\n]++(?:\n\1 [^\n]*+|\n(?=\n\1 ))*+)"""

# A manifest may be escaped inside a string, as in the last-applied annotation.
_JSON_KIND = rb'kind\\?": ?\\?"Secret(?:List)?\\?"'
_JSON_STRING = rb'(?:"(?:[^"\\]++|\\.)*+"|\\"(?:[^"\\]++|\\[^"])*+\\")'
_JSON_MAP = (
    rb'"(?:data|stringData)\\?": ?\{((?:\s*+%b: ?%b,?)++)\s*+\}' % (_JSON_STRING, _JSON_STRING)
    + rb'(?:,\s*+\\?"immutable\\?": ?\w++)?(?:,\s*+\\?"kind\\?": ?\\?"(\w++))?'
)
_JSON_DATA = rb'"(?:data|stringData)": ?\{'
# The last value may be cut short.
_JSON_ENTRY = rb'\s*+"[\w.-]++": ?"((?:[^"\\\n]++|\\.)*+)(?:",?|$)'
_ENCODED = rb"[A-Za-z0-9+/]*+={0,2}"


def _read_yaml(data: bytes, start: int, floor: int) -> Iterator[Secret]:
    floor = max(floor, start - CONTEXT_BYTES)
    margin = data[max(floor, start - 40) : start].rpartition(b"\n")[2]
    if margin.strip(b" -"):
        return
    depth = len(margin)
    ceiling = _next(_YAML_KIND, data, start)
    # An object ends at a document marker, at a shallower line, or where the next one's keys begin.
    border = rb"^---" + (rb"|^ {0,%d}[^ \n#]" % (depth - 1) if depth else b"")
    first = floor
    for line in regex(rb"(?m)%b|^ {%d}apiVersion:" % (border, depth)).finditer(data, floor, start):
        first = line.start()
    after = regex(rb"(?m)%b|^ {%d}kind:" % (border, depth)).search(data, start + 1, ceiling)
    maps = regex(rb"(?m)^[ -]{%d}(?:data|stringData):\n((?: {%d}[^\n]*+\n?|\n)++)" % (depth, depth + 1))
    for block in maps.finditer(data, first, after.start() if after else ceiling):
        for entry in regex(_YAML_ENTRY).finditer(data, *block.span(1)):
            if is_given(entry[2].strip(b"\"'")):
                yield Secret(*entry.span(2), KIND)
    yield from _entries_above(data, start - depth, floor, rb" {%d}[\w.-]++: (%b)" % (depth + 2, _ENCODED))


def _entries_above(data: bytes, end: int, floor: int, entry: bytes) -> Iterator[Secret]:
    """The last entries of a map whose start is cut off, as by `tail`."""
    while end > floor:
        start = max(floor, data.rfind(b"\n", floor, end - 1) + 1)
        if not (match := regex(entry).fullmatch(data, start, end - 1)):
            return
        if match[1] and len(match[1]) % 4 == 0:
            yield Secret(*match.span(1), KIND)
        end = start


def _read_yaml_map(data: bytes, start: int, floor: int) -> Iterator[Secret]:
    before = data[max(floor, start - _REACH_BYTES) : start]
    margin = before.rpartition(b"\n")[2]
    if len(margin) > 40 or margin.strip(b" -"):
        return
    block = regex(rb"\w++:\n((?: {%d}(?! *+(?:data|stringData):\n)[^\n]*+\n?)++)" % (len(margin) + 1)).match(
        data, start
    )
    if not block:
        return
    after = data[block.end() : min(block.end() + _REACH_BYTES, _next(_YAML_MAP, data, start))]
    border = regex(rb"(?m)^---|^ {0,%d}- " % max(0, len(margin) - 2))
    around = border.split(before)[-1] + b"\n" + border.split(after, 1)[0]
    if regex(rb"(?m)^[ -]{%d}kind:" % len(margin)).search(around):
        return
    spans = [entry.span(2) for entry in regex(_YAML_ENTRY).finditer(data, *block.span(1))]
    yield from _if_secret(data, start, spans, around)


def _read_json_map(data: bytes, start: int, floor: int) -> Iterator[Secret]:
    spans, at = [], data.index(b"{", start) + 1
    while entry := regex(b"(?m)" + _JSON_ENTRY).match(data, at):
        spans.append(entry.span(1))
        at = entry.end()
    if spans:
        end = min(at + _REACH_BYTES, _next(_JSON_DATA, data, start))
        around = data[max(floor, start - _REACH_BYTES) : start] + data[at:end]
        # Any API may have `data` in base64.
        is_object = b'"apiVersion"' in around or regex(_OTHER_SIGN).search(around) or data[start + 1] == ord("s")
        if is_object and b'"kind"' not in around:
            yield from _if_secret(data, start + 1, spans, around)


def _if_secret(data: bytes, name_at: int, spans: list[tuple[int, int]], around: bytes) -> Iterator[Secret]:
    """For a map of an object whose kind is out of sight. A ConfigMap's values are plain text."""
    values = [data[start:end].strip(b"\"'") for start, end in spans]
    encoded = all(regex(_ENCODED).fullmatch(value) for value in values) and any(map(_holds_text, values))
    if encoded or data.startswith(b"stringData", name_at) or regex(_OTHER_SIGN).search(around):
        yield from (Secret(*span, KIND) for span, value in zip(spans, values, strict=True) if is_given(value))


def _holds_text(encoded: bytes) -> bool:
    groups = encoded[: min(len(encoded), 256) // 4 * 4]
    if len(groups) < 8 or b"=" in groups[:-2]:
        return False
    return regex(rb"[\t-\r -~]++").fullmatch(base64.b64decode(groups + b"==")) is not None


def _read_json(data: bytes, start: int, floor: int) -> Iterator[Secret]:
    end = _next(rb'kind\\?": ?\\?"(?:Secret|ConfigMap)', data, start)
    for block in regex(_JSON_MAP).finditer(data, max(floor, start - CONTEXT_BYTES), end + 32):
        if block[2] == b"Secret" if block.start() < start else block[2] is None and block.end() <= end:
            for entry in regex(rb"%b: ?(%b)" % (_JSON_STRING, _JSON_STRING)).finditer(data, *block.span(1)):
                quote = 2 if entry[1].startswith(b"\\") else 1
                if is_given(entry[1][quote:-quote]):
                    yield Secret(entry.start(1) + quote, entry.end(1) - quote, KIND)
    if closing := regex(rb'(?m)^ *+\},\n *+"\Z').search(data, max(floor, start - 100), start):
        yield from _entries_above(data, closing.start(), floor, rb' ++"[\w.-]++": "(%b)",?' % _ENCODED)


def _next(pattern: bytes, data: bytes, start: int) -> int:
    match = regex(b"(?m)" + pattern).search(data, start + 1)
    return match.start() if match else len(data)


RULES = [
    Rule(_YAML_KIND, _read_yaml),
    Rule(_JSON_KIND, _read_json),
    Rule(_YAML_MAP, _read_yaml_map),
    Rule(_JSON_DATA, _read_json_map),
]
