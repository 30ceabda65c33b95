"""`shellquay run`: one command through the whole pipeline, asking on this terminal."""

import base64
import json
import logging
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from typing import BinaryIO

from shellquay.cli.words import command_from
from shellquay.contracts.approval import ApprovalQueue
from shellquay.contracts.calls import Client, Principal, Result
from shellquay.errors import QuayError
from shellquay.process_origin import refuse_agents
from shellquay.protocol.dispatch import Dispatcher
from shellquay.runtime import Application
from shellquay.subcommands import Subcommand
from shellquay.text import printable

logger = logging.getLogger(__name__)


class _Terminal(Client):
    can_repeat = False

    def __init__(self, assume_yes: bool) -> None:
        self.name = "shellquay run --yes" if assume_yes else "shellquay run"
        self._assume_yes = assume_yes

    async def confirm(self, prompt: str, key: str) -> bool | None:
        if not (self._assume_yes or (sys.stdin.isatty() and sys.stderr.isatty())):
            return None
        refuse_agents("approve a command")
        if self._assume_yes:
            return True
        print(f"{prompt}\nRun it? [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")


def _configure(parser: ArgumentParser, runtime: Application) -> None:
    parser.add_argument("--host", help="where to run it (default: local)")
    parser.add_argument("--cwd", help="the folder to run it in")
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="interrupt it after this long")
    parser.add_argument("--yes", action="store_true", help="approve it without being asked")
    parser.add_argument("--unconfined", action="store_true", help="let it write outside its workspace, once approved")
    parser.add_argument("--json", action="store_true", help="print the result as an MCP client gets it")
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="after --; one word is read as shell text")


async def _run(runtime: Application, arguments: Namespace) -> int:
    for warning in runtime.check():
        logger.warning("warning: %s", warning)
    dispatcher = Dispatcher(runtime, runtime.tools)

    async def call(tool: str, **given: object) -> Result:
        return await dispatcher.call(tool, given, Principal(), _Terminal(arguments.yes))

    result = await call(
        "exec",
        command=command_from(arguments.command),
        host=arguments.host,
        cwd=arguments.cwd,
        timeout_sec=arguments.timeout,
        wait_sec=365 * 24 * 3600,
        **({"unconfined": True} if arguments.unconfined else {}),
    )
    if result.get("error") == "approval_unavailable":
        result["message"] += _ways_to_approve(runtime)
    if arguments.json:
        print(json.dumps(result))
    elif "error" in result:
        raise QuayError(result["error"], f"{result['error']}: {result['message']}")
    else:
        await _print_whole(result, "stdout", sys.stdout.buffer, call)
        await _print_whole(result, "stderr", sys.stderr.buffer, call)
        if result.get("timed_out"):
            print("shellquay: the command timed out.", file=sys.stderr)
        if "`unconfined: true`" in result.get("hint", ""):
            print("shellquay: the command was confined to its workspace. --unconfined lifts that.", file=sys.stderr)
        if note := result.get("approval"):
            print(f"shellquay: {printable(note)}", file=sys.stderr)
    return int(result.get("exit_code", 1))


def _ways_to_approve(runtime: Application) -> str:
    ways = []
    if any(each.name == "elicitation" for each in runtime.approvers):
        ways.append("run this at a terminal, or with --yes")
    if any(isinstance(each, ApprovalQueue) for each in runtime.approvers):
        ways.append("start `shellquay approve` in another terminal, run this again, and answer there")
    return f" To approve it now, {'; or '.join(ways)}." if ways else ""


async def _print_whole(result: Result, name: str, file: BinaryIO, call: Callable[..., Awaitable[Result]]) -> None:
    """A person's terminal or pipe has no budget, so fetch what the result left out."""
    meta = result.get(f"{name}_meta", {})
    page: Result = {"chunk": "", "next_cursor": 0} if "output_ref" in meta else {"chunk": result[name], **meta}
    while True:
        file.write(base64.b64decode(page["chunk"]) if page.get("encoding") == "base64" else page["chunk"].encode())
        if page.get("gap"):
            logger.warning("warning: %s was over 16 MiB, so its middle is missing.", name)
        if page.get("next_cursor") is None:
            return file.flush()
        page = await call("fetch_output", output_ref=meta["output_ref"], cursor=page["next_cursor"], max_bytes=1 << 30)


COMMAND = Subcommand("run", "run one command through the whole pipeline", _run, _configure)
