"""Testing classifiers from a table."""

from collections.abc import Mapping

import pytest


def grade_table(expected: Mapping[str, str]) -> pytest.MarkDecorator:
    """Run a test once for each row, with the parameters `command` and `grade`."""
    return pytest.mark.parametrize(("command", "grade"), list(expected.items()), ids=list(expected))
