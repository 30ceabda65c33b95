"""The receiving end of the two pipes that a shell's commands print into."""

import asyncio
from collections.abc import Callable, Sequence

from shellquay.errors import QuayError
from shellquay.output.capture import Capture
from shellquay.sessions.framing import Report, ReportReader
from shellquay.transports import STDERR, STDOUT, Channel

Bodies = tuple[bytes, bytes]
"""What a report holds on stdout and on stderr."""


class OutputPipes:
    """Receives a channel's output. It goes to the running command's captures, and otherwise to `late_output`."""

    channel: Channel

    def __init__(self, new_capture: Callable[[], Capture]) -> None:
        self._new_capture = new_capture
        self.late_output = self._new_late_output()
        """What processes print after their command has ended."""
        self.exit_code: int | None = None
        self.error: QuayError | None = None
        self.closed = False
        self.on_end: list[Callable[[], None]] = []
        self.leader = 0
        """The process session of the forwarders on the host."""
        self.unclaimed: dict[bytes, Bodies] = {}
        """Reports that came after the wait for them was cancelled."""
        self._pauses = 0
        self._side_reports: dict[bytes, Callable[[bytes], None]] = {}
        self._readers = (ReportReader(), ReportReader())
        self._targets: list[Capture | None] = [None, None]
        self._until: bytes | None = None
        self._halves: dict[bytes, bytes] = {}
        self._awaited: dict[bytes, asyncio.Future[Bodies | None]] = {}

    def expect(self, nonce: bytes) -> asyncio.Future[Bodies | None]:
        """A report, once it has come on both streams; None if the channel ends first."""
        report: asyncio.Future[Bodies | None] = asyncio.get_running_loop().create_future()
        if self.closed:
            report.set_result(None)
        else:
            self._awaited[nonce] = report
            for reader in self._readers:
                reader.expected.add(nonce)
        return report

    def expect_on_stdout(self, receivers: dict[bytes, Callable[[bytes], None]]) -> None:
        """Reports, by nonce, that may come during a command and don't end it. They replace the earlier ones."""
        expected = self._readers[STDOUT].expected
        expected.difference_update(self._side_reports)
        expected.update(receivers)
        self._side_reports = receivers

    def direct(self, captures: Sequence[Capture], until: bytes | None = None) -> None:
        """Send each stream to a capture until the report with the nonce `until` arrives; by default, any report."""
        self._targets, self._until = [*captures], until
        for capture in captures:
            capture.pause = self._pause

    def keep_directing(self) -> None:
        """For an interrupted command, whose processes may still print after the shell's end."""
        self._until = b""

    def take_late_output(self) -> tuple[Capture, Capture]:
        taken, self.late_output = self.late_output, self._new_late_output()
        return taken

    def received(self, stream: int, data: bytes) -> None:
        if self.closed:
            return
        for item in self._readers[stream].feed(data):
            if isinstance(item, Report) and item.nonce in self._side_reports:
                self._side_reports[item.nonce](item.body)
            elif isinstance(item, Report):
                if self._until in (None, item.nonce):
                    self._targets[stream] = None
                self._arrived(stream, item)
            else:
                (self._targets[stream] or self.late_output[stream]).feed(item)

    def ended(self, exit_code: int | None, error: QuayError | None = None) -> None:
        if self.closed:
            return
        self.closed, self.exit_code, self.error = True, exit_code, error
        for stream in (STDOUT, STDERR):
            (self._targets[stream] or self.late_output[stream]).feed(self._readers[stream].flush())
        for report in self._awaited.values():
            if not report.done():
                report.set_result(None)
        self._awaited.clear()
        for callback in self.on_end:
            callback()

    def _new_late_output(self) -> tuple[Capture, Capture]:
        captures = self._new_capture(), self._new_capture()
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

    def _arrived(self, stream: int, report: Report) -> None:
        other = self._halves.pop(report.nonce, None)
        if other is None:
            self._halves[report.nonce] = report.body
            return
        bodies = (report.body, other) if stream == STDOUT else (other, report.body)
        if (awaited := self._awaited.pop(report.nonce)).done():
            self.unclaimed[report.nonce] = bodies
        else:
            awaited.set_result(bodies)
