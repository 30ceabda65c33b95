"""Every rule's examples, and the form of the packs."""

import pytest

from shellquay import Grade
from shellquay_classify.grading import packs
from shellquay_classify.options import names

RULE_KEYS = names(
    "id grade reason programs unless_programs name command unless_command flags unless only wraps input "
    "max_operands text unless_text source code only_code path files_only catastrophic interactive examples except "
    "pattern access code_if_script starts"
)
PROGRAM_KEYS = names("programs valued switches script chdir dry_run language stop_at_operand names_only reads_operands")


@pytest.mark.parametrize("name", packs.pack_names())
def test_examples(grader, name):
    wrong = []
    for rule in packs.rule_tables(name):
        for command in rule.get("examples", []):
            verdict = grader(command)[1]
            found = any(finding.rule == rule["id"] for finding in verdict.findings)
            if rule["grade"] == "safe":
                found = verdict.grade == Grade.SAFE
            elif rule["grade"] == "ordinary" and not rule.get("interactive"):
                found = found and verdict.grade == Grade.ORDINARY
            if not found or bool(verdict.refusal) != rule.get("interactive", False):
                wrong.append((rule["id"], "misses", command, verdict.reasons))
        for command in rule.get("except", []):
            verdict = grader(command)[1]
            found = any(finding.rule == rule["id"] for finding in verdict.findings)
            if rule["grade"] == "safe":
                found = verdict.grade == Grade.SAFE
            if verdict.refusal if rule.get("interactive") else found:
                wrong.append((rule["id"], "catches", command))
    assert wrong == []


@pytest.mark.parametrize("name", packs.pack_names())
def test_form(name):
    rules = packs.rule_tables(name)
    assert len({rule["id"] for rule in rules}) == len(rules)
    for rule in rules:
        assert rule["id"].startswith(f"{name}.")
        assert rule.get("examples") or rule["access"] == "overwrite-uncovered"  # which needs inspection
        assert rule.keys() <= RULE_KEYS
    for table in packs.pack(name).get("program", []):
        assert table.keys() <= PROGRAM_KEYS


@pytest.mark.parametrize("name", packs.pack_names())
def test_each_program_is_found_without_parsing_its_pack(name):
    pack = packs.pack(name)
    for rule in pack.get("rule", []):
        for program in rule.get("programs", pack.get("programs")).split():
            assert rule["id"] in [each.id for each in packs.program(program).rules]
