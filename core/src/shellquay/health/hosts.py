"""Each registered host, reached as a call would reach it."""

import shlex
from functools import partial

from shellquay.contracts.calls import Principal
from shellquay.contracts.cli import Health, HealthCheck
from shellquay.contracts.hosts import Host
from shellquay.errors import QuayError
from shellquay.runtime import Runtime
from shellquay.sessions.job_table import JobTable
from shellquay.sessions.links import Retries
from shellquay.sessions.session import Session

_MENDS = {
    "unsupported_shell": "Install bash or sh there, or set shell under {table}.",
    "auth_failed": "Load its key with ssh-add, or set up a login: shellquay host add {name} --force",
    "host_key_mismatch": "Find out why the key changed. If it should have: shellquay host add {name} --force",
    "transport_not_installed": "Install or enable the transport's plugin, or remove {table}.",
}


class _NeedsApproval(Exception):
    """Not a `QuayError`, which a transport would take for a person's answer and pass on to its own check."""


def host_checks(runtime: Runtime) -> list[tuple[str, HealthCheck]]:
    hosts = runtime.hosts
    return [(f"host {name}", partial(_check, runtime, name)) for name in [*hosts.registered(), *hosts.unusable()]]


async def _check(runtime: Runtime, name: str) -> list[Health]:
    subject, hosts = f"host {name}", runtime.hosts

    async def gate(text: str, detail: str) -> None:
        raise _NeedsApproval(text)

    try:
        if missing := hosts.unusable().get(name):
            hosts.transport(missing)
        host = hosts.registered()[name]
        await host.transport.connect(host, gate)
        return [await _shell(runtime, subject, host)]
    except _NeedsApproval as action:
        mend = f"Run, and answer its question: shellquay run --host {shlex.quote(name)} -- true"
        return [Health(subject, "warning", f"its first use needs approval to {action}", mend)]
    except QuayError as error:
        mend = _MENDS.get(error.code, "Bring the host up, or correct or remove {table}.")
        mend = mend.format(name=name, table=f"[hosts.{name}] in {runtime.config.file}")
        return [Health(subject, "failed", error.message, mend)]


async def _shell(runtime: Runtime, subject: str, host: Host) -> Health:
    if not host.transport.has_posix_shell(host):
        message = f"{host.address} has no POSIX shell, so it has no sessions and each command asks first"
        return Health(subject, "warning", message, "Give the login a POSIX shell, if the host can have one.")
    session = Session(host, Principal().id, runtime.masker, JobTable(), Retries())
    await session.open()
    await session.close()
    return Health(subject, "ok", f"{session.shell.name} starts on {host.address}")
