"""One command on a host that has no POSIX shell. There is no framing, so the channel's end is the command's."""

from shellquay.errors import QuayError
from shellquay.output.masking import Masker
from shellquay.sessions.framing import new_nonce
from shellquay.sessions.jobs import Job, broken_off
from shellquay.sessions.outlet import Outlet


async def execute_natively(job: Job, timeout_sec: float | None, masker: Masker) -> None:
    host = job.action.host
    outlet = Outlet(masker)
    outlet.direct(job.captures)
    ended = outlet.expect(new_nonce())
    try:
        channel = outlet.channel = await host.transport.open_native(host, job.action.text, outlet)
    except QuayError as error:
        raise broken_off(error) if error.code == "connection_failed" else error from None
    try:
        async with job.limited_to(timeout_sec):
            await ended
            job.exit_code = outlet.exit_code
    finally:
        channel.close()
    if job.stopping:
        job.hints.append("The channel was closed, but on this host the command's processes may still be running.")
    elif outlet.error:
        raise broken_off(outlet.error)
