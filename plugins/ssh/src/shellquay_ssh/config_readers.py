"""Evaluates ssh_config for one host: with `ssh -G`, or with asyncssh where OpenSSH is not installed."""

import getpass
import glob
import os
import re
import shlex
import socket
import subprocess
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, NamedTuple

from asyncssh import SSHClientConnectionOptions

SYSTEM_FILE = Path("/etc/ssh/ssh_config")
# A `Match exec` command may be waiting for a person to sign in.
TIMEOUT_SEC = 60
_BOM_ADVICE = "Save the file without a byte-order mark"
_UNKNOWN_TO_ASYNCSSH = re.compile(
    r"^[ \t]*(RevokedHostKeys|KnownHostsCommand|BindInterface|ProxyUseFdpass|CheckHostIP|CanonicalizeHostname"
    r"|StrictHostKeyChecking(?=[ \t=\"]+(?:yes|true))|NumberOfPasswordPrompts(?=[ \t=\"]+0))"
    r"[ \t=\"]+(?![ \t=\"]|(?:none|no|false)\"?(?:\s|$))",
    re.IGNORECASE | re.MULTILINE,
)


class Query(NamedTuple):
    """A name to look up. The other fields override the files, as on ssh's command line."""

    name: str
    user: str | None = None
    port: int | None = None
    hostname: str | None = None
    ignore_proxy: bool = False

    def overrides(self) -> list[str]:
        hostname = [f"Hostname {self.hostname.replace('%', '%%')}"] if self.hostname else []
        return [*hostname, *(["ProxyCommand none"] if self.ignore_proxy else [])]


class Answer(NamedTuple):
    values: dict[str, list[str]]
    """By lower-case keyword, as `ssh -G` prints them."""
    files: list[Path]
    """The files that were read."""
    patterns: list[Path]
    """The Include patterns that matched no file."""


def user_file() -> Path:
    return Path.home() / ".ssh/config"


def local_account() -> tuple[str, Path]:
    """Return the user's name and home folder as ssh finds them, which is not from the environment."""
    if sys.platform != "win32":
        import pwd

        try:
            entry = pwd.getpwuid(os.getuid())
            return entry.pw_name, Path(entry.pw_dir)
        except KeyError:
            pass
    return getpass.getuser(), Path.home()


def ask_openssh(ssh: str, query: Query) -> Answer:
    """Raises `OSError` or `ValueError`."""
    argv = [ssh, "-G", "-T", "-v", *(f"-o{line}" for line in query.overrides())]
    argv += [*(["-l", query.user] if query.user else []), *(["-p", str(query.port)] if query.port else [])]
    account_home, both = local_account()[1], None
    with ExitStack() as stack:
        if Path.home() != account_home:
            # ssh would ignore $HOME, and -F alone would skip the system's file.
            lines = [f'Include "{glob.escape(file.as_posix())}"' for file in (user_file(), SYSTEM_FILE)]
            both = stack.enter_context(temporary_config(lines))
            argv += ["-F", str(both)]
        # Not a pipe, which a daemon that `Match exec` starts would keep open.
        stderr = stack.enter_context(TemporaryFile())
        try:
            done = subprocess.run(
                [*argv, "--", query.name],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr,
                timeout=TIMEOUT_SEC,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise ValueError(f"`ssh -G` took more than {TIMEOUT_SEC} s. Check the `Match exec` commands") from None
        stderr.seek(0)
        log = stderr.read()
    # The log has octal escapes for bytes that are not ASCII.
    log = re.sub(rb"\\([0-3][0-7]{2}|\\)", lambda m: m[1] if m[1] == b"\\" else bytes([int(m[1], 8)]), log)
    text = os.fsdecode(log).replace("\r", "")
    values: dict[str, list[str]] = {}
    for line in done.stdout.splitlines():
        keyword, _, value = os.fsdecode(line).partition(" ")
        values.setdefault(keyword.lower(), []).append(value)
    if done.returncode or "hostname" not in values:
        said = [line for line in text.splitlines() if not line.startswith(("debug", "OpenSSH_"))]
        cause = "; ".join(said[:3]).encode(errors="replace").decode() or f"`ssh -G` exited with {done.returncode}"
        raise ValueError(f"{cause}. {_BOM_ADVICE}" if BOM_UTF8 in log else cause)
    for keyword in values.keys() & {"userknownhostsfile", "identityagent", "revokedhostkeys"}:
        # ssh has expanded the tokens that it supports in these, and not with $HOME.
        moved = (value.replace(f"{account_home}/.ssh/", f"{Path.home()}/.ssh/") for value in values[keyword])
        values[keyword] = [value.replace("%", "%%") for value in moved]
    files = map(Path, dict.fromkeys(re.findall(r"^debug1: Reading configuration data (.*)", text, re.MULTILINE)))
    patterns = re.findall(r"^debug1: .*: include (.*) matched no files", text, re.MULTILINE)
    return Answer(values, [file for file in files if file != both], [Path(os.path.expanduser(p)) for p in patterns])


def ask_asyncssh(query: Query) -> Answer:
    """Raises `OSError` or `ValueError`, also for a file that asyncssh would silently misread."""
    files, patterns = _check_files()
    with temporary_config(query.overrides()) as overrides:
        options = asyncssh_options(
            [overrides, *files[:1]], host=query.name, username=query.user or (), port=query.port or ()
        )
        if options.config.has_match_final():
            options.update(last_config=options.config, host=options.host, reload=True, final=True)
    values = {"hostname": [options.host], "user": [query.user or local_account()[0]], "port": [str(options.port)]}
    found = {keyword.lower(): value for keyword, value in options.config.get_options(False).items()}
    for later in [keyword for keyword in found if keyword in ("proxyjump", "proxycommand")][1:]:
        del found[later]
    for keyword in found.keys() - {"hostname"}:
        values[keyword] = _as_openssh_prints(keyword, found[keyword])
    return Answer(values, files, patterns)


def asyncssh_options(files: list[Path], **arguments: Any) -> SSHClientConnectionOptions:
    # Keys are loaded and checked elsewhere, so asyncssh is told to read none.
    return SSHClientConnectionOptions(
        config=files,
        known_hosts=([], [], []),
        server_host_key_algs="default",
        client_keys=None,
        client_host_keysign=False,
        agent_identities=None,
        x509_trusted_certs=None,
        **arguments,
    )


@contextmanager
def temporary_config(lines: list[str]) -> Iterator[Path]:
    with TemporaryDirectory(prefix="shellquay-ssh-") as folder:
        file = Path(folder, "config")
        file.write_bytes(os.fsencode("\n".join(lines) + "\n"))
        yield file


def _as_openssh_prints(keyword: str, value: Any) -> list[str]:
    if keyword == "addressfamily":
        return [{socket.AF_INET: "inet", socket.AF_INET6: "inet6"}.get(value, "any")]
    if keyword == "rekeylimit":
        return [" ".join(str(each or 0) for each in value)]
    if isinstance(value, bool):
        return ["yes" if value else "no"]
    if value in (None, []):
        return ["none"]
    if keyword == "proxycommand":
        value = shlex.join(value)
    texts = value if isinstance(value, list) else [str(value)]
    has_no_tokens_left = keyword.startswith(("proxycommand", "identity", "certificatefile", "userknownhostsfile"))
    return [text.replace("%", "%%") for text in texts] if has_no_tokens_left else texts


def _check_files() -> tuple[list[Path], list[Path]]:
    """Return the user's file and those that it includes, and the Include patterns."""
    files, patterns = [user_file()] if user_file().is_file() else [], []
    for file in files:
        text = file.read_text("utf-8", "replace")
        if text.startswith("\ufeff"):
            raise ValueError(f"{file} can't be read. {_BOM_ADVICE}")
        if found := _UNKNOWN_TO_ASYNCSSH.search(text):
            raise ValueError(f"{file} has {found[1]}, which needs OpenSSH's `ssh` on this server's PATH")
        for line in re.findall(r"(?im)^[ \t]*include[ \t=]+(.*)", text):
            for word in shlex.split(line.replace("\\", "/") if os.name == "nt" else line, comments=True):
                patterns.append(user_file().parent / os.path.expanduser(word))
                matches = map(Path, glob.glob(str(patterns[-1]), recursive=True))
                files += [each for each in map(Path.resolve, matches) if each.is_file() and each not in files]
    return files, patterns
