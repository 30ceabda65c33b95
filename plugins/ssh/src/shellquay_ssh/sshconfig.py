"""Looks a host up in ~/.ssh/config.

asyncssh evaluates the file, but it is given a filtered temporary copy. That keeps out the options that we ignore,
and corrects the places where asyncssh would read the original differently from what we document.
"""

import glob
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from asyncssh import SSHClientConnectionOptions

from shellquay import QuayError

# Every other option is ignored, above all those that forward, run or send something, or turn a check off.
_OPTIONS = (
    *("Tag", "Hostname", "Port", "User", "AddressFamily", "BindAddress"),
    *("IdentityFile", "IdentitiesOnly", "IdentityAgent", "CertificateFile"),
    *("HostKeyAlias", "HostKeyAlgorithms", "UserKnownHostsFile", "GlobalKnownHostsFile"),
    *("Ciphers", "KexAlgorithms", "MACs", "PubkeyAcceptedAlgorithms", "CASignatureAlgorithms"),
)
_KEPT_KEYWORDS = {"host", "match", "refuseconnection", *map(str.lower, _OPTIONS)}
# The copy stores ProxyJump and ProxyCommand under this one keyword. As in OpenSSH, the first of the two then wins,
# and a command stays one line for a shell, where asyncssh would split a ProxyCommand into words.
_PROXY = "RemoteCommand"
_LINE = re.compile(r"\s*(\w*)\s*=?\s*(.*)")
_MATCH_CRITERION = re.compile(r"""(!?)(?:(final)|all|canonical|\w+[\s=]+(?:"[^"]*"|'[^']*'|\S)+)""", re.IGNORECASE)


@dataclass(frozen=True)
class SshConfig:
    """The options that apply to one host."""

    connection_options: SSHClientConnectionOptions
    """The base for `asyncssh.connect`, which must also be given `command=None` because of `_PROXY`."""

    def get(self, option: str, default: object = None) -> object:
        return self.connection_options.config.get(option, default)

    def text(self, option: str) -> str | None:
        value = self.get(option)
        return None if value is None else str(value)

    def paths_in(self, option: str) -> list[Path]:
        values = self.get(option)
        return [Path(each).expanduser() for each in values] if isinstance(values, list) else []

    def proxy(self) -> tuple[str | None, str | None]:
        """Return ProxyJump and ProxyCommand. At most one of them is set."""
        keyword, _, value = (self.text(_PROXY) or "").partition(" ")
        if value.lower() in ("", "none"):
            return None, None
        return (value, None) if keyword == "proxyjump" else (None, value)


def look_up(name: str, user: str | None = None, port: int | None = None, hostname: str | None = None) -> SshConfig:
    """Return the options for `name`. The arguments override the file. `Match exec` can block, so use a thread."""
    return _read(name, user, port, hostname, expand_tokens=True)


def is_alias(name: str) -> bool:
    """Return whether the file has options for `name` beyond those that it has for every host."""
    # Tokens such as %h stay as they are, or `IdentityFile ~/.ssh/%h` would make every name an alias.
    named, other = (_read(each, None, None, None, expand_tokens=False) for each in (name, "no-such-host"))
    return any(named.get(option) != other.get(option) for option in (*_OPTIONS, _PROXY))


def _read(name: str, user: str | None, port: int | None, hostname: str | None, expand_tokens: bool) -> SshConfig:
    file = Path.home() / ".ssh/config"
    originals: dict[Path, Path] = {}
    try:
        if not file.is_file():
            return _evaluate([], hostname or name, user, port)
        with TemporaryDirectory(prefix="shellquay-ssh-") as folder:
            override = Path(folder, "hostname")
            override.write_text(f"Hostname {hostname.replace('%', '%%')}" if hostname else "")
            files = [override]
            for final in (False, True):
                copier = _Copier(Path(folder), final, expand_tokens)
                files.append(copier.copy(file))
                originals |= {copy: original for original, copy in copier.copies.items()}
                if not copier.has_match_final:
                    break
            return _evaluate(files, name, user, port)
    except (OSError, ValueError, RecursionError) as error:
        cause = "its Include lines form a loop" if isinstance(error, RecursionError) else str(error)
        for copy, original in originals.items():
            cause = cause.replace(str(copy), str(original))
        raise QuayError("config_invalid", f"Can't use {file} for {name}: {cause}") from error


def _evaluate(files: Sequence[Path], name: str, user: str | None, port: int | None) -> SshConfig:
    # Keys are loaded and checked elsewhere, so asyncssh is told to read none.
    options = SSHClientConnectionOptions(
        config=files,
        host=name,
        username=user or (),
        port=port or (),
        known_hosts=([], [], []),
        server_host_key_algs="default",
        client_keys=None,
        agent_identities=None,
        x509_trusted_certs=None,
    )
    return SshConfig(options)


class _Copier:
    """Writes filtered copies of a config file and of those that it includes. Line numbers stay the same."""

    def __init__(self, folder: Path, final: bool, expand_tokens: bool) -> None:
        """`final` makes the copies for OpenSSH's second pass, in which `Match final` is true."""
        self._folder = folder
        self._final = final
        self._expand_tokens = expand_tokens
        self.copies: dict[Path, Path] = {}
        self.has_match_final = False

    def copy(self, original: Path) -> Path:
        if original not in self.copies:
            try:
                # With a byte-order mark left in, a first `Host` line would be skipped and apply to every host.
                lines = original.read_text("utf-8-sig", "surrogateescape").split("\n")
            except OSError:
                return original  # asyncssh reports this, but only if the file applies to the host.
            copy = self.copies[original] = self._folder / f"{len(self.copies)}-{self._final}.conf"
            copy.write_text("\n".join(map(self._filter, lines)), "utf-8", "surrogateescape")
        return self.copies[original]

    def _filter(self, line: str) -> str:
        _, keyword, value, _ = _LINE.split(line, maxsplit=1)
        keyword = keyword.lower()
        if keyword == "include":
            copies = [f'"{glob.escape(self.copy(each).as_posix())}"' for each in _included_files(value)]
            return f"Include {' '.join(copies)}" if copies else ""
        if keyword == "match":
            return f"Match {_MATCH_CRITERION.sub(self._resolve_final, value)}"
        if keyword == "proxyjump":
            return f"{_PROXY} {keyword} {' '.join(_words(value)).replace('%', '%%')}"
        if not self._expand_tokens and keyword != "hostname":
            value = value.replace("%", "%%")
        if keyword == "proxycommand":
            return f"{_PROXY} {keyword} {value}"
        return f"{keyword} {value}" if keyword in _KEPT_KEYWORDS else ""

    def _resolve_final(self, criterion: re.Match[str]) -> str:
        negated, final = criterion.groups()
        if not final:
            return criterion[0]
        self.has_match_final = True
        return "all" if self._final != bool(negated) else "!all"


def _included_files(value: str) -> list[Path]:
    folder = Path.home() / ".ssh"
    patterns = (str(Path(word).expanduser()) for word in _words(value))
    names = (name for each in patterns for name in sorted(glob.glob(each, root_dir=folder, recursive=True)))
    return [folder / name for name in names if (folder / name).is_file()]


def _words(value: str) -> list[str]:
    # A backslash escapes only a space, a quote or another backslash, so that Windows paths need no quoting.
    uncommented = re.sub(r"(^|\s)#.*", "", value)
    return shlex.split(re.sub(r"""(\\[ '"\\])|\\""", lambda found: found[1] or "\\\\", uncommented))
