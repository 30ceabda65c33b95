"""The `history` tool."""

from datetime import UTC

from pydantic import Field

from shellquay import Arguments, Call, Result, Tool, mark_masked, shorten
from shellquay_audit.files import LogFiles
from shellquay_audit.history import page
from shellquay_audit.query import GradeName, OutcomeName, make_filter

# Clients truncate long results at the end, which would remove the cursor.
PAGE_BYTES = 60_000


class HistoryArguments(Arguments):
    host: str | None = None
    since: str | None = Field(default=None, description="ISO 8601 (UTC), or an age: 30m, 2h, 7d")
    until: str | None = None
    grade: GradeName | None = None
    tool: str | None = None
    outcome: OutcomeName | None = None
    limit: int = Field(default=20, ge=1, description="Default 20; fewer shows more of each")
    cursor: str | None = Field(default=None, description="next_cursor of the previous page")


def history_tool(files: LogFiles) -> Tool[HistoryArguments]:
    async def history(call: Call, arguments: HistoryArguments) -> Result:
        wanted = make_filter(
            arguments.since,
            arguments.until,
            UTC,
            principal=call.principal.id if call.principal.remote else None,
            **arguments.model_dump(include={"host", "tool", "grade", "outcome"}),
        )
        limit = arguments.limit
        found = await page(files, wanted, limit, arguments.cursor, lambda each: _shorten_entry(each, limit), PAGE_BYTES)
        # The records were masked when they were written.
        return {name: mark_masked(value) for name, value in found.items()}

    description = (
        "Past commands and other actions from the audit log, newest first, refusals included. "
        "Outcome unknown: the server stopped before the result."
    )
    return Tool("history", description, HistoryArguments, history, read_only=True)


def _shorten_entry(entry: Result, limit: int) -> Result:
    """Shorten an entry's text fields so that a page of `limit` entries stays small enough for a model."""
    del entry["pid"]
    for name, value in entry.items():
        chars = max(120, 4000 // limit) if name in ("stdout", "stderr") else max(300, 16_000 // limit)
        if isinstance(value, str):
            entry[name] = shorten(value, chars)
    if "reasons" in entry:
        entry["reasons"] = [shorten(reason, 300) for reason in entry["reasons"]]
    return entry
