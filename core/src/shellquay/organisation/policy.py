"""Combining the organisation's values with a user's."""

from collections.abc import Callable, Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from shellquay.contracts.key_rules import KeyRule
from shellquay.contracts.settings import OrganisationRules, PolicySettings
from shellquay.errors import QuayError
from shellquay.organisation.file import PolicyFile
from shellquay.organisation.keys import KeyPath, Keys, Values, as_written, nested

_MODE, _ALLOW, _DENY, _MAY_SET = ("approval_mode",), ("allow",), ("deny",), ("users_may_set",)


class HostNames(NamedTuple):
    own: Collection[str] = ()
    """The names under which its transport reaches the machine."""
    other: Collection[str] = ()
    """Names that a user may have chosen, so that they can't earn a looser policy."""


class Combined(NamedTuple):
    keys: dict[str, Any]
    """As they would be written, to be validated."""
    rules: OrganisationRules


class OrganisationPolicy:
    def __init__(self, file: PolicyFile, keys: Keys) -> None:
        self.file = file
        self._keys = keys

    def matches(self, names: Collection[str]) -> list[Values]:
        """The tables whose pattern fits one of the names."""
        lower = [name.lower() for name in names]
        tables = self.file.tables
        return [tables[each] for each in tables if any(fnmatchcase(name, each.lower()) for name in lower)]

    def combine(
        self,
        user: PolicySettings,
        given: Collection[str],
        defaults: Mapping[str, Any],
        written_in: Callable[[str], str | None],
        names: HostNames | None = None,
    ) -> Combined:
        """The keys that apply, where the user has `given` some. Raises if one of those loosens a guard.

        `defaults` are those that no model states. `written_in` says where the user wrote a key, for the error.
        It returns None for a key that a host inherits, which is tightened to fit instead.
        """
        values, rules = self._for_host(names or HostNames(), defaults)
        for path, value in self._keys.flatten(user, given).items():
            rule = self._keys.rule(path, is_set=path in values)
            if path not in values and not rule.guards:
                values[path] = value
                continue
            strict = rule.stricter(values.get(path, self._default(path, defaults)), value)
            if strict == value or not rule.guards:
                values[path] = strict
            elif not (refused := _not_permitted(path, value, strict, rules)):
                adds = path in values and isinstance(value, list)
                values[path] = KeyRule.MORE.stricter(value, values[path]) if adds else value
            elif place := written_in(path[0]):
                raise self.loosening(place, refused)
            elif strict is not None and (path in values or strict != self._keys.default(path)):
                values[path] = strict
        forms = [self._keys.forms(user, given), *self.file.forms]
        values[_MODE] = rules.strictest_mode(user.approval_mode)
        return Combined(dict(as_written(nested(values), forms)), rules)

    def loosening(self, place: str, what: str) -> QuayError:
        return QuayError(
            "config_invalid",
            f"{place}: {what} loosens a guard, which the organisation's policy in {self.file.path} doesn't allow. "
            "Remove it, or ask an administrator to list it under users_may_set.",
        )

    def rules(self) -> OrganisationRules:
        return self._for_host(HostNames(), {})[1]

    def _for_host(self, names: HostNames, defaults: Mapping[str, Any]) -> tuple[Values, OrganisationRules]:
        """Tables that fit the machine's own name replace top-level keys. Those that fit another only tighten."""
        own, other = self.matches(names.own), self.matches(names.other)
        replaced = {path for table in own for path in table if self._rule(path) is not KeyRule.MORE}
        top = {path: value for path, value in self.file.values.items() if path not in replaced}
        values: Values = {}
        for table in (top, *own):
            self._tighten(values, table, None)
        modes = [table[_MODE] for table in (top, *own) if _MODE in table] or [self._keys.default(_MODE)]
        for table in other:
            self._tighten(values, table, defaults)
        rules = OrganisationRules(
            self.file.path,
            tuple(dict.fromkeys([*modes, *(table[_MODE] for table in other if _MODE in table)])),
            tuple(dict.fromkeys(tuple(table[_ALLOW]) for table in (top, *own, *other) if _ALLOW in table)),
            tuple(values.get(_DENY, ())),
            tuple(values.pop(_MAY_SET, ())),
            {".".join(path): value for path, value in values.items()},
        )
        return values, rules

    def _tighten(self, values: Values, table: Values, defaults: Mapping[str, Any] | None) -> None:
        """With `defaults`, the table can't loosen a key that is still at its default either."""
        for path, value in table.items():
            rule = self._rule(path)
            if rule in (KeyRule.FREE, KeyRule.FIXED) or not (path in values or (rule.guards and defaults is not None)):
                values[path] = value
            else:
                values[path] = rule.stricter(values.get(path, self._default(path, defaults or {})), value)

    def _rule(self, path: KeyPath) -> KeyRule:
        return self._keys.rule(path, is_set=True)

    def _default(self, path: KeyPath, defaults: Mapping[str, Any]) -> Any:
        return defaults[path[0]] if path[0] in defaults else self._keys.default(path)


def _not_permitted(path: KeyPath, value: Any, strict: Any, rules: OrganisationRules) -> str | None:
    """The key, or the entry of a list, that `users_may_set` doesn't cover."""
    key = ".".join(path)
    if rules.users_may(key):
        return None
    added: Sequence[Any] = [each for each in value if each not in (strict or ())] if isinstance(value, list) else []
    if not added:
        return key
    return next((f"{entry!r} in {key}" for entry in added if not rules.users_may(f"{key}.{entry}")), None)
