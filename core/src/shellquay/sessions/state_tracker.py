"""Keeping a shell's state, and giving it to a new shell when the old one has ended."""

from __future__ import annotations

from copy import copy
from dataclasses import replace

from shellquay.contracts.hosts import Host
from shellquay.contracts.syntax import Script
from shellquay.errors import QuayError
from shellquay.output.masking import Masker
from shellquay.sessions.dialects import Dialect
from shellquay.sessions.effects import Effects, UnprintableState
from shellquay.sessions.quoting import quote
from shellquay.sessions.shell import LastState, Shell
from shellquay.sessions.state import State
from shellquay.sessions.traps import Traps

# Like the folder that it stands for, this one is deleted, so a relative path can't reach anything else.
_ENTER_NOWHERE = b'__sq_x=$(mktemp -d || mktemp -d /dev/shm/XXXXXX) && cd "$__sq_x" && rmdir "$__sq_x" || cd /dev/fd'
_WITHOUT_ZSH_EXIT_HOOKS = b"unset -f TRAPEXIT zshexit; unset zshexit_functions"


class StateTracker:
    def __init__(self, host: Host, masker: Masker) -> None:
        self.state: State | None = None
        self.cwd = b""
        self.traps = Traps()
        self.unprintable = UnprintableState()
        self.secrets = masker.holder()
        self._host = host
        self._masker = masker
        self._is_copy = False
        self._next_traps: Traps | None = None

    @property
    def known_names(self) -> frozenset[str]:
        """The shell's functions and aliases, as far as they are known."""
        printed = self.state.callable_names if self.state else frozenset()
        return printed.union(self.unprintable.functions or ())

    @property
    def callable_names(self) -> frozenset[str] | None:
        """The same, or None if the shell may have further functions."""
        return None if self.unprintable.functions is None else self.known_names

    @property
    def traced(self) -> bool:
        return bool(self.state and b"x" in self.state.flags) or b"DEBUG" in self.traps.actions

    def copy_from(self, other: StateTracker) -> None:
        self.state, self.cwd, self.unprintable = other.state, other.cwd, other.unprintable.copy()
        self.traps, self._is_copy = other.traps.for_copy(), True
        self.secrets.values = dict(other.secrets.values)

    def snapshot(self) -> StateTracker:
        other = copy(self)
        other.unprintable = self.unprintable.copy()
        return other

    def effects_of(self, script: Script) -> Effects:
        return Effects.of(script, self.callable_names)

    def note_traps(self, traps: Traps) -> None:
        """They take effect with the next state, because `rm -r "$tmp"/*` must never run without its variable."""
        self._next_traps = traps

    def save(self, state: State) -> None:
        if self._masker.active and (self.state is None or state.declarations != self.state.declarations):
            encoding = self._host.settings.encoding
            for name in self.state.values_not_in(state, encoding) if self.state else ():
                self.secrets.values.pop(name, None)
            self._masker.learn(state.values_not_in(self.state, encoding), self.secrets)
        self.state, self.cwd = state, state.cwd
        self.traps, self._next_traps = self._next_traps or self.traps, None

    def save_last(self, last: LastState | None, script: Script, dialect: Dialect) -> bool:
        """Take in what a shell saved as it ended in this command. False if the command's own changes are lost."""
        calls = script.structure.calls if script.structure else None
        calls_trap = "trap" in script.source.text if calls is None else any(call[0] == "trap" for call in calls)
        state = None if last is None or self.unprintable.may_hide_globals(script, dialect) else last.state
        if last and last.ran_exit_trap and self.traps.on_exit is None:
            last = replace(last, ran_exit_trap=False)
        if last and state:
            listed = Traps.parse(last.traps)
            # zsh doesn't list the EXIT trap from inside a function or from the trap itself.
            self.note_traps(listed if listed.on_exit or calls_trap else listed.with_exit(self.traps.on_exit))
            # Under our `exit` function, the shell has printed that function's arguments in place of its own.
            self.save(replace(state, words=self.state.words) if last.ran_exit_trap and self.state else state)
        if last.ran_exit_trap if last else calls_trap:
            # It has run, or the command replaced it with one of its own.
            self.traps = self.traps.with_exit(None)
        return state is not None

    async def set_up(self, shell: Shell, cwd: str | None) -> list[str]:
        """Give a new shell the saved state, or else enter `cwd`. Return what could not be restored."""
        fresh, self._next_traps = shell.fresh_state, None
        if self.state is None:
            self.save(await self._enter(shell, cwd) if cwd else fresh)
            return []
        saved, folder = self.state, self._host.decode(self.cwd)
        restored = await shell.evaluate(self.restoring(fresh, shell.dialect))
        functions = [name for name in _lost(restored) if name != "/"]
        losses = [
            *saved.differences(restored),
            *(f"function {name}" for name in functions),
            *sorted(self.unprintable.unsaved),
        ]
        if "/" in _lost(restored):
            losses.append(f"the folder {folder}, which is gone (cd to another)")
        self.unprintable.forget(functions)
        self.save(restored)
        return [loss for loss in losses if loss not in ("TRAPEXIT", "zshexit", "zshexit_functions")]

    def restoring(self, fresh: State, dialect: Dialect) -> list[bytes]:
        """Texts to evaluate, one by one, in a shell whose state is `fresh`."""
        assert self.state
        return [
            b"__sq_lost=; cd %b || { __sq_lost=/; %b; }" % (quote(self.cwd or b"/nonexistent"), _ENTER_NOWHERE),
            *self.state.restoring(fresh, dialect),
            *self.unprintable.redefining(self._host.settings.encoding),
            *([_WITHOUT_ZSH_EXIT_HOOKS] if self._is_copy and dialect.name == "zsh" else []),
            *self.traps.restoring(),
            *self.state.restoring_options(fresh, dialect),
        ]

    async def _enter(self, shell: Shell, cwd: str) -> State:
        if "\0" in cwd:
            raise QuayError("invalid_arguments", "cwd: a path can't hold a NUL character.")
        first, slash, rest = self._host.encode(cwd, "cwd").partition(b"/")
        if first == b"~":
            path = b'"$HOME"' + quote(slash + rest)
        else:
            path = quote((b"./" if first else b"") + first + slash + rest)
        state = await shell.evaluate([b"cd %b || __sq_lost=folder" % path])
        if _lost(state):
            message = f"cwd: {cwd} is not a folder that can be entered on {self._host.name}."
            raise QuayError("invalid_arguments", message)
        return state


def _lost(state: State) -> list[str]:
    """The words of `__sq_lost`: the names of functions, and / for the folder."""
    entries = [entry for entry in state.variables if b"__sq_lost=" in entry[:32]]
    return entries[0].partition(b"=")[2].strip(b"'\"").decode().split() if entries else []
