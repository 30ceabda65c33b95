"""What a command does to files, according to effects.toml."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from shellquay import Command
from shellquay_classify.grading import packs
from shellquay_classify.grading.invocation import ArgumentSpec, Invocation
from shellquay_classify.grading.paths import WorkingFolders
from shellquay_classify.grading.rules import Rule
from shellquay_classify.options import names
from shellquay_classify.syntax.unwrap import canonical_name
from shellquay_classify.syntax.words import Computed, part_of

TRANSFERS = names("copy move link")
WRITES = names("overwrite modify fill create create-folder")
_PROGRAM_FILE = re.compile(r"\.(?:[cm]?[jt]sx?|p[lm]|rb|php|lua|[rR]|c?sql|cql)$")
_ON_OTHER_HOST = re.compile(r"[^/]*:")
_COMPRESSED_ENDINGS = {"gzip": ".gz", "bzip2": ".bz2", "xz": ".xz", "zstd": ".zst"}
_MAX_SOURCES = 100


class Effect:
    def __init__(self, table: Mapping[str, Any], program: str) -> None:
        self.does: str = table["does"]
        self.rules = tuple(table.get("rules", "").split())
        """The rules whose findings are about nothing but this effect."""
        self.follows_links: bool = table.get("follows_links", False)
        self.renames: bool = table.get("renames", False)
        self.ignores_chdir: bool = table.get("ignores_chdir", False)
        self.selectors: list[str] = table.get("paths", "").split()
        self.spec = ArgumentSpec([*packs.program(program).spec.tables, table])
        self.condition = Rule({"id": "", "grade": "ordinary", "reason": "", **table})
        self.keeps = names(f"{table.get('keeps', '')} {table.get('keeps_in', {}).get(program, '')}")
        self.skip: int = table.get("skip", 0)
        self.inside = names(table.get("inside", ""))
        self.path_like: bool = table.get("path_like", False)


class Use(NamedTuple):
    """An effect that applies to a command."""

    effect: Effect
    call: Invocation

    @property
    def operands(self) -> list[str]:
        return self.call.files[self.effect.skip :]

    @property
    def keeps_contents(self) -> bool:
        """Whether its options make it leave existing contents alone."""
        options = self.call.options
        forced = options.has(["-f", "--force"])
        return not forced if self.effect.does == "link" else not forced and options.has(self.effect.keeps)

    def paths(self) -> list[str]:
        found = [path for selector in self.effect.selectors for path in self._select(selector) if path not in ("", "-")]
        if self.effect.path_like:
            found = [path for path in found if re.search(r"/|\.\w+$", path) and not re.search(r"[=:{]", path)]
        for folder in self.call.options.values(self.effect.inside)[-1:]:
            found = [part_of(folder, part_of(path, f"{folder}/{path}")) for path in found]
        return found

    def transfer(self) -> tuple[list[str], str | None]:
        """The sources and the target of a copy, move or link. The target is None if it is on another host."""
        operands, program = self.operands, self.call.command.program
        if program != "rsync" and (folders := self.call.options.values(["-t", "--target-directory"])):
            return operands, folders[-1]
        if len(operands) < 2:
            return operands, "." if program == "ln" else None
        *sources, target = operands
        if program != "rsync":
            return sources, target
        # To rsync, `a/` means the contents of a.
        sources = [type(each)(f"{each}.") if each.endswith("/") else each for each in sources]
        return sources, None if _ON_OTHER_HOST.match(target) else target

    def written(self) -> list[str]:
        """Every path that it may write, as far as the text tells."""
        if self.effect.does not in TRANSFERS:
            return self.paths() if self.effect.does in WRITES else []
        sources, target = self.transfer()
        moved = sources if self.effect.does == "move" else []
        if not target:
            return moved
        # The target may be a folder, in which each source keeps its name.
        return [*moved, target, *(f"{target}/{_last_name(source)}" for source in sources[:_MAX_SOURCES])]

    def _select(self, selector: str) -> list[str]:
        operands, options = self.operands, self.call.options
        if selector.startswith("-"):
            return options.values([selector])
        if selector.endswith("="):
            return [part_of(each, each[len(selector) :]) for each in operands if each.startswith(selector)]
        match selector:
            case "operands":
                return operands
            case "first":
                return [] if options.has(["-c", "-m"]) and self.effect.does == "run-code" else operands[:1]
            case "last":
                return operands[1:][-1:]
            case "clone" if len(operands) == 1:
                name = _last_name(operands[0].removesuffix("/.git")).rpartition(":")[2].removesuffix(".git")
                return [part_of(operands[0], name + ".git" * options.has(["--bare", "--mirror"]))]
            case "url":
                urls = (url for url in operands if "://" in url and url.count("/") > 2)
                return [part_of(url, re.split("[?#]", url)[0].rpartition("/")[2]) for url in urls]
            case "compressed":
                ending = _COMPRESSED_ENDINGS.get(self.call.command.program)
                compresses = ending and not options.may_have(["-d", "--decompress", "--uncompress"])
                files = (each for each in operands if each != "-")
                return options.values(["-o"]) or [
                    type(each)(f"{each}{ending}" if compresses else _decompressed(each)) for each in files
                ]
            case "module":
                return [part_of(name, name.replace(".", "/") + ".py") for name in options.values(["-m"])]
            case "program-file":
                return [each for each in operands if _PROGRAM_FILE.search(each) and " " not in each][:1]
            case ".":
                return [Computed(".") if Computed in map(type, options.values(self.call.spec.chdir)) else "."]
        return []


def uses(command: Command, folders: WorkingFolders) -> Iterator[Use]:
    name = canonical_name(command.program)
    if name not in _tables() and (packs.program(name).known or command.wraps):
        return
    for effect in _effects(name if name in _tables() else "*"):
        call = Invocation(command, effect.spec, folders)
        if effect.condition.applies(call) and not call.dry_run:
            yield Use(effect, call)


def _decompressed(path: str) -> str:
    return re.sub(r"\.(t?)(?:gz|z|bz2?|xz|lzma|zst)$", lambda ending: ".tar" if ending[1] else "", path)


def _last_name(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


@cache
def _tables() -> dict[str, list[dict[str, Any]]]:
    tables: dict[str, list[dict[str, Any]]] = {}
    for table in tomllib.loads((Path(__file__).parent.parent / "effects.toml").read_text("utf-8"))["effect"]:
        for program in table["programs"].split():
            tables.setdefault(program, []).append(table)
    return tables


@cache
def _effects(program: str) -> list[Effect]:
    return [Effect(table, program) for table in _tables()[program]]
