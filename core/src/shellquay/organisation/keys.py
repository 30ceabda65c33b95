"""The keys of all settings models as one flat table, each with its rule."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

from shellquay.contracts.key_rules import KeyRule
from shellquay.contracts.settings import Settings

KeyPath = tuple[str, ...]
"""A key, followed by the names inside it if it is a table."""
Values = dict[KeyPath, Any]
Forms = tuple[Any, Any]
"""A validated value, and what was written for it."""


class _Key(NamedTuple):
    rule: KeyRule | None
    default: Any


class Keys:
    def __init__(self, models: Iterable[tuple[type[Settings], bool]]) -> None:
        """Each model comes with whether its plugin is a guard."""
        self._keys: dict[KeyPath, _Key] = {}
        for model, is_guard in models:
            self._add(model, (), KeyRule.FIXED if is_guard else None)

    def rule(self, path: KeyPath, *, is_set: bool) -> KeyRule:
        """`is_set` says whether the organisation sets the key."""
        key = self._keys.get(path) or self._keys[path[:-1]]
        return key.rule or (KeyRule.FIXED if is_set else KeyRule.FREE)

    def default(self, path: KeyPath) -> Any:
        return self._keys[path].default if path in self._keys else self._keys[path[:-1]].default.get(path[-1])

    def guarded(self) -> list[str]:
        """The keys that `users_may_set` can name."""
        return [".".join(path) for path, key in self._keys.items() if key.rule is None or key.rule.guards]

    def flatten(self, settings: Settings, keys: Collection[str]) -> Values:
        """The validated values of these keys."""
        values = {key: value for section in settings.sections() for key, value in section if key in keys}
        return {path: each for key, value in values.items() for path, each in self._leaves((key,), value)}

    def forms(self, settings: Settings, keys: Collection[str]) -> Forms:
        return nested(self.flatten(settings, keys)), settings.written(keys)

    def _leaves(self, path: KeyPath, value: Any) -> Iterator[tuple[KeyPath, Any]]:
        if path not in self._keys:
            for name in sorted(value.model_fields_set) if isinstance(value, BaseModel) else ():
                yield from self._leaves((*path, name), getattr(value, name))
        elif isinstance(value, dict) and self._keys[path].rule is KeyRule.FIXED and self._keys[path].default == {}:
            yield from (((*path, name), each) for name, each in value.items())
        else:
            yield path, value

    def _add(self, model: type[BaseModel], prefix: KeyPath, undeclared: KeyRule | None) -> None:
        for name, field in model.model_fields.items():
            rule = next((each for each in field.metadata if isinstance(each, KeyRule)), undeclared)
            if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
                self._add(field.annotation, (*prefix, name), rule)
            else:
                self._keys.setdefault((*prefix, name), _Key(rule, field.get_default(call_default_factory=True)))


def nested(values: Mapping[KeyPath, Any]) -> dict[str, Any]:
    """Flat values, as they would stand in a settings file."""
    result: dict[str, Any] = {}
    for (*tables, name), value in values.items():
        table = result
        for each in tables:
            table = table.setdefault(each, {})
        table[name] = value
    return result


def as_written(value: Any, known: Sequence[Forms]) -> Any:
    """A value that was combined from validated ones, with each part in the form that validators expect."""
    for validated, written in known:
        if validated == value:
            return written
    if isinstance(value, dict):
        tables = [pair for pair in known if all(isinstance(each, dict) for each in pair)]
        return {
            name: as_written(each, [(a[name], b[name]) for a, b in tables if name in a and name in b])
            for name, each in value.items()
        }
    if isinstance(value, list | tuple):
        lists = [(a, b) for a, b in known if isinstance(a, list | tuple) and isinstance(b, list) and len(a) == len(b)]
        return [as_written(each, [pair for a, b in lists for pair in zip(a, b, strict=True)]) for each in value]
    return value
