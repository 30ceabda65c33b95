"""Runs many small scripts in one shell, because the engine is slow to start a program."""

import asyncio
import errno
import os
import re

from shellquay_docker.execution import Container, Execution


class Shell:
    def __init__(self, container: Container) -> None:
        self._container = container
        self._execution: Execution | None = None
        self._lock = asyncio.Lock()
        self._marker = os.urandom(12).hex().encode()

    async def run(self, script: str) -> bytes:
        """Return the script's output. The script stops at its first failure, which raises `OSError`."""
        async with self._lock:
            try:
                output, status = await self._exchange(script.encode(errors="surrogateescape"))
            except BaseException:
                self.close()  # Otherwise its late output would be taken for the next script's.
                raise
        if status != b"0":
            raise script_error(output)
        return output

    def close(self) -> None:
        if self._execution:
            self._execution.close()
            self._execution = None

    async def _exchange(self, script: bytes) -> tuple[bytes, bytes]:
        execution = self._execution = self._execution or await self._container.start(["sh"])
        marker = self._marker
        await execution.write(b"(set -e\n%s\n) </dev/null 2>&1; echo %s$?%s\n" % (script, marker, marker))
        received = bytearray()
        while not received.endswith(marker + b"\n"):
            if (message := await execution.read()) is None:
                await execution.exit_code()
                raise script_error(received or b"The container's shell ended")
            received += message.data
        output, status, _ = bytes(received).split(marker)
        return output, status


def script_error(output: bytes | bytearray) -> OSError:
    lines = output.decode(errors="replace").strip().splitlines() or ["A program in the container failed"]
    return OSError(errno.EIO, re.sub(r"^(sh: )+(line )?(\d+: )?", "", lines[0]))
