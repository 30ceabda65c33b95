"""Grades, and the findings that they rest on."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from shellquay.contracts.inspection import FileInfo
from shellquay.errors import ErrorCode


class Grade(IntEnum):
    """How risky an action is, mildest first. `str(grade)` is the public name."""

    SAFE = 0
    ORDINARY = 1
    PRIVILEGED = 2
    OPAQUE = 3
    DESTRUCTIVE = 4

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True, slots=True)
class Finding:
    """One reason for a grade."""

    grade: Grade
    reason: str
    """For a person to read, such as "rm deletes files"."""
    excerpt: str = ""
    """The part of the command that is meant."""
    rule: str = ""
    """The id of the rule, where there is one."""
    refusal: ErrorCode | None = None
    """Refuses the action in every approval mode, with this code and `reason` as the message."""
    places: tuple[str, ...] | None = None
    """The absolute paths whose change is all that it is about. None if it may reach further, or they are unknown."""
    files_only: bool = False
    """Whether it is only about changing files on this host, even if the `places` are unknown."""
    loses: tuple[FileInfo, ...] | None = None
    """Everything that the change can lose, if nobody need be asked when those files are safe."""
    always_asks: bool = False
    """Whether a person is asked even in `auto` mode."""
    catastrophic: bool = False
    """Whether it stands in spite of `auto_approve` and `treat_as_safe`."""
    other_excerpts: tuple[str, ...] = ()
    """The further parts of the command that it stands for, if equal findings were merged."""
    source: str = ""
    """The settings file or variable that it comes from, if any."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """All findings on one action, worst first."""

    findings: tuple[Finding, ...]

    @classmethod
    def of(cls, *findings: Finding) -> Verdict:
        # Ties are broken by text, so that plugin load order never shows.
        return cls(tuple(sorted(set(findings), key=lambda f: (-f.grade, f.reason, f.excerpt, f.rule, f.refusal or ""))))

    @property
    def grade(self) -> Grade:
        return self.findings[0].grade

    @property
    def reasons(self) -> list[str]:
        """The distinct reasons, without the mild ones where something worse was found."""
        floor = min(self.grade, Grade.PRIVILEGED)
        return list(dict.fromkeys(f.reason for f in self.findings if f.grade >= floor or f.refusal))

    @property
    def refusal(self) -> Finding | None:
        return next((finding for finding in self.findings if finding.refusal), None)
