"""The redactor, which combines the built-in rules with the patterns from `redact_patterns`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from shellquay import Redactor, Secret
from shellquay_redact.custom import CustomPattern


class SecretRedactor(Redactor):
    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._custom = [CustomPattern(kind, pattern) for kind, pattern in patterns.items()]

    def find(self, data: bytes) -> list[Secret]:
        found = self._built_in(data)
        for pattern in self._custom:
            found += pattern.find(data)
        return found

    def secret_values(self, variables: Mapping[str, str]) -> Iterable[str]:
        from shellquay_redact.variables import secret_values

        return secret_values(variables, self.find)

    @cached_property
    def _built_in(self) -> Callable[[bytes], list[Secret]]:
        from shellquay_redact import key_bodies
        from shellquay_redact.rules import RULES
        from shellquay_redact.scanner import Scanner

        scanner = Scanner(RULES)
        return lambda data: [*scanner.find(data), *key_bodies.find_key_bodies(data)]
