"""Grades a script with the rule packs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import filterfalse

from shellquay import Command, Config, Finding, Grade, Host, Inspection, Pattern, Script, Source, TransferAction, regex
from shellquay_classify.grading import effects, inspected, packs
from shellquay_classify.grading.invocation import Invocation
from shellquay_classify.grading.paths import WorkingFolders, normalize
from shellquay_classify.grading.rules import Rule
from shellquay_classify.grading.self_protection import ProtectedFolder, shellquay_command_findings
from shellquay_classify.options import Options
from shellquay_classify.settings import ClassifySettings, PatternOverrides
from shellquay_classify.syntax.truncation import TruncatedInput
from shellquay_classify.syntax.unwrap import canonical_name
from shellquay_classify.syntax.words import Computed
from shellquay_classify.tracing.result import TracedScript, excerpt_of

_HARMLESS_DEVICE = regex(r"/dev/(?:null|stdout|stderr|tty|zero|fd/\d+)|/proc/self/fd/[12]")
_STARTS_WITH_CD = regex(r"\s*cd +[/~][\w./-]* *(?:&&(?:[^;\n&|>]|&&|>&?|\|(?!\|))*+)?\s*")
_HELP_OR_VERSION = (("--help",), ("--version",))
_ENV_FOLDER = ("-C", "--chdir")
_NO_PROGRAM = Finding(Grade.SAFE, "it runs no program")
_MATCHES = "it matches the pattern {} in pattern_overrides"
_MAX_PATH_CHARS = 4096
_MAX_WRAPPER_ARGS = 12
_MAX_READERS, _MAX_READER_ARGS = 20, 200

_compiled = lru_cache(maxsize=None)(Pattern)


class ScriptGrader:
    """Produces the findings for a script."""

    def __init__(self, config: Config) -> None:
        self._protected_folder = ProtectedFolder(config.home)
        self._has_terminals = "terminal" in config.plugins

    def write_findings(self, path: str) -> list[Finding]:
        return list(self._protected_folder.findings(path, [normalize(path)], path))

    def transfer_findings(self, action: TransferAction) -> list[Finding]:
        overrides = action.host.settings.section(ClassifySettings).pattern_overrides
        paths = [normalize(action.local_path), normalize(action.remote_path)]
        source, destination = paths if action.direction == "upload" else reversed(paths)
        read = _path_findings([source], "", overrides, "read")
        return [*read, *_path_findings([destination], "", overrides, "write")]

    def findings(self, script: Script, host: Host) -> list[Finding]:
        overrides = host.settings.section(ClassifySettings).pattern_overrides
        commands = script.commands[: script.own_commands] if isinstance(script, TracedScript) else script.commands
        folders = _folders(script.source, commands)
        protected = self._protected_folder.for_script(script)
        found = [*protected.findings(script.source.text, folders.all, "")]
        # Many commands can share one here-document, and each that takes code reads all of it.
        budget = 4 * len(script.source.text) + 20_000
        for command in {_deduplication_key(command): command for command in commands}.values():
            if command.stdin and packs.program(canonical_name(command.program)).spec.language:
                budget -= len(command.stdin)
                if budget < 0:
                    found.append(Finding(Grade.OPAQUE, "its input is shared by too many commands to analyse"))
                    command = replace(command, stdin="")
            found += self._command(command, folders, overrides, protected)
        for redirect in dict.fromkeys(script.redirects):
            paths = folders.resolve(redirect.path)
            found += protected.findings(redirect.path, paths, redirect.text)
            if isinstance(redirect, TruncatedInput):
                if _is_read(redirect, folders):
                    found += _path_findings(paths, redirect.text, overrides, "truncate-input")
            elif not all(map(_HARMLESS_DEVICE.fullmatch, paths)):
                found += _path_findings(paths, redirect.text, overrides, "write" if redirect.writes else "read")
                if redirect.writes or isinstance(redirect.path, Computed) or paths[0].startswith("/dev/"):
                    reason = "it writes to a file" if redirect.writes else "it may open a device or a socket"
                    found.append(Finding(Grade.ORDINARY, reason, redirect.text))
        if isinstance(script, TracedScript) and script.inspection:
            found += self._revealed(script, overrides, protected)
            found = [inspected.with_facts(finding, script) for finding in found]
            found += self._changes(script.inspection, overrides)
        return _with_sources(inspected.merged(found), host) or [_NO_PROGRAM]

    def _revealed(
        self, script: TracedScript, overrides: PatternOverrides, protected: ProtectedFolder
    ) -> Iterator[Finding]:
        """The findings on commands that variables, symlinks and scripts have revealed."""
        for command, folders in script.revealed:
            for finding in self._command(
                command, WorkingFolders(*map(normalize, folders or ["."])), overrides, protected
            ):
                if not command.file:
                    yield finding
                elif inspected.counts_in_script(finding, command.file, script):
                    yield replace(finding, excerpt=excerpt_of(command.file, finding.excerpt))
        yield from (each for each in inspected.implied_findings(script) if each.rule not in overrides.disable)

    def _changes(self, inspection: Inspection, overrides: PatternOverrides) -> Iterator[Finding]:
        if "paths.overwrite" not in overrides.disable:
            yield from inspected.uncovered_overwrites(inspection)
        for change in inspection.changes:
            yield from self._protected_folder.findings("", [normalize(change.path)], change.excerpt)
            if change.change == "delete":  # It switches a hook off, even if a checkpoint keeps the file.
                found = _path_findings([change.path], change.excerpt, overrides, "write")
                yield from (replace(each, files_only=True) for each in found if each.rule == "paths.client-hooks")
        for change, path in inspected.written_paths(inspection):
            for finding in _path_findings([path], change.excerpt, overrides, "write"):
                yield replace(finding, files_only=finding.rule != "paths.disk")

    def _command(
        self, command: Command, folders: WorkingFolders, overrides: PatternOverrides, protected: ProtectedFolder
    ) -> Iterator[Finding]:
        spec, rules, known = packs.program(canonical_name(command.program))
        call = Invocation(command, spec, folders)
        text = command.text
        yield from shellquay_command_findings(command, known=known)
        yield from _added_findings(command, overrides)
        named = {
            arg.rpartition("=")[2]
            for arg in command.args
            if len(arg) <= _MAX_PATH_CHARS and not arg.endswith(protected.messages)
        }
        resolved = {name: call.folders.resolve(name) for name in named if name}
        yield from protected.findings(
            " ".join([command.path, *command.args]), (path for paths in resolved.values() for path in paths), text
        )
        if not spec.names_only:
            read = [path for file in call.files for path in resolved.get(file.rpartition("=")[2], ())]
            yield from _path_findings(read, text, overrides, "read")
        if command.path:
            yield Finding(Grade.ORDINARY, "it may not be the installed program of that name", text)
        if known and command.args in _HELP_OR_VERSION:
            # Tools such as rake and yarn run the project's code even for this.
            reads = any(rule.grade == Grade.SAFE for rule in rules)
            yield Finding(Grade.SAFE if reads else Grade.ORDINARY, "it prints its help or version", text)
            return
        applying = [rule for rule in rules if rule.applies(call)]
        changing = [rule for rule in applying if rule.grade > Grade.SAFE]
        if changing and call.dry_run:
            yield Finding(Grade.ORDINARY, "it is a dry run, or prints help", text)
            return
        if not known and not command.wraps:
            for rule in _wrapped_rules(command, folders):
                yield self._finding(rule, command, overrides)
        if _has_computed_verb(call, rules):
            yield Finding(Grade.OPAQUE, "its subcommand is computed at run time", text)
        if not applying:
            yield Finding(
                Grade.ORDINARY, f"{command.program[:40]} is not known to be read-only with these arguments", text
            )
        for rule in changing or applying[:1]:
            yield self._finding(rule, command, overrides)
        for use in effects.uses(command, folders) if changing or not applying else ():
            inside = folders if use.effect.ignores_chdir else use.call.folders
            written = [path for each in use.written() for path in inside.resolve(each)]
            yield from _path_findings([*filterfalse(_HARMLESS_DEVICE.match, written)], text, overrides, "write")

    def _finding(self, rule: Rule, command: Command, overrides: PatternOverrides) -> Finding:
        if rule.id in overrides.disable:
            return Finding(Grade.ORDINARY, f"the rule {rule.id} is disabled", command.text)
        reason = rule.reason.replace("{program}", command.program[:40])
        if not rule.interactive:
            return Finding(rule.grade, reason, command.text, rule.id)
        if command.terminal:
            return Finding(rule.grade, f"{command.program} is interactive", command.text, rule.id)
        message = f"{command.program} needs a terminal, and this shell has none. {reason}"
        if self._has_terminals:
            message += " Or start it with shell_open."
        return Finding(rule.grade, message, command.text, rule.id, "interactive_program_refused")


def _deduplication_key(command: Command) -> tuple[object, ...]:
    """Everything that a command's findings depend on."""
    written = (command.text, command.program, command.path, command.args, command.computed)
    return (*written, command.stdin, command.wraps, command.terminal)


def _folders(source: Source, commands: Sequence[Command]) -> WorkingFolders:
    """Loops and functions can reorder commands, so each counts as running in any folder that a `cd` names."""
    start = "." if source.cwd is None or _STARTS_WITH_CD.fullmatch(source.text) else normalize(source.cwd)
    targets = [
        next((arg for arg in command.args if not arg.startswith("-")), "." if command.args else "~")
        for command in commands
        if command.program in ("cd", "pushd", "chdir")
    ]
    for command in commands:
        if command.program == "env":
            targets += Options(command.args, _ENV_FOLDER, stop=True).values(_ENV_FOLDER)
    return WorkingFolders(start).after(targets)


def _wrapped_rules(command: Command, folders: WorkingFolders) -> list[Rule]:
    """The destructive rules that apply if an unknown program is a wrapper, as in `acme -q git clean -f`."""
    args = command.args
    after_dashes = args.index("--") + 1 if "--" in args else None
    for at, arg in enumerate(args[:_MAX_WRAPPER_ARGS]):
        if packs.has_rules(arg):
            spec, rules, _ = packs.program(arg)
            call = Invocation(Command(arg, args[at + 1 :], command.text, stdin=command.stdin), spec, folders)
            likely = (
                rule for rule in rules if rule.grade == Grade.DESTRUCTIVE and (rule.specific or at == after_dashes)
            )
            if (found := [rule for rule in likely if rule.applies(call)]) and not call.dry_run:
                return found
    return []


def _is_read(file: TruncatedInput, folders: WorkingFolders) -> bool:
    """Whether an argument names the file as input. In `make test > test`, it only has the same spelling."""
    looks_like_file = any(character in file.path for character in "./$")
    for command in file.readers[:_MAX_READERS]:
        spec, _, known = packs.program(canonical_name(command.program))
        if spec.reads_operands or (looks_like_file and not known and not command.wraps):
            if len(command.args) > _MAX_READER_ARGS:
                return True
            if normalize(file.path) in map(normalize, Invocation(command, spec, folders).files):
                return True
    return not file.readers


def _has_computed_verb(call: Invocation, rules: list[Rule]) -> bool:
    if not call.command.computed:
        return False
    verbs: list[str] = []
    for index, operand in enumerate(call.options.operands[:3]):
        if isinstance(operand, Computed):
            is_value = index in call.options.uncertain and len(call.options.operands) > index + 1
            return not is_value and any(rule.grade == Grade.DESTRUCTIVE and rule.may_follow(verbs) for rule in rules)
        verbs.append(operand)
    return False


def _path_findings(paths: Iterable[str], excerpt: str, overrides: PatternOverrides, access: str) -> Iterator[Finding]:
    for rule in packs.path_rules() if paths else ():
        if rule.access == access and any(map(rule.pattern.search, paths)):
            if rule.id in overrides.disable:
                yield Finding(Grade.ORDINARY, f"the rule {rule.id} is disabled", excerpt)
            else:
                yield Finding(rule.grade, rule.reason, excerpt, rule.id)


def _added_findings(command: Command, overrides: PatternOverrides) -> Iterator[Finding]:
    for grade, pattern in overrides.patterns:
        if _compiled(pattern).search(" ".join([command.program, *command.args]).encode(errors="replace")):
            yield Finding(grade, _MATCHES.format(pattern), command.text)


def _with_sources(findings: list[Finding], host: Host) -> list[Finding]:
    """Mark what the organisation's own patterns found, since no entry of a user's may lift that."""
    if not (rules := host.settings.origin.organisation):
        return findings
    reasons = {_MATCHES.format(each) for grade in Grade for each in rules.values.get(f"pattern_overrides.{grade}", ())}
    return [replace(each, source=str(rules.file)) if each.reason in reasons else each for each in findings]
