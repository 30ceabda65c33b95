"""The public API for plugins, together with `shellquay.transports`, `.gateway` and `.testing`."""

from shellquay.contracts.actions import (
    Action,
    CommandAction,
    ConnectionAction,
    FileReadAction,
    FileWriteAction,
    KeystrokeAction,
    RestoreAction,
    TransferAction,
)
from shellquay.contracts.approval import (
    Answer,
    ApprovalMemory,
    ApprovalQueue,
    ApprovalRequest,
    Approver,
    PendingApproval,
    RememberedApproval,
    RememberOffer,
)
from shellquay.contracts.audit import ApprovalPending, AuditEvent, AuditSink, AuditTrail, Outcome, audit_time
from shellquay.contracts.calls import Arguments, Call, Client, Principal, Result, Tool
from shellquay.contracts.classifiers import Classifier
from shellquay.contracts.commands import Checkpoint, Checkpointer, Observer, ParseError, Rewrite, Rewriter, SessionInfo
from shellquay.contracts.confinement import Confinement, ConfinementPlan, Confiner
from shellquay.contracts.external import ExternalCommandAction, Review
from shellquay.contracts.grading import Finding, Grade, Verdict
from shellquay.contracts.health import Health, HealthCheck
from shellquay.contracts.hosts import Host, Machine
from shellquay.contracts.inspection import ChangedPath, Facts, FileInfo, Found, Inspection, Query, ShellState, Workspace
from shellquay.contracts.key_rules import KeyRule
from shellquay.contracts.redaction import (
    CONTEXT_BYTES,
    MASK_PREFIX,
    FileRequest,
    FoundSecrets,
    Redactor,
    Secret,
    SecretSources,
    WeakValue,
    mark_masked,
)
from shellquay.contracts.settings import ApprovalMode, Config, HostSettings, Settings, SettingsModels
from shellquay.contracts.sudo import PasswordPending, SudoAccess, SudoProvider
from shellquay.contracts.syntax import Command, FunctionDefinition, Parser, Redirect, Script, Source, Structure, Trace
from shellquay.descriptors import original_descriptor_limit
from shellquay.errors import ErrorCode, QuayError, Refusal
from shellquay.files import read_toml, write_atomically
from shellquay.hookspecs import hookimpl
from shellquay.hosts import DEFAULT_HOST
from shellquay.local_endpoints import LocalEndpoint, UnixEndpoint
from shellquay.output.cleaning import Cleaner
from shellquay.output.masking import Masker
from shellquay.output.patterns import Pattern
from shellquay.pipeline.execution import Execution
from shellquay.pipeline.fence import Fence
from shellquay.process_origin import refuse_agents
from shellquay.programs import ScriptResult, run_script
from shellquay.regexes import regex
from shellquay.runtime import Application, Runtime, SessionAccess
from shellquay.sessions.environment import launcher
from shellquay.sessions.marker import COMMAND_MARKER
from shellquay.sessions.process_tree import ProcessTree
from shellquay.subcommands import Subcommand
from shellquay.text import did_you_mean, printable, shorten, table

__all__ = [
    "COMMAND_MARKER",
    "CONTEXT_BYTES",
    "DEFAULT_HOST",
    "MASK_PREFIX",
    "Action",
    "Answer",
    "Application",
    "ApprovalMemory",
    "ApprovalMode",
    "ApprovalPending",
    "ApprovalQueue",
    "ApprovalRequest",
    "Approver",
    "Arguments",
    "AuditEvent",
    "AuditSink",
    "AuditTrail",
    "Call",
    "ChangedPath",
    "Checkpoint",
    "Checkpointer",
    "Classifier",
    "Cleaner",
    "Client",
    "Command",
    "CommandAction",
    "Config",
    "Confinement",
    "ConfinementPlan",
    "Confiner",
    "ConnectionAction",
    "ErrorCode",
    "Execution",
    "ExternalCommandAction",
    "Facts",
    "Fence",
    "FileInfo",
    "FileReadAction",
    "FileRequest",
    "FileWriteAction",
    "Finding",
    "Found",
    "FoundSecrets",
    "FunctionDefinition",
    "Grade",
    "Health",
    "HealthCheck",
    "Host",
    "HostSettings",
    "Inspection",
    "KeyRule",
    "KeystrokeAction",
    "LocalEndpoint",
    "Machine",
    "Masker",
    "Observer",
    "Outcome",
    "ParseError",
    "Parser",
    "PasswordPending",
    "Pattern",
    "PendingApproval",
    "Principal",
    "ProcessTree",
    "QuayError",
    "Query",
    "Redactor",
    "Redirect",
    "Refusal",
    "RememberOffer",
    "RememberedApproval",
    "RestoreAction",
    "Result",
    "Review",
    "Rewrite",
    "Rewriter",
    "Runtime",
    "Script",
    "ScriptResult",
    "Secret",
    "SecretSources",
    "SessionAccess",
    "SessionInfo",
    "Settings",
    "SettingsModels",
    "ShellState",
    "Source",
    "Structure",
    "Subcommand",
    "SudoAccess",
    "SudoProvider",
    "Tool",
    "Trace",
    "TransferAction",
    "UnixEndpoint",
    "Verdict",
    "WeakValue",
    "Workspace",
    "audit_time",
    "did_you_mean",
    "hookimpl",
    "launcher",
    "mark_masked",
    "original_descriptor_limit",
    "printable",
    "read_toml",
    "refuse_agents",
    "regex",
    "run_script",
    "shorten",
    "table",
    "write_atomically",
]
