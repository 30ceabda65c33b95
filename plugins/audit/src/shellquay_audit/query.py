"""Parses the filters of the `history` tool and command."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Literal

from shellquay import QuayError, shorten
from shellquay_audit import records
from shellquay_audit.history import Filter
from shellquay_audit.text_search import TextSearch

GradeName = Literal["safe", "ordinary", "privileged", "opaque", "destructive"]
OutcomeName = Literal[
    "ok", "failed", "timed_out", "interrupted", "refused", "pending", "expired", "error", "running", "unknown"
]

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def make_filter(
    since: str | None, until: str | None, zone: tzinfo | None, text: str | None = None, **equal: str | None
) -> Filter:
    """Build a filter. Times without a time zone are read in `zone`, or as local time if that is None."""
    return Filter(
        {name: value for name, value in equal.items() if value},
        _parse_time("since", since, time.min, zone) if since else None,
        _parse_time("until", until, time.max, zone) if until else None,
        TextSearch(text) if text else None,
    )


def _parse_time(name: str, text: str, time_of_day: time, zone: tzinfo | None) -> str:
    text = text.strip()
    try:
        if age := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([smhdw])", text):
            return records.timestamp(datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: float(age[1])}))
        if len(text) <= len("2027-01-31"):
            moment = datetime.combine(date.fromisoformat(text), time_of_day)
        else:
            moment = datetime.fromisoformat(text)
        return records.timestamp(moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC))
    except (ValueError, OverflowError, OSError):
        raise QuayError(
            "invalid_arguments",
            f"{name}: {shorten(text, 40)!r} is not a time. "
            "Give an age (30m, 2h, 7d), a date (2027-01-31) or an ISO 8601 time (2027-01-31T09:30Z).",
        ) from None
