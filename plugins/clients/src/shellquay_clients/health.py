"""Whether each registration can still start the server. Entries are read and never run."""

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from shellquay import Health, QuayError
from shellquay_clients.catalogue import CLIENTS, McpClient
from shellquay_clients.entries import is_ours
from shellquay_clients.launcher import is_temporary


async def check_registrations() -> list[Health]:
    # In the home folder, a project's file is the user's file. Each finding is given once.
    found = {(each.subject, each.message): each for client in CLIENTS.values() for each in _check(client)}
    unused = Health("clients", "ok", "registered with no client; `shellquay install` does that")
    return list(found.values()) or [unused]


def _check(client: McpClient) -> Iterator[Health]:
    subject = f"client {client.name}"
    for scope in reversed(list(client.files)):
        try:
            file = client.read(scope)
        except QuayError as error:
            yield Health(subject, "warning", error.message, "Correct the file, so that the client can read it.")
            continue
        for name, entry in file.servers.items():
            if not is_ours(entry):
                continue
            command = entry["command"]
            starts = f"{name} in {file.path} starts {command}"
            mend = f"Run: shellquay install {client.name} --scope {scope} --name {shlex.quote(name)} --force"
            if not os.path.isabs(command):
                yield Health(subject, "warning", f"{starts}, which the client's PATH may not lead to", mend)
            elif not shutil.which(command):
                yield Health(subject, "failed", f"{starts}, which is gone or can't be run", mend)
            elif is_temporary(Path(command).parent.parent):
                yield Health(subject, "warning", f"{starts}, in a cache that may be emptied", mend)
            else:
                yield Health(subject, "ok", starts)
