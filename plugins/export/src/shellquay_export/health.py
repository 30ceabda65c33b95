"""`shellquay doctor` checks for the export. They report what is stored, and send nothing."""

from collections.abc import Iterator

from shellquay import Application, Health
from shellquay_export.destination import Destination
from shellquay_export.settings import is_loopback
from shellquay_export.sink import destinations

SUBJECT = "audit export"
LARGE_BACKLOG_BYTES = 2**20


def check(runtime: Application) -> list[Health]:
    found = [each for destination in destinations(runtime) for each in (_progress(destination), *_risks(destination))]
    return found or [Health(SUBJECT, "ok", "off; neither export_syslog nor export_otlp is set")]


def _progress(destination: Destination) -> Health:
    address, status = destination.address, destination.status()
    try:
        backlog = destination.backlog_bytes()
    except OSError as error:
        advice = "Upgrade shellquay, or delete that file to send the whole log again."
        return Health(SUBJECT, "failed", f"{address}: its position can't be read: {error}.", advice)
    message = f"{address}: " + (f"a backlog of {backlog / 1000:,.1f} kB." if backlog else "no backlog.")
    if status.last_error:
        message += f" Last error, at {status.last_error_time}: {status.last_error}."
    if status.failing:
        advice = (
            "Fix the receiver or the export_ settings, then run `shellquay export`. The records are kept until then."
        )
        return Health(SUBJECT, "warning", message, advice)
    if backlog > LARGE_BACKLOG_BYTES:
        return Health(SUBJECT, "warning", message, "Run `shellquay export`; on a timer, if no server runs here.")
    return Health(SUBJECT, "ok", message + (" It has worked since." if status.last_error else ""))


def _risks(destination: Destination) -> Iterator[Health]:
    address, url = destination.address, destination.url
    if rejected := destination.status().rejected:
        advice = f"The collector's own log says why. To clear this warning, delete {destination.status_file}."
        yield Health(SUBJECT, "warning", f"{address} has rejected {rejected:,} of the records.", advice)
    if url.scheme == "udp":
        yield Health(SUBJECT, "warning", f"{address}: UDP can lose records unnoticed.", "Use tls:// or tcp://.")
    if url.scheme in ("udp", "tcp", "http") and not is_loopback(url.hostname):
        yield Health(
            SUBJECT, "warning", f"{address}: records cross the network unencrypted.", "Use tls:// or https://."
        )
