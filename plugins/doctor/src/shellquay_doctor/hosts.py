"""Connecting to each registered host and starting its shell, as a tool call would."""

import shlex
from functools import partial

from shellquay import Application, Health, HealthCheck, Host, QuayError

_ADVICE = {
    "unsupported_shell": "Install bash or sh there, or set shell under {table}.",
    "auth_failed": "Load its key with ssh-add, or set up a login: shellquay host add {name} --force",
    "host_key_mismatch": "Find out why the key changed. If it should have: shellquay host add {name} --force",
    "transport_not_installed": "Install or enable the transport's plugin, or remove {table}.",
}


class _NeedsApproval(Exception):
    """Not a `QuayError`, which a transport would take for a person's answer and pass on to its own check."""


def host_checks(runtime: Application) -> list[tuple[str, HealthCheck]]:
    hosts = runtime.hosts
    return [(f"host {name}", partial(_check, runtime, name)) for name in [*hosts.registered(), *hosts.unusable()]]


async def _check(runtime: Application, name: str) -> list[Health]:
    subject, hosts = f"host {name}", runtime.hosts

    async def gate(text: str, detail: str) -> None:
        raise _NeedsApproval(text)

    try:
        if missing := hosts.unusable().get(name):
            hosts.transport(missing)
        host = hosts.registered()[name]
        await host.transport.connect(host, gate)
        return await _check_shell(runtime, subject, host)
    except _NeedsApproval as action:
        advice = f"Run, and answer its question: shellquay run --host {shlex.quote(name)} -- true"
        return [Health(subject, "warning", f"its first use needs approval to {action}", advice)]
    except QuayError as error:
        advice = _ADVICE.get(error.code, "Bring the host up, or correct or remove {table}.")
        advice = advice.format(name=name, table=f"[hosts.{name}] in {runtime.config.file}")
        return [Health(subject, "failed", error.message, advice)]


async def _check_shell(runtime: Application, subject: str, host: Host) -> list[Health]:
    if not host.transport.has_posix_shell(host):
        message = f"{host.address} has no POSIX shell, so it has no sessions and each command asks first"
        return [Health(subject, "warning", message, "Give the login a POSIX shell, if the host can have one.")]
    found = [Health(subject, "ok", f"{await runtime.check_shell(host)} starts on {host.address}")]
    if host.login and host.login.problem:
        message = f"commands lack the login environment (PATH and other variables), because {host.login.problem}"
        advice = (
            "Make the shell's start-up files finish quickly without a terminal, "
            f"or set login_environment = false under [hosts.{host.name}] in {runtime.config.file}."
        )
        found.append(Health(subject, "warning", message, advice))
    return found
