"""`shellquay grant`: create, list and revoke grants."""

import json
import secrets
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from shellquay import (
    Application,
    Call,
    Principal,
    QuayError,
    refuse_agents,
    shorten,
    table,
)
from shellquay.gateway import Endpoint, Grant
from shellquay_grants.address import DEFAULT_BIND, HOSTS_PORT
from shellquay_grants.gateway import HOSTS_OFFER, HttpGateway

MAX_LABEL_CHARS = 80
DEFAULT_TTL_SEC = {"observe": 3600, "control": 15 * 60}
MAX_TTL_SEC = {"observe": 12 * 3600, "control": 3600}


def configure(parser: ArgumentParser, runtime: Application) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str, handler: object, summary: str) -> ArgumentParser:
        options = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        options.add_argument("--json", action="store_true", help="print JSON")
        options.set_defaults(action=handler)
        return options

    create = action("create", _create, "create a grant and print its token, which is shown only once")
    target = create.add_mutually_exclusive_group(required=True)
    target.add_argument("--terminal", metavar="ID", help="a terminal that `terminal share` is sharing")
    target.add_argument(
        "--host", nargs="+", action="extend", metavar="NAME", help="registered hosts, through `serve --http`"
    )
    create.add_argument("--label", required=True, type=_label, metavar="TEXT", help="who or what it is for")
    create.add_argument(
        "--preset", choices=list(MAX_TTL_SEC), default="observe", help="observe (default) only reads; control also acts"
    )
    create.add_argument(
        "--ttl",
        type=int,
        metavar="SECONDS",
        help="; ".join(f"{name}: {DEFAULT_TTL_SEC[name]}, at most {most}" for name, most in MAX_TTL_SEC.items()),
    )
    create.add_argument("--keys", action="store_true", help="with control of a terminal, allow shell_key")
    action("list", _list, "list the live grants")
    action("revoke", _revoke, "end one grant now").add_argument("grant_id", metavar="GRANT_ID")
    action("revoke-all", _revoke_all, "end every grant now")


async def run(runtime: Application, arguments: Namespace) -> int:
    status: int = await arguments.action(runtime, HttpGateway(runtime), arguments)
    return status


async def _create(runtime: Application, gateway: HttpGateway, arguments: Namespace) -> int:
    preset = arguments.preset
    ttl = DEFAULT_TTL_SEC[preset] if arguments.ttl is None else arguments.ttl
    if not 1 <= ttl <= MAX_TTL_SEC[preset]:
        return _usage_error(f"--ttl for {preset} is from 1 to {MAX_TTL_SEC[preset]} seconds")
    if arguments.keys and (arguments.host or preset != "control"):
        return _usage_error("--keys goes with --terminal and --preset control")
    refuse_agents("make grants")
    running = {endpoint.offer_id: endpoint for endpoint in gateway.endpoints()}
    if arguments.host:
        offer_id, hosts = HOSTS_OFFER, _registered(runtime, arguments.host)
    else:
        offer_id, hosts = arguments.terminal, _terminal_hosts(running.get(arguments.terminal), arguments)
    gateway.live_grants()
    grant = Grant(
        id=f"grant_{secrets.token_hex(6)}",
        offer_id=offer_id,
        label=arguments.label,
        preset=preset,
        keys=arguments.keys,
        hosts=hosts,
        expires_at=round(time.time() + ttl, 3),
    )
    await _record(runtime, "create", grant)
    mcp_url = running[offer_id].mcp_url if offer_id in running else f"http://{DEFAULT_BIND}:{HOSTS_PORT}/mcp"
    created = {
        "grant_id": grant.id,
        "token": gateway.store.add(grant),
        "mcp_url": mcp_url,
        "expires_at": _timestamp(grant),
    }
    print(json.dumps(created) if arguments.json else table([*created.items()]))
    if offer_id not in running:
        print("shellquay: nothing serves this grant yet. Start `shellquay serve --http`.", file=sys.stderr)
    if not arguments.json:
        print("The token is shown only now. Send it as Authorization: Bearer TOKEN.", file=sys.stderr)
    return 0


def _registered(runtime: Application, names: Sequence[str]) -> frozenset[str]:
    registered = runtime.hosts.registered()
    for name in names:
        if name not in registered:
            known = ", ".join(registered) or "none"
            message = f"There is no registered host {shorten(name, 80)!r}. The registered ones: {known}."
            raise QuayError("host_not_found", message)
    return frozenset(names)


def _terminal_hosts(endpoint: Endpoint | None, arguments: Namespace) -> frozenset[str]:
    if endpoint is None or endpoint.host is None:
        message = f"No terminal {shorten(arguments.terminal, 80)!r} is being shared."
        raise QuayError("terminal_not_found", f"{message} `shellquay terminal list` shows those that are.")
    if arguments.preset == "control" and not endpoint.allows_control:
        message = "That terminal was shared without --allow-control, so a grant can only observe it."
        raise QuayError("input_not_allowed", message)
    return frozenset([endpoint.host])


async def _list(runtime: Application, gateway: HttpGateway, arguments: Namespace) -> int:
    grants = gateway.live_grants()
    if arguments.json:
        print(json.dumps([_as_json(grant) for grant in grants]))
    elif grants:
        rows = [
            [grant.id, _permissions(grant), _target(grant), timedelta(seconds=_seconds_left(grant)), grant.label]
            for grant in grants
        ]
        print(table([["GRANT", "PRESET", "FOR", "LEFT", "LABEL"], *rows]))
    else:
        print("No grant is live.", file=sys.stderr)
    return 0


async def _revoke(runtime: Application, gateway: HttpGateway, arguments: Namespace) -> int:
    if arguments.grant_id not in gateway.store.ids():
        # Don't echo the argument: the user may have passed a token by mistake.
        raise QuayError("invalid_arguments", "No live grant has that id. `shellquay grant list` shows them.")
    return await _revoke_grants(runtime, gateway, [arguments.grant_id], arguments.json)


async def _revoke_all(runtime: Application, gateway: HttpGateway, arguments: Namespace) -> int:
    gateway.live_grants()
    return await _revoke_grants(runtime, gateway, gateway.store.ids(), arguments.json)


async def _revoke_grants(runtime: Application, gateway: HttpGateway, grant_ids: list[str], as_json: bool) -> int:
    grants = [grant for grant in gateway.store.all() if grant.id in grant_ids]
    for grant_id in grant_ids:
        gateway.store.remove(grant_id)
    for grant in grants:
        # Revoking must succeed even when the audit log can't be written.
        with suppress(QuayError):
            await _record(runtime, "revoke", grant)
    print(json.dumps({"revoked": grant_ids}) if as_json else f"Revoked: {', '.join(grant_ids) or 'none'}")
    return 0


async def _record(runtime: Application, verb: str, grant: Grant) -> None:
    """Record the grant's details in the audit log. The records of its calls contain only its id."""
    text = f"{verb} {grant.id} ({grant.label}): {_permissions(grant)} {_target(grant)} until {_timestamp(grant)}"
    for name, host in runtime.hosts.registered().items():
        if name in grant.hosts:
            await runtime.audit.record_change(
                Call(f"grant {verb}"), host, text, "changes who has access", by=Principal().id
            )


def _as_json(grant: Grant) -> dict[str, Any]:
    target = {"hosts": sorted(grant.hosts)} if grant.offer_id == HOSTS_OFFER else {"terminal_id": grant.offer_id}
    return {
        "grant_id": grant.id,
        "label": grant.label,
        "preset": grant.preset,
        "keys": grant.keys,
        **target,
        "expires_at": _timestamp(grant),
        "seconds_left": _seconds_left(grant),
    }


def _permissions(grant: Grant) -> str:
    return f"{grant.preset}+keys" if grant.keys else grant.preset


def _target(grant: Grant) -> str:
    return ",".join(sorted(grant.hosts)) if grant.offer_id == HOSTS_OFFER else grant.offer_id


def _seconds_left(grant: Grant) -> int:
    return max(0, round(grant.expires_at - time.time()))


def _timestamp(grant: Grant) -> str:
    return datetime.fromtimestamp(grant.expires_at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _label(text: str) -> str:
    if not (text.strip() and len(text) <= MAX_LABEL_CHARS and text.isprintable()):
        raise ArgumentTypeError(f"a label is 1 to {MAX_LABEL_CHARS} characters, with no control characters")
    return text.strip()


def _usage_error(problem: str) -> int:
    print(f"shellquay grant create: error: {problem}", file=sys.stderr)
    return 2
