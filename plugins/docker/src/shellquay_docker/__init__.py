"""Shells in running containers, on Docker or an engine with the same API."""

from functools import partial

from shellquay import HealthCheck, Runtime, hookimpl
from shellquay.transports import Transport


@hookimpl
def shellquay_transports() -> list[Transport]:
    from shellquay_docker.transport import DockerTransport

    return [DockerTransport()]


@hookimpl
def shellquay_health_checks(runtime: Runtime) -> list[HealthCheck]:
    from shellquay_docker.health import check_docker

    return [partial(check_docker, runtime)]
