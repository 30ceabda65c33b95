"""`shellquay` with no arguments: the MCP server on stdio."""

import importlib
import logging
import sys
from argparse import Namespace

from shellquay.contracts.cli import Subcommand
from shellquay.runtime import Runtime

logger = logging.getLogger(__name__)


def preload() -> None:
    """Import the SDK, for a caller that has paused the garbage collector."""
    importlib.import_module("shellquay.protocol.server")


async def _serve(runtime: Runtime, arguments: Namespace) -> int:
    from shellquay.protocol.server import owner_server
    from shellquay.protocol.stdio import serve_stdio
    from shellquay.protocol.wire import Wire

    if sys.stdin.isatty():
        print("shellquay: serving MCP on stdio. Press Ctrl-D to stop; --help lists the commands.", file=sys.stderr)
    wire = Wire()
    for warning in runtime.check():
        logger.warning("warning: %s", warning)
    await serve_stdio(owner_server(runtime), wire)
    return 0


COMMAND = Subcommand("", "serve MCP on stdio", _serve)
