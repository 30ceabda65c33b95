"""Hosts that are bubblewrap sandboxes on this machine."""

from shellquay import Config, hookimpl
from shellquay.transports import Transport
from shellquay_sandbox.transport import SandboxTransport


@hookimpl
def shellquay_transports(config: Config) -> list[Transport]:
    return [SandboxTransport(config.home)]
