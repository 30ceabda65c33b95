"""Learning, for a tool that reads a file, the secrets that its equivalent command would."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from shellquay.contracts.actions import Action, FileReadAction
from shellquay.output.masking import Masker
from shellquay.sessions.sources.job import JobSources


@asynccontextmanager
async def learning_for_read(action: Action, masker: Masker) -> AsyncIterator[None]:
    """The files are read while the block runs, and their secrets are known when it ends. Other actions need none."""
    command = action.equivalent if isinstance(action, FileReadAction) else None
    cwd = action.cwd or "."
    if not (command and (sources := JobSources.of(replace(command, cwd=cwd), masker, []))):
        yield
        return
    reading = asyncio.create_task(sources.refresh(cwd, sudo=False))
    try:
        yield
        await reading
    finally:
        reading.cancel()
