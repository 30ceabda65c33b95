"""The address that an endpoint listens on, and the Host and Origin headers that it accepts."""

import ipaddress
import socket
import ssl
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from urllib.parse import urlsplit

from shellquay import QuayError

DEFAULT_BIND = "127.0.0.1"
HOSTS_PORT = 8765
_DEFAULT_PORTS = {"http": 80, "https": 443}


def add_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("where to listen")
    group.add_argument(
        "--bind",
        default=DEFAULT_BIND,
        metavar="ADDRESS",
        help=f"default {DEFAULT_BIND}; an address other than loopback needs --tls-cert",
    )
    group.add_argument("--port", type=_port, default=0, help="default %(default)s; 0 takes any free port")
    group.add_argument("--tls-cert", metavar="FILE", help="serve HTTPS with this PEM certificate chain")
    group.add_argument("--tls-key", metavar="FILE", help="its private key, if that is in another file")
    group.add_argument(
        "--public-url", type=_public_url, metavar="URL", help="the URL that clients use, such as that of a proxy"
    )


class ListenAddress:
    """A listening socket with its TLS context and public URL. The caller must close the socket."""

    def __init__(self, options: Namespace) -> None:
        self.tls = _tls_context(options.tls_cert, options.tls_key)
        try:
            family, _, _, _, where = socket.getaddrinfo(options.bind, options.port, type=socket.SOCK_STREAM)[0]
            self._loopback = _is_loopback(str(where[0]))
            if not (self._loopback or self.tls):
                raise QuayError(
                    "config_invalid",
                    f"{options.bind} is not a loopback address, so it needs TLS. Give --tls-cert and "
                    "--tls-key, or stay on loopback and use an SSH tunnel or a reverse proxy.",
                )
            self.socket = socket.create_server(where, family=family)
        except (OSError, UnicodeError) as error:
            message = f"Can't listen on {options.bind} port {options.port}: {error}. Change --bind or --port."
            raise QuayError("connection_failed", message) from error
        # Accepted connections inherit this option. Without it, a reply sent in two writes is delayed by 40 ms.
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._scheme = "https" if self.tls else "http"
        name = socket.gethostname() if ipaddress.ip_address(where[0]).is_unspecified else options.bind
        name = f"[{name}]" if ":" in name else name
        self.url: str = options.public_url or f"{self._scheme}://{name}:{self.socket.getsockname()[1]}/"

    def accepts_host(self, host: str) -> bool:
        """Guard against DNS rebinding: another site can resolve to loopback, but can't forge Host or a certificate."""
        name = _origin(f"{self._scheme}://{host}")[1]
        return not self._loopback or _is_loopback(name) or name == _origin(self.url)[1]

    def accepts_origin(self, origin: str, host: str) -> bool:
        """Accept only this endpoint's own pages. The port is taken from Host, because a tunnel may change it."""
        own = [self.url, *([f"{self._scheme}://{host}"] if self.accepts_host(host) else [])]
        return bool(_origin(origin)[1]) and _origin(origin) in map(_origin, own)


def _origin(url: str) -> tuple[str, str, int | None]:
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname or "", parts.port or _DEFAULT_PORTS.get(parts.scheme)
    except ValueError:
        return "", "", None


def _is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def _tls_context(certificate: str | None, key: str | None) -> ssl.SSLContext | None:
    if certificate is None:
        if key is not None:
            raise QuayError("config_invalid", "--tls-key needs --tls-cert.")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        message = f"Can't use {certificate} for TLS: {error}. Give a PEM certificate and its unencrypted key."
        raise QuayError("config_invalid", message) from error
    return context


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) < 65536):
        raise ArgumentTypeError("a port is a number from 0 to 65535")
    return int(text)


def _public_url(text: str) -> str:
    scheme, name, _ = _origin(text)
    if scheme not in _DEFAULT_PORTS or not name or not text.isprintable() or set(text) & set(" @?#"):
        raise ArgumentTypeError("write it as https://NAME/ or https://NAME/PATH/")
    if scheme == "http" and not _is_loopback(name):
        raise ArgumentTypeError("it must be https, or credentials would cross the network unencrypted")
    return text.rstrip("/") + "/"
