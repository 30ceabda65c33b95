"""The question that a person is asked. Some clients show only its first three lines."""

from shellquay.contracts.approval import Action
from shellquay.contracts.calls import Call
from shellquay.text import printable, shorten

FIRST_LINE_CHARS = 160


def approval_prompt(call: Call, action: Action) -> str:
    worst = action.verdict.findings[0]
    whole = printable(action.text)
    fits = len(whole) <= FIRST_LINE_CHARS
    first = whole if fits else shorten(printable(worst.excerpt) or whole, FIRST_LINE_CHARS)
    host = action.host
    place = host.name if host.address == host.name else f"{host.name} ({host.address})"
    reasons = action.verdict.reasons
    more = f" (and {len(reasons) - 1} more, below)" if len(reasons) > 1 else ""
    lines = [
        first if fits else f"{first}  [part of a longer command, shown below]",
        printable(f"Host: {place}" + (f", in {action.cwd}" if action.cwd else "")),
        printable(f"Grade: {worst.grade}: {worst.reason}{more}"),
        *(f"Also: {printable(reason)}" for reason in reasons if reason != worst.reason),
    ]
    if call.principal.remote:
        lines.append(printable(f"Asked under: {call.principal.id}"))
    if action.detail:
        lines.append(printable(action.detail, keep="\n"))
    if not fits:
        # The bar keeps the command's own lines from passing for ours.
        lines += ["Whole command:", *(f"| {line}" for line in printable(action.text, keep="\n").split("\n"))]
    return "\n".join(lines)
