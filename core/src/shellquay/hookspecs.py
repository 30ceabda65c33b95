"""The hooks. Each is called once, at start-up, and an implementation takes only the parameters it needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import pluggy

if TYPE_CHECKING:
    from shellquay.contracts.approval import Approver
    from shellquay.contracts.audit import AuditSink
    from shellquay.contracts.calls import Tool
    from shellquay.contracts.classifiers import Classifier
    from shellquay.contracts.cli import HealthCheck, Subcommand
    from shellquay.contracts.commands import Checkpointer, Observer, Rewriter
    from shellquay.contracts.confinement import Confiner
    from shellquay.contracts.redaction import Redactor
    from shellquay.contracts.settings import Config, SettingsModels
    from shellquay.contracts.syntax import Parser
    from shellquay.gateway import Gateway
    from shellquay.runtime import Runtime
    from shellquay.transports import Transport

hookimpl = pluggy.HookimplMarker("shellquay")
hookspec = pluggy.HookspecMarker("shellquay")


class Hooks(Protocol):
    @hookspec
    def shellquay_settings(self) -> Sequence[SettingsModels]:
        """Add keys to config.toml."""

    @hookspec
    def shellquay_transports(self, config: Config) -> Sequence[Transport]:
        """Add ways to reach hosts."""

    @hookspec
    def shellquay_parsers(self, config: Config) -> Sequence[Parser]:
        """Provide the shell parser. At most one can be installed."""

    @hookspec
    def shellquay_classifiers(self, config: Config) -> Sequence[Classifier]:
        """Grade commands and other actions."""

    @hookspec
    def shellquay_approvers(self, config: Config) -> Sequence[Approver]:
        """Add ways to ask a person."""

    @hookspec
    def shellquay_confiners(self, config: Config) -> Sequence[Confiner]:
        """Limit where commands can write. At most one can be installed."""

    @hookspec
    def shellquay_redactors(self, config: Config) -> Sequence[Redactor]:
        """Find secrets in output."""

    @hookspec
    def shellquay_rewriters(self, config: Config) -> Sequence[Rewriter]:
        """Turn commands into their machine-readable forms."""

    @hookspec
    def shellquay_audit_sinks(self, config: Config) -> Sequence[AuditSink]:
        """Record audit events."""

    @hookspec
    def shellquay_observers(self, config: Config, runtime: Runtime) -> Sequence[Observer]:
        """Follow sessions and commands. `runtime.sessions` is built from these, so it can't be used yet."""

    @hookspec
    def shellquay_checkpointers(self, config: Config, runtime: Runtime) -> Sequence[Checkpointer]:
        """Save workspaces before commands. At most one can be installed. `runtime.pipeline` can't be used yet."""

    @hookspec
    def shellquay_tools(self, runtime: Runtime) -> Sequence[Tool[Any]]:
        """Add MCP tools."""

    @hookspec
    def shellquay_gateways(self, runtime: Runtime) -> Sequence[Gateway]:
        """Add ways to lend tools over the network."""

    @hookspec
    def shellquay_commands(self) -> Sequence[Subcommand]:
        """Add subcommands to `shellquay`."""

    @hookspec
    def shellquay_health_checks(self, runtime: Runtime) -> Sequence[HealthCheck]:
        """Add checks to `shellquay doctor`."""
