"""Asks before a file with secrets is encoded, since no mask would match the result."""

import posixpath
from collections.abc import Callable, Container, Iterator

from shellquay import Command, Finding, Grade, Script
from shellquay_redact.sources import paths
from shellquay_redact.sources.flow import follow
from shellquay_redact.sources.programs import NAMES_ONLY, Printer, consumes, encodes

RULE = "redact.encoded-secrets"
_MAX_ARGUMENTS = 200


def findings(script: Script, files_with_secrets: Container[str]) -> Iterator[Finding]:
    if not any(map(encodes, script.commands)):
        return
    folders = [script.source.cwd or "."]
    folders += [posixpath.join(folders[0], *each.args[-1:]) for each in script.commands if each.program == "cd"][:8]

    def is_secret(path: str) -> bool:
        whole = (posixpath.normpath(posixpath.join(folder, path)) for folder in folders)
        return any(each in files_with_secrets or paths.holds_secrets(each) for each in whole)

    for command in encoders(script, is_secret):
        reason = f"{command.program[:40]} encodes a file that holds secrets, which then can't be masked"
        yield Finding(Grade.PRIVILEGED, reason, command.text, RULE)


def encoders(script: Script, is_secret: Callable[[str], bool]) -> list[Command]:
    """The commands that encode such a file, or what was piped from it."""

    def source(command: Command) -> Printer | None:
        return Printer() if any(map(is_secret, files_read(command, script))) else None

    return list(filter(encodes, follow(script.commands, source).reached))


def files_read(command: Command, script: Script) -> list[str]:
    """Its possible input files. A redirection is not tied to its command, so it counts for any that has input."""
    if command.program in NAMES_ONLY or consumes(command):
        return []
    words = [arg.rpartition("=")[2] for arg in command.args[:_MAX_ARGUMENTS] if arg[:1] != "-" or "=" in arg]
    if command.stdin is not None:
        words += [each.path for each in script.redirects[:_MAX_ARGUMENTS] if not each.writes]
    return [word for word in words if word and len(word) < 1024]
