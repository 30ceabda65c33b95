"""Running commands in a shell, and going on when that shell ends.

`exit`, `exec`, `set -e`, interrupts and lost links all recover the same way: a new shell is given the saved state.
"""

import asyncio
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress

from shellquay.contracts.hosts import Host
from shellquay.errors import QuayError
from shellquay.output.budget import Budget
from shellquay.output.masking import Masker
from shellquay.policy.fence import Fence
from shellquay.sessions.family import Family, Signals
from shellquay.sessions.interrupt import interrupt
from shellquay.sessions.jobs import Job, broken_off
from shellquay.sessions.keeper import StateKeeper
from shellquay.sessions.leftovers import Leftovers
from shellquay.sessions.processes import Process, ProcessTable
from shellquay.sessions.shell import Reply, Shell
from shellquay.sessions.table import JobTable

_OWN_CHANGES = "any variables, functions or folder that this command itself set"


class Session:
    shell: Shell

    def __init__(self, host: Host, owner: str, masker: Masker, jobs: JobTable) -> None:
        self.id = f"ses_{secrets.token_hex(6)}"
        self.host = host
        self.owner = owner
        self.fence: Fence | None = None
        self.budget: Budget | None = None
        self.single_use = False
        self.lock = asyncio.Lock()
        self.last_used = time.monotonic()
        self.foreground: Job | None = None
        self.closing = False
        self._masker = masker
        self._family = Family(host)
        self._keeper = StateKeeper(host, masker, self._family)
        self.leftovers = Leftovers(self._family, jobs)
        self._last_job: Job | None = None
        self._may_have_processes = False
        self._restarted_unseen = False
        self._losses: list[str] = []

    @property
    def cwd(self) -> str:
        return self._keeper.cwd.decode(errors="backslashreplace")

    async def open(self, cwd: str | None = None, like: "Session | None" = None) -> list[str]:
        """Start in a folder, or with another session's state. Return what could not be copied."""
        if like:
            self._keeper.inherit(like._keeper)
        self.shell, losses = await self._keeper.start_shell(cwd)
        return losses

    async def make_ready(self) -> None:
        """Mend what has happened since the last command."""
        if self.closing:
            raise QuayError("session_terminated", "The session was closed before the command could run.")
        if self._last_job and not self.shell.ended.done() and any(each.received for each in self.shell.outlet.leftover):
            await self._adopt_leftovers(self._last_job)
        # A call that was cancelled, or a job that nobody collected, has told the caller nothing.
        losses = [] if self._last_job is None or self._last_job.collected else self._losses
        if self.shell.ended.done():
            if self.shell.lost_link:
                await self._account_for_lost_shell()
            losses = losses + await self._restart()
            self._restarted_unseen = True
        self._losses = []
        if losses:
            raise QuayError(
                "session_terminated",
                f"The command was not run. The session's shell had ended, and its replacement lacks: "
                f"{', '.join(losses)}. Everything else is restored, and the session can be used again.",
            )

    async def execute(self, job: Job, timeout_sec: float | None) -> None:
        """Run a command to its end, and fill in the job."""
        command, shell = job.action.text, self.shell
        changes = self._keeper.may_change(command)
        self._family.newest += 1
        self._last_job = job
        if self._restarted_unseen:
            job.fields["shell_restarted"], self._restarted_unseen = True, False
        reply = None
        async with job.limited_to(timeout_sec):
            reply = await shell.run(command, self._family.marker(self._family.newest), job.captures, changes)
        if changes:
            self._keeper.effects.note(command, shell.dialect, completed=reply is not None and reply.status != 2)
        try:
            await (self._completed(job, reply) if reply else self._cut_short(job, changes))
        except QuayError as error:
            if job.exit_code is None:
                raise
            if changes:
                self._keeper.effects.unsaved.add("what was set after the state could last be saved")
            job.hints.append(f"Afterwards: {error.message}")
        job.cwd = self.cwd

    async def close(self) -> None:
        """End every process but those that were deliberately detached."""
        self.closing = True
        if job := self.foreground:
            job.stop()
            await job.wait()
        if self.shell.lost_link:  # It may still be in its command, and would go on once its child had ended.
            self._family.shell_pid = 0
        try:
            if self._may_have_processes:
                with suppress(QuayError):
                    await self._family.end(self._attached)
        finally:
            self.shell.hang_up()
            await self.leftovers.close()

    async def _completed(self, job: Job, reply: Reply) -> None:
        job.exit_code = reply.status
        if reply.state:
            self._keeper.save(reply.state)
        self._keeper.cwd = reply.cwd or self._keeper.cwd
        if reply.strays:
            await self._adopt_leftovers(job)

    async def _cut_short(self, job: Job, changes: bool) -> None:
        shell = self.shell
        self._may_have_processes = True
        if job.stopping and (survivors := await interrupt(shell, self._family, save_state=changes)):
            pids = " ".join(str(process.pid) for process in survivors[:20])
            job.hints.append(f"These processes could not be ended, and may belong to another user: {pids}.")
        if error := shell.lost_link:
            if changes:
                self._keeper.effects.unsaved.add("anything that the broken-off command set")
            job.exit_code = None
            raise broken_off(error)
        await shell.drain(shell.outlet)
        if job.exit_code is None:
            job.exit_code = shell.exit_code
        state = await shell.last_state()
        if self._keeper.effects.may_hide_globals(job.action.text, shell.dialect):
            state = None
        if reply := shell.late_reply:
            state = reply.state or state
        if state:
            self._keeper.save(state)
        if not job.stopping:
            await self._adopt_leftovers(job)
        if not (self.single_use or self.closing):
            await self._restart_after(job, [_OWN_CHANGES] if changes and state is None else [])

    async def _adopt_leftovers(self, job: Job) -> None:
        """Give a job of their own to the processes that a command left, with the pipes that they print into."""
        shell, number = self.shell, self._family.newest
        self._may_have_processes = True
        alive = bool((await self._family.survey())[1].get(number))
        outlet = shell.outlet
        moved = True
        if alive and not shell.ended.done():
            moved = await shell.switch_outlet()
        if not shell.ended.done() and moved:
            self._keeper.save(await shell.evaluate(()))
        if alive or any(capture.received for capture in outlet.leftover):
            captures = outlet.leftover if alive else outlet.take_leftover()
            job.successor = Job(job.action, job.owner, captures, cwd=self.cwd)
            self.leftovers.adopt(job.successor, number, shell, outlet if alive else None)
        if not moved and not self.single_use:
            # With no folder to make pipes in, only a new shell has new ones.
            with suppress(QuayError):
                self._keeper.save(await shell.evaluate(()))
            await self._family.survey([("KILL", shell.pid)])
            await asyncio.wait([shell.ended], timeout=5)
            await self._restart_after(job, [])

    async def _account_for_lost_shell(self) -> None:
        """It may still be running its command. That becomes earlier work, unless it was to be interrupted."""
        self._may_have_processes = True
        self._family.shell_pid = 0
        if self._last_job and self._last_job.stopping and self._last_job.error:
            await self._family.end_command(self._family.newest)
        else:
            await self._family.survey()

    async def _restart_after(self, job: Job, losses: list[str]) -> None:
        self._keeper.effects.unsaved.update(losses)
        self._losses = await self._restart()
        job.fields["shell_restarted"] = True
        if self._losses:
            job.hints.append(f"The shell was restarted with its state, except for: {', '.join(self._losses)}.")

    async def _restart(self) -> list[str]:
        old = self.shell
        self.shell, losses = await self._keeper.start_shell()
        if self.closing:
            self.shell.hang_up()
        if await self.leftovers.retire(old):
            losses.append("$!, wait and job numbers for earlier background work (which still runs)")
        return losses

    def _attached(self, table: ProcessTable, groups: dict[int, list[Process]]) -> tuple[Sequence[Process], Signals]:
        """Where it is unknown who ignores HUP, the supervisor's HUP is left to sort them."""
        return [
            process
            for group in groups.values()
            for process in group
            if process.session in self._family.leaders and process.ignored is not None and not process.ignores_hangup
        ], []
