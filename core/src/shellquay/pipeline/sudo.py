"""An action's use of sudo."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shellquay.audit import AuditRecord
from shellquay.contracts.approval import ApprovalRequest
from shellquay.contracts.hosts import Host
from shellquay.contracts.sudo import PasswordPending, SudoAccess, SudoProvider
from shellquay.errors import QuayError
from shellquay.pipeline.waiting import recording_long_wait
from shellquay.programs import ScriptResult, run_script

_STARTED = b"\036root\036"
_PRINT_STARTED = r"printf '\036root\036'; "
_WITHOUT_PASSWORD = 'PATH=/usr/bin:/bin:$PATH LC_MESSAGES=C command sudo -n "$@"'
_NOT_ALLOWED = (
    "sudoers must allow this user to run /bin/sh as root, and it doesn't. "
    "Use exec with a program that `sudo -l` lists, or ask the user."
)
# The function's body is the first line of stdin. It stays out of the process list that way.
_AS_ROOT = 'IFS= read -r body || exit; [ "$(id -u)" != 0 ] || exec "$@"; eval "sudo() { $body; }"; sudo "$@"'


@dataclass(frozen=True)
class Sudo:
    provider: SudoProvider
    request: Callable[[], ApprovalRequest]
    approved: bool
    keep_approvals: Callable[[float], None]
    record: AuditRecord

    async def open(self, hints: list[str]) -> SudoAccess | None:
        request, access = self.request(), None
        try:
            async with recording_long_wait(self.record, begun=True):
                access = await self.provider.open(request, approved=self.approved, hints=hints)
            request.call.principal.check()  # A grant may have ended while the person was typing.
        except PasswordPending as pending:
            self.keep_approvals(pending.keep_sec)
            raise
        except BaseException:
            if access:
                access.close()
            raise
        return access


async def run_as_root(
    sudo: Sudo | None, host: Host, script: str, args: Sequence[str], stdin: bytes, timeout_sec: float
) -> ScriptResult:
    hints: list[str] = []
    access = await sudo.open(hints) if sudo else None
    function = (access.function if access else _WITHOUT_PASSWORD).encode(errors="surrogateescape")
    argv = ["/bin/sh", "-c", _PRINT_STARTED + script, "sh", *args]
    try:
        result = await run_script(host, _AS_ROOT, argv, stdin=b"%b\n%b" % (function, stdin), timeout_sec=timeout_sec)
    finally:
        if access:
            access.close()
    _, started, stdout = result.stdout.partition(_STARTED)
    if not started:
        said = host.decode(result.stderr).strip()
        # In any language, sudo quotes a command that sudoers doesn't allow.
        cause = " ".join(hints) or (_NOT_ALLOWED if "/bin/sh -c" in said else said[-300:])
        code = "sudo_password_required" if "password is required" in cause else "sudo_unavailable"
        raise QuayError(code, f"Nothing ran, because sudo failed on host {host.name}: {cause}")
    return ScriptResult(result.exit_code, stdout, result.stderr)
