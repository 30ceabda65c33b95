"""The rule packs. Reading them all would slow each start, so a pack is parsed when it is first needed."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from shellquay_classify.grading.invocation import ArgumentSpec
from shellquay_classify.grading.rules import PathRule, Rule

FOLDER = Path(__file__).parent.parent / "rules"
_UNKNOWN_PROGRAM = "*"
_PROGRAMS = re.compile(r'\nprograms = "+([^"]*)"')


class Program(NamedTuple):
    spec: ArgumentSpec
    rules: list[Rule]
    known: bool


@cache
def _texts() -> dict[str, str]:
    return {file.stem: file.read_text(encoding="utf-8") for file in sorted(FOLDER.glob("*.toml"))}


@cache
def _index() -> dict[str, list[str]]:
    """The packs that mention each program."""
    index: dict[str, list[str]] = {}
    for name, text in _texts().items():
        for program in set(" ".join(_PROGRAMS.findall(text)).split()):
            index.setdefault(program, []).append(name)
    return index


@cache
def pack(name: str) -> dict[str, Any]:
    return tomllib.loads(_texts()[name])


def pack_names() -> list[str]:
    return list(_texts())


def has_rules(name: str) -> bool:
    return name != _UNKNOWN_PROGRAM and name in _index()


def program(name: str) -> Program:
    if name not in _index():
        name = name.partition(".")[0] + ".*"  # mkfs.ext4
    return _program(name if name in _index() else _UNKNOWN_PROGRAM)


@cache
def _program(name: str) -> Program:
    def tables(kind: str) -> list[dict[str, Any]]:
        return [
            table
            for each in map(pack, _index()[name])
            for table in each.get(kind, [])
            if name in table.get("programs", each.get("programs", "")).split()
        ]

    return Program(ArgumentSpec(tables("program")), [Rule(table) for table in tables("rule")], name != _UNKNOWN_PROGRAM)


@cache
def path_rules() -> list[PathRule]:
    return [PathRule(table) for table in pack("paths")["path"]]


def rule_tables(name: str) -> list[dict[str, Any]]:
    return [*pack(name).get("rule", []), *pack(name).get("path", [])]
