"""Collects the `Structure` of a command line while its tree is walked."""

from shellquay import FunctionDefinition, Structure
from shellquay_classify.options import names

_PREFIXES = names("command builtin time noglob nocorrect")
# After `time`, `coproc` or `!`, the grammar takes a reserved word for a program and misreads the rest.
_RESERVED = names("{ } ! if then elif else fi while until do done for select case esac function foreach repeat")
_TESTS = names("test [ [[")


class StructureBuilder:
    def __init__(self) -> None:
        self.calls: list[tuple[str, ...]] = []
        self.pipelines: list[tuple[str, ...]] = []
        self.functions: list[FunctionDefinition] = []
        self.sets_variables = self.substitutes = self.writes_to_process = self.opens_descriptors = False
        self.reliable = True

    def add_call(self, words: list[str]) -> str:
        """Record a simple command, and return the word that names what it runs."""
        call = tuple(words[self._prefix_length(words) :])
        if not call:
            return ""
        name = call[0]
        if name in _RESERVED or (name == "jobs" and "-x" in call):  # `jobs -x cd /` runs in the shell itself
            self.reliable = False
        # `=~` sets BASH_REMATCH, and `-v 'a[n++]'` evaluates its subscript.
        if name in _TESTS and ("=~" in call or "-v" in call):
            self.sets_variables = True
        self.calls.append(call)
        return name

    def _prefix_length(self, words: list[str]) -> int:
        """How many words come before the command. `command -v NAME` runs nothing, so it is kept whole."""
        at = 0
        while at < len(words) and words[at] in _PREFIXES:
            prefix = at
            at += 1
            while at < len(words) and words[at].startswith("-"):
                if words[prefix] == "command" and "v" in words[at].lower():
                    return prefix
                at += 1
            # The grammar does not see the assignments in `time A=1 command`.
            while words[prefix] in ("time", "nocorrect") and at < len(words) and "=" in words[at]:
                self.sets_variables = True
                at += 1
            if words[prefix] == "time" and words[at : at + 1] == ["[["]:
                self.sets_variables = True
        return at

    def build(self) -> Structure | None:
        if not self.reliable:
            return None
        return Structure(
            tuple(self.calls),
            tuple(self.pipelines),
            tuple(self.functions),
            self.sets_variables,
            self.substitutes,
            self.writes_to_process,
            self.opens_descriptors,
        )
