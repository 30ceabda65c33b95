"""The `doctor` check that each client's entry can still start the server. It never runs an entry's command."""

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from shellquay import Health, QuayError
from shellquay_clients.catalogue import CLIENTS, McpClient
from shellquay_clients.entries import is_shellquay_entry
from shellquay_clients.launcher import is_temporary


async def check_registrations() -> list[Health]:
    # When run from the home folder, the project and user scopes are the same file, so remove duplicates.
    found = {(each.subject, each.message): each for client in CLIENTS.values() for each in _check(client)}
    not_registered = Health("clients", "ok", "not registered with any client; use `shellquay install`")
    return list(found.values()) or [not_registered]


def _check(client: McpClient) -> Iterator[Health]:
    subject = f"client {client.name}"
    for scope in reversed(list(client.files)):
        try:
            file = client.read(scope)
        except QuayError as error:
            yield Health(subject, "warning", error.message, "Correct the file, so that the client can read it.")
            continue
        for name, entry in file.servers.items():
            if not is_shellquay_entry(entry):
                continue
            command = entry["command"]
            starts = f"{name} in {file.path} starts {command}"
            fix = f"Run: shellquay install {client.name} --scope {scope} --name {shlex.quote(name)} --force"
            if not os.path.isabs(command):
                yield Health(subject, "warning", f"{starts}, which may not be on the client's PATH", fix)
            elif not shutil.which(command):
                yield Health(subject, "failed", f"{starts}, which is missing or not executable", fix)
            elif is_temporary(Path(command).parent.parent):
                yield Health(subject, "warning", f"{starts}, which is in a cache that may be deleted", fix)
            else:
                yield Health(subject, "ok", starts)
