"""Opens SFTP sessions, on connections that no command shares.

A transfer keeps megabytes queued on its connection. Commands and interrupts would have to wait behind them.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import asyncssh
from asyncssh import SFTPClient, SSHClientConnection

from shellquay import Host, QuayError, run_script
from shellquay.transports.files import Files
from shellquay_ssh.accounts import Account
from shellquay_ssh.channels import Handshake, Program
from shellquay_ssh.connector import Connection
from shellquay_ssh.login import PLACEHOLDER_COMMAND
from shellquay_ssh.pool import connection_lost_error
from shellquay_ssh.quoting import as_input, quote
from shellquay_ssh.sftp import SftpFiles
from shellquay_ssh.sftp_relay import SftpRelay

START_SEC = 15
END_SEC = 5
_FIND_SERVER = """\
for folder in /usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh /usr/libexec/ssh /usr/libexec /usr/lib; do
  [ -x "$folder/sftp-server" ] && printf %s "$folder/sftp-server" && break
done"""


@asynccontextmanager
async def open_files(account: Account, host: Host) -> AsyncIterator[Files]:
    # A start-up file that replaces the shell also keeps the SFTP subsystem from starting, so we start it ourselves.
    server = (await run_script(host, _FIND_SERVER)).stdout.decode() if account.login.mode == "stdin" else ""
    while True:
        relayed = bool(server) or account.prints_before_sftp
        async with AsyncExitStack() as stack:
            connection = await stack.enter_async_context(account.transfer_connection())
            try:
                async with asyncio.timeout(START_SEC):
                    ssh = await _relay(stack, connection, host, server) if relayed else connection.ssh
                    client = await ssh.start_sftp_client(path_errors="surrogateescape")
            except (asyncssh.Error, OSError) as error:
                lost = connection.lost
                connection.abort()
                if isinstance(error, asyncssh.SFTPBadMessage) and not relayed:
                    account.prints_before_sftp = True
                    continue
                if connection.transfers > 1:  # It may have died while it was idle.
                    continue
                if lost:
                    raise connection_lost_error(host.address, lost) from error
                raise _no_sftp_error(account, host) from error
            except BaseException:
                connection.abort()  # That is the only way to close a channel that asyncssh is still setting up.
                raise
            stack.push_async_callback(_finish, client, connection)
            yield _files(client, connection, host)
            return


def _files(client: SFTPClient, connection: Connection, host: Host) -> Files:
    return SftpFiles(client, lambda: connection_lost_error(host.address, connection.lost or "its SFTP server ended"))


async def _relay(stack: AsyncExitStack, connection: Connection, host: Host, server: str) -> SSHClientConnection:
    """Start the program `server`, or else the SFTP subsystem, and return a connection that relays to it."""
    relay = SftpRelay()
    stack.callback(relay.close)
    if server:
        handshake = Handshake(relay)
        program = Program(connection, handshake, host)
        await connection.ssh.create_session(lambda: program, PLACEHOLDER_COMMAND, encoding=None)
        program.send(as_input(f"{handshake.script()}; exec {quote(server)}"))
        await handshake.settled.wait()
    else:
        program = Program(connection, relay, host)
        await connection.ssh.create_session(lambda: program, subsystem="sftp", encoding=None)
    return await relay.connect(program)


async def _finish(client: SFTPClient, connection: Connection) -> None:
    """Wait for the server to exit. A request still in flight must not arrive after a failed transfer's clean-up."""
    client.exit()
    try:
        await asyncio.wait_for(client.wait_closed(), END_SEC)
    except TimeoutError:
        connection.abort()
    except BaseException:
        connection.abort()
        raise


def _no_sftp_error(account: Account, host: Host) -> QuayError:
    message = f"{host.address} offers no SFTP, which transfers need."
    if account.login.mode in ("stdin", "unusable"):
        message += " A start-up file such as ~/.bashrc, or a forced command, may be keeping it from starting."
    return QuayError("transfer_failed", message)
