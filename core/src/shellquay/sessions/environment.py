"""The variables that commands start with: those of the user's login shell, and the `env` setting."""

import asyncio
import os
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress

from shellquay.contracts.confinement import Confinement
from shellquay.contracts.hosts import Host, LoginEnvironment
from shellquay.errors import QuayError
from shellquay.output.masking import Masker
from shellquay.programs import run_script
from shellquay.sessions.framing import Report, ReportReader, new_nonce
from shellquay.sessions.marker import COMMAND_MARKER
from shellquay.sessions.quoting import quote
from shellquay.sessions.state import entries_in, values_of
from shellquay.sessions.supervisor import SCRATCH_FOLDERS, UNATTENDED
from shellquay.transports import STDOUT

LOGIN_WITHIN_SEC = 8.0
_SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
# These describe the login shell or its terminal, not the user's setup.
_OF_THE_SHELL = re.compile(
    r"OLDPWD|PS\d|PROMPT\w*|TMOUT|IFS|ENV|COLUMNS|LINES|GPG_TTY|HOME|USER|USERNAME|LOGNAME|E?GID|SHELLQUAY_\w+|__sq_\w+"
)
# A desktop or sshd sets these for every program, so their presence is nobody's choice.
_GENERIC = re.compile(r"LANG|LANGUAGE|LC_\w+|SHELL|SSH_AUTH_SOCK|TMPDIR|XDG_\w+|DISPLAY")

# The login shell starts with the system's PATH, which shows what only the server was given. It gets the command on
# stdin too: csh takes -l only by itself, and a start-up file may replace the shell with another. What it leaves in the
# background gets HUP, as when a terminal closes.
_ASK_LOGIN_SHELL = r"""
sh=$(command -v sh) shell=${SHELL-}
[ -n "$shell" ] || while IFS=: read -r name x id x x x path; do
  [ "$id" != "${uid:=$(id -u)}" ] || { shell=$path; break; }
done </etc/passwd
case $shell in ""|*/nologin|*/false) shell=$sh;; esac
printf '\036%s%s %s\n' "$1" $$ "$shell"; export -p; printf '\0'
report="exec $sh -c 'printf \"\\036%s\" $2; export -p; printf \"\\0\"'"
case $shell in *csh) set -- "$3" -l;; *) set -- "$3" -l -i -c "$report";; esac
PATH=$1; shift
printf '%s\n' "$report" | "$shell" "$@" 2>/dev/null
kill -HUP 0
"""
_WRITE_PRIVATE_FILE = f"""\
umask 77; set -C
for folder in {SCRATCH_FOLDERS}; do [ -w "$folder" ] && break; done
while IFS= read -r line && [ "$line" != "$1" ]; do printf '%s\\n' "$line"; done >"$folder/$1" && printf %s "$folder/$1"
"""


def start_loading(host: Host) -> asyncio.Task[None] | None:
    """Begin to read the login environment, unless that is done, under way or switched off."""
    cache = host.cache
    if cache.login or not host.settings.login_environment or not host.transport.has_posix_shell(host):
        return None
    if cache.loading is None or cache.loading.done():
        cache.loading = asyncio.create_task(_load(host))
    return cache.loading


async def load(host: Host) -> None:
    if loading := start_loading(host):
        await asyncio.shield(loading)


def take_hint(host: Host) -> str | None:
    """What went wrong with the login environment. Only the first caller is told."""
    login = host.login
    if not (login and login.problem) or host.cache.hinted:
        return None
    host.cache.hinted = True
    return f"Commands lack the login environment (PATH and other variables), because {login.problem}."


def exporting(host: Host, confinement: Confinement | None) -> Iterator[bytes]:
    """Texts that give a new shell its variables. They travel on stdin, since arguments show in the process list."""
    yield _export(host, {**(host.login.variables if host.login else {}), **UNATTENDED})
    # One by one, so that a name which the shell keeps read-only spoils no other.
    yield from (_export(host, {name: value}) for name, value in host.settings.env.items())
    if confinement:
        yield os.fsencode(confinement.setup)


async def launcher(host: Host, masker: Masker, setup: bytes = b"") -> list[str]:
    """Words to put before a program that starts outside a session, so that it gets the same variables once.

    `setup` is `sh` text to run after they are set. Like them, it stays out of the process list.
    """
    variables = {**(host.login.variables if host.login else {}), **host.settings.env}
    present = values_of(entries_in((await run_script(host, "export -p")).stdout), host.settings.encoding)
    masker.learn(present | variables)
    if not (variables or setup):
        return []
    name = f".shellquay-{secrets.token_hex(12)}"
    text = b"%b\n%b\n%b\n" % (_export(host, variables) if variables else b"", setup, name.encode())
    path = (await run_script(host, _WRITE_PRIVATE_FILE, [name], stdin=text)).stdout
    if not path:
        raise QuayError("unsupported_shell", f"Host {host.name} has no temporary folder to pass variables through.")
    return ["sh", "-c", 'text=$(cat "$0"; rm -f "$0"); eval "unset text; $text"; exec "$@"', host.decode(path)]


def merge(given: Mapping[str, str], login: Mapping[str, str], *, keep_given: bool) -> dict[str, str]:
    """The login shell's variables that commands are to get, on top of those that the host gives them anyway.

    With `keep_given`, a variable that the server was started with, such as `KUBECONFIG` in an MCP client's settings,
    keeps its value unless the login shell only adds to it.
    """
    merged = {
        name: value
        for name, value in login.items()
        if not _OF_THE_SHELL.fullmatch(name)
        and value != given.get(name)
        and (not keep_given or name not in given or _GENERIC.fullmatch(name) or f":{given[name]}:" in f":{value}:")
    }
    given_path, login_path = given.get("PATH", "").split(":"), login.get("PATH", "").split(":")
    own = [folder for folder in given_path if folder not in (*login_path, *_SYSTEM_PATH)]
    return merged | {"PATH": ":".join(dict.fromkeys(filter(None, [*own, *login_path, *given_path])))}


def _export(host: Host, variables: Mapping[str, str]) -> bytes:
    encoding = host.settings.encoding
    pairs = (
        name.encode() + b"=" + quote(value.encode(encoding, "surrogateescape")) for name, value in variables.items()
    )
    return b"export " + b" ".join(pairs)


class _Reports:
    """Keeps the two reports, and drops all that start-up files print."""

    def __init__(self) -> None:
        self.nonces = (new_nonce(), new_nonce())
        self.bodies: list[bytes] = []
        self.error: QuayError | None = None
        self.complete = asyncio.Event()
        self._reader = ReportReader()
        self._reader.expected.update(self.nonces)

    def received(self, stream: int, data: bytes) -> None:
        if stream == STDOUT:
            self.bodies += [item.body for item in self._reader.feed(data) if isinstance(item, Report)]
        if len(self.bodies) == 2:
            self.complete.set()

    def ended(self, exit_code: int | None, error: QuayError | None = None) -> None:
        self.error = error
        self.complete.set()


async def _load(host: Host) -> None:
    """If the host can't be reached, nothing is kept: the call reports that itself, and the next one tries again."""
    reports = _Reports()
    words = [*map(os.fsdecode, reports.nonces), ":".join(_SYSTEM_PATH)]
    argv = ["sh", "-c", f"export {COMMAND_MARKER}=login; {_ASK_LOGIN_SHELL}", "sh", *words]
    with suppress(QuayError):
        channel = await host.transport.open(host, argv, reports)
        try:
            await asyncio.wait_for(reports.complete.wait(), LOGIN_WITHIN_SEC)
            problem = "ended without reporting its variables"
        except TimeoutError:
            problem = f"did not finish its start-up files in {LOGIN_WITHIN_SEC:g} s"
        finally:
            channel.close()
            if len(reports.bodies) == 1 and not reports.complete.is_set():
                await asyncio.shield(_end_login_shell(host, reports.bodies[0].split()[0].decode()))
        if reports.bodies and not reports.error:
            host.cache.login = _environment_from(host, reports.bodies, problem)


async def _end_login_shell(host: Host, leader: str) -> None:
    """An interactive shell may have put itself into a process group of its own."""
    script = 'pkill -KILL -s "$1"; pkill -KILL -P "$1"; kill -KILL "-$1"'
    with suppress(QuayError):
        await run_script(host, script, [leader], timeout_sec=2)


def _environment_from(host: Host, bodies: list[bytes], problem: str) -> LoginEnvironment:
    heading, _, given = bodies[0].partition(b"\n")
    shell = heading.partition(b" ")[2].decode(errors="replace")
    if len(bodies) < 2:
        return LoginEnvironment(shell, {}, f"the login shell {shell} {problem}")
    before, after = (values_of(entries_in(each), host.settings.encoding) for each in (given, bodies[1]))
    return LoginEnvironment(shell, merge(before, after, keep_given=host.transport.is_local))
