"""Recognising the kernel's refusals in a command's output. The kernel doesn't report them in any other way."""

import re

from shellquay import Result, Script
from shellquay_confine import data

_REFUSED = re.compile(
    r"permission denied(?! \(\w+[,)]|, please try again)|EACCES|AccessDenied(?:Exception)?: /|PermissionError"
    r"|operation not permitted|EPERM|cross-device link|(?:attempt to write a readonly|unable to open) database"
    r"|(?<!trustdb )not writ(?:e)?able|no.new.priv|setuid|effective uid is not 0|must be suid|snap-confine"
    r"|Keine Berechtigung|Permission non accordée|Permiso denegado|Permissão negada|Permesso negato|Отказано в доступе"
    r"|权限不够|許可がありません",
    re.IGNORECASE,
)
_WAY_OUT = "repeat it with `unconfined: true`, which asks the user. Check first what it has already done."


def hint_for(result: Result, script: Script) -> str | None:
    failed = bool(result.get("exit_code"))
    if any(_REFUSED.search(result.get(name, "")) for name in ("stderr", "stdout") if failed or name == "stderr"):
        return (
            "This command was confined: it can write only to its workspace, temporary folders and caches, and can't "
            f"use setuid programs. If that is what stopped it, {_WAY_OUT}"
        )
    if viewers := [command.program for command in script.commands if data.is_listed(command, "process_viewers")]:
        return f"Beside other programs, {viewers[0]} is confined and can't see most processes. Run it by itself."
    return None
