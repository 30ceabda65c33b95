"""Which host keys are trusted, and our own known_hosts file."""

import ipaddress
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

from asyncssh import SSHKey, SSHKnownHosts, import_certificate, import_known_hosts

from shellquay import Config, QuayError
from shellquay_ssh.settings import SshSettings, setting_path
from shellquay_ssh.sshconfig import SshConfig, split_paths


@dataclass(frozen=True)
class HostKeyPolicy:
    """The records that one server's host key is checked against."""

    entry: str
    """The server's name in a known_hosts file."""
    own_file: Path
    known: bool
    """Whether any key is on record. If so, a different key counts as changed rather than new."""
    pinned: str | None = None
    keys: Sequence[SSHKey] = ()
    authorities: Sequence[SSHKey] = ()
    revoked: Sequence[SSHKey] = ()
    expected: str | None = None
    """A fingerprint given by a caller. The key must match it too, but matching doesn't make a key trusted."""
    strict: bool = False
    """Whether a new key is refused rather than offered for approval."""
    address_records: SSHKnownHosts | None = None
    """With CheckHostIP, the records in which the server's IP address must not have another key."""

    def conflicts_at(self, address: str, port: int, key: SSHKey) -> bool:
        # As in OpenSSH, loopback is exempt: its ports are often forwarded to other machines.
        if self.address_records is None or ipaddress.ip_address(address).is_loopback:
            return False
        keys, _, revoked = self.address_records.match(entry_for(address, port), "", None)[:3]
        return key in revoked or (key not in keys and any(each.algorithm == key.algorithm for each in keys))

    def accepts(self, key: SSHKey) -> bool:
        return self.matches_fingerprints(key) and (self.pinned is not None or key in self.keys)

    def matches_fingerprints(self, key: SSHKey) -> bool:
        return all(each in (None, key.get_fingerprint()) for each in (self.pinned, self.expected))

    def fingerprints(self) -> list[str]:
        return [self.pinned] if self.pinned else sorted({key.get_fingerprint() for key in self.keys})

    def remember(self, key: SSHKey) -> None:
        line = f"{self.entry} {public_text(key)}\n".encode()
        try:
            self.own_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Append, so that a line that another shellquay process adds at the same moment is kept.
            with open(self.own_file, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.seek(max(file.tell() - 1, 0))
                file.write(line if file.read() in (b"", b"\n") else b"\n" + line)
        except OSError as error:
            raise QuayError("config_invalid", f"Can't record the host key: {error}") from error
        if key not in _parse((_read(self.own_file),)).match(self.entry, "", None)[0]:
            raise QuayError("config_invalid", f"{self.own_file} did not store the host key of {self.entry}.")


def public_text(key: SSHKey) -> str:
    """Return the key in OpenSSH's format, without its comment."""
    return " ".join(key.export_public_key().decode().split()[:2])


def entry_for(name: str, port: int) -> str:
    return name if port == 22 else f"[{name}]:{port}"


def default_files() -> list[Path]:
    return [*_default_files("UserKnownHostsFile"), *_default_files("GlobalKnownHostsFile")]


def records_with_key(file: Path, key: SSHKey) -> SSHKnownHosts | None:
    encoded = public_text(key).split()[1]
    lines = tuple(line for line in _read(file).split("\n") if encoded in line)
    return _parse.__wrapped__(lines) if lines else None


def policy_for(
    config: Config, options: SshConfig, pinned: str | None = None, expected: str | None = None, direct: bool = False
) -> HostKeyPolicy:
    alias, strict = options.text("HostKeyAlias"), options.enabled("StrictHostKeyChecking")
    name = (alias or options.hostname).lower()
    entry = name if alias else entry_for(name, options.port)
    files = [file for option in ("UserKnownHostsFile", "GlobalKnownHostsFile") for file in _files(options, option)]
    replaced = [file for file in default_files() if file not in files]
    chosen = setting_path(config, config.settings.section(SshSettings).known_hosts)
    belongs_to_openssh = any(chosen.resolve() == each.resolve() for each in (*files, *replaced))
    own = config.home / "known_hosts" if belongs_to_openssh else chosen
    theirs, ours, unused = (_parse(tuple(map(_read, each))) for each in (files, [own], replaced))
    exact = [each.match(entry, "", None) for each in (theirs, ours, unused)]
    without_port = exact if entry == name else [each.match(name, "", None) for each in (theirs, ours, unused)]
    revoked = [key for found in (*exact, *without_port) for key in found[2]]
    if pinned:
        return HostKeyPolicy(entry, own, True, pinned, revoked=revoked, expected=expected)
    # Our own file can't vouch for a key that ssh would refuse.
    count = 1 if strict or exact[0][0] else 2
    known = any(found[0] or found[1] for found in exact[:count])
    # As in OpenSSH, an entry without the port can make a key trusted, but can't mark it as changed.
    trusted = (exact if known else without_port)[:count]
    keys, authorities = [key for each in trusted for key in each[0]], [key for each in trusted for key in each[1]]
    by_address = theirs if direct and options.enabled("CheckHostIP") else None
    return HostKeyPolicy(entry, own, known, None, keys, authorities, revoked, expected, strict, by_address)


def _files(options: SshConfig, option: str) -> list[Path]:
    files = []
    for path in options.paths_in(option):
        for text in split_paths(path):
            # A relative name may follow, so try each place where this one could end.
            names = map(os.path.expanduser, accumulate(text.split(" "), lambda a, b: f"{a} {b}"))
            files += [Path(name) for name in names if name != os.devnull and not os.path.isdir(name)]
    # Having no file turns the check off, unless it is meant to refuse every key.
    refuses_all = options.all(option) and options.enabled("StrictHostKeyChecking")
    return files if files or refuses_all else _default_files(option)


def _default_files(option: str) -> list[Path]:
    first = Path.home() / ".ssh/known_hosts" if option == "UserKnownHostsFile" else Path("/etc/ssh/ssh_known_hosts")
    return [first, Path(f"{first}2")]


def _read(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise QuayError("config_invalid", f"Can't check host keys: {error}") from error


@lru_cache(maxsize=6)
def _parse(texts: tuple[str, ...]) -> SSHKnownHosts:
    lines = [_normalize(line) for text in texts for line in text.split("\n")]
    try:
        return import_known_hosts("\n".join(lines))
    except ValueError:  # Skip broken lines, as OpenSSH does.
        return import_known_hosts("\n".join(filter(_is_valid, lines)))


def _normalize(line: str) -> str:
    """Rewrite a line so that asyncssh reads it as OpenSSH does."""
    words = line.split()
    marker = [words.pop(0)] if words and words[0].startswith("@") else []
    if len(words) < 3 or words[0].startswith("#"):
        return ""
    # asyncssh skips a line whose comment is not ASCII.
    names, *key = words[:3]
    if marker == ["@revoked"] and "-cert-" in key[0]:  # That revokes the key in the certificate.
        with suppress(ValueError):
            key = [public_text(import_certificate(" ".join(key)).key)]
    return " ".join([*marker, names, *key])


def _is_valid(line: str) -> bool:
    try:
        import_known_hosts(line)
    except ValueError:
        return False
    return True
