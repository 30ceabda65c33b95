"""`shellquay` with no arguments: the MCP server on stdio."""

import importlib.util
import logging
import sys
from argparse import Namespace

from shellquay.contracts.cli import Subcommand
from shellquay.runtime import Runtime

logger = logging.getLogger(__name__)


def preload() -> None:
    """Import the SDK, for a caller that has paused the garbage collector."""
    # These two re-export the SDK's client and its high-level server, which are a fifth of its import time.
    _defer_package("mcp")
    _defer_package("mcp.server")
    importlib.import_module("shellquay.protocol.server")


def _defer_package(name: str) -> None:
    """Let its submodules be imported, and run its `__init__` only if one of its own names is wanted."""
    if name in sys.modules or (spec := importlib.util.find_spec(name)) is None or (loader := spec.loader) is None:
        return
    package = sys.modules[name] = importlib.util.module_from_spec(spec)

    def complete(attribute: str) -> object:
        del package.__dict__["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    package.__dict__["__getattr__"] = complete
    if parent := name.rpartition(".")[0]:
        setattr(sys.modules[parent], name.rpartition(".")[2], package)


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
