"""The transport for this machine."""

import os
from collections.abc import Sequence

from shellquay import Host, QuayError
from shellquay.transports import Channel, Pty, Receiver, Spawner, Transport
from shellquay_local.environment import child_environment, with_original_limit


class LocalTransport(Transport):
    name = "local"
    builtin_hosts = ("local",)
    is_local = True
    can_confine = True

    def address(self, host: Host) -> str:
        return "this machine"

    async def open(self, host: Host, argv: Sequence[str], receiver: Receiver) -> Channel:
        return await self.open_confined(host, argv, receiver, None)

    async def open_confined(
        self, host: Host, argv: Sequence[str], receiver: Receiver, confinement: Spawner | None
    ) -> Channel:
        if os.name != "posix":
            raise QuayError("unsupported_shell", "Local shells need Linux or macOS. Use an SSH or Docker host.")
        from shellquay_local.process import Process

        try:
            return Process(with_original_limit(argv), child_environment(), receiver, confinement)
        except FileNotFoundError as error:
            raise QuayError("unsupported_shell", f"This machine has no {argv[0]} on the server's PATH.") from error
        except OSError as error:
            raise QuayError("connection_failed", f"Can't start {argv[0]}: {error.strerror}.") from error

    async def open_pty(self, host: Host, argv: Sequence[str], rows: int, cols: int, receiver: Receiver) -> Pty:
        from shellquay_local.pty import open_pty

        return await open_pty(with_original_limit(argv), child_environment(), rows, cols, receiver)
