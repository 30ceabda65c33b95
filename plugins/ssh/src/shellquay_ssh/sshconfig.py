"""The ssh_config options of a host. Looking them up runs programs and reads files, so do it in a thread."""

import hashlib
import os
import re
import shutil
import socket
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from shellquay import QuayError, shorten
from shellquay_ssh.addresses import check_hostname
from shellquay_ssh.config_readers import Answer, Query, ask_asyncssh, ask_openssh, local_account, user_file

# `Match exec`, `Match localnetwork` and DNS can change an answer without any edit.
ANSWER_CACHE_SEC = 30
# A name is an alias if one of these is particular to it.
_ALIAS_OPTIONS = (
    *("Port", "User", "AddressFamily", "BindAddress", "BindInterface", "ProxyJump", "ProxyCommand", "Tag"),
    *("IdentityFile", "IdentitiesOnly", "IdentityAgent", "CertificateFile", "PreferredAuthentications"),
    *("HostKeyAlias", "HostKeyAlgorithms", "UserKnownHostsFile", "GlobalKnownHostsFile", "RevokedHostKeys"),
    *("Ciphers", "KexAlgorithms", "MACs", "PubkeyAcceptedAlgorithms", "CASignatureAlgorithms"),
)
_NO_HOST = "no-such-host"


@dataclass(frozen=True)
class SshConfig:
    """The options that apply to one host."""

    query: Query
    values: Mapping[str, Sequence[str]]
    files: tuple[Path, ...]

    @property
    def hostname(self) -> str:
        return self.values["hostname"][0]

    @property
    def port(self) -> int:
        return int(self.values["port"][0])

    @property
    def user(self) -> str:
        return self.values["user"][0]

    @property
    def named_user(self) -> str | None:
        """The user, unless that is just the default."""
        return self.user if self.query.user or self.user != local_account()[0] else None

    def all(self, option: str) -> Sequence[str]:
        return self.values.get(option.lower(), ())

    def text(self, option: str) -> str | None:
        return next((value for value in self.all(option) if value.lower() != "none"), None)

    def enabled(self, option: str) -> bool:
        return self.text(option) in ("yes", "true")

    def paths_in(self, option: str) -> list[Path]:
        values = (value for value in self.all(option) if value.lower() != "none")
        return [Path(os.path.expanduser(self._expand(option, value, variables=True))) for value in values]

    def proxy(self) -> tuple[str | None, str | None]:
        """Return ProxyJump and ProxyCommand. At most one of them is set."""
        jump, command = self.text("ProxyJump"), self.text("ProxyCommand")
        if (
            command
            and "%r" in re.findall("%.", command)
            and not re.fullmatch(r"[\w.@+:/=,%#-]*", self.query.user or "")
        ):
            raise self.invalid("the user name has characters that the ProxyCommand's shell would interpret")
        return jump and self._expand("ProxyJump", jump), command and self._expand("ProxyCommand", command)

    def invalid(self, cause: str) -> QuayError:
        return _invalid(self.query, cause)

    def _expand(self, option: str, text: str, variables: bool = False) -> str:
        """Replace the tokens that `ssh -G` leaves in. One pass, so that no value is expanded again."""

        def replacement(found: re.Match[str]) -> str:
            value = os.environ.get(found[0][2:-1]) if found[0][0] == "$" else self._tokens().get(found[0][1:])
            if value is None:
                raise self.invalid(f"{found[0]} in {option} has no value")
            return value

        return re.sub(r"%.?|\$\{[^}]*\}" if variables else "%.?", replacement, text)

    def _tokens(self) -> dict[str, str]:
        local, jump = socket.gethostname(), (self.text("ProxyJump") or "").rpartition(",")[2].rpartition("@")[2]
        jump = re.sub(r":\d+$", "", jump).strip("[]")
        connection = os.fsencode(f"{local}{self.hostname}{self.port}{self.user}{jump}")
        return {
            "%": "%",
            "C": hashlib.sha1(connection, usedforsecurity=False).hexdigest(),
            "d": str(Path.home()),
            "h": self.hostname,
            "i": str(os.getuid()) if hasattr(os, "getuid") else "",
            "j": jump,
            "k": self.text("HostKeyAlias") or self.query.name,
            "L": local.partition(".")[0],
            "l": local,
            "n": self.query.name,
            "p": str(self.port),
            "r": self.user,
            "u": local_account()[0],
        }


class _Answers:
    """Remembers answers until one of the files behind them changes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._answers: dict[Query, tuple[float, SshConfig]] = {}
        self._watched: dict[Path, tuple[int, ...]] = {}
        self._version = 0

    def version(self) -> int:
        with self._lock:
            if user_file() not in self._watched or any(_stamp(p) != stamp for p, stamp in self._watched.items()):
                self._answers, self._watched = {}, {user_file(): _stamp(user_file())}
                self._version += 1
            return self._version

    def get(self, query: Query) -> SshConfig:
        version, started = self.version(), time.time_ns()
        if (cached := self._answers.get(query)) and time.monotonic() < cached[0]:
            return cached[1]
        answer = _ask(query)
        found = SshConfig(query, answer.values, tuple(answer.files))
        # A folder changes when a file that an Include would match is added. The home folder changes all the time.
        folders = {path.parent for path in (*answer.files, *answer.patterns)} - {Path.home()}
        stamps = {path: _stamp(path) for path in (*answer.files, *answer.patterns, *folders)}
        edited_meanwhile = any(stamp and started <= stamp[0] <= time.time_ns() for stamp in stamps.values())
        with self._lock:
            self._watched = stamps | self._watched
            if version == self._version and not edited_meanwhile:
                now = time.monotonic()
                self._answers.pop(query, None)
                self._answers[query] = now + ANSWER_CACHE_SEC, found
                while self._answers[oldest := next(iter(self._answers))][0] < now:
                    del self._answers[oldest]
        return found


_answers = _Answers()


def config_version() -> int:
    """Return a number that changes when ssh_config is edited."""
    return _answers.version()


def look_up(
    name: str, user: str | None = None, port: int | None = None, hostname: str | None = None, ignore_proxy: bool = False
) -> SshConfig:
    """Return the options for `name`. The other arguments override the files."""
    if hostname:
        # An override changes which `Match` blocks apply, so leave out those that only repeat what the alias says.
        for given in ((None, None), (user, port)):
            found = _answers.get(Query(name, *given, None, ignore_proxy))
            if (hostname.lower(), user or found.user, port or found.port) == (
                found.hostname.lower(),
                found.user,
                found.port,
            ):
                return found
    return _answers.get(Query(name, user, port, hostname, ignore_proxy))


def is_alias(name: str) -> bool:
    """Return whether there are options for `name` beyond those for every host."""
    named = look_up(name)
    if named.hostname.lower() != name.lower():
        return True
    try:
        other = look_up(_NO_HOST)
    except QuayError:  # The files refuse other names, and not this one.
        return True
    # Otherwise `UserKnownHostsFile ~/.ssh/%h` would make every name an alias.
    return any(
        [value.lower() for value in named.all(option)]
        != [value.replace(_NO_HOST, name).lower() for value in other.all(option)]
        for option in _ALIAS_OPTIONS
    )


def split_paths(joined: Path) -> list[str]:
    """`ssh -G` joins an option's files with spaces, which a name can contain too. Split where a full path starts."""
    return re.split(r" (?=[/~]|[A-Za-z]:[/\\])", str(joined))


def _ask(query: Query) -> Answer:
    try:
        for name in filter(None, (query.name, query.hostname)):
            check_hostname(name)
        ssh = shutil.which("ssh")
        return ask_openssh(ssh, query) if ssh else ask_asyncssh(query)
    except (OSError, ValueError, RecursionError) as error:
        raise _invalid(query, "its Include lines loop" if isinstance(error, RecursionError) else str(error)) from error


def _invalid(query: Query, cause: str) -> QuayError:
    return QuayError("config_invalid", f"Can't use the SSH configuration for {query.name}: {shorten(cause, 600)}")


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino
