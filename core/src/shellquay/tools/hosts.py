"""`list_hosts`."""

import json
from bisect import bisect_right
from fnmatch import fnmatchcase
from typing import Any

from pydantic import Field

from shellquay.contracts.calls import Arguments, Call, Result, Tool
from shellquay.contracts.redaction import mark_masked
from shellquay.errors import QuayError
from shellquay.hosts import DEFAULT_HOST, Hosts

PAGE_HOSTS = 100
PAGE_CHARS = 12_000


class _List(Arguments):
    filter: str | None = Field(default=None, max_length=200, description="Text or glob: name, address or label")
    cursor: str | None = Field(default=None, description="The last next_cursor")


def list_hosts_tool(hosts: Hosts) -> Tool[Any]:
    async def list_hosts(call: Call, arguments: _List) -> Result:
        entries = sorted(_entries(hosts, call), key=lambda entry: _order(entry["host"]))
        entries = [entry for entry in entries if _matches(entry, arguments.filter)]
        # The cursor is the last name, so that a page neither skips nor repeats hosts when the settings change.
        start = bisect_right(entries, _after(arguments.cursor), key=lambda entry: _order(entry["host"]))
        page: list[Result] = []
        room = PAGE_CHARS
        for entry in entries[start : start + PAGE_HOSTS]:
            if (room := room - len(json.dumps(entry))) < 0 and page:
                break
            page.append(entry)
        more = start + len(page) < len(entries)
        cursor = mark_masked(page[-1]["host"].encode().hex()) if more else None
        return {"hosts": page, "total": len(entries), "next_cursor": cursor}

    return Tool("list_hosts", "List the hosts where commands can run.", _List, list_hosts, read_only=True)


def _entries(hosts: Hosts, call: Call) -> list[Result]:
    principal = call.principal
    usable = [
        {
            "host": mark_masked(name),
            "transport": mark_masked(host.transport.name),
            "address": host.address,
            "approval_mode": mark_masked("read-only" if principal.read_only else host.settings.approval_mode),
            "label": host.settings.label,
        }
        for name, host in hosts.registered().items()
    ]
    absent = [
        {"host": mark_masked(name), "transport": transport, "unavailable": "transport_not_installed"}
        for name, transport in hosts.unusable().items()
    ]
    return [entry for entry in usable + absent if principal.hosts is None or entry["host"] in principal.hosts]


def _matches(entry: Result, wanted: str | None) -> bool:
    wanted = (wanted or "").lower()
    texts = (entry.get(key, "").lower() for key in ("host", "address", "label", "transport"))
    return any(wanted in text or fnmatchcase(text, wanted) for text in texts)


def _order(name: str) -> tuple[int, str]:
    return int(name != DEFAULT_HOST), name


def _after(cursor: str | None) -> tuple[int, str]:
    try:
        return _order(bytes.fromhex(cursor).decode()) if cursor else (-1, "")
    except ValueError:
        raise QuayError("invalid_arguments", "cursor: give the next_cursor of the previous page.") from None
