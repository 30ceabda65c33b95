"""A test kit for plugin authors. Load its fixtures with `-p shellquay.testing.fixtures`."""

import pytest

from shellquay.testing.classifiers import grade_table
from shellquay.testing.harness import Quay, QuayClient, eventually, process_alive
from shellquay.testing.masks import untagged
from shellquay.testing.recorder import Recorder

pytest.register_assert_rewrite(
    "shellquay.testing.contract", "shellquay.testing.file_contract", "shellquay.testing.transfer_contract"
)

__all__ = ["Quay", "QuayClient", "Recorder", "eventually", "grade_table", "process_alive", "untagged"]
