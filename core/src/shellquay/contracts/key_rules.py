"""How a user's value for a settings key combines with an organisation's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class KeyRule:
    """Annotate a key with one: `confine: Annotated[bool, KeyRule.HIGHER] = True`.

    A key without a rule is `FIXED` if its plugin is a guard or the organisation sets it, and otherwise `FREE`.
    """

    stricter: Callable[[Any, Any], Any]
    """Takes the organisation's value and the user's, and returns the user's unless that is looser."""
    guards: bool = True
    """Whether a looser value is an error, also where the organisation leaves the key at its default.

    If not, the stricter value is used, and the rule only applies where the organisation sets the key.
    """

    FREE: ClassVar[KeyRule]
    """No value loosens a guard. The organisation's value is only a default."""
    FIXED: ClassVar[KeyRule]
    """Any other value may loosen a guard."""
    HIGHER: ClassVar[KeyRule]
    """A lower number, or false, loosens a guard."""
    LOWER: ClassVar[KeyRule]
    """A higher number, or true, loosens a guard."""
    FEWER: ClassVar[KeyRule]
    """Each entry of the list loosens a guard."""
    MORE: ClassVar[KeyRule]
    """Each entry of the list or table tightens a guard, so those of both files apply."""


def _joined(organisation: Any, user: Any) -> Any:
    return user | organisation if isinstance(user, dict) else list(dict.fromkeys([*organisation, *user]))


KeyRule.FREE = KeyRule(lambda organisation, user: user, guards=False)
KeyRule.FIXED = KeyRule(lambda organisation, user: organisation)
KeyRule.HIGHER = KeyRule(max)
KeyRule.LOWER = KeyRule(min)
KeyRule.FEWER = KeyRule(lambda organisation, user: type(user)(entry for entry in user if entry in organisation))
KeyRule.MORE = KeyRule(_joined, guards=False)
