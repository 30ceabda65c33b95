"""The gateway: streamable HTTP, for the holders of bearer grants."""

from __future__ import annotations

import os
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from shellquay import QuayError, Runtime
from shellquay.gateway import Endpoint, Gateway, Grant, Offer
from shellquay_grants.address import Address, add_options
from shellquay_grants.endpoints import Endpoints
from shellquay_grants.store import GrantStore

HOSTS_OFFER = "hosts"


class HttpGateway(Gateway):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._endpoints = Endpoints(runtime.config.home)
        self.store = GrantStore(runtime.config.home)

    def configure(self, parser: ArgumentParser) -> None:
        add_options(parser)

    @asynccontextmanager
    async def serve(self, offer: Offer, options: Namespace) -> AsyncIterator[Endpoint]:
        from shellquay_grants.door import Door
        from shellquay_grants.listener import listening

        if sys.platform == "win32":
            raise QuayError("config_invalid", "Serving over HTTP needs Linux or macOS.")
        address = Address(options)
        endpoint = Endpoint(
            offer_id=offer.id,
            pid=os.getpid(),
            url=address.url,
            mcp_url=f"{address.url}mcp",
            host=offer.host,
            allows_control=offer.allows_control,
            facts=offer.facts,
        )
        door = Door(self._runtime, offer, address, self.store)
        with address.socket, self._endpoints.announce(endpoint):
            if offer.pages is None:
                await door.load_sdk()
            async with listening(door, address):
                try:
                    yield endpoint
                finally:
                    if offer.host is not None:
                        self.revoke(offer.id)
                    await door.close()

    def endpoints(self) -> list[Endpoint]:
        return self._endpoints.running()

    def grants(self, offer_id: str) -> list[Grant]:
        return [*self.store.live(offer_id)]

    def revoke(self, offer_id: str) -> list[Grant]:
        grants = self.grants(offer_id)
        for grant in grants:
            self.store.remove(grant.id)
        return grants

    def live_grants(self) -> list[Grant]:
        """All live grants, soonest to end first. Those that expired or lost their terminal are removed."""
        # Grants are read first: an endpoint is always older than a grant for it.
        grants = self.store.all()
        offers = {HOSTS_OFFER, *(endpoint.offer_id for endpoint in self.endpoints())}
        live: list[Grant] = []
        for grant in grants:
            if grant.offer_id in offers and time.time() < grant.expires_at:
                live.append(grant)
            else:
                self.store.remove(grant.id)
        return sorted(live, key=lambda grant: grant.expires_at)
