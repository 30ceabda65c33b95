"""A server's remembered approvals. They are kept only in memory."""

import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from shellquay import (
    Answer,
    ApprovalMemory,
    ApprovalRequest,
    Call,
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


@dataclass(frozen=True, eq=False)
class _Policy:
    """What was in force for a host at one time."""

    version: object
    """`config.settings`, which is replaced after any edit to either file, even one that has been undone."""
    settings: dict[str, object]

    def is_still(self, now: "_Policy | None") -> bool:
        return now is not None and now.version is self.version and now.settings == self.settings


@dataclass(frozen=True)
class _Entry:
    listed: RememberedApproval
    host: Host
    policy: _Policy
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
        policy = self._policy_of(host)
        scope = await scope_of(request, self._runtime)
        return _Offer(self, request, scope, policy) if scope and policy else None

    async def release(self, principal_id: str | None) -> None:
        for entry in list(self._entries.values()):
            if principal_id in (None, entry.listed.principal):
                del self._entries[entry.listed.id]
        if principal_id is None:
            self._server.close()

    def listing(self) -> list[RememberedApproval]:
        return [entry.listed for entry in self.valid_entries()]

    async def revoke(self, approval_id: str, by: str) -> bool:
        if entry := self._entries.pop(approval_id, None):
            with suppress(QuayError):  # A failing log must not keep an approval alive.
                await self._record(Call("approve"), entry, "revoke", by)
        return entry is not None

    async def add(self, call: Call, entry: _Entry) -> None:
        await self._server.open()  # Nothing is remembered that a console couldn't list and revoke.
        await self._record(replace(call, tool="approve"), entry, "remember", entry.listed.by)
        if len(self.valid_entries()) >= MAX_REMEMBERED:
            del self._entries[next(iter(self._entries))]
        self._entries[entry.listed.id] = entry

    def valid_entries(self) -> list[_Entry]:
        for entry in list(self._entries.values()):
            if not entry.policy.is_still(self._policy_of(entry.host)) or time.time() >= entry.listed.expires_at:
                del self._entries[entry.listed.id]
        return list(self._entries.values())

    async def _record(self, call: Call, entry: _Entry, verb: str, by: str) -> None:
        text = f"{verb} approval {entry.listed.id}, which covers {entry.listed.covers}"
        await self._runtime.audit.record_change(call, entry.host, text, "changes what runs without asking", by=by)

    def _policy_of(self, host: Host) -> _Policy | None:
        """None if the host is gone, or its settings can't be read."""
        hosts = self._runtime.hosts
        try:
            now = hosts.registered().get(host.name) if host.registered else hosts.current(host)
        except QuayError:
            return None
        if now is None:
            return None
        settings = {key: value for section in now.settings.sections() for key, value in section}
        return _Policy(self._runtime.config.settings, settings)


class _Offer(RememberOffer):
    def __init__(self, memory: RememberedApprovals, request: ApprovalRequest, scope: Scope, policy: _Policy) -> None:
        self.covers = scope.description
        self.key = ascii(sorted(scope.permissions))
        self._memory = memory
        self._permissions = scope.permissions
        self._policy = policy
        self._call = request.call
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
        await self._memory.add(self._call, _Entry(listed, self._host, self._policy, self._permissions))
        return Answer(True, f"{by}, remembered as {listed.id}")
