"""`shellquay check`: grade commands without running them."""

import json
import posixpath
import sys
from argparse import ArgumentParser, Namespace
from typing import Any, NamedTuple

from shellquay.cli.words import command_from
from shellquay.contracts.actions import CommandAction
from shellquay.contracts.approval import Answer
from shellquay.contracts.calls import Call, Principal
from shellquay.contracts.hosts import Host
from shellquay.errors import QuayError
from shellquay.hosts import DEFAULT_HOST
from shellquay.pipeline import auto_approval, policy
from shellquay.pipeline.declared_safe import is_declared_safe
from shellquay.programs import run_script
from shellquay.runtime import Application
from shellquay.subcommands import Subcommand
from shellquay.text import printable, shorten

_OUTCOMES = {"run": "runs without asking", "ask": "asks first", "refuse": "is refused"}


class _Checked(NamedTuple):
    action: CommandAction
    allowed_by: str | None
    in_advance: Answer | None


def _configure(parser: ArgumentParser, runtime: Application) -> None:
    parser.add_argument("--host", help="use this host's policy")
    parser.add_argument("--cwd", help="inspect the host, as if the command ran in this folder")
    parser.add_argument("--json", action="store_true", help="print JSON")
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument(
        "--batch", nargs="?", const="-", metavar="FILE", help='grade JSON Lines of {"command": ...} from FILE or stdin'
    )
    what.add_argument("command", nargs="*", default=[], metavar="COMMAND", help="quoted, or after --")


async def _check(runtime: Application, arguments: Namespace) -> int:
    host = await _host(runtime, arguments.host)

    pipeline, call, cwd = runtime.pipeline, Call("check"), arguments.cwd
    if cwd:
        await pipeline.connect(call, host)
        cwd = await _absolute(host, cwd)

    async def check(command: str) -> _Checked:
        action = await pipeline.inspect(call, pipeline.grade(CommandAction(host, command, cwd=cwd)))
        waiver = pipeline.waiver(action)
        return _Checked(action, waiver.reason if waiver else None, auto_approval.answer(action, pipeline.grade))

    if not arguments.batch:
        checked = await check(command_from(arguments.command))
        print(json.dumps(_summary(checked)) if arguments.json else _explanation(checked))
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
                    print(json.dumps(row | _summary(await check(row["command"]))))
                except QuayError as error:
                    failed = True
                    print(json.dumps({"line": number, **error.as_result()}))
    except (FileNotFoundError, IsADirectoryError, PermissionError, UnicodeDecodeError) as error:
        raise QuayError("invalid_arguments", f"Can't read the batch as UTF-8 text: {error}") from error
    return int(failed)


async def _host(runtime: Application, name: str | None) -> Host:
    hosts = runtime.hosts
    if name is None and DEFAULT_HOST not in hosts.registered():
        name = next(iter(hosts.registered()), None)
    return await hosts.resolve(Principal(), name)


async def _absolute(host: Host, folder: str) -> str:
    """A missing folder is kept as it is, so that a command can be checked against a path."""
    script = 'case $1 in "~" | "~/"*) printf %s "$HOME${1#?}" ;; /*) printf %s "$1" ;; *) printf %s "$PWD/$1" ;; esac'
    return posixpath.normpath(host.decode((await run_script(host, script, [folder])).stdout))


def _row(line: str) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise QuayError("invalid_arguments", f"The line is not JSON: {error}") from error
    if not isinstance(row, dict) or not isinstance(row.get("command"), str):
        raise QuayError("invalid_arguments", 'Each line must be an object with a "command" string.')
    return row


def _summary(checked: _Checked) -> dict[str, Any]:
    action = checked.action
    ruling = policy.ruling(action)
    summary: dict[str, Any] = {"grade": str(action.verdict.grade), "reasons": action.verdict.reasons}
    summary["decision"], source = ruling.decision, ruling.source
    if ruling.finding:
        summary["error"] = ruling.finding.refusal
    elif checked.allowed_by:
        summary |= {"decision": "run", "allowed_by": checked.allowed_by}
    elif ruling.decision == "ask" and (answer := checked.in_advance):
        summary |= {"decision": "run", "allowed_by": answer.by}
        source = policy.source_of(action.host, "auto_approve")
    elif ruling.decision == "run" and is_declared_safe(action):
        source = policy.source_of(action.host, "treat_as_safe")
    return summary | {"source": source}


def _explanation(checked: _Checked) -> str:
    verdict, host, summary = checked.action.verdict, checked.action.host, _summary(checked)
    mode = policy.ruling(checked.action).mode
    lines = [f"{verdict.grade}: {_OUTCOMES[summary['decision']]} on {host.name} ({mode} mode)"]
    lines += [f"  allowed by: {summary['allowed_by']}"] if "allowed_by" in summary else []
    lines += [f"  decided by: {summary['source']}"] if summary["source"] != policy.BUILT_IN else []
    shown = set(verdict.reasons)
    for finding in verdict.findings:
        if finding.reason in shown:
            rule = f" [{finding.rule}]" if finding.rule else ""
            excerpt = f": {shorten(finding.excerpt, 100)}" if finding.excerpt else ""
            lines.append(f"  {finding.refusal or finding.grade}{excerpt}")
            lines.append(f"      {finding.reason}{rule}")
    return "\n".join(map(printable, lines))


COMMAND = Subcommand("check", "grade a command without running it", _check, _configure)
