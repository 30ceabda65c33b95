"""The folder and variables that a terminal's program starts with."""

import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

from shellquay import Host, QuayError, SessionInfo, run_script, shorten
from shellquay_terminal import startup_hooks

_ANY_SHELL = 'command -v bash >/dev/null && exec bash -c "$0"; exec sh -c "$0"'
# A session has no terminal and no prompt, so its values for these don't fit. A virtualenv exports PS1.
_OF_THE_TERMINAL = re.compile(r"TERM|COLUMNS|LINES|PS\d|PROMPT|OLDPWD")
_FIND_FOLDER = """\
case $1 in "~"|"~/"*) set -- "$HOME${1#?}";; /*) ;; *) set -- "$2/$1";; esac
cd "$1" && printf %s "$PWD"
"""


@dataclass(frozen=True)
class Environment:
    host: Host
    folder: str | None = None
    variables: Mapping[str, str | None] = field(default_factory=dict, repr=False)
    """Changes to the host's usual variables. None removes one."""

    @classmethod
    async def find(cls, host: Host, cwd: str | None, session: SessionInfo | None) -> "Environment":
        """A relative `cwd` starts from the session's folder, if there is a session."""
        if session is None:
            return cls(host, await _absolute_folder(host, cwd, ".") if cwd else None)
        variables = {name: value for name, value in session.exports().items() if not _OF_THE_TERMINAL.fullmatch(name)}
        return cls(host, await _absolute_folder(host, cwd or session.cwd, session.cwd), variables)

    def setup(self) -> bytes:
        """Return `sh` text that enters the folder and sets the variables. It holds secrets."""
        lines = [f"cd {shlex.quote(self.folder)} || exit"] if self.folder else []
        # With `command`, a name that this shell keeps read-only is not fatal.
        lines += [
            f"command unset {name}" if value is None else f"command export {name}={shlex.quote(value)}"
            for name, value in self.variables.items()
        ]
        return "".join(f"{line}\n" for line in lines).encode(self.host.settings.encoding, "surrogateescape")

    def argv(self, command: str) -> list[str]:
        """Return the words that run `command`, once `setup` has run."""
        if self.folder and (words := startup_hooks.shell_argv(command, self.variables)):
            return words
        configured = self.host.settings.shell
        shell = [*shlex.split(configured), "-c"] if configured else ["sh", "-c", _ANY_SHELL]
        return [*shell, _as_argument(self.host, command, "command")]


async def _absolute_folder(host: Host, cwd: str, base: str) -> str:
    if "\0" in cwd:
        raise QuayError("invalid_arguments", "cwd: a path can't hold a NUL character.")
    found = await run_script(host, _FIND_FOLDER, [_as_argument(host, each, "cwd") for each in (cwd, base)])
    if not found.stdout:
        message = f"cwd: {shorten(cwd, 200)} is not a folder that can be entered on {host.name}."
        raise QuayError("invalid_arguments", message)
    return posixpath.normpath(host.decode(found.stdout))


def _as_argument(host: Host, text: str, name: str) -> str:
    return host.encode(text, name).decode(errors="surrogateescape")
