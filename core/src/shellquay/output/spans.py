"""Arithmetic on the spans of secrets."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from shellquay.contracts.redaction import MASK_PREFIX, Secret
from shellquay.output.known import KnownValues

_MASK = re.compile(re.escape(MASK_PREFIX.encode()) + rb"[\w.-]+(?::[0-9a-f]+)?\]")


def clipped(secrets: list[Secret], stops: Sequence[int]) -> list[Secret]:
    """Shorten each secret to end at the first of the sorted offsets `stops` that lies inside it."""
    kept = []
    for start, end, kind in secrets:
        first = bisect_left(stops, start)
        end = min([end, *stops[first : first + 1]])
        if start < end:
            kept.append(Secret(start, end, kind))
    return kept


def around(secrets: list[Secret], data: bytes, visible: re.Pattern[bytes]) -> list[Secret]:
    """Split each secret into the parts between the matches of `visible`."""
    parts = []
    for start, end, kind in secrets:
        edges = [start, *(edge for match in visible.finditer(data, start, end) for edge in match.span()), end]
        parts += [Secret(*span, kind) for span in zip(edges[::2], edges[1::2], strict=True) if span[0] < span[1]]
    return parts


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def merged(secrets: list[Secret]) -> list[Secret]:
    """Merge overlapping secrets. The resulting kind does not depend on the order of the redactors."""
    secrets.sort()
    joined = [secrets[0]]
    for secret in secrets[1:]:
        last = joined[-1]
        if secret.start >= last.end:
            joined.append(secret)
        elif secret.start == last.start and (secret.end > last.end or last.kind == KnownValues.KIND):
            joined[-1] = secret
        elif secret.end > last.end:
            joined[-1] = Secret(last.start, secret.end, last.kind)
    return joined


def outside_masks(secrets: list[Secret], data: bytes) -> list[Secret]:
    """The secrets that do not start inside a mask, so that masking text twice changes nothing."""
    masks = [match.span() for match in _MASK.finditer(data)]
    starts = [start for start, _ in masks]

    def inside(secret: Secret) -> bool:
        before = bisect_right(starts, secret.start)
        start, end = masks[before - 1] if before else (0, 0)
        # A rule can take a mask's `token:TAG` for the start of an assignment, and read on past the bracket.
        return secret.end <= end or start < secret.start < end

    return [secret for secret in secrets if not inside(secret)]
