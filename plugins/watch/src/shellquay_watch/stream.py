"""`watch --follow`: formats events as plain lines."""

from shellquay import printable
from shellquay_watch import formatting
from shellquay_watch.sessions import Event, truncate_command


def plain_lines(event: Event, follows_intent: bool) -> list[str]:
    """Format an event. Each line has a prefix with its session and type, so output can't imitate a command.

    `follows_intent` is true if the previous event printed was this action's intent.
    """
    place = printable(" ".join(filter(None, [event["host"], event.get("session_id")])))
    return [
        f"{formatting.time_of_day(event)} [{place}] {line}" for line in _body(truncate_command(event), follows_intent)
    ]


def _body(event: Event, follows_intent: bool) -> list[str]:
    message = [f"# {line}" for line in formatting.lines_of(event.get("message", ""))]
    if event["event"] == "session_opened":
        return [printable(f"# session opened by {event['client'] or 'a client'}")]
    if event["event"] == "session_closed":
        return ["# session closed", *message]
    first, *more = formatting.command_lines(event)
    if event["event"] == "intent":
        return [f"$ {first}", *(f"> {line}" for line in more)]
    if event.get("outcome") in ("refused", "pending"):
        command = [f"$ {first}", *(f"> {line}" for line in more)]
    else:
        command = [] if follows_intent else [f"# result of: {first}"]
    status = filter(None, [formatting.outcome_text(event), formatting.grade(event), *formatting.details(event)])
    return [
        *command,
        *(f"| {line}" for line in formatting.lines_of(event.get("stdout", ""))),
        *(f"! {line}" for line in formatting.lines_of(event.get("stderr", ""))),
        *message,
        f"= {', '.join(status)}",
    ]
