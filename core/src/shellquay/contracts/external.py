"""Commands that another program runs, such as a client's own shell tool."""

import math
from dataclasses import dataclass, field
from typing import Literal
from uuid import UUID, uuid4

from shellquay.contracts.actions import CommandAction
from shellquay.contracts.calls import Result


@dataclass(frozen=True, kw_only=True)
class ExternalCommandAction(CommandAction):
    """A command for `pipeline.external.review`. Nothing confines it, and it may never run."""

    can_ask: bool = False
    """Whether the program that runs it can ask a person first."""
    cwd_is_certain: bool = True
    """If not, inspection may have looked at other files than it will change, so approval is never waived."""
    id: UUID = field(default_factory=uuid4)
    """Tells it from an equal command."""
    deadline: float = math.inf
    """The `time.time()` at which the program stops waiting for the review, and refuses the command."""
    stage: Literal["expected", "asked", "background", "ended"] = "expected"
    """What core tells the checkpointer, whose `command_ended` it may call more than once.

    `save` gets `asked` if a person must agree first. `command_ended` gets `background` or `ended` when the program
    reports that the command ran, and `expected` when its end is only presumed.
    """


@dataclass(frozen=True)
class Review:
    """What the other program is to do with a command. Its `reason` and `checkpoint_problem` are masked."""

    decision: Literal["run", "ask", "refuse"]
    reason: str = ""
    error: str = ""
    """A refusal's code. It is `approval_unavailable` if a person could have approved the command."""
    workspaces: tuple[str, ...] = ()
    """The folders that its checkpoint was to save."""
    checkpoint_problem: str = ""
    """Why the command's checkpoint is missing, late or incomplete."""
    checkpoint_fields: Result = field(default_factory=dict)
    """What the result of `exec` would say about the checkpoint."""
