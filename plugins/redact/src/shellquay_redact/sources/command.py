"""All the sources of one command's secrets."""

from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from shellquay import Command, CommandAction, FoundSecrets, SecretSources, regex
from shellquay_redact.sources import dumps, paths
from shellquay_redact.sources.flow import Flow, file_name, follow
from shellquay_redact.sources.output import Sections, runs_in_order
from shellquay_redact.sources.printed import find_in_trace, find_printed
from shellquay_redact.sources.programs import ECHOES, EXTRACTS, REMOTE_WRAPPERS, Printer, encodes, printer_for
from shellquay_redact.sources.requests import NamedFiles

_MIXED = (
    "A part of this line prints a secret, so the output around it is masked too. "
    "Run that part by itself, or put an `echo` of fixed text before and after it."
)
_ENCODED = "The output is masked, because it encodes a file that holds secrets. Run the command again to ask the user."
_SHOWS_FILES = frozenset(["cat", "head", "tail", "tr", "less", "more", "strings", *EXTRACTS])

_STDERR = 1

Files = Mapping[str, Collection[bytes]]


class CommandSources(SecretSources):
    folder_files = paths.ENV_FILES

    def __init__(self, action: CommandAction) -> None:
        self._script = script = action.script
        self._cwd = action.cwd or ""
        self.files, self.files_after = NamedFiles(action).requests()
        self._programs = {command.program for command in script.commands}
        self._may_dump_unasked = any(map(encodes, script.commands)) and not any(
            finding.rule == dumps.RULE for finding in action.verdict.findings
        )
        self._removed = {arg for command in script.commands if command.program == "rm" for arg in command.args}
        self._known_variables: set[str] = set()
        self._printed = follow(script.commands, printer_for)
        # Which files hold secrets is only known once they are read, so this takes every file for one that does.
        self.streams = {each.stream for each in self._flow(None).shown}
        self._traced = bool(self._printed.substitutions or self._printed.variables) and _is_traced(action)
        self.streams |= {_STDERR} if self._traced else set()
        self._sections = {stream: Sections(script, stream) for stream in self.streams}

    def find_in_output(self, stream: int, data: bytes, files: Files) -> FoundSecrets:
        shown = [each for each in self._flow(files).shown if each.stream == stream]
        sections = self._sections[stream]
        found = sections.find(data, shown)
        if self._traced and stream == _STDERR:
            return found._replace(spans=[*found.spans, *find_in_trace(data)])
        if found.spans and self._encoders(files):
            self.hint = _ENCODED
            return found._replace(values=())
        self.hint = _MIXED if sections.has_hidden_other_output else ""
        return found

    def values_in_file(self, path: str, data: bytes) -> Iterable[bytes]:
        printer = self._printed.files.get(file_name(path))
        return find_printed(data, printer).values if printer and not paths.is_env_file(path) else ()

    def values_in_variable(self, name: str, value: str) -> Iterable[bytes]:
        if not (printer := self._printed.variables.get(name)):
            return ()
        data = value.encode(errors="surrogateescape")
        values = find_printed(data, printer).values
        assignments = self._script.source.text.count(f"{name}=")
        if data in values and assignments <= 1 and runs_in_order(self._script):
            self._known_variables.add(name)
        return values

    def _flow(self, files: Files | None) -> Flow:
        encoders = set(map(id, self._encoders(files)))
        known = {file_name(path) for path, values in (files or {}).items() if values}

        def source(command: Command) -> Printer | None:
            if id(command) in encoders or self._shows_unknown_secret(command, files):
                return Printer()
            return printer_for(command)

        return follow(self._script.commands, source, known | self._known_variables)

    def _encoders(self, files: Files | None) -> list[Command]:
        """Those that nobody was asked about, since the file's name gave no reason to."""
        if not self._may_dump_unasked:
            return []
        return dumps.encoders(self._script, lambda word: files is None or any(_matching(word, files)))

    def _shows_unknown_secret(self, command: Command, files: Files | None) -> bool:
        """Whether it prints from a file whose secrets couldn't be read, or are too plain to be masked everywhere."""
        if command.program not in ECHOES:
            return False
        elsewhere = not REMOTE_WRAPPERS.isdisjoint(command.wrappers)
        on_this_host = set(command.wrappers) <= {"sudo", "sh", "bash"} or not elsewhere
        for word in dumps.files_read(command, self._script):
            read = _matching(word, files or {}) if on_this_host else []
            unread = not read and (elsewhere or word in self._removed)
            if paths.is_one_secret(word if word[0] in "/~$" else f"{self._cwd}/{word}"):
                looks_like_path = "/" in word or "." in word or command.program == "cat"
                if command.program in _SHOWS_FILES and looks_like_path and (files is None or unread or not all(read)):
                    return True
            elif unread and paths.holds_secrets(word) and not self._programs.isdisjoint(EXTRACTS):
                return True
        return False


def _is_traced(action: CommandAction) -> bool:
    options = action.shell_state().options if action.shell_state else ""
    return bool(regex(r"\b(?:set|\w*sh)\s+-\w*x|(?m:(?:-o |^)xtrace)").search(f"{action.text}\n{options}"))


def _matching(word: str, files: Files) -> list[Collection[bytes]]:
    """The secrets of each file that the word may name."""
    name = file_name(word)
    return [values for path, values in files.items() if file_name(path) == name or fnmatchcase(file_name(path), name)]
