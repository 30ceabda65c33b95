"""`shellquay doctor`: whether each SSH host answers, shows the right key and lets us in."""

import asyncio
import os
import stat

from shellquay import Config, Health, Host, QuayError, Runtime
from shellquay_ssh.settings import SshHost, setting_path
from shellquay_ssh.transport import SshTransport

_MENDS = {
    "connection_failed": "Bring the host or the network up, or correct [hosts.{0}] in config.toml.",
    "auth_failed": "Load its key with ssh-add, or run: shellquay host add {0} --force --password-stdin",
    "host_key_mismatch": "Find out why the key changed. If it should have: shellquay host add {0} --force",
}


async def check_hosts(runtime: Runtime) -> list[Health]:
    checks = [
        _check(host, host.transport)
        for host in runtime.hosts.registered().values()
        if isinstance(host.transport, SshTransport)
    ]
    return list(await asyncio.gather(*checks))


async def _check(host: Host, transport: SshTransport) -> Health:
    from shellquay_ssh.dialer import UnknownKey

    subject = f"host {host.name}"
    try:
        remote = await transport.remotes.reach(host)
    except UnknownKey as unknown:
        mend = f"Check the key and pin it: shellquay host add {host.name} --force"
        message = f"{unknown.hop} answers, but its key {unknown.key.get_fingerprint()} is not trusted yet"
        return Health(subject, "warning", message, mend)
    except QuayError as error:
        mend = _MENDS.get(error.code, "Correct the file that the message names.").format(host.name)
        return Health(subject, "failed", error.message, mend)
    if key := _exposed_key(transport.config, host):
        return Health(subject, "warning", f"other users can read its key {key}", f"chmod 600 {key}")
    note = "" if remote.login.posix else "; no POSIX shell, so no sessions"
    return Health(subject, "ok", f"logged in to {remote.route}, host key {remote.fingerprint}{note}")


def _exposed_key(config: Config, host: Host) -> str | None:
    key_path = host.settings.section(SshHost).key_path
    if os.name != "posix" or not key_path or key_path.endswith(".pub"):
        return None
    file = setting_path(config, key_path)
    return str(file) if file.exists() and file.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH) else None
