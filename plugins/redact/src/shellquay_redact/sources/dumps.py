"""Finds the commands that encode secrets, whose output no mask would match. Encoding a file asks."""

import posixpath
from collections.abc import Callable, Container, Iterator

from shellquay import Command, Finding, Grade, Script, regex
from shellquay_redact.names import name_confidence
from shellquay_redact.sources import paths
from shellquay_redact.sources.flow import follow
from shellquay_redact.sources.programs import INTERPRETERS, NAMES_ONLY, Printer, consumes, encodes, lists_variables
from shellquay_redact.sources.scripts import paths_in_code
from shellquay_redact.sources.selections import variables_shown

RULE = "redact.encoded-secrets"
_MAX_ARGUMENTS = 200
_URL = r"(?:DATABASE|DB|REDIS|MONGO|AMQP|BROKER)_UR[LI]$|DSN$"


def findings(script: Script, files_with_secrets: Container[str]) -> Iterator[Finding]:
    if not any(map(encodes, script.commands)):
        return
    folders = [script.source.cwd or "."]
    folders += [posixpath.join(folders[0], *each.args[-1:]) for each in script.commands if each.program == "cd"][:8]

    def in_folders(path: str) -> Iterator[str]:
        return (posixpath.normpath(posixpath.join(folder, path)) for folder in folders)

    certain = encoders(script, lambda path: any(each in files_with_secrets for each in in_folders(path)))
    by_name = encoders(script, lambda path: any(map(paths.holds_secrets, in_folders(path))))
    for command in {id(each): each for each in (*certain, *by_name)}.values():
        which = "that holds secrets" if command in certain else "whose name suggests secrets"
        reason = f"{command.program[:40]} encodes a file {which}, and encoded secrets can't be masked"
        yield Finding(Grade.PRIVILEGED, reason, command.text, RULE)


def encoders(script: Script, is_secret: Callable[[str], bool]) -> list[Command]:
    """The commands that encode such a file, or what was piped from it."""

    def source(command: Command) -> Printer | None:
        secret = list(filter(is_secret, files_read(command, script)))
        return Printer(assignments=all(map(paths.is_env_file, secret))) if secret else None

    return list(filter(encodes, follow(script.commands, source).reached))


def variable_encoders(script: Script) -> list[Command]:
    """The commands that encode a secret variable. That is often done to pass it on, so nobody is asked."""

    def source(command: Command) -> Printer | None:
        if command.program in ("env", "printenv") and lists_variables(command):
            return Printer(assignments=True)
        is_secret = any(name_confidence(name.encode()) or regex(_URL).search(name) for name in variables_shown(command))
        return Printer() if is_secret else None

    return list(filter(encodes, follow(script.commands, source).reached))


def files_read(command: Command, script: Script) -> list[str]:
    """Its possible input files. A redirection is not tied to its command, so it counts for any that has input."""
    if command.program in NAMES_ONLY or consumes(command):
        return []
    words = [arg.rpartition("=")[2] for arg in command.args[:_MAX_ARGUMENTS] if arg[:1] != "-" or "=" in arg]
    if regex(INTERPRETERS).fullmatch(command.program):
        words += [path for arg in command.args[:_MAX_ARGUMENTS] for path in paths_in_code(arg)]
    if command.stdin is not None:
        words += [each.path for each in script.redirects[:_MAX_ARGUMENTS] if not each.writes]
    return [word for word in words if word and len(word) < 1024]
