"""Connects to an engine's endpoint: a Unix socket, a named pipe, or TCP with or without TLS."""

import asyncio
import ssl
import sys
from urllib.parse import urlsplit

import aiohttp

from shellquay import QuayError
from shellquay_docker.endpoint import Endpoint


class SocketFactory:
    """Makes both kinds of connection to one endpoint: aiohttp's for API requests, and raw ones for exec streams."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._scheme, _, self._path = endpoint.url.partition("://")
        self._tls: ssl.SSLContext | None = None
        self.base_url = f"{self._scheme}://localhost"
        self.connector: aiohttp.BaseConnector
        try:
            if self._scheme == "unix":
                self.connector = aiohttp.UnixConnector(self._path, limit=0)
            elif self._scheme == "npipe":
                self._path = self._path.replace("/", "\\")
                self.connector = aiohttp.NamedPipeConnector(self._path, limit=0)
            else:
                self._tls = _tls_context(endpoint)
                parts = urlsplit(endpoint.url)
                scheme, default_port = ("https", ":2376") if self._tls else ("http", ":2375")
                self.base_url = f"{scheme}://{parts.netloc}{'' if parts.port else default_port}{parts.path.rstrip('/')}"
                self.connector = aiohttp.TCPConnector(ssl=self._tls or True, limit=0)
        except (OSError, ValueError, RuntimeError) as error:
            message = f"The Docker engine at {endpoint} can't be used as it is configured: {error}"
            raise QuayError("config_invalid", message) from error

    async def connect(self, protocol: asyncio.Protocol) -> None:
        loop = asyncio.get_running_loop()
        if self._scheme == "unix":
            await loop.create_unix_connection(lambda: protocol, self._path)
        elif sys.platform == "win32" and self._scheme == "npipe":
            await loop.create_pipe_connection(lambda: protocol, self._path)
        else:
            parts = urlsplit(self.base_url)
            await loop.create_connection(lambda: protocol, parts.hostname or "", parts.port or 0, ssl=self._tls)


def _tls_context(endpoint: Endpoint) -> ssl.SSLContext | None:
    if endpoint.certificates is None:
        return None
    authority, certificate, key = (endpoint.certificates / f"{name}.pem" for name in ("ca", "cert", "key"))
    context = ssl.create_default_context(cafile=authority if authority.exists() else None)
    if not endpoint.verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate.exists():
        context.load_cert_chain(certificate, key, password="")
    return context
