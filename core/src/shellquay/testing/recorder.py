"""A receiver for testing a transport's channels directly."""

import asyncio

from shellquay.errors import QuayError
from shellquay.testing.harness import eventually


class Recorder:
    def __init__(self) -> None:
        self.output = bytearray()
        """Both streams, as they came."""
        self.end: asyncio.Future[QuayError | int | None] = asyncio.get_running_loop().create_future()
        """The lost link, or else the exit code."""

    def received(self, stream: int, data: bytes) -> None:
        self.output += data

    def ended(self, exit_code: int | None, error: QuayError | None = None) -> None:
        self.end.set_result(error or exit_code)

    async def shows(self, text: bytes) -> None:
        await eventually(lambda: text in self.output)
