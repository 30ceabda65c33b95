import asyncio
import os
import subprocess
from contextlib import ExitStack

import pytest

from shellquay import Principal, QuayError
from shellquay_ssh.connector import Connector
from shellquay_ssh.route import plan_route
from shellquay_ssh.settings import SshHost
from support import sshd as support


@pytest.fixture
def start_sshd():
    if reason := support.why_unavailable():
        pytest.skip(reason)
    with ExitStack() as servers:
        yield lambda **options: servers.enter_context(support.sshd(**options))


@pytest.fixture
def server(start_sshd):
    return start_sshd()


@pytest.fixture
def relay(server):
    with support.Relay(server.port) as relay:
        yield relay


@pytest.fixture
def break_link(relay, monkeypatch):
    """Cuts or freezes the relay. Keepalives speed up only then, so a slow machine isn't mistaken for a frozen one."""
    connections, connect = [], Connector.connect

    async def recording(*arguments):
        connections.append(await connect(*arguments))
        return connections[-1]

    def break_link(fault):
        getattr(relay, fault)()
        for connection in connections:
            connection.ssh.set_keepalive(0.05)

    monkeypatch.setattr(Connector, "connect", recording)
    return break_link


@pytest.fixture
def dot_ssh(quay):
    folder = quay.user_home / ".ssh"
    folder.mkdir(mode=0o700)
    return folder


@pytest.fixture
async def connect_host(quay):
    """Registers a host table, and returns the connected host."""
    runtimes = []

    async def connect_host(table):
        quay.configure("ssh", hosts={"web": table})
        runtimes.append(quay.runtime())
        host = await runtimes[-1].hosts.resolve(Principal(), "web")
        await host.transport.connect(host, None)
        return host

    yield connect_host
    await asyncio.gather(*(runtime.close() for runtime in runtimes))


@pytest.fixture
def agent(quay, monkeypatch):
    """Starts an ssh-agent, and returns a function that adds a key to it."""
    socket = quay.work / "agent"
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
        yield lambda key: subprocess.run(["ssh-add", "-q", key], check=True, env=os.environ)
        process.terminate()


@pytest.fixture
def try_login():
    """Returns a function that connects to the alias `web`, and returns "logged in" or the error's message."""

    async def try_login(config):
        try:
            connection = await Connector().connect(plan_route(config, SshHost(hostname="web")))
        except QuayError as error:
            return error.message
        connection.close()
        await connection.ssh.wait_closed()
        return "logged in"

    return try_login
