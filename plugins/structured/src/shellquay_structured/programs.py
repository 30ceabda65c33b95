"""Selects the rewrite function for a command's program, and detects which variant of it the host has."""

from collections.abc import Callable

from shellquay import Host, QuayError, Rewrite, run_script
from shellquay_structured import containers, git, network, processes, storage, systemd
from shellquay_structured.invocation import Invocation
from shellquay_structured.parsing import json_document, json_if_present

# Each function takes the command and the program's variant. It returns None if the command should run unchanged.
REWRITES: dict[str, Callable[[Invocation, str], Rewrite | None]] = {
    "df": storage.df,
    "docker": containers.docker,
    "du": storage.du,
    "findmnt": storage.findmnt,
    "free": storage.free,
    "git": git.git,
    "ip": network.ip,
    "journalctl": systemd.journalctl,
    "kubectl": containers.kubectl,
    "lsblk": storage.lsblk,
    "ps": processes.ps,
    "ss": network.ss,
    "systemctl": systemd.systemctl,
}
_PROBES = {"df": "df --version", "ip": "ip -V", "ps": "ps --version"}
_VARIANTS = {b"BusyBox": "busybox", b"procps": "procps", b"coreutils": "gnu", b"iproute2": "iproute2"}
_PROBE_TIMEOUT_SEC = 10


class ProgramRewriter:
    def __init__(self) -> None:
        self._variants: dict[tuple[str, str, str], str] = {}

    async def rewrite(self, text: str, host: Host) -> Rewrite:
        command = Invocation.of(text) if host.transport.has_posix_shell(host) else None
        if command and command.program not in REWRITES:
            return Rewrite(text, json_document)
        if command and (variant := await self._variant(command, host)):
            return REWRITES[command.program](command, variant) or Rewrite(text, json_if_present)
        return Rewrite(text, json_if_present)

    async def _variant(self, command: Invocation, host: Host) -> str | None:
        """Return the host's variant of the program, or None if the probe failed.

        Probes are fixed, read-only commands.
        """
        if command.in_busybox:
            return "busybox"
        if command.program not in _PROBES:
            return "any"
        key = (host.name, host.address, command.program)
        if key not in self._variants:
            try:
                probe = await run_script(host, _PROBES[command.program], timeout_sec=_PROBE_TIMEOUT_SEC)
            except QuayError:
                return None
            output = probe.stdout + probe.stderr
            variant = next((name for marker, name in _VARIANTS.items() if marker in output), "bsd")
            if probe.exit_code == 127:
                # Don't cache "not found": the program may be installed later, or be on the session's own PATH.
                return variant
            self._variants[key] = variant
        return self._variants[key]
