"""A pair of pipes that a shell's commands print into."""

import asyncio
from collections.abc import Callable, Sequence

from shellquay.errors import QuayError
from shellquay.output.capture import Capture
from shellquay.output.masking import Masker
from shellquay.sessions.framing import Report, ReportReader
from shellquay.transports import STDERR, STDOUT, Channel


class Outlet:
    """The receiving end of a channel. Output goes to the running command, and otherwise to `leftover`."""

    channel: Channel

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self.leftover = self._new_leftover()
        """What processes print after their command has ended."""
        self.exit_code: int | None = None
        self.error: QuayError | None = None
        self.closed = False
        self.keep_directed = False
        """Set for an interrupted command, whose processes may print their last words after the shell's end."""
        self.unclaimed: dict[bytes, bytes] = {}
        """The bodies of reports that came after the wait for them was given up."""
        self._pauses = 0
        self._readers = (ReportReader(), ReportReader())
        self._targets: list[Capture | None] = [None, None]
        self._bodies: dict[bytes, bytes] = {}
        self._awaited: dict[bytes, asyncio.Future[bytes | None]] = {}

    def expect(self, nonce: bytes) -> asyncio.Future[bytes | None]:
        """The body of a report, once it has come on both streams; None if the channel ends first."""
        report: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()
        if self.closed:
            report.set_result(None)
        else:
            self._awaited[nonce] = report
            for reader in self._readers:
                reader.expected.add(nonce)
        return report

    def direct(self, captures: Sequence[Capture]) -> None:
        """Send each stream to a capture, until the next report on it."""
        self._targets = [*captures]
        for capture in captures:
            capture.pause = self._pause

    def take_leftover(self) -> tuple[Capture, Capture]:
        taken, self.leftover = self.leftover, self._new_leftover()
        return taken

    def received(self, stream: int, data: bytes) -> None:
        if self.closed:
            return
        for item in self._readers[stream].feed(data):
            if isinstance(item, Report):
                if not self.keep_directed:
                    self._targets[stream] = None
                self._arrived(item)
            else:
                (self._targets[stream] or self.leftover[stream]).feed(item)

    def ended(self, exit_code: int | None, error: QuayError | None = None) -> None:
        if self.closed:
            return
        self.closed, self.exit_code, self.error = True, exit_code, error
        for stream in (STDOUT, STDERR):
            (self._targets[stream] or self.leftover[stream]).feed(self._readers[stream].flush())
        for report in self._awaited.values():
            if not report.done():
                report.set_result(None)
        self._awaited.clear()

    def _new_leftover(self) -> tuple[Capture, Capture]:
        captures = Capture(self._masker), Capture(self._masker)
        for capture in captures:
            capture.pause = self._pause
        return captures

    def _pause(self) -> Callable[[], None]:
        def change(step: int) -> None:
            self._pauses += step
            if not self.closed:
                self.channel.pause_output(self._pauses > 0)

        change(1)
        return lambda: change(-1)

    def _arrived(self, report: Report) -> None:
        """Only stdout's copy has a body."""
        other = self._bodies.pop(report.nonce, None)
        if other is None:
            self._bodies[report.nonce] = report.body
        elif (awaited := self._awaited.pop(report.nonce)).done():
            self.unclaimed[report.nonce] = report.body or other
        else:
            awaited.set_result(report.body or other)
