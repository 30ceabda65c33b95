"""The public API for plugins, together with `shellquay.transports`, `.gateway` and `.testing`."""

from shellquay.contracts.approval import Action, Answer, ApprovalQueue, ApprovalRequest, Approver, PendingApproval
from shellquay.contracts.audit import AuditEvent, AuditSink, AuditTrail, Outcome
from shellquay.contracts.calls import Arguments, Call, Client, Principal, Result, Tool
from shellquay.contracts.cli import Health, HealthCheck, Subcommand
from shellquay.contracts.commands import Checkpoint, Checkpointer, Observer, ParseError, Rewrite, Rewriter, SessionInfo
from shellquay.contracts.confinement import Confinement, ConfinementPlan, Confiner
from shellquay.contracts.grading import Classifier, Finding, Grade, Verdict
from shellquay.contracts.hosts import Host
from shellquay.contracts.inspection import ChangedPath, FileInfo, Inspection, Workspace
from shellquay.contracts.redaction import CONTEXT_BYTES, MASK_PREFIX, Redactor, Secret
from shellquay.contracts.settings import Config, HostSettings, Settings, SettingsModels
from shellquay.contracts.syntax import Command, FunctionDefinition, Parser, Redirect, Script, Source, Structure
from shellquay.descriptors import original_descriptor_limit
from shellquay.errors import ErrorCode, QuayError
from shellquay.files import write_atomically
from shellquay.hookspecs import hookimpl
from shellquay.lineage import refuse_agents
from shellquay.output.cleaning import Cleaner
from shellquay.output.masking import Masker
from shellquay.output.patterns import Pattern
from shellquay.policy.fence import Fence
from shellquay.policy.journal import Ticket
from shellquay.programs import ScriptResult, run_script
from shellquay.regexes import regex
from shellquay.runtime import Runtime
from shellquay.sessions.marker import COMMAND_MARKER
from shellquay.sessions.process_tree import ProcessTree
from shellquay.text import printable, shorten, table

__all__ = [
    "COMMAND_MARKER",
    "CONTEXT_BYTES",
    "MASK_PREFIX",
    "Action",
    "Answer",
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
    "Config",
    "Confinement",
    "ConfinementPlan",
    "Confiner",
    "ErrorCode",
    "Fence",
    "FileInfo",
    "Finding",
    "FunctionDefinition",
    "Grade",
    "Health",
    "HealthCheck",
    "Host",
    "HostSettings",
    "Inspection",
    "Masker",
    "Observer",
    "Outcome",
    "ParseError",
    "Parser",
    "Pattern",
    "PendingApproval",
    "Principal",
    "ProcessTree",
    "QuayError",
    "Redactor",
    "Redirect",
    "Result",
    "Rewrite",
    "Rewriter",
    "Runtime",
    "Script",
    "ScriptResult",
    "Secret",
    "SessionInfo",
    "Settings",
    "SettingsModels",
    "Source",
    "Structure",
    "Subcommand",
    "Ticket",
    "Tool",
    "Verdict",
    "Workspace",
    "hookimpl",
    "original_descriptor_limit",
    "printable",
    "refuse_agents",
    "regex",
    "run_script",
    "shorten",
    "table",
    "write_atomically",
]
