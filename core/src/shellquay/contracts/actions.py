"""Typed descriptions of what a tool wants to do. A tool hands one to `pipeline.run`, with the work that does it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from shellquay.contracts.grading import Finding, Grade, Verdict
from shellquay.contracts.hosts import Host
from shellquay.contracts.inspection import ShellState
from shellquay.contracts.syntax import Script, Source

_UNGRADED = Verdict.of(Finding(Grade.OPAQUE, "it has not been graded"))


@dataclass(frozen=True)
class Action:
    """Something with an effect on a host. Use one of the subclasses."""

    host: Host
    text: str
    """The exact command, or one line that describes any other action."""
    _: KW_ONLY
    session_id: str | None = None
    cwd: str | None = None
    detail: str = ""
    """More for the person who is asked, shown below the first three lines."""
    findings: Sequence[Finding] = ()
    """What the tool itself knows about the risk. These can only raise the grade."""
    equivalent: CommandAction | None = None
    """A command with the same effect, which is never run. The action is graded and checkpointed as that would be."""
    verdict: Verdict = _UNGRADED
    """The pipeline fills this in, and replaces whatever a tool puts here."""
    script: Script = field(default_factory=lambda: Script(Source("")))
    """The pipeline fills this in: the parsed command, or for other actions one command named after the tool."""
    widening: str = ""
    """The pipeline fills this in: how a yes would widen confinement."""

    def inherent_findings(self) -> Sequence[Finding]:
        """The risk that every action of this type has."""
        return [Finding(Grade.OPAQUE, "it is an action of an unknown type")]


@dataclass(frozen=True, kw_only=True)
class CommandAction(Action):
    """Runs `text` in a shell."""

    terminal: bool = False
    """Whether it gets a terminal, so that interactive programs can work."""
    wants_json: bool = False
    """Whether a rewriter may replace it with its machine-readable form."""
    timeout_sec: float | None = None
    shell_state: Callable[[], ShellState] | None = None
    """Reads the state of the shell that runs it, before and after. By default it has the host's login variables."""
    unconfined: bool = False
    """Whether the caller asks to run it without confinement."""
    detached: bool = False
    """Whether it goes on after this server has stopped."""

    def inherent_findings(self) -> Sequence[Finding]:
        return ()


@dataclass(frozen=True, kw_only=True)
class TransferAction(Action):
    """Copies files between this machine and the host."""

    direction: Literal["upload", "download"]
    local_path: str
    remote_path: str

    def inherent_findings(self) -> Sequence[Finding]:
        way = "from this machine to a host" if self.direction == "upload" else "to this machine"
        return [Finding(Grade.PRIVILEGED, f"copies files {way}")]


@dataclass(frozen=True, kw_only=True)
class FileReadAction(Action):
    """Reads a file on the host. Give it an `equivalent`, so that rules about the path apply."""

    path: str

    def inherent_findings(self) -> Sequence[Finding]:
        return [Finding(Grade.SAFE if self.equivalent else Grade.PRIVILEGED, "reads a file")]


@dataclass(frozen=True, kw_only=True)
class FileWriteAction(Action):
    """Writes to a file or folder on the host."""

    path: str
    overwrites: bool = True
    """False only if the work can't replace or delete anything that exists."""

    def inherent_findings(self) -> Sequence[Finding]:
        # Where inspection has found the file, the equivalent command's grade says whether it could be lost.
        changes = self.script.inspection.changes if self.script.inspection else ()
        inspected = any(each.path == self.path and each.existing == "file" and each.files for each in changes)
        if self.overwrites and not inspected:
            return [Finding(Grade.DESTRUCTIVE, "may overwrite a file", files_only=True)]
        # A command may overwrite build output unasked, since a build makes that again. It doesn't make an edit again.
        covered = self.script.inspection.covered if self.script.inspection else ()
        if any(f.expendable == "cache" and f.path not in covered for each in changes for f in each.files or ()):
            reason = "it overwrites a file in a build or dependency folder, which no checkpoint covers"
            return [Finding(Grade.DESTRUCTIVE, reason, files_only=True)]
        return [Finding(Grade.ORDINARY, "writes to the host's disk")]


@dataclass(frozen=True, kw_only=True)
class RestoreAction(Action):
    """Puts a workspace back to a checkpoint."""

    workspace: str
    checkpoint_id: str

    def inherent_findings(self) -> Sequence[Finding]:
        return [Finding(Grade.DESTRUCTIVE, "a restore deletes and overwrites files")]


@dataclass(frozen=True, kw_only=True)
class KeystrokeAction(Action):
    """Types into a terminal. Access to it was approved or granted, so only a `destructive` grade asks again."""

    terminal_id: str

    def inherent_findings(self) -> Sequence[Finding]:
        return [Finding(Grade.OPAQUE, "typed input can't be classified")]


@dataclass(frozen=True, kw_only=True)
class ConnectionAction(Action):
    """Connects to a host that the operator has not registered, or trusts a new host key. Fences don't apply."""

    def inherent_findings(self) -> Sequence[Finding]:
        return [Finding(Grade.PRIVILEGED, "connects to a host that is not yet trusted")]
