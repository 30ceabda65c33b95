"""`shellquay serve --http`: serves the ordinary tools to clients that have a grant for hosts."""

import asyncio
import json
import logging
import sys
from argparse import ArgumentParser, Namespace

from shellquay import Application
from shellquay.gateway import Offer
from shellquay_grants.address import HOSTS_PORT, add_options
from shellquay_grants.gateway import HOSTS_OFFER, HttpGateway

logger = logging.getLogger(__name__)


def configure(parser: ArgumentParser, runtime: Application) -> None:
    parser.add_argument("--http", action="store_true", required=True, help="serve MCP as streamable HTTP")
    parser.add_argument("--json", action="store_true", help="announce mcp_url as a line of JSON on stderr")
    add_options(parser)
    parser.set_defaults(port=HOSTS_PORT)


async def run(runtime: Application, arguments: Namespace) -> int:
    warnings = runtime.check()
    offer = Offer(
        id=HOSTS_OFFER, tools=lambda grant: [tool for tool in runtime.tools if tool.offered_to(grant.principal())]
    )
    async with HttpGateway(runtime).serve(offer, arguments) as endpoint:
        notice = (
            f"shellquay: serving MCP at {endpoint.mcp_url}\n"
            "Give an agent access with `shellquay grant create --host NAME`. "
            "Answer its requests with `shellquay approve`."
        )
        print(json.dumps({"mcp_url": endpoint.mcp_url}) if arguments.json else notice, file=sys.stderr)
        for warning in warnings:
            logger.warning("warning: %s", warning)
        await asyncio.Event().wait()
    return 0
