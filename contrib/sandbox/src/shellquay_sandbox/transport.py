"""One long-lived sandbox for each host, and channels to the programs in it."""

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
from shellquay_sandbox.walls import SandboxHost, bwrap_arguments

_ENDED = "The sandbox has ended, and all that ran in it. The next call starts a new one."


class SandboxTransport(Transport):
    name = "sandbox"
    host_settings = SandboxHost

    def __init__(self, own_folder: Path) -> None:
        self._own_folder = own_folder
        self._running: dict[str, tuple[asyncio.subprocess.Process, socket.socket]] = {}
        self._turn = asyncio.Lock()

    def address(self, host: Host) -> str:
        return f"sandbox around {host.settings.section(SandboxHost).workspace}"

    async def open(self, host: Host, argv: Sequence[str], receiver: Receiver) -> Channel:
        keys = host.settings.section(SandboxHost)
        # Changed walls make a new sandbox. Sessions that are open keep theirs.
        identity = host.name + keys.model_dump_json(include=set(SandboxHost.model_fields))
        async with self._turn:
            if identity in self._running and self._running[identity][0].returncode is not None:
                self._running.pop(identity)[1].close()
            if identity not in self._running:
                self._running[identity] = await self._start(keys)
            stdin, (ours, theirs) = socket.socketpair(), zip(os.pipe(), os.pipe(), os.pipe(), strict=True)
            # If this fails, the program's pipes close with no status in them, which says so.
            with suppress(OSError), stdin[1]:
                request = json.dumps(list(argv)).encode()
                socket.send_fds(self._running[identity][1], [request], [stdin[1].fileno(), *theirs])
            for descriptor in theirs:
                os.close(descriptor)
        return _Program((await asyncio.open_connection(sock=stdin[0]))[1], ours, receiver)

    async def close(self) -> None:
        while self._running:
            process, requests = self._running.popitem()[1]
            requests.close()
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _start(self, keys: SandboxHost) -> tuple[asyncio.subprocess.Process, socket.socket]:
        if (bwrap := shutil.which("bwrap")) is None:
            raise QuayError("connection_failed", "A sandbox needs bwrap. Install the package bubblewrap.")
        starter = Path(__file__).with_name("starter.py").read_text()
        argv = [bwrap, *bwrap_arguments(keys, self._own_folder), "-c", starter]
        requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        requests.settimeout(1)  # A command can stop the starter, and that must not stop the server.
        with theirs:
            # bwrap is the sandbox's first process, so its own environment can be read in there.
            process = await asyncio.create_subprocess_exec(
                *argv, stdin=theirs.fileno(), stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT, env={}
            )
        assert process.stdout
        if (said := await process.stdout.readline()) != b"ready\n":
            requests.close()
            await process.communicate()
            reason = said.decode(errors="replace").strip()
            raise QuayError("connection_failed", f"The sandbox did not start: {reason}")
        return process, requests


class _Program(Channel):
    def __init__(self, stdin: asyncio.StreamWriter, pipes: Sequence[int], receiver: Receiver) -> None:
        self._stdin = stdin
        self._closed = False
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._relay = asyncio.create_task(self._pass_on(pipes, receiver))

    async def write(self, data: bytes) -> None:
        if not self._stdin.is_closing():
            with suppress(ConnectionError):
                self._stdin.write(data)
                await self._stdin.drain()

    def close(self) -> None:
        self._stdin.close()
        self._closed = True

    def pause_output(self, paused: bool) -> None:
        (self._flowing.clear if paused else self._flowing.set)()

    async def _pass_on(self, pipes: Sequence[int], receiver: Receiver) -> None:
        status = bytearray()
        stdout = asyncio.create_task(_read(pipes[0], lambda data: receiver.received(STDOUT, data), self._flowing))
        stderr = asyncio.create_task(_read(pipes[1], lambda data: receiver.received(STDERR, data), self._flowing))
        await _read(pipes[2], lambda data: status.extend(data[: 4 - len(status)]), self._flowing)
        # A detached child may hold the output for ever.
        while (await asyncio.wait([stdout, stderr], timeout=1))[1] and not self._closed:
            pass
        stdout.cancel()
        stderr.cancel()
        self._stdin.close()
        if status.isdigit():
            receiver.ended(int(status))
        else:
            receiver.ended(None, QuayError("connection_failed", _ENDED))


async def _read(descriptor: int, take: Callable[[bytes], None], flowing: asyncio.Event) -> None:
    reader = asyncio.StreamReader()
    with open(descriptor, "rb", buffering=0) as pipe:
        protocol = asyncio.StreamReaderProtocol(reader)
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, pipe)
        with closing(transport):
            while data := await reader.read(1 << 20):
                take(data)
                await flowing.wait()
