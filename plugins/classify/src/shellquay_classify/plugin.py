"""The plugin's parser and classifier. They import the implementation on first use, to keep start-up short."""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING

from shellquay import (
    Action,
    Classifier,
    CommandAction,
    Config,
    Facts,
    FileWriteAction,
    Finding,
    Grade,
    Health,
    Parser,
    Runtime,
    Script,
    ShellState,
    Source,
    Trace,
    TransferAction,
)
from shellquay_classify.grading.exit_trap import redirected_trap_findings
from shellquay_classify.grading.policy_folder import PolicyFolder

if TYPE_CHECKING:
    from shellquay_classify.grading.classifier import ScriptGrader


class ShellParser(Parser):
    def parse(self, source: Source) -> Script:
        return self._parse(source)

    def trace(self, script: Script, shell: ShellState, facts: Facts) -> Trace:
        from shellquay_classify.tracing.tracer import trace

        return trace(script, shell, facts)

    @cached_property
    def _parse(self) -> Callable[[Source], Script]:
        from shellquay_classify.syntax.parser import parse

        return parse


class RuleClassifier(Classifier):
    def __init__(self, config: Config) -> None:
        self._config = config
        self._policy_folder = PolicyFolder(config.policy_file.parent)

    def classify_action(self, action: Action) -> list[Finding]:
        findings = self._by_rules(action)
        return [*findings, *self._policy_folder.findings(action, findings)]

    def _by_rules(self, action: Action) -> list[Finding]:
        if isinstance(action, FileWriteAction) and action.overwrites:
            return self._grader.write_findings(posixpath.join(action.cwd or "", action.path))
        if isinstance(action, TransferAction):
            return self._grader.transfer_findings(action)
        if not isinstance(action, CommandAction):
            return []
        findings = [*self._grader.findings(action.script, action.host), *redirected_trap_findings(action)]
        return [replace(each, catastrophic=True) if _is_catastrophic(each.rule) else each for each in findings]

    @cached_property
    def _grader(self) -> ScriptGrader:
        from shellquay_classify.grading.classifier import ScriptGrader

        return ScriptGrader(self._config)


@cache
def _is_catastrophic(rule_id: str) -> bool:
    from shellquay_classify.grading import packs

    pack = rule_id.partition(".")[0]
    tables = packs.rule_tables(pack) if pack in packs.pack_names() else []
    return any(table["id"] == rule_id and table.get("catastrophic") for table in tables)


def health(runtime: Runtime) -> Health:
    """Load the grammar and every pack, and grade a command whose grade is known."""
    from shellquay_classify.grading import packs

    count = sum(len(packs.rule_tables(name)) for name in packs.pack_names())
    for host in list(runtime.hosts.registered().values())[:1]:
        if runtime.pipeline.grade(CommandAction(host, "env rm -rf /")).verdict.grade != Grade.DESTRUCTIVE:
            fix = "Reinstall the classify plugin, with tree-sitter and tree-sitter-bash."
            return Health("classifier", "failed", "It gives a test command the wrong grade.", fix)
    return Health("classifier", "ok", f"{count} rules in {len(packs.pack_names())} packs")
