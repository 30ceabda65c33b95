"""A shared terminal's browser password. Its hash is stored in a file, so that `rotate-password` can replace it."""

import hashlib
import hmac
import json
import secrets
import time
from contextlib import suppress
from pathlib import Path

from shellquay import write_atomically

FREE_ATTEMPTS = 5
MAX_DELAY_SEC = 60
# Omits characters that look alike. A password of twenty of these has 99 bits of entropy.
_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"


def folder(home: Path) -> Path:
    return home / "terminals"


class Password:
    def __init__(self, home: Path, terminal_id: str) -> None:
        self._file = folder(home) / f"{terminal_id}.json"

    def renew(self) -> str:
        password = "-".join("".join(secrets.choice(_ALPHABET) for _ in range(5)) for _ in range(4))
        self._file.parent.mkdir(mode=0o700, exist_ok=True)
        write_atomically(self._file, json.dumps({"version": 1, "password_sha256": _hash(password)}).encode())
        return password

    def current(self) -> str:
        """Return the stored hash. If the file is missing or damaged, return an empty string, which matches nothing."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            return str(json.loads(self._file.read_bytes())["password_sha256"])
        return ""

    def matches(self, attempt: str) -> bool:
        return hmac.compare_digest(_hash(attempt.strip()).encode(), self.current().encode())

    def remove(self) -> None:
        self._file.unlink(missing_ok=True)


class LoginThrottle:
    """Delays sign-ins after wrong passwords. All clients share one count, as a proxy hides their addresses."""

    def __init__(self) -> None:
        self._failures = 0
        self._blocked_until = 0.0

    def delay(self) -> float:
        return max(0.0, self._blocked_until - time.monotonic())

    def failed(self) -> None:
        self._failures += 1
        if self._failures >= FREE_ATTEMPTS:
            doublings = min(self._failures - FREE_ATTEMPTS, 10)
            self._blocked_until = time.monotonic() + min(5 * 2**doublings, MAX_DELAY_SEC)


def _hash(password: str) -> str:
    return hashlib.sha256(password.encode()).hexdigest()
