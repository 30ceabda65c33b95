"""The parts of a server that plugins can use. `shellquay.assembly` builds them."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Protocol, TypeVar

from shellquay.audit import AuditRecorder
from shellquay.contracts.approval import ApprovalQueue, Approver
from shellquay.contracts.audit import AuditSink
from shellquay.contracts.calls import Call, Tool
from shellquay.contracts.commands import Observer, SessionInfo
from shellquay.contracts.gateway import Gateway
from shellquay.contracts.health import HealthCheck
from shellquay.contracts.hosts import Host
from shellquay.contracts.settings import Config
from shellquay.hosts import Hosts
from shellquay.output.masking import Masker
from shellquay.pipeline.pipeline import Pipeline

ObserverT = TypeVar("ObserverT", bound=Observer)


class SessionAccess(Protocol):
    """A caller's open sessions. Both methods raise `QuayError` for a session that the caller doesn't have."""

    def find(self, call: Call, session_id: str) -> SessionInfo:
        """Look a session up, even while it runs a command."""

    def hold(self, call: Call, session_id: str) -> AbstractAsyncContextManager[SessionInfo]:
        """Wait until the session is free, and keep other calls out of it until the block ends."""


class Runtime(Protocol):
    """What a hook gets as `runtime`."""

    @property
    def config(self) -> Config: ...
    @property
    def hosts(self) -> Hosts: ...
    @property
    def pipeline(self) -> Pipeline: ...
    @property
    def masker(self) -> Masker: ...
    @property
    def sessions(self) -> SessionAccess: ...
    @property
    def audit(self) -> AuditRecorder: ...

    def observer(self, kind: type[ObserverT]) -> ObserverT:
        """The observer of this class that your plugin added, so that its tools can share state with it."""


class Application(Runtime, Protocol):
    """The wider `runtime` that subcommands, gateways and health checks get."""

    @property
    def home(self) -> Path:
        """shellquay's own folder. Unlike `config.home`, it is known even if the settings are invalid."""

    @property
    def tools(self) -> Sequence[Tool[Any]]: ...
    @property
    def approvers(self) -> Sequence[Approver]: ...
    @property
    def approval_queues(self) -> Sequence[ApprovalQueue]:
        """All that are installed. Passwords are typed there even if `approvers` leaves them out."""

    @property
    def audit_sinks(self) -> Sequence[AuditSink]: ...
    @property
    def gateways(self) -> Sequence[Gateway]: ...
    @property
    def health_checks(self) -> Sequence[HealthCheck]: ...

    def check(self) -> list[str]:
        """Build every part of a server, raise `QuayError` if one is faulty, and return the start-up warnings."""

    async def check_shell(self, host: Host) -> str:
        """Start and close a shell on a connected host. Return the shell's name, or raise `QuayError`.

        This also loads `host.login`. No command is run.
        """

    async def release(self, principal_id: str | None) -> None:
        """Close what one principal opened; with None, what anyone opened."""
