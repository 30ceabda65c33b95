"""The built-in rules and the operator's patterns, as one redactor."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from shellquay import Redactor, Secret
from shellquay_redact.custom import CustomPattern

if TYPE_CHECKING:
    from shellquay_redact.scanner import Scanner


class SecretRedactor(Redactor):
    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._custom = [CustomPattern(kind, pattern) for kind, pattern in patterns.items()]

    def find(self, data: bytes) -> list[Secret]:
        found = self._scanner.find(data)
        for pattern in self._custom:
            found += pattern.find(data)
        return found

    def secret_values(self, variables: Mapping[str, str]) -> Iterable[str]:
        from shellquay_redact.variables import secret_values

        return secret_values(variables, self.find)

    @cached_property
    def _scanner(self) -> Scanner:
        from shellquay_redact import credentials, keys, kubernetes, named, tokens
        from shellquay_redact.scanner import Scanner

        return Scanner([*named.RULES, *credentials.RULES, *kubernetes.RULES, *keys.RULES, *tokens.RULES])
