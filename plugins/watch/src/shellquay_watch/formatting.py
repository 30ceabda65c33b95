"""Formats the parts of an action for the viewer and the plain stream. All text from the log is escaped here."""

from datetime import datetime

from shellquay import printable
from shellquay_watch.sessions import Event


def lines_of(text: str) -> list[str]:
    if not text:
        return []
    return [printable(line.expandtabs()) for line in text.removesuffix("\n").split("\n")]


def command_lines(event: Event) -> list[str]:
    return lines_of(event.get("command", f"({event['tool']}; not recorded)")) or [""]


def time_of_day(event: Event) -> str:
    try:
        return f"{datetime.fromisoformat(event['time']).astimezone():%H:%M:%S}"
    except (ValueError, OverflowError, OSError):
        return "--:--:--"


def outcome_text(event: Event) -> str:
    """Return a short description of how an action ended, such as `exit 0` or `timed out`."""
    outcome = event.get("outcome", "running")
    if outcome in ("ok", "failed") and "exit_code" in event:
        return f"exit {event['exit_code']}"
    words = "result unknown" if outcome == "unknown" else outcome.replace("_", " ")
    return printable(f"{words} ({event['error']})" if "error" in event else words)


def grade(event: Event) -> str:
    name = event.get("grade", "")
    new_reasons = [reason for reason in event.get("reasons", []) if reason not in event.get("message", "")]
    return printable(
        f"{name}: {'; '.join(new_reasons[:3])}" if new_reasons and name not in ("safe", "ordinary") else name
    )


def details(event: Event) -> list[str]:
    """Return the duration, approver and grant of an action, where it has them."""
    found = []
    if event.get("outcome") not in (None, "refused", "pending") and "duration_ms" in event:
        elapsed = event["duration_ms"]
        found.append(f"{elapsed} ms" if elapsed < 1000 else f"{elapsed // 1000}.{elapsed // 100 % 10} s")
    if "approved_by" in event:
        found.append(f"approved by {event['approved_by']}")
    if "refused_by" in event:
        found.append(f"refused by {event['refused_by']}")
    if "allowed_by" in event:
        found.append(f"allowed by {event['allowed_by']}")
    if event["principal"] != "owner":
        found.append(f"under {event['principal']}")
    return [printable(each) for each in found]
