"""`shellquay export`, for machines where no server runs."""

import asyncio
import json
import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from shellquay import Application, QuayError, Subcommand, printable

if TYPE_CHECKING:
    from shellquay_export.destination import Destination

LOCK_WAIT_SEC = 60


def _configure(parser: ArgumentParser, runtime: Application) -> None:
    parser.add_argument("--follow", action="store_true", help="keep sending new records, and retry after failures")
    parser.add_argument("--json", action="store_true", help="print JSON")


async def _run(runtime: Application, arguments: Namespace) -> int:
    from shellquay_export.sink import destinations

    if not (found := destinations(runtime)):
        message = f"There is nowhere to send the log. Set export_syslog or export_otlp in {runtime.config.file}."
        raise QuayError("config_invalid", message)
    if arguments.follow:
        runtime.audit.start()
        await asyncio.Event().wait()
    results = await asyncio.gather(*map(_catch_up, found))
    if arguments.json:
        print(json.dumps({"destinations": results}))
    for result in results:
        if not arguments.json:
            print(printable(f"{result['address']}: sent {result['sent']:,} record{'' if result['sent'] == 1 else 's'}"))
        if result["error"]:
            print(f"shellquay: {printable(result['error'])}", file=sys.stderr)
    return int(any(result["error"] for result in results))


async def _catch_up(destination: "Destination") -> dict[str, Any]:
    from shellquay_export.destination import ExportFailed
    from shellquay_export.sink import POLL_SEC

    error, waited, rejected = None, 0.0, destination.status().rejected
    try:
        while (progress := await destination.send_next()) is not False:
            waited = 0 if progress else waited + POLL_SEC
            if waited > LOCK_WAIT_SEC:
                raise ExportFailed(f"Another process is still sending to {destination.address}, or is suspended.")
            await asyncio.sleep(0 if progress else POLL_SEC)
        if (rejected := destination.status().rejected - rejected) > 0:
            error = f"{destination.address} rejected {rejected:,} of the records. They are still in the local log."
    except ExportFailed as failure:
        error = str(failure)
    return {"kind": destination.kind, "address": destination.address, "sent": destination.sent, "error": error}


COMMAND = Subcommand("export", "send waiting audit records to syslog or an OTLP collector", _run, _configure)
