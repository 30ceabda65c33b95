"""`shellquay` with no arguments: the MCP server on stdio."""

import importlib
import logging
import sys
from argparse import Namespace

from shellquay.runtime import Application
from shellquay.sessions import environment
from shellquay.subcommands import Subcommand

logger = logging.getLogger(__name__)


def preload() -> None:
    """Import the MCP SDK, which is faster while the caller has the garbage collector paused."""
    importlib.import_module("shellquay.protocol.server")


async def _serve(runtime: Application, arguments: Namespace) -> int:
    from shellquay.protocol.server import owner_server
    from shellquay.protocol.stdio import serve_stdio
    from shellquay.protocol.wire import Wire

    if sys.stdin.isatty():
        print("shellquay: serving MCP on stdio. Press Ctrl-D to stop; --help lists the commands.", file=sys.stderr)
    wire = Wire()
    for warning in runtime.check():
        logger.warning("warning: %s", warning)
    # A login shell can take seconds to start. Starting it now keeps the first command from waiting for it.
    for host in runtime.hosts.registered().values():
        if host.transport.is_local:
            environment.start_loading(host)
    await serve_stdio(owner_server(runtime), wire)
    return 0


COMMAND = Subcommand("", "serve MCP on stdio", _serve)
