"""The transport: keeps one sandbox running for each host, and opens channels to programs inside it."""

import asyncio
import json
import os
import shutil
import socket
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from shellquay import Host, QuayError
from shellquay.transports import STDERR, STDOUT, Channel, Receiver, Transport
from shellquay_sandbox.isolation import SandboxHost, bwrap_arguments

_ENDED = "The sandbox has ended, along with every process in it. The next call starts a new one."


class SandboxTransport(Transport):
    name = "sandbox"
    host_settings = SandboxHost

    def __init__(self, shellquay_home: Path) -> None:
        self._shellquay_home = shellquay_home
        self._running: dict[str, tuple[asyncio.subprocess.Process, socket.socket]] = {}
        self._lock = asyncio.Lock()

    def address(self, host: Host) -> str:
        return f"sandbox for {host.settings.section(SandboxHost).workspace}"

    async def open(self, host: Host, argv: Sequence[str], receiver: Receiver) -> Channel:
        settings = host.settings.section(SandboxHost)
        # Changed settings start a new sandbox. Sessions that are already open keep using the old one.
        key = host.name + settings.model_dump_json(include=set(SandboxHost.model_fields))
        async with self._lock:
            if key in self._running and self._running[key][0].returncode is not None:
                self._running.pop(key)[1].close()
            if key not in self._running:
                self._running[key] = await self._start(settings)
            stdin, (read_ends, write_ends) = socket.socketpair(), zip(os.pipe(), os.pipe(), os.pipe(), strict=True)
            # If sending fails, the status pipe closes empty, and the channel reports that as an error.
            with suppress(OSError), stdin[1]:
                request = json.dumps(list(argv)).encode()
                socket.send_fds(self._running[key][1], [request], [stdin[1].fileno(), *write_ends])
            for descriptor in write_ends:
                os.close(descriptor)
        return _SandboxChannel((await asyncio.open_connection(sock=stdin[0]))[1], read_ends, receiver)

    async def close(self) -> None:
        while self._running:
            process, requests = self._running.popitem()[1]
            requests.close()
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _start(self, settings: SandboxHost) -> tuple[asyncio.subprocess.Process, socket.socket]:
        if (bwrap := shutil.which("bwrap")) is None:
            raise QuayError("connection_failed", "A sandbox needs bwrap. Install the package bubblewrap.")
        spawner = Path(__file__).with_name("spawner.py").read_text()
        argv = [bwrap, *bwrap_arguments(settings, self._shellquay_home), "-c", spawner]
        requests, spawner_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
        requests.settimeout(1)  # A command could suspend the spawner; that must not block the server.
        with spawner_socket:
            # Clear the environment: bwrap is process 1 in the sandbox, so commands could read it from /proc.
            process = await asyncio.create_subprocess_exec(
                *argv,
                stdin=spawner_socket.fileno(),
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                env={},
            )
        assert process.stdout
        if (first_line := await process.stdout.readline()) != b"ready\n":
            requests.close()
            await process.communicate()
            reason = first_line.decode(errors="replace").strip()
            raise QuayError("connection_failed", f"The sandbox did not start: {reason}")
        return process, requests


class _SandboxChannel(Channel):
    def __init__(self, stdin: asyncio.StreamWriter, pipes: Sequence[int], receiver: Receiver) -> None:
        self._stdin = stdin
        self._closed = False
        self._unpaused = asyncio.Event()
        self._unpaused.set()
        self._forwarder = asyncio.create_task(self._forward_output(pipes, receiver))

    async def write(self, data: bytes) -> None:
        if not self._stdin.is_closing():
            with suppress(ConnectionError):
                self._stdin.write(data)
                await self._stdin.drain()

    def close(self) -> None:
        self._stdin.close()
        self._closed = True

    def pause_output(self, paused: bool) -> None:
        (self._unpaused.clear if paused else self._unpaused.set)()

    async def _forward_output(self, pipes: Sequence[int], receiver: Receiver) -> None:
        status = bytearray()
        stdout = asyncio.create_task(_read(pipes[0], lambda data: receiver.received(STDOUT, data), self._unpaused))
        stderr = asyncio.create_task(_read(pipes[1], lambda data: receiver.received(STDERR, data), self._unpaused))
        await _read(pipes[2], lambda data: status.extend(data[: 4 - len(status)]), self._unpaused)
        # A detached child may keep the output pipes open indefinitely, so stop waiting once the channel is closed.
        while (await asyncio.wait([stdout, stderr], timeout=1))[1] and not self._closed:
            pass
        stdout.cancel()
        stderr.cancel()
        self._stdin.close()
        if status.isdigit():
            receiver.ended(int(status))
        else:
            receiver.ended(None, QuayError("connection_failed", _ENDED))


async def _read(descriptor: int, on_data: Callable[[bytes], None], unpaused: asyncio.Event) -> None:
    reader = asyncio.StreamReader()
    with open(descriptor, "rb", buffering=0) as pipe:
        protocol = asyncio.StreamReaderProtocol(reader)
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, pipe)
        with closing(transport):
            while data := await reader.read(1 << 20):
                on_data(data)
                await unpaused.wait()
