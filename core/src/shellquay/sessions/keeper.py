"""Keeping a shell's state, and giving it to a new shell when the old one has ended."""

from shellquay.contracts.hosts import Host
from shellquay.errors import QuayError
from shellquay.output.masking import Masker
from shellquay.sessions.effects import Effects
from shellquay.sessions.family import Family
from shellquay.sessions.scripts import quote
from shellquay.sessions.shell import Shell
from shellquay.sessions.state import State

# Like the folder that it stands for, this one is deleted, so a relative path can't reach anything else.
_ENTER_NOWHERE = b'__sq_x=$(mktemp -d || mktemp -d /dev/shm/XXXXXX) && cd "$__sq_x" && rmdir "$__sq_x" || cd /dev/fd'


class StateKeeper:
    def __init__(self, host: Host, masker: Masker, family: Family) -> None:
        self.state: State | None = None
        self.cwd = b""
        self.effects = Effects()
        self._host = host
        self._masker = masker
        self._family = family

    def inherit(self, other: "StateKeeper") -> None:
        self.state, self.cwd, self.effects = other.state, other.cwd, other.effects.copy()

    def save(self, state: State) -> None:
        if self._masker.active and (self.state is None or state.declarations != self.state.declarations):
            self._masker.learn(state.values_not_in(self.state))
        self.state, self.cwd = state, state.cwd

    def may_change(self, command: str) -> bool:
        return self.state is None or self.effects.may_change_state(command, self.state.callable_names)

    async def start_shell(self, cwd: str | None = None) -> tuple[Shell, list[str]]:
        """Start a shell with the saved state, or else in `cwd`. Also return what could not be restored."""
        shell = Shell(self._host, self._masker)
        fresh = await shell.start(self._family.marker(0))
        self._family.leaders.add(shell.leader)
        self._family.shell_pid = shell.pid
        try:
            if self.state is not None:
                return shell, await self._restore(shell, self.state, fresh)
            self.save(await self._enter(shell, cwd) if cwd else fresh)
            return shell, []
        except BaseException:
            shell.hang_up()
            raise

    async def _enter(self, shell: Shell, cwd: str) -> State:
        if "\0" in cwd:
            raise QuayError("invalid_arguments", "cwd: a path can't hold a NUL character.")
        first, slash, rest = cwd.encode(errors="replace").partition(b"/")
        path = (
            b'"$HOME"' + quote(slash + rest)
            if first == b"~"
            else quote((b"./" if first else b"") + first + slash + rest)
        )
        state = await shell.evaluate([b"cd %b || __sq_lost=folder" % path])
        if _lost(state):
            raise QuayError(
                "invalid_arguments", f"cwd: {cwd} is not a folder that can be entered on {self._host.name}."
            )
        return state

    async def _restore(self, shell: Shell, saved: State, fresh: State) -> list[str]:
        cwd = self.cwd
        texts = [
            b"__sq_lost=; cd %b || { __sq_lost=/; %b; }" % (quote(cwd or b"/nonexistent"), _ENTER_NOWHERE),
            *saved.restoring(fresh, shell.dialect),
            *self.effects.redefining(),
            *saved.restoring_options(fresh, shell.dialect),
        ]
        restored = await shell.evaluate(texts)
        functions = [name for name in _lost(restored) if name != "/"]
        losses = [
            *saved.differences(restored),
            *(f"function {name}" for name in functions),
            *sorted(self.effects.unsaved),
        ]
        if "/" in _lost(restored):
            losses.append(f"the folder {cwd.decode(errors='backslashreplace')}, which is gone (cd to another)")
        self.effects.forget(functions)
        self.save(restored)
        return losses


def _lost(state: State) -> list[str]:
    """The words of `__sq_lost`: the names of functions, and / for the folder."""
    entries = [entry for entry in state.variables if b"__sq_lost=" in entry[:32]]
    return entries[0].partition(b"=")[2].strip(b"'\"").decode().split() if entries else []
