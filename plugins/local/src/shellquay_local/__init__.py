"""Shells on the machine that the server runs on."""

from shellquay import hookimpl
from shellquay.transports import Transport
from shellquay_local.transport import LocalTransport


@hookimpl
def shellquay_transports() -> list[Transport]:
    return [LocalTransport()]
