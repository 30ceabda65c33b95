"""`shellquay check`: grade commands without running them."""

import json
import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from shellquay.cli.words import command_from
from shellquay.contracts.actions import CommandAction
from shellquay.contracts.calls import Principal
from shellquay.contracts.cli import Subcommand
from shellquay.contracts.grading import Verdict
from shellquay.contracts.hosts import Host
from shellquay.errors import QuayError
from shellquay.hosts import DEFAULT_HOST
from shellquay.pipeline.approvals import decide
from shellquay.runtime import Runtime
from shellquay.text import printable, shorten

_OUTCOMES = {"run": "runs without asking", "ask": "asks first", "refuse": "is refused"}


def _configure(parser: ArgumentParser, runtime: Runtime) -> None:
    parser.add_argument("--host", help="use this host's policy")
    parser.add_argument("--cwd", help="the folder that the command would run in")
    parser.add_argument("--json", action="store_true", help="print JSON")
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument(
        "--batch", nargs="?", const="-", metavar="FILE", help='grade JSON Lines of {"command": ...} from FILE or stdin'
    )
    what.add_argument("command", nargs="*", default=[], metavar="COMMAND", help="quoted, or after --")


async def _check(runtime: Runtime, arguments: Namespace) -> int:
    host = await _host(runtime, arguments.host)

    def verdict_on(command: str) -> Verdict:
        return runtime.pipeline.grade(CommandAction(host, command, cwd=arguments.cwd)).verdict

    if not arguments.batch:
        verdict = verdict_on(command_from(arguments.command))
        print(json.dumps(_summary(verdict, host)) if arguments.json else _explanation(verdict, host))
        return 0
    failed = False
    source = sys.stdin.fileno() if arguments.batch == "-" else arguments.batch
    try:
        with open(source, encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if not line.strip():
                    continue
                try:
                    row = _row(line)
                    print(json.dumps(row | _summary(verdict_on(row["command"]), host)))
                except QuayError as error:
                    failed = True
                    print(json.dumps({"line": number, **error.as_result()}))
    except (FileNotFoundError, IsADirectoryError, PermissionError, UnicodeDecodeError) as error:
        raise QuayError("invalid_arguments", f"Can't read the batch as UTF-8 text: {error}") from error
    return int(failed)


async def _host(runtime: Runtime, name: str | None) -> Host:
    hosts = runtime.hosts
    if name is None and DEFAULT_HOST not in hosts.registered():
        name = next(iter(hosts.registered()), None)
    return await hosts.resolve(Principal(), name)


def _row(line: str) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise QuayError("invalid_arguments", f"The line is not JSON: {error}") from error
    if not isinstance(row, dict) or not isinstance(row.get("command"), str):
        raise QuayError("invalid_arguments", 'Each line must be an object with a "command" string.')
    return row


def _summary(verdict: Verdict, host: Host) -> dict[str, Any]:
    summary: dict[str, Any] = {"grade": str(verdict.grade), "reasons": verdict.reasons}
    if verdict.refusal:
        return summary | {"decision": "refuse", "error": verdict.refusal.refusal}
    return summary | {"decision": decide(host.settings.approval_mode, verdict.grade)}


def _explanation(verdict: Verdict, host: Host) -> str:
    outcome = _OUTCOMES[_summary(verdict, host)["decision"]]
    lines = [f"{verdict.grade}: {outcome} on {host.name} ({host.settings.approval_mode} mode)"]
    shown = set(verdict.reasons)
    for finding in verdict.findings:
        if finding.reason in shown:
            rule = f" [{finding.rule}]" if finding.rule else ""
            excerpt = f": {shorten(finding.excerpt, 100)}" if finding.excerpt else ""
            lines.append(f"  {finding.refusal or finding.grade}{excerpt}")
            lines.append(f"      {finding.reason}{rule}")
    return "\n".join(map(printable, lines))


COMMAND = Subcommand("check", "grade a command without running it", _check, _configure)
