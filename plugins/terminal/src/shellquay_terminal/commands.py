"""`shellquay terminal`: share a terminal, and manage the shared ones."""

import asyncio
import json
import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from shellquay import Application, QuayError, refuse_agents, shorten, table
from shellquay.gateway import Endpoint, Gateway
from shellquay_terminal import password

NO_GATEWAY = "Sharing needs the grants plugin. Enable it, or install shellquay with the extra `terminal`."
_STOP_TIMEOUT_SEC = 8


def configure(parser: ArgumentParser, runtime: Application) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    choices = {}
    for name, handler, summary in (
        ("share", _share, "run a program, and share its terminal with browsers and agents"),
        ("list", _list, "list the shared terminals"),
        ("kill", _kill, "end a shared terminal and its program"),
        ("rotate-password", _rotate, "replace a terminal's password, revoke its grants and drop its viewers"),
    ):
        choices[name] = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        choices[name].add_argument("--json", action="store_true", help="print JSON")
        choices[name].set_defaults(action=handler)
    for name in ("kill", "rotate-password"):
        choices[name].add_argument("terminal_id", metavar="TERMINAL_ID")
    share = choices["share"]
    share.add_argument("--read-only", action="store_true", help="refuse all input but your own")
    share.add_argument("--allow-control", action="store_true", help="allow grants that let an agent type")
    share.add_argument("command", nargs="+", metavar="COMMAND", help="after --; one word is read as shell text")
    for gateway in runtime.gateways[:1]:
        gateway.configure(share)


async def run(runtime: Application, arguments: Namespace) -> int:
    if sys.platform == "win32":
        raise QuayError("config_invalid", "Sharing a terminal needs Linux or macOS.")
    if not runtime.gateways:
        raise QuayError("config_invalid", NO_GATEWAY)
    status: int = await arguments.action(runtime, runtime.gateways[0], arguments)
    return status


async def _share(runtime: Application, gateway: Gateway, arguments: Namespace) -> int:
    from shellquay_terminal.share import share

    # Delete password files left by shares that were killed. A running share registers its endpoint before it writes
    # its file, so listing the files first can't delete one that is in use.
    files = list(password.folder(runtime.config.home).glob("*.json"))
    shared = _shared(gateway)
    for file in files:
        if file.stem not in shared:
            file.unlink(missing_ok=True)
    return await share(runtime, gateway, arguments)


async def _list(runtime: Application, gateway: Gateway, arguments: Namespace) -> int:
    listed = [_as_json(endpoint, gateway) for endpoint in _shared(gateway).values()]
    if arguments.json:
        print(json.dumps(listed))
    elif listed:
        rows = [
            [each["terminal_id"], each["url"], _input_sources(each), each["grants"], shorten(each["command"], 60)]
            for each in listed
        ]
        print(table([["TERMINAL", "URL", "INPUT FROM", "GRANTS", "COMMAND"], *rows]))
    else:
        print("No terminal is being shared.", file=sys.stderr)
    return 0


async def _kill(runtime: Application, gateway: Gateway, arguments: Namespace) -> int:
    endpoint = _find_shared(gateway, arguments.terminal_id)
    gateway.revoke(endpoint.offer_id)
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(TimeoutError, ProcessLookupError):
            async with asyncio.timeout(_STOP_TIMEOUT_SEC):
                if endpoint.offer_id in _shared(gateway):
                    os.kill(endpoint.pid, number)
                while endpoint.offer_id in _shared(gateway):
                    await asyncio.sleep(0.02)
    print(json.dumps({"killed": endpoint.offer_id}) if arguments.json else f"Ended {endpoint.offer_id}.")
    return 0


async def _rotate(runtime: Application, gateway: Gateway, arguments: Namespace) -> int:
    endpoint = _find_shared(gateway, arguments.terminal_id)
    refuse_agents("be given a terminal's password")
    revoked = [grant.id for grant in gateway.revoke(endpoint.offer_id)]
    secret = password.Password(runtime.config.home, endpoint.offer_id).renew()
    details = {"terminal_id": endpoint.offer_id, "url": endpoint.url, "password": secret}
    if arguments.json:
        print(json.dumps({**details, "revoked": revoked}))
    else:
        print(table([*details.items(), ("revoked", ", ".join(revoked) or "none")]))
    return 0


def _shared(gateway: Gateway) -> dict[str, Endpoint]:
    terminals = [endpoint for endpoint in gateway.endpoints() if endpoint.offer_id.startswith("term_")]
    return {each.offer_id: each for each in sorted(terminals, key=lambda each: each.facts["since"])}


def _find_shared(gateway: Gateway, terminal_id: str) -> Endpoint:
    shared = _shared(gateway)
    if terminal_id not in shared:
        message = f"There is no shared terminal {shorten(terminal_id, 80)!r}. Shared: {', '.join(shared) or 'none'}."
        raise QuayError("terminal_not_found", message)
    return shared[terminal_id]


def _as_json(endpoint: Endpoint, gateway: Gateway) -> dict[str, Any]:
    return {
        "terminal_id": endpoint.offer_id,
        "command": endpoint.facts["command"],
        "pid": endpoint.pid,
        "started_at": f"{datetime.fromtimestamp(endpoint.facts['since'], UTC):%Y-%m-%dT%H:%M:%SZ}",
        "url": endpoint.url,
        "mcp_url": endpoint.mcp_url,
        "read_only": endpoint.facts["read_only"],
        "allow_control": endpoint.allows_control,
        "grants": len(gateway.grants(endpoint.offer_id)),
    }


def _input_sources(listed: dict[str, Any]) -> str:
    if listed["read_only"]:
        return "you"
    return "you, viewers, agents" if listed["allow_control"] else "you, viewers"
