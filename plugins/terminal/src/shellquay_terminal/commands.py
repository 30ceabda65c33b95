"""`shellquay terminal`: attach to an agent's terminal, share your own, and manage both kinds."""

import asyncio
import json
import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import anyio

from shellquay import Application, QuayError, printable, refuse_agents, shorten, table
from shellquay.gateway import Endpoint, Gateway
from shellquay_terminal import attach_protocol, password

NO_GATEWAY = "Sharing needs the grants plugin. Enable it, or install shellquay with the extra `terminal`."
_STOP_TIMEOUT_SEC = 8


def configure(parser: ArgumentParser, runtime: Application) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    choices = {}
    for name, handler, summary in (
        ("attach", _attach, "watch or type in a terminal that an agent opened; Ctrl-] detaches"),
        ("share", _share, "run a program, and share its terminal with browsers and agents"),
        ("list", _list, "list the shared terminals, and those that agents opened"),
        ("kill", _kill, "end a terminal and its program"),
        ("rotate-password", _rotate, "replace a terminal's password, revoke its grants and drop its viewers"),
    ):
        choices[name] = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name != "attach":
            choices[name].add_argument("--json", action="store_true", help="print JSON")
        choices[name].set_defaults(action=handler)
    for name in ("attach", "kill", "rotate-password"):
        choices[name].add_argument("terminal_id", metavar="TERMINAL_ID")
    choices["attach"].add_argument("--read-only", action="store_true", help="only watch, and let the agent go on")
    share = choices["share"]
    share.add_argument("--read-only", action="store_true", help="refuse all input but your own")
    share.add_argument("--allow-control", action="store_true", help="allow grants that let an agent type")
    share.add_argument("command", nargs="+", metavar="COMMAND", help="after --; one word is read as shell text")
    for gateway in runtime.gateways[:1]:
        gateway.configure(share)


async def run(runtime: Application, arguments: Namespace) -> int:
    if sys.platform == "win32":
        raise QuayError("config_invalid", "Terminals need Linux or macOS.")
    status: int = await arguments.action(runtime, arguments)
    return status


async def _attach(runtime: Application, arguments: Namespace) -> int:
    from shellquay_terminal.attach import attach

    refuse_agents("attach to a terminal")
    if shared := _shared(runtime).get(arguments.terminal_id):
        message = f"{shared.offer_id} is a shared terminal, not an agent's. Open {shared.url} to see it."
        raise QuayError("terminal_not_found", message)
    return await attach(_find_socket(runtime, arguments.terminal_id), read_only=arguments.read_only)


async def _share(runtime: Application, arguments: Namespace) -> int:
    from shellquay_terminal.share import share

    gateway = _gateway(runtime)
    # Delete password files left by shares that were killed. A running share registers its endpoint before it writes
    # its file, so listing the files first can't delete one that is in use.
    files = list(password.folder(runtime.config.home).glob("*.json"))
    shared = _shared(runtime)
    for file in files:
        if file.stem not in shared:
            file.unlink(missing_ok=True)
    return await share(runtime, gateway, arguments)


async def _list(runtime: Application, arguments: Namespace) -> int:
    shared = [_shared_as_json(endpoint, _gateway(runtime)) for endpoint in _shared(runtime).values()]
    described = await asyncio.gather(*map(_describe, attach_protocol.sockets(runtime.config.home).values()))
    opened = [_opened_as_json(each) for each in sorted(filter(None, described), key=lambda each: each["since"])]
    if arguments.json:
        print(json.dumps(shared + opened))
    elif shared or opened:
        print("\n\n".join(draw(each) for draw, each in ((_shared_table, shared), (_opened_table, opened)) if each))
    else:
        print("No terminal is shared, and no agent has one open.", file=sys.stderr)
    return 0


async def _kill(runtime: Application, arguments: Namespace) -> int:
    terminal_id = arguments.terminal_id
    if endpoint := _shared(runtime).get(terminal_id):
        await _stop_sharing(runtime, endpoint)
    else:
        path = _find_socket(runtime, terminal_id)
        async with attach_protocol.connect(path, "kill"):
            with anyio.move_on_after(_STOP_TIMEOUT_SEC):
                while path.exists():
                    await asyncio.sleep(0.02)
    print(json.dumps({"killed": terminal_id}) if arguments.json else f"Ended {terminal_id}.")
    return 0


async def _stop_sharing(runtime: Application, endpoint: Endpoint) -> None:
    _gateway(runtime).revoke(endpoint.offer_id)
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(TimeoutError, ProcessLookupError):
            async with asyncio.timeout(_STOP_TIMEOUT_SEC):
                if endpoint.offer_id in _shared(runtime):
                    os.kill(endpoint.pid, number)
                while endpoint.offer_id in _shared(runtime):
                    await asyncio.sleep(0.02)


async def _rotate(runtime: Application, arguments: Namespace) -> int:
    gateway = _gateway(runtime)
    endpoint = _find_shared(runtime, arguments.terminal_id)
    refuse_agents("be given a terminal's password")
    revoked = [grant.id for grant in gateway.revoke(endpoint.offer_id)]
    secret = password.Password(runtime.config.home, endpoint.offer_id).renew()
    details = {"terminal_id": endpoint.offer_id, "url": endpoint.url, "password": secret}
    if arguments.json:
        print(json.dumps({**details, "revoked": revoked}))
    else:
        print(table([*details.items(), ("revoked", ", ".join(revoked) or "none")]))
    return 0


def _gateway(runtime: Application) -> Gateway:
    if not runtime.gateways:
        raise QuayError("config_invalid", NO_GATEWAY)
    return runtime.gateways[0]


def _shared(runtime: Application) -> dict[str, Endpoint]:
    endpoints = runtime.gateways[0].endpoints() if runtime.gateways else ()
    terminals = [endpoint for endpoint in endpoints if endpoint.offer_id.startswith("term_")]
    return {each.offer_id: each for each in sorted(terminals, key=lambda each: each.facts["since"])}


def _find_shared(runtime: Application, terminal_id: str) -> Endpoint:
    shared = _shared(runtime)
    if terminal_id not in shared:
        message = f"There is no shared terminal {shorten(terminal_id, 80)!r}. Shared: {', '.join(shared) or 'none'}."
        raise QuayError("terminal_not_found", message)
    return shared[terminal_id]


def _find_socket(runtime: Application, terminal_id: str) -> Path:
    if path := attach_protocol.sockets(runtime.config.home).get(terminal_id):
        return path
    raise QuayError(
        "terminal_not_found",
        f"There is no terminal {shorten(terminal_id, 80)!r} in a running server that uses {runtime.config.home}. "
        "`shellquay terminal list` shows the open ones.",
    )


async def _describe(path: Path) -> dict[str, Any] | None:
    try:
        async with attach_protocol.connect(path, "describe") as (_, description):
            return description
    except QuayError as error:
        if error.code != "terminal_not_found":
            print(f"shellquay: a terminal is not listed: {printable(error.message)}", file=sys.stderr)
        return None


def _opened_as_json(description: dict[str, Any]) -> dict[str, Any]:
    """It has every field of a shared terminal, so that a script can treat all entries alike."""
    fields = {name: value for name, value in description.items() if name != "since"}
    unshared = {"url": None, "mcp_url": None, "read_only": False, "allow_control": False, "grants": 0}
    return {"kind": "agent", **fields, "started_at": _timestamp(description["since"]), **unshared}


def _shared_as_json(endpoint: Endpoint, gateway: Gateway) -> dict[str, Any]:
    return {
        "kind": "shared",
        "terminal_id": endpoint.offer_id,
        "command": endpoint.facts["command"],
        "pid": endpoint.pid,
        "started_at": _timestamp(endpoint.facts["since"]),
        "url": endpoint.url,
        "mcp_url": endpoint.mcp_url,
        "read_only": endpoint.facts["read_only"],
        "allow_control": endpoint.allows_control,
        "grants": len(gateway.grants(endpoint.offer_id)),
    }


def _timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _shared_table(listed: list[dict[str, Any]]) -> str:
    rows = [
        [each["terminal_id"], each["url"], _input_sources(each), each["grants"], shorten(each["command"], 60)]
        for each in listed
    ]
    return table([["TERMINAL", "URL", "INPUT FROM", "GRANTS", "COMMAND"], *rows])


def _opened_table(listed: list[dict[str, Any]]) -> str:
    rows = [
        [
            each["terminal_id"],
            shorten(each["client"], 30),
            each["host"],
            "running" if each["running"] else "ended",
            shorten(each["command"], 60),
        ]
        for each in listed
    ]
    return table([["TERMINAL", "OPENED BY", "HOST", "STATE", "COMMAND"], *rows])


def _input_sources(listed: dict[str, Any]) -> str:
    if listed["read_only"]:
        return "you"
    return "you, viewers, agents" if listed["allow_control"] else "you, viewers"
