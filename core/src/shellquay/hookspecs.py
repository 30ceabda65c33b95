"""The hooks. Each is called once, at start-up, and an implementation takes only the parameters it needs."""

from collections.abc import Sequence
from typing import Any, Protocol

import pluggy

from shellquay.contracts.approval import Approver
from shellquay.contracts.audit import AuditSink
from shellquay.contracts.calls import Tool
from shellquay.contracts.classifiers import Classifier
from shellquay.contracts.commands import Checkpointer, Observer, Rewriter
from shellquay.contracts.confinement import Confiner
from shellquay.contracts.gateway import Gateway
from shellquay.contracts.health import HealthCheck
from shellquay.contracts.redaction import Redactor
from shellquay.contracts.settings import Config, SettingsModels
from shellquay.contracts.syntax import Parser
from shellquay.runtime import Application, Runtime
from shellquay.subcommands import Subcommand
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
        """Follow sessions and commands. `runtime.sessions` and `.pipeline` are built from these, so use them later."""

    @hookspec
    def shellquay_checkpointers(self, config: Config, runtime: Runtime) -> Sequence[Checkpointer]:
        """Save workspaces before commands. At most one can be installed. `runtime.pipeline` can't be used yet."""

    @hookspec
    def shellquay_tools(self, runtime: Runtime) -> Sequence[Tool[Any]]:
        """Add MCP tools."""

    @hookspec
    def shellquay_gateways(self, runtime: Application) -> Sequence[Gateway]:
        """Add ways to serve tools over the network."""

    @hookspec
    def shellquay_commands(self) -> Sequence[Subcommand]:
        """Add subcommands to `shellquay`."""

    @hookspec
    def shellquay_health_checks(self, runtime: Application) -> Sequence[HealthCheck]:
        """Add checks that say what is wrong with a setup, and how to fix it."""
