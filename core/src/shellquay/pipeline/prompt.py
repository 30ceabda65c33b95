"""The question that a person is asked. Some clients show only its first three lines."""

from shellquay.contracts.actions import Action
from shellquay.contracts.calls import Call
from shellquay.contracts.grading import Verdict
from shellquay.text import printable, shorten

LINE_CHARS = 160
MAX_REASONS = 10


def approval_prompt(call: Call, action: Action) -> str:
    worst = action.verdict.findings[0]
    whole = printable(action.text[: LINE_CHARS + 1])
    fits = len(whole) <= LINE_CHARS
    host = action.host
    place = host.name if host.address == host.name else f"{host.name} ({host.address})"
    others = [reason for reason in action.verdict.reasons if reason != worst.reason]
    lines = [
        whole if fits else _flagged_parts(action.verdict, whole),
        f"Host: {_line(place)}"
        + (f", in {_line(action.cwd)}" if action.cwd else "")
        + (f"; {_line(action.widening)}" if action.widening else ""),
        f"Grade: {worst.grade}: {_line(worst.reason)}" + (f" (and {len(others)} more)" if others else ""),
        *(f"Also: {_line(reason)}" for reason in others[:MAX_REASONS]),
    ]
    if call.principal.remote:
        lines.append(f"Asked under: {_line(call.principal.id)}")
    if action.detail:
        lines.append(printable(action.detail, keep="\n"))
    # On one line, a real line break looks the same as a typed backslash and n.
    if not fits or "\n" in action.text:
        # The bar keeps the command's own lines from passing for ours.
        lines += ["Whole command:", "| " + printable(action.text, keep="\n").replace("\n", "\n| ")]
    return "\n".join(lines)


def _flagged_parts(verdict: Verdict, beginning: str) -> str:
    """All parts with the worst grade, or at least their number, so that a mild one can't hide the rest."""
    excerpts = {each.excerpt for each in verdict.findings if each.grade == verdict.grade and each.excerpt}
    parts = sorted(excerpts, key=lambda part: (len(part), part))
    which = f"{len(parts)} flagged parts" if len(parts) > 1 else "flagged part" if parts else "start"
    shown = _line(" … ".join(parts[:LINE_CHARS]) or beginning)
    return f"{shown}  [{which} of a longer command, shown below]"


def _line(text: str) -> str:
    return shorten(printable(text[: LINE_CHARS + 1]), LINE_CHARS)
