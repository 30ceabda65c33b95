"""Which host keys are trusted, and our own known_hosts file."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from asyncssh import SSHKey, SSHKnownHosts

from shellquay import Config, QuayError
from shellquay_ssh.settings import SshSettings, setting_path
from shellquay_ssh.sshconfig import SshConfig


@dataclass(frozen=True)
class Trust:
    """What one server's key is held against."""

    entry: str
    """The server's name in a known_hosts file."""
    own_file: Path
    known: bool
    """Whether anything is on record, so that any other key is a changed one and not a new one."""
    pinned: str | None = None
    keys: Sequence[SSHKey] = ()
    authorities: Sequence[SSHKey] = ()
    revoked: Sequence[SSHKey] = ()
    expected: str | None = None
    """A caller's fingerprint. It must match too, and makes nothing trusted."""

    def accepts(self, key: SSHKey) -> bool:
        return self.fits(key) and (self.pinned is not None or key in self.keys)

    def fits(self, key: SSHKey) -> bool:
        return all(each in (None, key.get_fingerprint()) for each in (self.pinned, self.expected))

    def fingerprints(self) -> list[str]:
        return [self.pinned] if self.pinned else sorted({key.get_fingerprint() for key in self.keys})

    def remember(self, key: SSHKey) -> None:
        line = f"{self.entry} {public_text(key)}\n".encode()
        try:
            self.own_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Appending keeps what another server adds at the same moment.
            with open(self.own_file, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.seek(max(file.tell() - 1, 0))
                file.write(line if file.read() in (b"", b"\n") else b"\n" + line)
        except OSError as error:
            raise QuayError("config_invalid", f"Can't record the host key: {error}") from error
        if key not in _parse((_read(self.own_file),)).match(self.entry, "", None)[0]:
            raise QuayError("config_invalid", f"{self.own_file} doesn't keep the host key of {self.entry}.")


def public_text(key: SSHKey) -> str:
    """The type and the key, without a comment."""
    return " ".join(key.export_public_key().decode().split()[:2])


def trust_for(
    config: Config, options: SshConfig, hostname: str, port: int, pinned: str | None, expected: str | None
) -> Trust:
    alias = options.text("HostKeyAlias")
    name = (alias or hostname).lower()
    entry = name if alias or port == 22 else f"[{name}]:{port}"
    theirs = [
        *(Path.home() / ".ssh" / each for each in ("known_hosts", "known_hosts2")),
        Path("/etc/ssh/ssh_known_hosts"),
        *options.paths_in("UserKnownHostsFile"),
        *options.paths_in("GlobalKnownHostsFile"),
    ]
    chosen = setting_path(config, config.settings.section(SshSettings).known_hosts)
    is_theirs = any(chosen.resolve() == each.resolve() for each in theirs)
    own = config.home / "known_hosts" if is_theirs else chosen
    records = _parse(tuple(_read(file) for file in (*theirs, own)))
    keys, authorities, revoked = records.match(entry, "", None)[:3]
    known = bool(keys or authorities)
    # As in OpenSSH, an entry without the port can vouch for a key, but can't make one a changed key.
    bare = records.match(name, "", None)
    if not known:
        keys, authorities = bare[:2]
    revoked = [*revoked, *bare[2]]
    if pinned:
        return Trust(entry, own, True, pinned, revoked=revoked, expected=expected)
    return Trust(entry, own, known, None, keys, authorities, revoked, expected)


def _read(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise QuayError("config_invalid", f"Can't check host keys: {error}") from error


@lru_cache(maxsize=2)
def _parse(texts: tuple[str, ...]) -> SSHKnownHosts:
    records = SSHKnownHosts()
    for line in "\n".join(texts).splitlines():
        with suppress(ValueError):  # OpenSSH skips a broken line too.
            records.load(line)
    return records
