"""One shell in a container for many small scripts, because the engine is slow to start each program."""

import asyncio
import errno
import os
import re

from shellquay_docker.execution import Container, Execution


class Shell:
    def __init__(self, container: Container) -> None:
        self._container = container
        self._execution: Execution | None = None
        self._turn = asyncio.Lock()
        self._marker = os.urandom(12).hex().encode()

    async def run(self, script: str) -> bytes:
        """The script's output. It stops at its first failure, which raises `OSError` with that output."""
        async with self._turn:
            try:
                output, status = await self._exchange(script.encode(errors="surrogateescape"))
            except BaseException:
                self.close()  # Its late answer must not pass for the next script's.
                raise
        if status != b"0":
            raise failure(output)
        return output

    def close(self) -> None:
        if self._execution:
            self._execution.close()
            self._execution = None

    async def _exchange(self, script: bytes) -> tuple[bytes, bytes]:
        execution = self._execution = self._execution or await self._container.start(["sh"])
        marker = self._marker
        await execution.write(b"(set -e\n%s\n) </dev/null 2>&1; echo %s$?%s\n" % (script, marker, marker))
        seen = bytearray()
        while not seen.endswith(marker + b"\n"):
            if (message := await execution.read()) is None:
                await execution.exit_code()
                raise failure(seen or b"The container's shell ended")
            seen += message.data
        output, status, _ = bytes(seen).split(marker)
        return output, status


def failure(said: bytes | bytearray) -> OSError:
    lines = said.decode(errors="replace").strip().splitlines() or ["A program in the container failed"]
    return OSError(errno.EIO, re.sub(r"^(sh: )+(line )?(\d+: )?", "", lines[0]))
