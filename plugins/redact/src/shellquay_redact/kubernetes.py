"""The values of a Kubernetes Secret, whatever their keys. Its `kind` may come before or after them."""

from collections.abc import Iterator

from shellquay import CONTEXT_BYTES, Secret
from shellquay_redact.scanner import Rule, compiled
from shellquay_redact.values import is_given

KIND = "kubernetes-secret"
_YAML_KIND = rb"""kind: ["']?Secret["']?$"""
_YAML_ENTRY = rb"""(?m)^( ++)[\w."'-]++: ++(?:[|>][+-]?\n ++)?([^\n]++(?:\n\1 [^\n]*+|\n(?=\n\1 ))*+)"""

# A manifest may be escaped inside a string, as in the last-applied annotation.
_JSON_KIND = rb'kind\\?": ?\\?"Secret(?:List)?\\?"'
_JSON_STRING = rb'(?:"(?:[^"\\]++|\\.)*+"|\\"(?:[^"\\]++|\\[^"])*+\\")'
_JSON_MAP = (
    rb'"(?:data|stringData)\\?": ?\{((?:\s*+%b: ?%b,?)++)\s*+\}' % (_JSON_STRING, _JSON_STRING)
    + rb'(?:,\s*+\\?"immutable\\?": ?\w++)?(?:,\s*+\\?"kind\\?": ?\\?"(\w++))?'
)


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
    for line in compiled(rb"(?m)%b|^ {%d}apiVersion:" % (border, depth)).finditer(data, floor, start):
        first = line.start()
    after = compiled(rb"(?m)%b|^ {%d}kind:" % (border, depth)).search(data, start + 1, ceiling)
    maps = compiled(rb"(?m)^[ -]{%d}(?:data|stringData):\n((?: {%d}[^\n]*+\n?|\n)++)" % (depth, depth + 1))
    for block in maps.finditer(data, first, after.start() if after else ceiling):
        for entry in compiled(_YAML_ENTRY).finditer(data, *block.span(1)):
            if is_given(entry[2].strip(b"\"'")):
                yield Secret(*entry.span(2), KIND)


def _read_json(data: bytes, start: int, floor: int) -> Iterator[Secret]:
    end = _next(rb'kind\\?": ?\\?"(?:Secret|ConfigMap)', data, start)
    for block in compiled(_JSON_MAP).finditer(data, max(floor, start - CONTEXT_BYTES), end + 32):
        if block[2] == b"Secret" if block.start() < start else block[2] is None and block.end() <= end:
            for entry in compiled(rb"%b: ?(%b)" % (_JSON_STRING, _JSON_STRING)).finditer(data, *block.span(1)):
                quote = 2 if entry[1].startswith(b"\\") else 1
                if is_given(entry[1][quote:-quote]):
                    yield Secret(entry.start(1) + quote, entry.end(1) - quote, KIND)


def _next(pattern: bytes, data: bytes, start: int) -> int:
    match = compiled(b"(?m)" + pattern).search(data, start + 1)
    return match.start() if match else len(data)


RULES = [Rule(_YAML_KIND, _read_yaml), Rule(_JSON_KIND, _read_json)]
