"""A command given on our own command line."""

import shlex
from collections.abc import Sequence


def command_from(words: Sequence[str]) -> str:
    """One word is shell text. Several are a program and its arguments, and each stays one word."""
    return words[0] if len(words) == 1 else shlex.join(words)
