"""Reports a transfer's progress to the client, and aborts a transfer that has stalled."""

import asyncio
import errno
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from shellquay import Client

STALL_SEC = 60.0
REPORT_EVERY_SEC = 0.5


class Progress:
    def __init__(self) -> None:
        self.bytes = 0
        self.total: int | None = None
        self.steps = 0
        """Counts work that transfers no bytes, such as creating folders, so that it isn't mistaken for a stall."""

    def __str__(self) -> str:
        return f"{self.bytes:,}{f' of {self.total:,}' if self.total else ''} bytes"

    @asynccontextmanager
    async def monitor(self, client: Client | None = None) -> AsyncIterator[None]:
        """Raise `OSError` if the block makes no progress for `STALL_SEC`.

        Send progress reports to `client`, if given.
        """
        loop = asyncio.get_running_loop()

        async def watch() -> None:
            previous = (self.bytes, self.steps)
            while True:
                if client:
                    await client.progress(f"Transferred {self}")
                await asyncio.sleep(REPORT_EVERY_SEC)
                if previous != (self.bytes, self.steps) and not deadline.expired():
                    previous = (self.bytes, self.steps)
                    deadline.reschedule(loop.time() + STALL_SEC)

        watcher = asyncio.create_task(watch())
        try:
            async with asyncio.timeout(STALL_SEC) as deadline:
                yield
        except TimeoutError:
            if not deadline.expired():
                raise
            raise OSError(errno.EIO, f"No progress for {STALL_SEC:g} s") from None
        finally:
            watcher.cancel()
