"""The one place where a server is assembled from its plugins."""

import asyncio
import logging
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from shellquay import kept_shells
from shellquay.audit import AuditRecorder
from shellquay.contracts.approval import ApprovalQueue, Approver
from shellquay.contracts.audit import AuditSink
from shellquay.contracts.calls import Principal, Tool
from shellquay.contracts.commands import Observer, Rewriter
from shellquay.contracts.confinement import Confiner
from shellquay.contracts.gateway import Gateway
from shellquay.contracts.health import HealthCheck
from shellquay.contracts.hosts import Host
from shellquay.contracts.settings import Config
from shellquay.contracts.syntax import Parser
from shellquay.errors import QuayError
from shellquay.hosts import Hosts
from shellquay.inspection.inspector import Inspector
from shellquay.organisation.file import POLICY_FILE
from shellquay.output.masking import Masker
from shellquay.output.masks import stored_key
from shellquay.output.shaping import Shaper
from shellquay.pipeline.approvals import choose_approvers
from shellquay.pipeline.declared_safe import DeclaredSafeGrader
from shellquay.pipeline.pipeline import Pipeline
from shellquay.plugins import Plugins, enabled_plugins, load_plugins
from shellquay.runtime import ObserverT
from shellquay.sessions import environment
from shellquay.sessions.job_table import JobTable
from shellquay.sessions.links import Retries
from shellquay.sessions.registry import Sessions
from shellquay.sessions.session import Session
from shellquay.settings import disabled_plugins, home_folder
from shellquay.settings_store import SettingsStore
from shellquay.tools.commands import CommandTools
from shellquay.tools.hosts import list_hosts_tool
from shellquay.tools.jobs import JobTools, fetch_output_tool
from shellquay.tools.results import Results
from shellquay.tools.sessions import SessionTools

T = TypeVar("T")

logger = logging.getLogger(__name__)


class Assembly:
    """Implements `Application`. Each part is built on first use, so a short subcommand pays only for what it needs."""

    def __init__(self, extra_plugins: Mapping[str, object] | None = None, policy_file: Path = POLICY_FILE) -> None:
        self.home = home_folder()
        self._policy_file = policy_file
        loaded = load_plugins(enabled_plugins(disabled_plugins(self.home / "config.toml")))
        self.plugins = Plugins({**loaded, **(extra_plugins or {})})

    @cached_property
    def config(self) -> Config:
        return self._settings.config

    @cached_property
    def _settings(self) -> SettingsStore:
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise QuayError("config_invalid", f"Can't use the home folder: {error}. Set SHELLQUAY_HOME.") from error
        return SettingsStore(self.home, self._policy_file, self.plugins, self._default_approvers)

    def _default_approvers(self) -> list[str]:
        return [each.name for each in choose_approvers(self._installed_approvers, None)]

    @cached_property
    def _installed_approvers(self) -> list[Approver]:
        return self._named("approvers")

    @cached_property
    def hosts(self) -> Hosts:
        return Hosts(self._settings, self._named("transports"))

    @cached_property
    def masker(self) -> Masker:
        return Masker(self._collect("redactors"), self._parser, partial(stored_key, self.home))

    @cached_property
    def approvers(self) -> list[Approver]:
        """The backends in use, in the order that they are tried."""
        return choose_approvers(self._installed_approvers, self.config.settings.approvers)

    @cached_property
    def approval_queues(self) -> list[ApprovalQueue]:
        return [each for each in self._named("approvers") if isinstance(each, ApprovalQueue)]

    @cached_property
    def audit_sinks(self) -> list[AuditSink]:
        return self._collect("audit_sinks")

    @cached_property
    def rewriters(self) -> list[Rewriter]:
        return self._collect("rewriters")

    @cached_property
    def observers(self) -> list[Observer]:
        return self.plugins.collect("shellquay_observers", config=self.config, runtime=self)

    def observer(self, kind: type[ObserverT]) -> ObserverT:
        return next(each for each in self.observers if isinstance(each, kind))

    @cached_property
    def gateways(self) -> list[Gateway]:
        return self.plugins.collect("shellquay_gateways", runtime=self)

    @cached_property
    def health_checks(self) -> list[HealthCheck]:
        return self.plugins.collect("shellquay_health_checks", runtime=self)

    @cached_property
    def audit(self) -> AuditRecorder:
        return AuditRecorder(self.audit_sinks, self.masker)

    @cached_property
    def _parser(self) -> Parser | None:
        parsers: list[Parser] = self._collect("parsers")
        return self._at_most_one("shell parser", parsers)

    @cached_property
    def confiner(self) -> Confiner | None:
        confiners: list[Confiner] = self._collect("confiners")
        return self._at_most_one("confiner", confiners)

    @cached_property
    def pipeline(self) -> Pipeline:
        grader = DeclaredSafeGrader(self._parser, self._collect("classifiers"))
        checkpointers = self.plugins.collect("shellquay_checkpointers", config=self.config, runtime=self)
        checkpointer = self._at_most_one("checkpointer", checkpointers)
        return Pipeline(
            self.hosts,
            self.sessions,
            self.rewriters,
            grader,
            Inspector(self._parser, checkpointer),
            checkpointer,
            self.approvers,
            self.observers,
            self.audit,
            self.masker,
        )

    @cached_property
    def sessions(self) -> Sessions:
        return Sessions(self.config, self.hosts, self.masker, self.audit, self.observers, self.confiner)

    @cached_property
    def tools(self) -> list[Tool[Any]]:
        hosts, pipeline, sessions, masker = self.hosts, self.pipeline, self.sessions, self.masker
        shaper = Shaper(masker, sessions.outputs)
        results = Results(shaper, masker, self.observers)
        tools = [
            *CommandTools(hosts, pipeline, sessions, masker, results).tools(with_format=bool(self.rewriters)),
            *SessionTools(hosts, pipeline, sessions, masker, self.observers).tools(),
            list_hosts_tool(hosts),
            *JobTools(pipeline, sessions, self.audit, results).tools(),
            fetch_output_tool(sessions.outputs, shaper, masker, self.config),
            *self.plugins.collect("shellquay_tools", runtime=self),
        ]
        return self.without_duplicates("tools", tools)

    def check(self) -> list[str]:
        _ = self.pipeline, self.tools
        automatic = [name for name, host in self.hosts.registered().items() if host.settings.approval_mode == "auto"]
        if self.config.settings.approval_mode == "auto":
            automatic.append("any unregistered host")
        warnings = {
            f'approval_mode is "auto", so nothing asks first on: {", ".join(automatic)}.': automatic,
            "No redactor is loaded, so secrets reach results unmasked.": not self.masker.active,
            "No audit sink is loaded, so nothing is recorded.": not self.audit_sinks,
            "No transport is loaded, so nothing can run.": not self.hosts.transports,
        }
        return [warning for warning, applies in warnings.items() if applies]

    async def check_shell(self, host: Host) -> str:
        await environment.load(host)
        session = Session(host, Principal().id, self.masker, JobTable(), Retries())
        await session.open()
        await session.close()
        return session.shell.name

    async def release(self, principal_id: str | None) -> None:
        closing = [observer.release(principal_id) for observer in vars(self).get("observers", [])]
        if "sessions" in vars(self):
            closing.append(self.sessions.release(principal_id))
        _log_failures(await asyncio.gather(*closing, return_exceptions=True))

    async def close(self) -> None:
        await self.release(None)
        built = vars(self)
        transports = built["hosts"].transports.values() if "hosts" in built else []
        kept_shells.close_idle(transports)
        parts = [*transports, *built.get("approvers", []), *built.get("audit_sinks", [])]
        _log_failures(await asyncio.gather(*(part.close() for part in parts), return_exceptions=True))

    def without_duplicates(self, kind: str, parts: list[Any]) -> list[Any]:
        """Return the parts, or raise if two have the same name."""
        seen: dict[str, object] = {}
        for part in parts:
            if part.name in seen:
                owners = " and ".join(map(self.plugins.owner_of, (seen[part.name], part)))
                message = f"Two {kind} are named {part.name}, from {owners}. Disable one plugin."
                raise QuayError("config_invalid", message)
            seen[part.name] = part
        return parts

    def _at_most_one(self, kind: str, parts: list[T]) -> T | None:
        if len(parts) > 1:
            owners = " and ".join(map(self.plugins.owner_of, parts))
            raise QuayError("config_invalid", f"There can be only one {kind}, but {owners} each add one. Disable one.")
        return parts[0] if parts else None

    def _collect(self, kind: str) -> list[Any]:
        return self.plugins.collect(f"shellquay_{kind}", config=self.config)

    def _named(self, kind: str) -> list[Any]:
        return self.without_duplicates(kind, self._collect(kind))


def _log_failures(outcomes: list[Any]) -> None:
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            logger.error("Closing failed", exc_info=outcome)
