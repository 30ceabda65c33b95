"""The Docker transport, which uses running containers as hosts."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from shellquay import Arguments, Host, Machine, QuayError, run_script
from shellquay.transports import Channel, Gate, Pty, Receiver, Target
from shellquay.transports.files import Files, FileTransport
from shellquay.transports.registration import Options, RegistrableTransport, Registration
from shellquay_docker.endpoint import EngineSettings, find_endpoint
from shellquay_docker.settings import NAME_RULE, DockerArguments, DockerHost, is_container_name

if TYPE_CHECKING:
    from shellquay_docker.engine import Engine
    from shellquay_docker.execution import Container

PREFIX = "docker:"


class DockerTransport(RegistrableTransport, FileTransport):
    name = "docker"
    host_settings = DockerHost
    arguments = DockerArguments

    def __init__(self) -> None:
        self._engines: dict[EngineSettings, Engine] = {}
        self._approved: set[str] = set()

    def address(self, host: Host) -> str:
        keys = host.settings.section(DockerHost)
        container = keys.container if host.registered else keys.container[:12]
        user, engine = keys.user and f" as {keys.user}", f" on {keys.engine}" if keys.engine else ""
        return f"container {container}{user}{engine}"

    def machine(self, host: Host) -> Machine:
        container = host.settings.section(DockerHost).container
        return Machine((container, PREFIX + container), ids=(container,))

    async def look_up_machine(self, host: Host) -> Machine:
        keys = host.settings.section(DockerHost)
        if not (record := await (await self.engine(keys.engine_settings)).inspect(keys.container)):
            return self.machine(host)
        name = record["Name"].lstrip("/")
        return Machine((name, PREFIX + name), ids=(name, record["Id"]))

    async def engine(self, setting: EngineSettings | None = None) -> Engine:
        """Engines are cached, so a later `docker context use` doesn't move a host to another engine."""
        setting = setting or EngineSettings()
        if setting not in self._engines:
            endpoint = find_endpoint(*setting)
            # Importing aiodocker takes long enough to hold up other calls.
            module = await asyncio.to_thread(importlib.import_module, "shellquay_docker.engine")
            if setting not in self._engines:
                self._engines[setting] = module.Engine(endpoint)
        return self._engines[setting]

    async def resolve(
        self, name: str | None, arguments: Arguments, registered: Sequence[Host], chosen: bool
    ) -> Target | None:
        if not (chosen or (name or "").startswith(PREFIX)):
            return None
        reference = arguments.section(DockerArguments).container or (name or "").removeprefix(PREFIX)
        if not is_container_name(reference):
            raise QuayError("invalid_arguments", f"container: name one; {NAME_RULE}.")
        named = [host for host in registered if host.name == name]
        engine = await self.engine(named[0].settings.section(DockerHost).engine_settings if named else None)
        record = await engine.inspect(reference) or await engine.running(reference)
        container_id, own_name = record["Id"], record["Name"].lstrip("/")
        matching = [host.name for host in named or registered if await self._is_container(host, container_id, own_name)]
        if name not in matching and (named or (name or reference).removeprefix(PREFIX) != reference):
            raise QuayError("invalid_arguments", f"Host {name} is not container {reference}. Give one of them.")
        if len(matching) > 1:
            message = f"Container {own_name} is registered as {' and '.join(matching)}. Name one of those hosts."
            raise QuayError("invalid_arguments", message)
        if matching:
            return Target(matching[0], {}, registered_as=matching[0])
        # Use the id, so that an approval doesn't apply to a later container with the matching name.
        return Target(PREFIX + own_name, {"container": container_id})

    async def connect(self, host: Host, gate: Gate) -> None:
        keys = host.settings.section(DockerHost)
        engine = await self.engine(keys.engine_settings)
        if not host.registered and keys.container not in self._approved:
            record = await engine.running(keys.container)
            await gate(f"connect to {self.address(host)} ({host.name})", _describe(record, engine))
            self._approved.add(keys.container)

    async def open(self, host: Host, argv: Sequence[str], receiver: Receiver) -> Channel:
        container = await self._container(host)
        from shellquay_docker.channels import ExecChannel

        return ExecChannel(await container.start(argv), receiver)

    async def open_pty(self, host: Host, argv: Sequence[str], rows: int, cols: int, receiver: Receiver) -> Pty:
        container = await self._container(host)
        from shellquay_docker.channels import ExecPty

        return await ExecPty.open(container, argv, rows, cols, receiver)

    @asynccontextmanager
    async def files(self, host: Host) -> AsyncIterator[Files]:
        container = await self._container(host)
        from shellquay_docker.files import ContainerFiles

        files = ContainerFiles(container)
        try:
            yield files
        finally:
            files.close()

    async def close(self) -> None:
        engines, self._engines = self._engines, {}
        await asyncio.gather(*(engine.close() for engine in engines.values()))

    def add_options(self, options: Options) -> None:
        options.add_argument("--container", metavar="NAME", help="a running container's name or id")
        options.add_argument("--engine", metavar="URL", help="the container's engine: a URL or a Docker context")

    async def register(self, registration: Registration) -> Mapping[str, Any]:
        options, operator = registration.options, registration.operator
        chosen = find_endpoint(options.engine).settings()
        old = registration.previous and registration.previous.settings.section(DockerHost)
        if old and old.engine == chosen.engine and not chosen.uses_tls:
            chosen = old.engine_settings  # Replacing a host must not turn its TLS off.
        engine = await self.engine(chosen if chosen.uses_tls else EngineSettings(options.engine))
        if not options.container and operator.present:
            operator.say(f"Running at {engine.endpoint}: {', '.join(await engine.names()) or 'nothing'}")
        reference = options.container or operator.ask("Which container?", "--container")
        if not is_container_name(reference):
            raise QuayError("invalid_arguments", f"--container: {NAME_RULE}.")
        record = await engine.running(reference)
        keys = {
            # An id prefix could later match another container.
            "container": reference if reference == record["Name"].lstrip("/") else record["Id"],
            "user": options.user,
            # An MCP client starts the server without this shell's Docker variables, and contexts get switched.
            **chosen._asdict(),
        }
        keys = {key: value for key, value in keys.items() if value not in (None, "")}
        await run_script(registration.draft(keys), ":")
        operator.say(f"A shell starts in container {reference} (image {record['Config']['Image']}).")
        return keys

    async def _container(self, host: Host) -> Container:
        keys = host.settings.section(DockerHost)
        engine = await self.engine(keys.engine_settings)
        from shellquay_docker.execution import Container

        return Container(engine, keys.container, keys.user)

    async def _is_container(self, host: Host, container_id: str, name: str) -> bool:
        """Ask the host's own engine instead of comparing addresses, because one engine can have several."""
        keys = host.settings.section(DockerHost)
        if keys.container != name and not container_id.startswith(keys.container):
            return False
        record = await (await self.engine(keys.engine_settings)).inspect(keys.container)
        return record is not None and bool(record["Id"] == container_id)


def _describe(record: dict[str, Any], engine: Engine) -> str:
    """Describe what a shell in the container can access. The text must be stable: an approval is tied to it."""
    shared = sorted(mount["Source"] for mount in record.get("Mounts") or [] if mount.get("Type") == "bind")
    lines = [
        f"Image: {record['Config']['Image']}, as user {record['Config'].get('User') or 'root'}",
        f"Engine: {engine.endpoint}",
        f"It shares these paths of the engine's machine: {', '.join(shared)}" if shared else "",
        "It is privileged: it can control the engine's machine." if record["HostConfig"]["Privileged"] else "",
    ]
    return "\n".join(filter(None, lines))
