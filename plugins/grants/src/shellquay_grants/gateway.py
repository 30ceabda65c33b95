"""The gateway that serves MCP over streamable HTTP to clients that have a grant's token."""

from __future__ import annotations

import os
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from shellquay import Application, QuayError
from shellquay.gateway import Endpoint, Gateway, Grant, Offer
from shellquay_grants.address import ListenAddress, add_options
from shellquay_grants.endpoints import EndpointRegistry
from shellquay_grants.store import GrantStore

HOSTS_OFFER = "hosts"


class HttpGateway(Gateway):
    def __init__(self, runtime: Application) -> None:
        self._runtime = runtime
        self._endpoints = EndpointRegistry(runtime.config.home)
        self.store = GrantStore(runtime.config.home)

    def configure(self, parser: ArgumentParser) -> None:
        add_options(parser)

    @asynccontextmanager
    async def serve(self, offer: Offer, options: Namespace) -> AsyncIterator[Endpoint]:
        from shellquay_grants.auth import AuthMiddleware
        from shellquay_grants.listener import listening

        if sys.platform == "win32":
            raise QuayError("config_invalid", "Serving over HTTP needs Linux or macOS.")
        address = ListenAddress(options)
        self._runtime.audit.start()
        endpoint = Endpoint(
            offer_id=offer.id,
            pid=os.getpid(),
            url=address.url,
            mcp_url=f"{address.url}mcp",
            host=offer.host,
            allows_control=offer.allows_control,
            facts=offer.facts,
        )
        middleware = AuthMiddleware(self._runtime, offer, address, self.store)
        with address.socket, self._endpoints.register(endpoint):
            if offer.pages is None:
                await middleware.load_sdk()
            async with listening(middleware, address):
                try:
                    yield endpoint
                finally:
                    if offer.host is not None:
                        self.revoke(offer.id)
                    await middleware.close()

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
        """Return the live grants by expiry time. Delete those that have expired or whose terminal has ended."""
        # Read grants before endpoints. A terminal's endpoint exists before its grants do, so in this order a new
        # grant is never mistaken for an orphan.
        grants = self.store.all()
        offers = {HOSTS_OFFER, *(endpoint.offer_id for endpoint in self.endpoints())}
        live: list[Grant] = []
        for grant in grants:
            if grant.offer_id in offers and time.time() < grant.expires_at:
                live.append(grant)
            else:
                self.store.remove(grant.id)
        return sorted(live, key=lambda grant: grant.expires_at)
