"""Which host keys are trusted, and our own known_hosts file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from asyncssh import SSHKey, SSHKnownHosts, import_known_hosts

from shellquay import Config, QuayError
from shellquay_ssh.settings import SshSettings, setting_path
from shellquay_ssh.sshconfig import SshConfig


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


def policy_for(
    config: Config, options: SshConfig, hostname: str, port: int, pinned: str | None, expected: str | None
) -> HostKeyPolicy:
    alias = options.text("HostKeyAlias")
    name = (alias or hostname).lower()
    entry = name if alias or port == 22 else f"[{name}]:{port}"
    openssh_files = [
        *(Path.home() / ".ssh" / each for each in ("known_hosts", "known_hosts2")),
        Path("/etc/ssh/ssh_known_hosts"),
        *options.paths_in("UserKnownHostsFile"),
        *options.paths_in("GlobalKnownHostsFile"),
    ]
    chosen = setting_path(config, config.settings.section(SshSettings).known_hosts)
    belongs_to_openssh = any(chosen.resolve() == each.resolve() for each in openssh_files)
    own = config.home / "known_hosts" if belongs_to_openssh else chosen
    records = _parse(tuple(_read(file) for file in (*openssh_files, own)))
    keys, authorities, revoked = records.match(entry, "", None)[:3]
    known = bool(keys or authorities)
    # As in OpenSSH, an entry without the port can make a key trusted, but can't mark it as changed.
    without_port = records.match(name, "", None)
    if not known:
        keys, authorities = without_port[:2]
    revoked = [*revoked, *without_port[2]]
    if pinned:
        return HostKeyPolicy(entry, own, True, pinned, revoked=revoked, expected=expected)
    return HostKeyPolicy(entry, own, known, None, keys, authorities, revoked, expected)


def _read(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise QuayError("config_invalid", f"Can't check host keys: {error}") from error


@lru_cache(maxsize=2)
def _parse(texts: tuple[str, ...]) -> SSHKnownHosts:
    text = "\n".join(texts)
    try:
        return import_known_hosts(text)
    except ValueError:  # Skip broken lines, as OpenSSH does.
        return import_known_hosts("\n".join(filter(_is_valid, text.splitlines())))


def _is_valid(line: str) -> bool:
    try:
        import_known_hosts(line)
    except ValueError:
        return False
    return True
