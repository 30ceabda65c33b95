"""`watch --follow`: events as plain lines."""

from shellquay import printable
from shellquay_watch import wording
from shellquay_watch.board import Event, clipped


def plain_lines(event: Event, announced: bool) -> list[str]:
    """Each line names its session and its kind, so output can't pass for a command.

    `announced` says that the last lines printed were this action's intent.
    """
    place = printable(" ".join(filter(None, [event["host"], event.get("session_id")])))
    return [f"{wording.clock(event)} [{place}] {line}" for line in _body(clipped(event), announced)]


def _body(event: Event, announced: bool) -> list[str]:
    message = [f"# {line}" for line in wording.lines_of(event.get("message", ""))]
    if event["event"] == "session_opened":
        return [printable(f"# session opened by {event['client'] or 'a client'}")]
    if event["event"] == "session_closed":
        return ["# session closed", *message]
    first, *more = wording.command_lines(event)
    if event["event"] == "intent":
        return [f"$ {first}", *(f"> {line}" for line in more)]
    if event.get("outcome") == "refused":
        command = [f"$ {first}", *(f"> {line}" for line in more)]
    else:
        command = [] if announced else [f"# result of: {first}"]
    status = filter(None, [wording.ending(event), wording.grade(event), *wording.particulars(event)])
    return [
        *command,
        *(f"| {line}" for line in wording.lines_of(event.get("stdout", ""))),
        *(f"! {line}" for line in wording.lines_of(event.get("stderr", ""))),
        *message,
        f"= {', '.join(status)}",
    ]
