"""The open sessions: their limits, the order of their calls, their expiry and their closing."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio

from shellquay.audit import AuditRecorder
from shellquay.contracts.calls import Call
from shellquay.contracts.commands import Observer
from shellquay.contracts.confinement import Confinement, Confiner
from shellquay.contracts.hosts import Host
from shellquay.contracts.settings import Config
from shellquay.errors import QuayError
from shellquay.hosts import Hosts
from shellquay.output.masking import Masker
from shellquay.output.store import OutputStore
from shellquay.sessions.confinement import Confinements
from shellquay.sessions.detached.jobs import DetachedJobs
from shellquay.sessions.job_table import JobTable
from shellquay.sessions.jobs import Job
from shellquay.sessions.links import Retries, Unreachable, while_reachable
from shellquay.sessions.session import Session
from shellquay.text import shorten

MAX_SINGLE_USE = 256
_EXPIRED_REMEMBERED = 1024

logger = logging.getLogger(__name__)


class Sessions:
    def __init__(
        self,
        config: Config,
        hosts: Hosts,
        masker: Masker,
        audit: AuditRecorder,
        observers: Sequence[Observer],
        confiner: Confiner | None,
    ) -> None:
        self.jobs = JobTable()
        self.outputs = OutputStore()
        self.retries = Retries()
        self.confinements = Confinements(confiner)
        self._stopping = False
        self.detached = DetachedJobs(config.home, masker, self.jobs, audit)
        self._settings = config.settings
        self._config = config
        self._hosts = hosts
        self._masker = masker
        self._audit = audit
        self._observers = observers
        self._named: dict[str, Session] = {}
        self._opening: set[Session] = set()
        self._single_use: dict[Session, Session | None] = {}
        self._record_closing: dict[Session, Callable[[], Awaitable[object]]] = {}
        self._expired: dict[str, str] = {}
        self._timers: dict[Session, asyncio.TimerHandle] = {}
        self._closing: dict[Session, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def of(self, owner: str) -> list[Session]:
        return [session for session in self._named.values() if session.owner == owner]

    async def create(self, call: Call, host: Host, cwd: str | None) -> Session:
        everywhere = [*self._named.values(), *self._opening]
        here = [session for session in everywhere if session.host.name == host.name]
        for sessions, limit in ((everywhere, self._config.settings.max_sessions), (here, host.settings.max_sessions)):
            if len(sessions) >= limit:
                message = f"The limit of {limit} sessions is reached. Close one with session_destroy, or use exec."
                raise QuayError("session_limit_exceeded", message)
        session = Session(host, call.principal.id, self._masker, self.jobs, self.retries)
        self._opening.add(session)
        try:
            await session.open(cwd, confinement=self.confinements.initial(host, cwd))
        finally:
            self._opening.remove(session)
        self._named[session.id] = session
        async with self.closing_on_failure(session):
            call.principal.check()
            self._record_closing[session] = await self._audit.session_opened(call, host, session.id, session.cwd)
        self._expire_when_idle(session)
        return session

    async def create_single_use(
        self,
        call: Call,
        host: Host,
        cwd: str | None = None,
        like: Session | None = None,
        confinement: Confinement | None = None,
    ) -> tuple[Session, list[str]]:
        """A shell for one command. One that is `like` a session has `confinement`, and ends with it at the latest."""
        if len(self._single_use) >= MAX_SINGLE_USE:
            message = f"{MAX_SINGLE_USE} commands are already running. Wait for some, or end them with job_kill."
            raise QuayError("session_limit_exceeded", message)
        session = Session(host, call.principal.id, self._masker, self.jobs, self.retries)
        session.single_use = True
        losses = await session.open(cwd, like, confinement if like else self.confinements.initial(host, cwd))
        self._single_use[session] = like
        if like and like.closing:
            await self.destroy(session)
            raise QuayError("session_terminated", "The session was closed before the command could run.")
        return session, losses

    @asynccontextmanager
    async def closing_on_failure(self, session: Session) -> AsyncIterator[None]:
        try:
            yield
        except BaseException:
            with anyio.CancelScope(shield=True):
                await self.destroy(session)
            raise

    def by_id(self, session_id: str | None) -> Session | None:
        return self._named.get(session_id or "")

    def find(self, call: Call, session_id: str) -> Session:
        session = self._named.get(session_id)
        if session and session.owner == call.principal.id:
            return session
        if self._expired.get(session_id) == call.principal.id:
            raise QuayError(
                "session_expired",
                f"The session was closed after {self._settings.session_ttl_sec:g} s without use. "
                "Its state is gone. Create a new one, and set its folder and variables again.",
            )
        raise QuayError("session_not_found", f"There is no session {shorten(session_id, 40)!r}. See session_list.")

    @asynccontextmanager
    async def hold(self, call: Call, session_id: str) -> AsyncIterator[Session]:
        """Wait until the session is free, and keep other calls out of it. Its host gets the present policy."""
        session = self.find(call, session_id)
        async with session.lock:
            try:
                if (job := session.foreground) and job.stopping:
                    async with while_reachable(session.host):
                        await job.ended()
                if session.closing:
                    raise QuayError("session_terminated", "The session was closed while this call waited for its turn.")
                if job := session.foreground:
                    raise QuayError(
                        "session_busy",
                        f"The session is still running job {job.id}. Follow it with job_wait, end it with job_kill, "
                        "or use another session.",
                        job_id=job.id,
                    )
                session.host = self._hosts.current(session.host)
                yield session
            finally:
                session.last_used = time.monotonic()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run work that must outlive the call which started it."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def destroy(self, session: Session) -> bool:
        """False if its host can't be reached. Its processes are then ended as soon as it can."""
        closing = self._start_closing(session)
        with suppress(Unreachable):
            async with while_reachable(session.host):
                await asyncio.shield(closing)
        return closing.done()

    def _start_closing(self, session: Session) -> asyncio.Task[None]:
        if session not in self._closing:
            self._named.pop(session.id, None)
            session.closing = True
            self._closing[session] = self.spawn(self._close(session))
        return self._closing[session]

    def occupy(self, session: Session, job: Job) -> None:
        """Keep the session busy until the job is done. A single-use one then closes, once its processes have ended."""

        async def close_after(job: Job) -> None:
            while job.successor:
                job = job.successor
                await job.ended()
            if session in self._single_use:
                self._start_closing(session)

        def vacate() -> None:
            session.foreground = None
            if session.single_use:
                self.spawn(close_after(job))

        session.foreground, session.used, job.on_finish = job, True, vacate

    def close_if_unused(self, session: Session) -> None:
        """For a single-use session whose command was refused, or runs elsewhere."""
        if not session.used and session in self._single_use:
            self._start_closing(session)

    async def release(self, owner: str | None) -> None:
        """Close what one principal opened; with None, everything, because the server is stopping."""
        if owner is None:
            self._stopping = True
            self.retries.stop()
            self.detached.stop_following()
        for job in self.jobs.running(owner):
            # What a command left behind ends with its session, which spares deliberately detached processes.
            if not (job.is_successor or job.detached):
                job.stop()
        sessions = [
            each for each in (*self._named.values(), *self._single_use, *self._closing) if owner in (None, each.owner)
        ]
        await asyncio.gather(*map(self.destroy, sessions))
        for task in list(self._closing.values()) if owner is None else ():
            task.cancel()
        self.jobs.release(owner)
        self.outputs.release(owner)

    async def _close(self, session: Session) -> None:
        try:
            children = [child for child, parent in self._single_use.items() if parent is session]
            if record_closing := self._record_closing.pop(session, None):
                await record_closing()
                for observer in self._observers:
                    observer.session_closed(session)
            # Its jobs end first, since its EXIT trap may delete what they use.
            await asyncio.gather(*(asyncio.shield(self._start_closing(child)) for child in children))
            await session.close(spare_unsupervised=self._stopping and session.single_use)
        except Exception:
            logger.exception("Closing a session failed")
        finally:
            if timer := self._timers.pop(session, None):
                timer.cancel()
            self._single_use.pop(session, None)
            del self._closing[session]

    def _expire_when_idle(self, session: Session) -> None:
        ttl = self._settings.session_ttl_sec
        if not ttl or session.closing:
            return
        busy = session.lock.locked() or session.foreground
        jobs = self.jobs.of_session(session.id)
        session.last_used = time.monotonic() if busy else max([session.last_used, *(job.idle_since for job in jobs)])
        if (left := session.last_used + ttl - time.monotonic()) > 0:
            self._timers[session] = asyncio.get_running_loop().call_later(left, self._expire_when_idle, session)
            return
        self._expired[session.id] = session.owner
        if len(self._expired) > _EXPIRED_REMEMBERED:
            del self._expired[next(iter(self._expired))]
        self._start_closing(session)
