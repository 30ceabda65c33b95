"""The masks that stand for secrets: `[quay-redacted:KIND:TAG]`."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from shellquay.contracts.redaction import MASK_PREFIX, Secret

KEY_FILE = "mask-key-v1"
_KEY_BYTES = 32
_TAG_BYTES = 3
# Under this name, the key is masked when a search of the home folder prints it.
_NAME = "SECRET_KEY="


def random_key() -> bytes:
    return os.urandom(_KEY_BYTES)


def stored_key(home: Path) -> bytes:
    """The key that all servers with this home folder share. Where it can't be stored, tags last for one server."""
    file, key = home / KEY_FILE, random_key()
    with suppress(OSError, ValueError):
        if not file.exists():
            # Linking fails if another server was first, and never shows a half-written file.
            with tempfile.NamedTemporaryFile(dir=home, buffering=0) as new, suppress(FileExistsError):
                new.write(f"{_NAME}{key.hex()}\n".encode())
                os.link(new.name, file)
        if len(stored := bytes.fromhex(file.read_text().removeprefix(_NAME))) == _KEY_BYTES:
            return stored
    return key


class Masks:
    """Equal values get equal tags. Without the key, a tag can't be used to test a guess."""

    def __init__(self, load_key: Callable[[], bytes]) -> None:
        self._load_key = load_key

    @cached_property
    def _key(self) -> bytes:
        return self._load_key()

    def of(self, value: bytes, kind: str) -> bytes:
        tag = hashlib.blake2s(value, key=self._key, digest_size=_TAG_BYTES).hexdigest()
        return f"{MASK_PREFIX}{kind}:{tag}]".encode()

    def apply(
        self,
        data: bytes,
        secrets: Iterable[Secret],
        start: int = 0,
        end: int | None = None,
        value_of: Callable[[bytes], bytes] = bytes,
    ) -> bytes:
        """`data[start:end]`, with a mask for each of the ordered secrets that reaches into it."""
        parts, end = [], len(data) if end is None else end
        for secret in secrets:
            if secret.start >= end:
                break
            if secret.end > start:
                mask = self.of(value_of(data[secret.start : secret.end]), secret.kind)
                parts += [data[start : max(start, secret.start)], mask]
                start = secret.end
        parts.append(data[start:end])
        return b"".join(parts)
