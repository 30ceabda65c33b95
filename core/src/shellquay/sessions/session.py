"""Running commands in a shell, and going on when that shell ends.

`exit`, `exec`, `set -e`, interrupts and lost links all recover the same way: a new shell is given the saved state.
So does a change of confinement, which is fixed when a shell starts.
"""

from __future__ import annotations

import asyncio
import os
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from shellquay.contracts.confinement import Confinement
from shellquay.contracts.hosts import Host
from shellquay.contracts.inspection import ShellState
from shellquay.errors import QuayError
from shellquay.output.budget import Budget
from shellquay.output.masking import Masker
from shellquay.sessions.background import BackgroundProcesses
from shellquay.sessions.effects import Effects
from shellquay.sessions.exports import changed_exports
from shellquay.sessions.frames import Request
from shellquay.sessions.interrupt import EXIT_TRAP_SEC, interrupt
from shellquay.sessions.job_table import JobTable
from shellquay.sessions.jobs import Job, may_have_run
from shellquay.sessions.links import PROBE_WITHIN_SEC, Retries
from shellquay.sessions.process_tree import Listing, ProcessTree
from shellquay.sessions.shell import Ending, Reply, Shell
from shellquay.sessions.shutdown import end_attached_processes
from shellquay.sessions.sources.job import JobSources
from shellquay.sessions.state_tracker import StateTracker
from shellquay.sessions.traps import Traps, other_output
from shellquay.transports import STDERR

_OWN_CHANGES = "any variables, functions or folder that this command itself set"
_CLOSED_FIRST = "The session was closed before the command could run."
_JOB_CONTROL = "$!, wait and job numbers for earlier background work (which still runs)"
# How long a result waits for processes that are only finishing its output, and for those of `>(command)`.
_FINISHING_SEC = 0.1
_SUBSTITUTION_SEC = 2.0


@dataclass(frozen=True)
class _Parked:
    """A shell that waits while commands with other confinement run in another, until one changes the session's state.

    It keeps what no new shell can be given, such as `$!`.
    """

    shell: Shell
    tracker: StateTracker


class Session:
    shell: Shell

    def __init__(self, host: Host, owner: str, masker: Masker, jobs: JobTable, retries: Retries) -> None:
        self.id = f"ses_{secrets.token_hex(6)}"
        self.host = host
        self.owner = owner
        self.allow: Sequence[str] | None = None
        self.deny: Sequence[str] = ()
        self.budget: Budget | None = None
        self.single_use = False
        self.used = False
        self.lock = asyncio.Lock()
        self.last_used = time.monotonic()
        self.foreground: Job | None = None
        self.closing = False
        self.tracker = StateTracker(host, masker)
        self._masker = masker
        self._retries = retries
        self._tree = ProcessTree(host)
        self._background = BackgroundProcesses(self._tree, jobs, retries)
        self._last_job: Job | None = None
        self._detaching_commands: set[int] = set()
        self._may_have_processes = False
        self._restarted_unseen = False
        self._losses: list[str] = []
        self._parked: _Parked | None = None
        self._trap_confinement: Confinement | None = None

    @property
    def cwd(self) -> str:
        return self.host.decode(self.tracker.cwd)

    def exports(self) -> dict[str, str | None]:
        fresh = self.shell.fresh_state
        return changed_exports(fresh, self.tracker.state or fresh, self.host.settings.encoding)

    def shell_state(self) -> ShellState:
        state, encoding = self.tracker.state, self.host.settings.encoding
        if state is None:
            return ShellState()
        return ShellState(
            state.values_not_in(None, encoding),
            self.tracker.known_names,
            self.host.decode(state.options),
            exit_trap=self.host.decode(self.tracker.traps.on_exit or b""),
        )

    async def open(
        self, cwd: str | None = None, like: Session | None = None, confinement: Confinement | None = None
    ) -> list[str]:
        """Start in a folder, or with another session's state. Return what could not be copied."""
        if like:
            self.tracker.copy_from(like.tracker)
        return await self._start_shell(confinement, cwd, like.shell.confinement if like else confinement)

    async def confine(self, confinement: Confinement | None, job: Job) -> None:
        """Change to a shell with this confinement, unless the present one has it. `job` is told of any loss."""
        old = self.shell
        losses = await self._change_shell(confinement)
        if self.closing and self.shell is not old:
            await self._discard_parked()
            await self._discard(self.shell)
            raise QuayError("session_terminated", _CLOSED_FIRST)
        if losses:
            job.fields["shell_restarted"] = True
            job.hints.append(
                "The command needed other write access, so it got a new shell with the session's state, "
                f"except for: {', '.join(losses)}."
            )

    async def make_ready(self) -> None:
        """Replace a shell that has ended since the last command, and move any late output into a job."""
        if self.closing:
            raise QuayError("session_terminated", _CLOSED_FIRST)
        shell, last = self.shell, self._last_job
        if last and not shell.ended.done() and any(each.received for each in shell.pipes.late_output):
            await self._adopt_processes(last, await self._tree.list())
        # A call that was cancelled, or a job that nobody collected, has told the caller nothing.
        losses = [] if last is None or last.collected else self._losses
        if self.shell.ended.done():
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
        shell, tree, effects = self.shell, self._tree, self.tracker.effects_of(job.action.script)
        tree.newest += 1
        self._last_job = job
        if effects.detaches:
            self._detaching_commands.add(tree.newest)
        if self._restarted_unseen:
            job.fields["shell_restarted"], self._restarted_unseen = True, False
        request, reply, state = self._request(job, effects), None, self.tracker.state
        if sources := JobSources.of(job.action, self._masker, job.hints):
            job.sources, job.captures = sources, sources.filtering(job.captures)
            before, after = sources.steps(shell.watched, shell.pipes, request.marker)
            request = replace(request, read_before=before, read_after=after)
        deadline = asyncio.get_running_loop().time() + timeout_sec if timeout_sec else None
        async with job.limited_to(timeout_sec):
            reply = await shell.run(request, job.captures, tree.marker(tree.newest + 1))
            if self.single_use and reply and (reply.strays or effects.sets_traps):
                await asyncio.shield(shell.ended)
        try:
            if job.stopping:
                reply = await self._stop(job, effects, reply)
            if effects.changes_state:
                completed = reply is not None and reply.status != 2
                self.tracker.unprintable.note(job.action.script, shell.dialect, completed=completed)
            if reply:
                self._take_reply(job, reply, request)
            if shell.lost_link and not (reply and not self.single_use):
                self._lose_link(job, effects, deadline)
            elif reply is None or (self.single_use and shell.ended.done()):
                await self._after_shell_ended(job, effects, reply)
            elif reply.strays:
                await self._adopt_processes(job, await self._wait_for_output(effects, reply), effects)
        except QuayError as error:
            if job.exit_code is None:
                raise
            if effects.changes_state:
                self.tracker.unprintable.unsaved.add("what was set after the state could last be saved")
            job.hints.append(f"Afterwards: {error.message}")
        finally:
            job.cwd = self.cwd
            if sources:
                if state and self.tracker.state and self.tracker.state is not state:
                    changed = self.tracker.state.values_not_in(state, self.host.settings.encoding)
                    sources.take_variables(changed, self.tracker.secrets)
                if not shell.lost_link and any(capture.received for capture in job.captures):
                    await sources.finish(job.cwd)
            if self.tracker.traps.on_exit != request.exit_trap:
                self._trap_confinement = shell.confinement
            if self.shell is not shell or reply is None or reply.strays or effects.changes_state:
                await self._discard_parked()

    async def close(self, *, spare_unsupervised: bool = False) -> None:
        """Run the EXIT trap, and end every process but those that were deliberately detached.

        If the host can't be reached, this keeps trying. `spare_unsupervised` leaves work alone whose link was lost.
        """
        self.closing = True
        if job := self.foreground:
            job.stop()
            await job.ended()
        if self.tracker.traps.on_exit is not None and not self.single_use:
            try:
                await self._change_shell(self._trap_confinement)
            except QuayError:
                self.tracker.traps = Traps()
        await self._discard_parked()
        spared = self._background.unsupervised if spare_unsupervised else set()
        earlier_shells = self._background.stop_watching()
        ending: Ending = "hangup"

        async def clean_up() -> None:
            nonlocal ending
            await self._exit_shell()
            if self._may_have_processes:
                ending = "detach"
                if not await end_attached_processes(self._tree, self._detaching_commands, spared):
                    ending = "leave"

        try:
            with suppress(QuayError):
                await self._retries.until_done(self.host, clean_up)
            for shell in {self.shell, *earlier_shells}:
                await shell.close(ending)
        finally:
            for shell in {self.shell, *earlier_shells}:
                shell.disconnect()

    def _request(self, job: Job, effects: Effects) -> Request:
        tracker, action = self.tracker, job.action
        return Request(
            text=self.host.encode(action.text, "command"),
            marker=self._tree.marker(self._tree.newest),
            save_state=effects.changes_state,
            list_traps=effects.sets_traps or tracker.traps.on_exit is not None,
            exit_trap=tracker.traps.on_exit,
            traced=tracker.traced,
            functions=job.shell_functions(tracker.callable_names),
        )

    def _take_reply(self, job: Job, reply: Reply, request: Request) -> None:
        job.exit_code = reply.status
        if request.list_traps and request.save_state and not self.single_use:
            self.tracker.note_traps(Traps.parse(reply.traps))
        if reply.strays and (text := other_output(reply.traps)):
            self.shell.pipes.late_output[STDERR].feed(text)
        if reply.state:
            self.tracker.save(reply.state)
        self.tracker.cwd = reply.cwd or self.tracker.cwd

    async def _stop(self, job: Job, effects: Effects, reply: Reply | None) -> Reply | None:
        """End the running command. Return its reply if it turns out to have ended before its timeout was noticed."""
        shell = self.shell
        self._may_have_processes = True
        try:
            listing = await self._tree.list()
            reply = reply or shell.late_reply
            finished = shell.ended.done() or (reply and not (self.single_use and effects.sets_traps))
            if job.timed_out and finished and not shell.lost_link:
                job.stopping, job.timed_out, job.exit_code = False, False, None
                if self.single_use:
                    await asyncio.shield(shell.ended)
                return reply
            # If the session traps USR2 itself, that signal would run its trap in place of ours.
            gently = effects.changes_state and b"USR2" not in self.tracker.traps.actions
            survivors = await interrupt(
                shell, self._tree, listing, gently=gently, substitutes=effects.substitutes, single_use=self.single_use
            )
        except QuayError as error:
            shell.abandon(error)
            return None
        if survivors:
            pids = " ".join(str(process.pid) for process in survivors[:20])
            job.hints.append(f"These processes could not be ended, and may belong to another user: {pids}.")
        return None

    def _lose_link(self, job: Job, effects: Effects, deadline: float | None) -> None:
        """The shell may still be running the command. A further job follows that, and applies the timeout."""
        assert self.shell.lost_link
        self._may_have_processes = True
        if effects.changes_state:
            self.tracker.unprintable.unsaved.add("anything that the command with the lost link set")
        if effects.calls_exit and self.tracker.traps.on_exit is not None:
            self.tracker.traps = self.tracker.traps.with_exit(None)
            self.tracker.unprintable.unsaved.add("the EXIT trap, which that command's `exit` may have run")
        self._tree.give_up_shell(self.shell.pid, self._tree.newest)
        self._background.adopt_lost(job, self._tree.newest, self.shell, deadline)
        job.exit_code = None
        raise may_have_run(self.shell.lost_link)

    async def _after_shell_ended(self, job: Job, effects: Effects, reply: Reply | None) -> None:
        shell, tracker = self.shell, self.tracker
        if not job.stopping:
            job.exit_code = shell.exit_code
        if reply and not reply.strays and not effects.sets_traps:
            return
        self._may_have_processes = True
        saved = reply is not None and (reply.state is not None or not effects.changes_state)
        if reply is None:
            await shell.drain(shell.pipes)
        if late := None if reply else shell.late_reply:
            tracker.note_traps(Traps.parse(late.traps) if effects.sets_traps else tracker.traps)
        if late and late.state:
            tracker.save(late.state)
        elif not saved and not tracker.save_last(await shell.last_state(), job.action.script, shell.dialect):
            tracker.unprintable.unsaved.update([_OWN_CHANGES] if effects.changes_state else [])
        if not job.stopping:
            await self._adopt_processes(job, await self._wait_for_output(effects, reply), effects)
        if not (self.single_use or self.closing):
            await self._restart_after(job)

    async def _wait_for_output(self, effects: Effects, reply: Reply | None) -> Listing:
        """A filter such as `>(tee log)` outlives its command by a moment, and what it prints is the command's."""
        loop = asyncio.get_running_loop()
        started, pause = loop.time(), 0.005
        while processes := (listing := await self._tree.list()).commands.get(self._tree.newest):
            if effects.writes_to_process:
                patience = _SUBSTITUTION_SEC
            else:
                finishing = any(each.runnable for each in processes) and not (reply and reply.used_ampersand)
                patience = _FINISHING_SEC if finishing else 0
            if loop.time() - started >= patience:
                break
            await asyncio.sleep(pause)
            pause = min(2 * pause, 0.2)
        return listing

    async def _adopt_processes(self, job: Job, listing: Listing, effects: Effects | None = None) -> None:
        """Give a job of their own to the processes that a command left, with the pipes that they print into.

        Without `effects`, the command's result has already been delivered.
        """
        shell, number = self.shell, self._tree.newest
        self._may_have_processes = True
        alive, pipes = number in listing.commands, shell.pipes
        if not alive:
            await (shell.drain(pipes) if shell.ended.done() else self._save_state())
        if effects and (effects.writes_to_process or not alive):
            for capture, late in zip(job.captures, pipes.take_late_output(), strict=True):
                capture.absorb(late)
        if alive or any(capture.received for capture in pipes.late_output):
            job.cwd = self.cwd
            if job.sources:
                pipes.late_output = job.sources.filtering(pipes.late_output)
            job.successor = job.for_processes(pipes.late_output if alive else pipes.take_late_output())
            self._background.adopt(job.successor, number, shell, pipes if alive else None)
        if not alive or shell.ended.done():
            return
        if await shell.switch_pipes():
            await self._save_state()
            return
        # With no folder to make pipes in, only a new shell has new ones.
        with suppress(QuayError):
            await self._save_state()
        await self._tree.list([("KILL", shell.pid)])
        await asyncio.wait([shell.ended], timeout=5)
        await self._restart_after(job)

    async def _save_state(self) -> None:
        self.tracker.save(await self.shell.evaluate(()))

    async def _exit_shell(self) -> None:
        trap = self.tracker.traps.on_exit
        if trap is not None and not self.single_use:
            if self.shell.lost_link:
                await self._tree.end_command(self._tree.newest)
            if self.shell.ended.done():
                await self._restart()
            self._may_have_processes = True
            self._tree.newest += 1
        self.tracker.traps = Traps()
        await self.shell.exit(trap, self._tree.marker(self._tree.newest), EXIT_TRAP_SEC if trap else PROBE_WITHIN_SEC)
        if not self.shell.ended.done():
            self._tree.give_up_shell(self.shell.pid, self._tree.newest)

    async def _change_shell(self, confinement: Confinement | None) -> list[str]:
        old, parked, losses = self.shell, self._parked, []
        if confinement == old.confinement:
            return []
        if parked and parked.shell.confinement == confinement and not parked.shell.ended.done():
            self.shell, self.tracker, self._parked = parked.shell, parked.tracker, None
        else:
            tracker = self.tracker.snapshot()
            losses = await self._start_shell(confinement, previous=old.confinement)
            losses += [_JOB_CONTROL] if self._background.uses(old) else []
            if not (parked or self.single_use):
                self._parked = _Parked(old, tracker)
        if not (self._parked and self._parked.shell is old):
            await self._discard(old)
        if self._last_job and self._last_job.exit_code is not None:
            await self.shell.set_status(self._last_job.exit_code)
        return losses

    async def _discard_parked(self) -> None:
        if parked := self._parked:
            self._parked = None
            await self._discard(parked.shell)

    async def _discard(self, shell: Shell) -> None:
        try:
            await shell.discard()
        finally:
            await self._background.release(shell)

    async def _start_shell(
        self, confinement: Confinement | None, cwd: str | None = None, previous: Confinement | None = None
    ) -> list[str]:
        """`previous` is the confinement under which the state was saved."""
        shell = Shell(self.host, self._masker, confinement, single_use=self.single_use)
        with self._tree.starting_shell():
            await shell.start(self._tree.marker(0))
        self._tree.add_shell(shell.pid, shell.leader)
        try:
            losses = await self.tracker.set_up(shell, cwd)
            if confinement and confinement != previous:
                self.tracker.save(await shell.evaluate([os.fsencode(confinement.setup)]))
        except BaseException:
            shell.disconnect()
            raise
        self.shell = shell
        return losses

    async def _restart_after(self, job: Job) -> None:
        self._losses = await self._restart()
        job.fields["shell_restarted"] = True
        if self._losses:
            job.hints.append(f"The shell was restarted with its state, except for: {', '.join(self._losses)}.")

    async def _restart(self) -> list[str]:
        old = self.shell
        losses = await self._start_shell(old.confinement, previous=old.confinement)
        if await self._background.release(old):
            losses.append(_JOB_CONTROL)
        return losses
