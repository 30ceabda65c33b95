"""One command on a host that has no POSIX shell. There is no framing, so the channel's end is the command's."""

from shellquay.errors import QuayError
from shellquay.output.capture import Capture
from shellquay.output.masking import Masker
from shellquay.sessions.framing import new_nonce
from shellquay.sessions.jobs import Job, may_have_run
from shellquay.sessions.pipes import OutputPipes
from shellquay.sessions.sources.job import JobSources


async def execute_natively(job: Job, timeout_sec: float | None, masker: Masker) -> None:
    host = job.action.host
    pipes = OutputPipes(lambda: Capture(masker))
    if sources := JobSources.of(job.action, masker, job.hints):
        job.captures = sources.filtering(job.captures)
    pipes.direct(job.captures)
    ended = pipes.expect(new_nonce())
    try:
        channel = pipes.channel = await host.transport.open_native(host, job.action.text, pipes)
    except QuayError as error:
        raise may_have_run(error) if error.code == "connection_failed" else error from None
    try:
        async with job.limited_to(timeout_sec):
            await ended
            job.exit_code = pipes.exit_code
    finally:
        channel.close()
    if job.stopping:
        job.hints.append("The channel was closed, but on this host the command's processes may still be running.")
    elif pipes.error:
        raise may_have_run(pipes.error)
