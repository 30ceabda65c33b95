"""The lists in writable.toml and programs.toml."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def load(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


@cache
def programs(*kinds: str) -> frozenset[str]:
    """The programs in these lists of programs.toml."""
    return frozenset(name for kind in kinds for name in load("programs")[kind].split())
