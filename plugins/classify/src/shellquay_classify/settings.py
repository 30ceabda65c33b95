"""The `pattern_overrides` setting."""

import difflib
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field, field_validator, model_validator

from shellquay import Grade, KeyRule, Pattern, QuayError, Settings

_GRADES = ("ordinary", "privileged", "opaque", "destructive")


class PatternOverrides(Settings):
    ordinary: Annotated[list[str], KeyRule.MORE] = Field(default_factory=list)
    privileged: Annotated[list[str], KeyRule.MORE] = Field(default_factory=list)
    opaque: Annotated[list[str], KeyRule.MORE] = Field(default_factory=list)
    destructive: Annotated[list[str], KeyRule.MORE] = Field(default_factory=list)
    disable: Annotated[list[str], KeyRule.FEWER] = Field(default_factory=list)

    @cached_property
    def patterns(self) -> list[tuple[Grade, str]]:
        return [(Grade[name.upper()], pattern) for name in _GRADES for pattern in getattr(self, name)]

    @model_validator(mode="before")
    @classmethod
    def _reject_safe_key(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and "safe" in keys:
            raise ValueError("it can't declare a command safe. Use treat_as_safe, or name a rule in disable")
        return keys

    @field_validator(*_GRADES)
    @classmethod
    def _patterns_compile(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            try:
                Pattern(pattern)
            except QuayError as error:
                raise ValueError(error.message) from None
        return patterns

    @field_validator("disable")
    @classmethod
    def _rules_can_be_disabled(cls, ids: list[str]) -> list[str]:
        from shellquay_classify.grading import packs

        for rule_id in ids:
            name = rule_id.partition(".")[0]
            names = [name] if name in packs.pack_names() else packs.pack_names()
            rules = {table["id"]: table for each in names for table in packs.rule_tables(each)}
            if name == "shellquay" or rules.get(rule_id, {}).get("catastrophic"):
                raise ValueError(f"{rule_id} prevents catastrophic damage and can't be disabled")
            if rule_id not in rules:
                nearest = difflib.get_close_matches(rule_id[:100], rules, n=1, cutoff=0)[0]
                raise ValueError(
                    f"there is no rule {rule_id}. Did you mean {nearest}? `shellquay check` shows rule ids"
                )
        return ids


class ClassifySettings(Settings):
    pattern_overrides: PatternOverrides = Field(default_factory=PatternOverrides)
