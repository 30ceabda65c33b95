"""Hosts that are bubblewrap sandboxes on this machine."""

from functools import partial

from shellquay import Config, Health, HealthCheck, Host, QuayError, Runtime, hookimpl, run_script
from shellquay.transports import Transport
from shellquay_sandbox.transport import SandboxTransport


@hookimpl
def shellquay_transports(config: Config) -> list[Transport]:
    return [SandboxTransport(config.home)]


@hookimpl
def shellquay_health_checks(runtime: Runtime) -> list[HealthCheck]:
    hosts = runtime.hosts.registered().values()
    return [partial(_check, host) for host in hosts if isinstance(host.transport, SandboxTransport)]


async def _check(host: Host) -> list[Health]:
    try:
        await run_script(host, ":")
    except QuayError as error:
        mend = "Install bubblewrap, let it make user namespaces, and check the host's paths."
        return [Health(f"host {host.name}", "failed", error.message, mend)]
    return [Health(f"host {host.name}", "ok", f"a shell starts in the {host.address}")]
