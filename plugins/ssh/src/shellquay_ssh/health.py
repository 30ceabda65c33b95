"""The `shellquay doctor` checks of SSH logins. Core itself reports the hosts that can't be connected to."""

import asyncio
import os
import shlex
import stat

from shellquay import Config, Health, Host, QuayError, Runtime
from shellquay_ssh.settings import SshHost, setting_path
from shellquay_ssh.transport import SshTransport


async def check_logins(runtime: Runtime) -> list[Health]:
    checks = [
        _check(host, host.transport)
        for host in runtime.hosts.registered().values()
        if isinstance(host.transport, SshTransport)
    ]
    return [health for health in await asyncio.gather(*checks) if health]


async def _check(host: Host, transport: SshTransport) -> Health | None:
    subject = f"SSH login {host.name}"
    if key := _exposed_key(transport.config, host):
        return Health(subject, "warning", f"other users can read its key {key}", f"chmod 600 {shlex.quote(key)}")
    try:
        account = await transport.log_in(host)
    except QuayError:
        return None
    source = "its pinned key" if account.route.last.policy.pinned else "a key that known_hosts trusts"
    return Health(subject, "ok", f"{account.route} shows {source}, {account.fingerprint}")


def _exposed_key(config: Config, host: Host) -> str | None:
    key_path = host.settings.section(SshHost).key_path
    if os.name != "posix" or not key_path or key_path.endswith(".pub"):
        return None
    file = setting_path(config, key_path)
    return str(file) if os.path.exists(file) and file.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH) else None
