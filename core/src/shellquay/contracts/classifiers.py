"""Grading actions."""

from collections.abc import Iterable

from shellquay.contracts.actions import Action
from shellquay.contracts.grading import Finding
from shellquay.contracts.hosts import Host
from shellquay.contracts.syntax import Script


class Classifier:
    """Yields findings, or nothing for no opinion. The worst finding of all classifiers wins.

    Override either method, or both. Neither may do I/O. A command with no finding at all is `opaque`.
    """

    def classify(self, script: Script, host: Host) -> Iterable[Finding]:
        """Grade a parsed command. Any other action arrives as one command that is named after its tool."""
        return ()

    def classify_action(self, action: Action) -> Iterable[Finding]:
        """Grade an action of any type, with all of its fields."""
        return ()
