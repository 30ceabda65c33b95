"""The `history` tool."""

from datetime import UTC
from functools import partial

from pydantic import Field

from shellquay import Arguments, Call, Masker, Result, Tool, mark_masked, shorten
from shellquay_audit.files import LogFiles
from shellquay_audit.history import page
from shellquay_audit.query import GradeName, OutcomeName, make_filter
from shellquay_audit.text_search import SEARCHED_FIELDS

# Clients truncate long results at the end, which would remove the cursor.
PAGE_BYTES = 60_000


class HistoryArguments(Arguments):
    text: str | None = Field(default=None, description="In command or output")
    host: str | None = None
    since: str | None = Field(default=None, description="ISO 8601 (UTC), or an age: 30m, 2h, 7d")
    until: str | None = None
    grade: GradeName | None = None
    tool: str | None = None
    outcome: OutcomeName | None = None
    limit: int = Field(default=20, ge=1, description="Default 20; fewer shows more of each")
    cursor: str | None = Field(default=None, description="next_cursor of the previous page")


def history_tool(files: LogFiles, masker: Masker) -> Tool[HistoryArguments]:
    def mask(entry: Result) -> Result:
        """Records were masked when they were written, but the server may have learnt of further secrets since."""
        for name in SEARCHED_FIELDS & entry.keys():
            entry[name] = (masker.command if name == "command" else masker.text)(entry[name])
        return entry

    async def history(call: Call, arguments: HistoryArguments) -> Result:
        wanted = make_filter(
            arguments.since,
            arguments.until,
            UTC,
            principal=call.principal.id if call.principal.remote else None,
            **arguments.model_dump(include={"text", "host", "tool", "grade", "outcome"}),
        )
        # A grant gives access to hosts, and need not reveal where the server runs.
        hidden = ("pid", "user", "machine") if call.principal.remote else ("pid",)
        brief = partial(_shorten_entry, limit=arguments.limit, hidden=hidden)
        found = await page(files, wanted, arguments.limit, arguments.cursor, brief, PAGE_BYTES, mask)
        return {name: mark_masked(value) for name, value in found.items()}

    description = (
        "Past actions from the audit log, newest first, refusals included. "
        "Outcome unknown: the server stopped before the result."
    )
    return Tool("history", description, HistoryArguments, history, read_only=True)


def _shorten_entry(entry: Result, limit: int, hidden: tuple[str, ...]) -> Result:
    """Shorten an entry's text fields so that a page of `limit` entries stays small enough for a model."""
    entry = {name: value for name, value in entry.items() if name not in hidden}
    for name, value in entry.items():
        chars = max(120, 4000 // limit) if name in ("stdout", "stderr") else max(300, 16_000 // limit)
        if isinstance(value, str):
            entry[name] = shorten(value, chars)
    if "reasons" in entry:
        entry["reasons"] = [shorten(reason, 300) for reason in entry["reasons"]]
    return entry
