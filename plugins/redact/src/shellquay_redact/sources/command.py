"""All the sources of one command's secrets."""

import posixpath
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from shellquay import Command, CommandAction, FoundSecrets, SecretSources, regex
from shellquay_redact.sources import dumps, paths
from shellquay_redact.sources.flow import Flow, file_name, follow
from shellquay_redact.sources.listings import Listings
from shellquay_redact.sources.output import Sections, runs_in_order
from shellquay_redact.sources.printed import find_in_trace, find_printed
from shellquay_redact.sources.programs import ECHOES, EXTRACTS, Printer, drops_names, encodes, is_elsewhere, printer_for
from shellquay_redact.sources.requests import NamedFiles
from shellquay_redact.sources.scripts import ScriptSecrets
from shellquay_redact.sources.selections import selections

_MIXED = (
    "A part of this line prints a secret, so the output around it is masked too. "
    "Run that part by itself, or put an `echo` of fixed text before and after it."
)
_ENCODED = "The output is masked, because it encodes a file that holds secrets. Run the command again to ask the user."
_ENCODED_VARIABLE = "The output is masked, because it encodes a secret. Pass it on with a pipe, a variable or a file."
_SHOWS_FILES = frozenset(["cat", "head", "tail", "tr", "less", "more", "strings", *EXTRACTS])

_STDOUT, _STDERR = 0, 1

Files = Mapping[str, Collection[bytes]]


class CommandSources(SecretSources):
    folder_files = paths.ENV_FILES

    def __init__(self, action: CommandAction) -> None:
        self._script = script = action.script
        self._cwd = action.cwd or ""
        self.files, self.files_after = NamedFiles(action).requests()
        self._programs = {command.program for command in script.commands}
        has_encoder = any(map(encodes, script.commands))
        self._may_dump_unasked = has_encoder and not any(each.rule == dumps.RULE for each in action.verdict.findings)
        self._variable_encoders = set(map(id, dumps.variable_encoders(script))) if self._may_dump_unasked else set()
        self._selections = {id(each.command): each for each in selections(script)}
        self._removed = {arg for command in script.commands if command.program == "rm" for arg in command.args}
        self._known_variables: set[str] = set()
        self._printed = follow(script.commands, lambda command: self._printer(command, None))
        # Which files hold secrets is only known once they are read, so this takes every file for one that does.
        self.streams = {each.stream for each in self._flow(None).shown}
        self._traced = bool(self._printed.substitutions or self._printed.variables) and _is_traced(action)
        self.streams |= {_STDERR} if self._traced else set()
        self._listings = Listings(script.commands, self._cwd)
        self.streams |= {_STDOUT} if self._listings else set()
        self._scripts = ScriptSecrets(script.inspection.scripts.values() if script.inspection else ())
        self.streams |= {_STDOUT, _STDERR} if self._scripts else set()
        self._sections = {stream: Sections(script, stream) for stream in self.streams}

    def find_in_output(self, stream: int, data: bytes, files: Files) -> FoundSecrets:
        found = [self._find_printed(stream, data, files)]
        found += [self._listings.find(data)] if self._listings and stream == _STDOUT else []
        found += [self._scripts.find(data)] if self._scripts else []
        spans = [span for each in found for span in each.spans]
        return FoundSecrets(spans, [value for each in found for value in each.values])

    def _find_printed(self, stream: int, data: bytes, files: Files) -> FoundSecrets:
        flow, sections = self._flow(files), self._sections[stream]
        found = sections.find(data, [each for each in flow.shown if each.stream == stream])
        if self._traced and stream == _STDERR and (flow.substitutions or flow.variables):
            return found._replace(spans=[*found.spans, *find_in_trace(data)])
        if found.spans and self._encoders(files):
            self.hint = _ENCODED
            return found._replace(values=())
        if found.spans and self._variable_encoders:
            self.hint = _ENCODED_VARIABLE
            return found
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
            if id(command) in encoders:
                return Printer()
            return self._unknown_secret(command, files) or self._printer(command, files)

        return follow(self._script.commands, source, known | self._known_variables)

    def _printer(self, command: Command, files: Files | None) -> Printer | None:
        """How it prints a secret because of what it is, or of what it selects."""
        if id(command) in self._variable_encoders:
            return Printer()
        selection = self._selections.get(id(command))
        if selection and not (files and selection.origin and self._prints_known_files(selection.origin, files)):
            return printer_for(command) or selection.printer
        return printer_for(command)

    def _prints_known_files(self, command: Command, files: Files) -> bool:
        """Whether all that it prints from was read whole."""
        if command.program not in ECHOES or not _is_on_this_host(command):
            return False
        words = dumps.files_read(command, self._script)
        read = [self._paths_of(word, files) for word in words]
        # An unread word that looks like a path may be a file that is out of reach. The first one is a pattern.
        unread = [word for word, found in zip(words, read, strict=True) if not found]
        is_search = command.program in ("grep", "egrep", "sed", *EXTRACTS)
        if any(regex(r"[\w~$./*-]*[./][\w*-]+").fullmatch(word) for word in unread[is_search:]):
            return False
        return any(read) and not any(path in self.partly_read for found in read for path in found)

    def _encoders(self, files: Files | None) -> list[Command]:
        """Those that nobody was asked about, since the file's name gave no reason to."""
        if not self._may_dump_unasked:
            return []
        return dumps.encoders(self._script, lambda word: files is None or any(_matching(word, files)))

    def _unknown_secret(self, command: Command, files: Files | None) -> Printer | None:
        """How it prints from a file whose secrets couldn't be read, or are too plain to be masked everywhere."""
        if command.program == "git":
            return self._stored_secret(command)
        if command.program not in ECHOES:
            return None
        for word in dumps.files_read(command, self._script):
            read = [files[path] for path in self._paths_of(word, files)] if files and _is_on_this_host(command) else []
            unread = not read and (is_elsewhere(command) or word in self._removed)
            if paths.is_one_secret(word if word[0] in "/~$" else f"{self._cwd}/{word}"):
                looks_like_path = "/" in word or "." in word or command.program == "cat"
                if command.program in _SHOWS_FILES and looks_like_path and (files is None or unread or not all(read)):
                    return Printer()
            elif unread and paths.holds_secrets(word) and not self._programs.isdisjoint(EXTRACTS):
                return Printer(assignments=paths.is_env_file(word))
        return None

    def _paths_of(self, word: str, files: Files) -> list[str]:
        """The files that were read and that the word surely names. Another folder may have a file of that name."""
        named = [path for path in files if _is_named(word, path)]
        if regex(r"[$~`]").search(word) or (word[0] != "/" and not self._programs.isdisjoint(["cd", "pushd"])):
            ending = posixpath.normpath(regex(r".*(?:[$~`][^/]*|\.\.)/").sub("", word))
            return [path for path in named if fnmatchcase(path, f"*/{ending}") or path.endswith(f"/{ending}")]
        whole = posixpath.normpath(posixpath.join(self._cwd, word))
        return [path for path in named if (each := posixpath.normpath(path)) == whole or fnmatchcase(each, whole)]

    def _stored_secret(self, command: Command) -> Printer | None:
        """As in `git show HEAD:api.key`."""
        stored = [arg.partition(":")[2] for arg in command.args] if {"show", "cat-file"} & {*command.args} else []
        for path in filter(None, stored):
            if paths.is_one_secret(path):
                return Printer()
            if paths.holds_secrets(path) and command.output == "|" and any(map(drops_names, self._script.commands)):
                return Printer()
        return None


def _is_on_this_host(command: Command) -> bool:
    return set(command.wrappers) <= {"sudo", "sh", "bash"} or not is_elsewhere(command)


def _is_traced(action: CommandAction) -> bool:
    options = action.shell_state().options if action.shell_state else ""
    return bool(regex(r"\b(?:set|\w*sh)\s+-\w*x|(?m:(?:-o |^)xtrace)").search(f"{action.text}\n{options}"))


def _matching(word: str, files: Files) -> list[Collection[bytes]]:
    """The secrets of each file that the word may name."""
    return [values for path, values in files.items() if _is_named(word, path)]


def _is_named(word: str, path: str) -> bool:
    return file_name(path) == file_name(word) or fnmatchcase(file_name(path), file_name(word))
