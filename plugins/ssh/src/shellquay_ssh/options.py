"""The options that this transport adds to `shellquay host add`."""

from argparse import ArgumentTypeError
from collections.abc import Callable
from typing import TypeVar

from shellquay.transports.registration import Options
from shellquay_ssh.addresses import Address, check_fingerprint, check_hostname

T = TypeVar("T")


def add(options: Options) -> None:
    options.add_argument(
        "address", nargs="?", type=_checked(Address.parse), metavar="[USER@]HOST[:PORT]", help="its address"
    )
    options.add_argument("--hostname", type=_checked(check_hostname), help="its DNS name or IP address")
    options.add_argument("--port", type=_checked(_port), help="its SSH port (default: 22)")
    options.add_argument(
        "--from-ssh-config",
        type=_checked(check_hostname),
        metavar="ALIAS",
        help="take the address, user, key and proxy from ~/.ssh/config",
    )
    options.add_argument("--jump", metavar="HOSTS", help="reach it through these, as ProxyJump does")
    options.add_argument(
        "--fingerprint",
        type=_checked(check_fingerprint),
        metavar="SHA256:...",
        help="the host key to expect, in place of confirming the one that it shows",
    )
    login = options.add_mutually_exclusive_group()
    login.add_argument("--key", "--key-path", metavar="FILE", help="log in with this private key")
    login.add_argument("--agent", action="store_true", help="log in with your keys from ssh-agent or ~/.ssh")
    login.add_argument(
        "--password-stdin", action="store_true", help="read a password from stdin, to install a new key with"
    )


def _port(text: str) -> int | None:
    return Address.parse(f"[host]:{text}").port


def _checked(parse: Callable[[str], T]) -> Callable[[str], T]:
    """Make argparse show the parser's message instead of "invalid value"."""

    def convert(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from None

    return convert
