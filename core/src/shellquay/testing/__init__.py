"""A test kit for plugin authors. Load its fixtures with `-p shellquay.testing.fixtures`."""

from shellquay.testing.classifiers import grade_table
from shellquay.testing.harness import Quay, QuayClient, eventually, process_alive

__all__ = ["Quay", "QuayClient", "eventually", "grade_table", "process_alive"]
