"""The redactor, which combines the built-in rules with the patterns from `redact_patterns`."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from cachetools import LRUCache

from shellquay import (
    Classifier,
    CommandAction,
    Finding,
    FoundSecrets,
    Host,
    Redactor,
    Script,
    Secret,
    SecretSources,
    WeakValue,
)
from shellquay_redact.custom import CustomPattern

# The paths, on any host, in which the redactor has found secrets. The classifier can't read files itself.
_files_with_secrets: LRUCache[str, bool] = LRUCache(4096)


class EncodingClassifier(Classifier):
    def classify(self, script: Script, host: Host) -> Iterable[Finding]:
        from shellquay_redact.sources.dumps import findings

        return findings(script, _files_with_secrets)


class ContextRedactor(Redactor):
    """Masks what can be told from ordinary text only by the command that prints it."""

    def __init__(self, rules: Redactor) -> None:
        self._rules = rules

    def find(self, data: bytes) -> list[Secret]:
        return []

    def sources(self, action: CommandAction) -> SecretSources | None:
        from shellquay_redact.sources.context import sources_for

        return sources_for(action, self._rules.find)


class SecretRedactor(Redactor):
    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._custom = [CustomPattern(kind, pattern) for kind, pattern in patterns.items()]

    def find(self, data: bytes) -> list[Secret]:
        found = self._built_in(data)
        for pattern in self._custom:
            found += pattern.find(data)
        return found

    def secret_values(self, variables: Mapping[str, str]) -> Iterable[str | WeakValue]:
        from shellquay_redact.variables import secret_values

        values = secret_values(variables, self.find)
        return [each if isinstance(each, WeakValue) else each.decode(errors="surrogateescape") for each in values]

    def values_in_masked(self, text: bytes, kind: str) -> Iterable[bytes]:
        from shellquay_redact.sources.contents import values_in_masked

        return values_in_masked(text, kind, self.find)

    def find_in_file(self, path: str, data: bytes) -> FoundSecrets:
        from shellquay_redact.sources.contents import find_in_file

        path = posixpath.normpath(path)
        found = find_in_file(path, data, self.find)
        if found.values:
            _files_with_secrets[path] = True
        return found

    def sources(self, action: CommandAction) -> SecretSources:
        from shellquay_redact.sources.command import CommandSources

        return CommandSources(action)

    @cached_property
    def _built_in(self) -> Callable[[bytes], list[Secret]]:
        from shellquay_redact import key_bodies
        from shellquay_redact.rules import RULES
        from shellquay_redact.scanner import Scanner

        scanner = Scanner(RULES)
        return lambda data: [*scanner.find(data), *key_bodies.find_key_bodies(data)]
