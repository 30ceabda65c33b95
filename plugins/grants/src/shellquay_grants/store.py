"""Stores each grant in its own file, which is never modified. Deleting the file revokes the grant."""

import hashlib
import json
import os
import secrets
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from shellquay import QuayError, write_atomically
from shellquay.gateway import Grant


@dataclass(frozen=True, kw_only=True)
class StoredGrant(Grant):
    version: Literal[1]
    token_sha256: str


class GrantStore:
    def __init__(self, home: Path) -> None:
        self.folder = home / "grants"
        self._cache: dict[str, StoredGrant | None] = {}

    def add(self, grant: Grant) -> str:
        """Store a grant and return its token. Only the token's hash is stored, so it can't be retrieved later."""
        token = f"sqg_{secrets.token_urlsafe(32)}"
        record = {"version": 1, **asdict(grant), "hosts": sorted(grant.hosts), "token_sha256": _hash(token)}
        try:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            write_atomically(self._file(grant.id), json.dumps(record).encode())
        except OSError as error:
            raise QuayError("config_invalid", f"Can't store the grant: {error}.") from error
        return token

    def ids(self) -> list[str]:
        try:
            names = os.listdir(self.folder)
        except FileNotFoundError:
            return []
        return sorted(name.removesuffix(".json") for name in names if name.endswith(".json"))

    def all(self) -> list[StoredGrant]:
        """Return all readable grants, including expired ones."""
        self._cache = {each: self._cache.get(each) or self._load(each) for each in self.ids()}
        return [grant for grant in self._cache.values() if grant]

    def live(self, offer_id: str) -> list[StoredGrant]:
        now = time.time()
        return [grant for grant in self.all() if grant.offer_id == offer_id and now < grant.expires_at]

    def is_live(self, grant: Grant) -> bool:
        return time.time() < grant.expires_at and self._file(grant.id).exists()

    def by_token(self, offer_id: str, token: str) -> Grant | None:
        # This comparison needn't take constant time: it could leak only part of a hash, which doesn't reveal a token.
        digest = _hash(token)
        return next((grant for grant in self.live(offer_id) if grant.token_sha256 == digest), None)

    def remove(self, grant_id: str) -> None:
        try:
            self._file(grant_id).unlink(missing_ok=True)
        except OSError as error:
            raise QuayError("config_invalid", f"Can't revoke {grant_id}: {error}.") from error

    def _file(self, grant_id: str) -> Path:
        return self.folder / f"{grant_id}.json"

    def _load(self, grant_id: str) -> StoredGrant | None:
        with suppress(OSError, ValidationError):
            grant = _reader().validate_json(self._file(grant_id).read_bytes())
            if grant.id == grant_id:
                return grant
        return None


@cache
def _reader() -> TypeAdapter[StoredGrant]:
    return TypeAdapter(StoredGrant)


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
