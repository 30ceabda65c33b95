"""A server's remembered approvals. They are kept only in memory."""

import secrets
import time
from dataclasses import dataclass

from shellquay import (
    Answer,
    ApprovalMemory,
    ApprovalRequest,
    Config,
    Host,
    QuayError,
    RememberedApproval,
    RememberOffer,
    Runtime,
    printable,
    shorten,
)
from shellquay_approve.console import approvals_folder
from shellquay_approve.pending import PendingApprovals
from shellquay_approve.protocol import ApprovalServer
from shellquay_approve.remember.scopes import Permission, Scope, scope_of

LIFETIME_SEC = 3600
MAX_REMEMBERED = 256


@dataclass(frozen=True)
class _Entry:
    listed: RememberedApproval
    host: Host
    settings: dict[str, object] | None
    permissions: frozenset[Permission]


class RememberedApprovals(ApprovalMemory):
    def __init__(self, config: Config, runtime: Runtime) -> None:
        self._runtime = runtime
        self._entries: dict[str, _Entry] = {}
        # An endpoint of its own, because a form can remember while the console backend is not in use.
        self._server = ApprovalServer(approvals_folder(config.home), PendingApprovals(0), self)

    async def offer(self, request: ApprovalRequest) -> RememberOffer | None:
        host = request.action.host
        if not (host.settings.remember and request.call.client.can_repeat):
            return None
        settings = self._settings_of(host)
        scope = await scope_of(request, self._runtime.pipeline.grade)
        return _Offer(self, request, scope, settings) if scope else None

    async def release(self, principal_id: str | None) -> None:
        for entry in list(self._entries.values()):
            if principal_id in (None, entry.listed.principal):
                self.revoke(entry.listed.id)
        if principal_id is None:
            self._server.close()

    def listing(self) -> list[RememberedApproval]:
        return [entry.listed for entry in self.valid_entries()]

    def revoke(self, approval_id: str) -> bool:
        return self._entries.pop(approval_id, None) is not None

    async def add(self, entry: _Entry) -> None:
        await self._server.open()  # Nothing is remembered that a console couldn't list and revoke.
        if len(self.valid_entries()) >= MAX_REMEMBERED:
            self.revoke(next(iter(self._entries)))
        self._entries[entry.listed.id] = entry

    def valid_entries(self) -> list[_Entry]:
        for entry in list(self._entries.values()):
            unchanged = entry.settings is not None and entry.settings == self._settings_of(entry.host)
            if not unchanged or time.time() >= entry.listed.expires_at:
                self.revoke(entry.listed.id)
        return list(self._entries.values())

    def _settings_of(self, host: Host) -> dict[str, object] | None:
        """The host's settings as they are now. None if it is gone, or they can't be read."""
        hosts = self._runtime.hosts
        try:
            now = hosts.registered().get(host.name) if host.registered else hosts.current(host)
        except QuayError:
            return None
        return {key: value for section in now.settings.sections() for key, value in section} if now else None


class _Offer(RememberOffer):
    def __init__(
        self, memory: RememberedApprovals, request: ApprovalRequest, scope: Scope, settings: dict[str, object] | None
    ) -> None:
        self.covers = scope.description
        self.key = ascii(sorted(scope.permissions))
        self._memory = memory
        self._permissions = scope.permissions
        self._settings = settings
        self._host = request.action.host
        self._principal = request.call.principal.id
        self._action = shorten(printable(request.action.text[:1000]), 200)

    def recall(self) -> Answer | None:
        missing, used = set(self._permissions), []
        for entry in reversed(self._memory.valid_entries()):
            same_host = (entry.host.name, entry.host.address) == (self._host.name, self._host.address)
            if same_host and entry.listed.principal == self._principal and missing & entry.permissions:
                missing -= entry.permissions
                used.append(entry.listed)
        if missing:
            return None
        by = "; ".join(f"remembered approval {each.id} from {each.by}" for each in used)
        return Answer(True, by, f"Not asked again: {by}.")

    async def accept(self, by: str) -> Answer:
        expires_at = time.time() + LIFETIME_SEC
        listed = RememberedApproval(secrets.token_hex(4), self.covers, self._action, self._principal, by, expires_at)
        await self._memory.add(_Entry(listed, self._host, self._settings, self._permissions))
        return Answer(True, f"{by}, remembered as {listed.id}")
