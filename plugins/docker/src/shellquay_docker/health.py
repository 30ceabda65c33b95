"""The `shellquay doctor` checks of each engine and each registered container."""

import asyncio
from contextlib import suppress
from typing import cast

from shellquay import Health, Host, QuayError, Runtime, run_script
from shellquay_docker.endpoint import EngineSettings, find_endpoint
from shellquay_docker.settings import DockerHost
from shellquay_docker.transport import DockerTransport

_ENGINE = "Docker engine"
_ENGINE_ADVICE = "Start the engine, or correct its address: DOCKER_HOST, the context, or a host's engine key."


async def check_docker(runtime: Runtime) -> list[Health]:
    transport = cast(DockerTransport, runtime.hosts.transport(DockerTransport.name))
    on_engine: dict[EngineSettings, list[Host]] = {}
    for host in runtime.hosts.registered().values():
        if host.transport is transport:
            on_engine.setdefault(host.settings.section(DockerHost).engine_settings, []).append(host)
    if not on_engine:
        try:
            find_endpoint()
        except QuayError:
            return [Health(_ENGINE, "ok", "not in use: none was found, and no container is registered")]
        on_engine[EngineSettings()] = []
    checks = (_check_engine(transport, setting, hosts) for setting, hosts in on_engine.items())
    return [line for lines in await asyncio.gather(*checks) for line in lines]


async def _check_engine(transport: DockerTransport, setting: EngineSettings, hosts: list[Host]) -> list[Health]:
    try:
        engine = await transport.engine(setting)
        found = Health(_ENGINE, "ok", f"version {await engine.version()} at {engine.endpoint}")
    except QuayError as error:
        needed = f" Hosts on it: {', '.join(host.name for host in hosts)}." if hosts else ""
        return [Health(_ENGINE, "failed" if hosts else "warning", error.message + needed, _ENGINE_ADVICE)]
    return [found, *filter(None, await asyncio.gather(*map(_check_tar, hosts)))]


async def _check_tar(host: Host) -> Health | None:
    with suppress(QuayError):  # Core's own check of each host reports that.
        if (await run_script(host, "command -v tar")).exit_code:
            message = f"{host.address} has no tar, so files can be transferred but not folders"
            return Health(f"host {host.name}", "warning", message, "Add tar or busybox to the image.")
    return None
