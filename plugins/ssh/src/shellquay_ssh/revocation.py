"""Reads RevokedHostKeys files: lists of public keys, or OpenSSH's binary key revocation lists (PROTOCOL.krl)."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import asyncssh

from shellquay_ssh.sshconfig import SshConfig, split_paths

_KRL_MAGIC = b"SSHKRL\n\0"
_CERTIFICATES, _KEYS, _SHA1, _SIGNATURE, _SHA256, _EXTENSION = 1, 2, 3, 4, 5, 255
_SERIALS, _SERIAL_RANGE, _SERIAL_BITMAP, _KEY_IDS, _CERTIFICATE_EXTENSION = 0x20, 0x21, 0x22, 0x23, 0x39
_ANY_AUTHORITY = b""


class _Reader:
    """Reads the SSH wire format."""

    def __init__(self, data: bytes) -> None:
        self._data, self._offset = data, 0

    def __bool__(self) -> bool:
        return self._offset < len(self._data)

    def take(self, size: int) -> bytes:
        start, self._offset = self._offset, self._offset + size
        if self._offset > len(self._data):
            raise ValueError("it is cut short")
        return self._data[start : self._offset]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size))

    def string(self) -> bytes:
        return self.take(self.number(4))

    def strings(self) -> Iterator[bytes]:
        while self:
            yield self.string()

    def sections(self) -> Iterator[tuple[int, "_Reader"]]:
        while self:
            yield self.number(1), _Reader(self.string())


@dataclass
class _Certificates:
    """The revoked certificates of one authority."""

    key_ids: set[bytes] = field(default_factory=set)
    serials: set[int] = field(default_factory=set)
    ranges: list[tuple[int, int]] = field(default_factory=list)
    bitmaps: list[tuple[int, int]] = field(default_factory=list)

    def include(self, serial: int, key_id: bytes) -> bool:
        return (
            key_id in self.key_ids
            or serial in self.serials
            or any(first <= serial <= last for first, last in self.ranges)
            or any(serial >= first and bits >> (serial - first) & 1 for first, bits in self.bitmaps)
        )


@dataclass
class RevocationList:
    keys: set[bytes] = field(default_factory=set)
    """Keys in wire format, and their SHA-1 or SHA-256 digests."""
    certificates: defaultdict[bytes, _Certificates] = field(default_factory=lambda: defaultdict(_Certificates))

    def revokes(self, blob: bytes) -> bool:
        """`blob` is a key or a certificate in wire format."""
        if not (parts := _split_certificate(blob)):
            return not self.keys.isdisjoint([blob, hashlib.sha1(blob).digest(), hashlib.sha256(blob).digest()])
        key, authority, serial, key_id = parts
        lists = (self.certificates[each] for each in self.certificates.keys() & {authority, _ANY_AUTHORITY})
        return self.revokes(key) or self.revokes(authority) or any(each.include(serial, key_id) for each in lists)


def revocation_lists(options: SshConfig) -> list[RevocationList]:
    """As in OpenSSH, a file that can't be read refuses every key."""
    lists = []
    for path in (Path(name) for names in options.paths_in("RevokedHostKeys") for name in split_paths(names)):
        try:
            lists.append(_parse(path.read_bytes()))
        except (OSError, ValueError) as error:
            raise options.invalid(f"RevokedHostKeys {path} can't be read, so no key is trusted: {error}") from error
    return lists


@lru_cache(maxsize=4)
def _parse(data: bytes) -> RevocationList:
    if data.startswith(_KRL_MAGIC):
        return _parse_krl(_Reader(data.removeprefix(_KRL_MAGIC)))
    revoked = RevocationList()
    for number, words in enumerate(map(bytes.split, data.splitlines()), 1):
        if words and not words[0].startswith(b"#"):
            try:
                blob = base64.b64decode(words[1], validate=True)
                if _Reader(blob).string() != words[0]:
                    raise ValueError
                parts = _split_certificate(blob)
            except (IndexError, ValueError):
                raise ValueError(f"line {number} is not a public key") from None
            revoked.keys.add(parts[0] if parts else blob)
    return revoked


def _parse_krl(krl: _Reader) -> RevocationList:
    if krl.number(4) != 1:
        raise ValueError("its format version is unknown")
    krl.take(24)  # Its own version, its date and flags.
    krl.string(), krl.string()  # A reserved field and a comment.
    revoked = RevocationList()
    for kind, section in krl.sections():
        if kind in (_KEYS, _SHA1, _SHA256):
            revoked.keys.update(section.strings())
        elif kind == _CERTIFICATES:
            authority, _ = section.string(), section.string()
            _parse_certificates(section, revoked.certificates[authority])
        elif kind == _SIGNATURE:
            krl.string()  # OpenSSH doesn't require a trusted signature either.
        else:
            _skip_extension(section, kind == _EXTENSION)
    return revoked


def _parse_certificates(sections: _Reader, revoked: _Certificates) -> None:
    for kind, section in sections.sections():
        if kind == _SERIALS:
            while section:
                revoked.serials.add(section.number(8))
        elif kind == _SERIAL_RANGE:
            revoked.ranges.append((section.number(8), section.number(8)))
        elif kind == _SERIAL_BITMAP:
            revoked.bitmaps.append((section.number(8), int.from_bytes(section.string())))
        elif kind == _KEY_IDS:
            revoked.key_ids.update(section.strings())
        else:
            _skip_extension(section, kind == _CERTIFICATE_EXTENSION)


def _skip_extension(section: _Reader, is_extension: bool) -> None:
    if is_extension:
        section.string()  # Its name, which is followed by whether it is critical.
    if not is_extension or section.number(1):
        raise ValueError("it has a section of an unknown kind")


def _split_certificate(blob: bytes) -> tuple[bytes, bytes, int, bytes] | None:
    """Return a certificate's key, authority, serial number and key ID, or None for a plain key."""
    reader = _Reader(blob)
    algorithm = reader.string()
    if b"-cert-" not in algorithm:
        return None
    certificate = asyncssh.import_certificate(algorithm + b" " + base64.b64encode(blob))
    key = certificate.key.public_data
    reader.string()  # A nonce. The key follows, without the name of its algorithm.
    reader.take(len(key) - 4 - len(_Reader(key).string()))
    serial, _, key_id = reader.number(8), reader.number(4), reader.string()
    reader.string(), reader.take(16)  # The principals, and the time of validity.
    *_, authority, _ = reader.strings()
    return key, authority, serial, key_id
