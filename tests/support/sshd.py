"""A real OpenSSH server on loopback, and a TCP relay that can slow, freeze or cut connections to it.

The server sees accounts of its own through nss_wrapper, so logins have a scratch home, any login shell
and a password, and the machine's accounts stay as they are.
"""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from glob import glob
from pathlib import Path

import sh

SSHD = shutil.which("sshd", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/local/sbin")
SFTP_SERVER = shutil.which("sftp-server", path="/usr/lib/openssh:/usr/libexec/openssh:/usr/lib/ssh")
PS = shutil.which("ps")
NSS_WRAPPER = next(iter(glob("/usr/lib*/libnss_wrapper.so") + glob("/usr/lib/*/libnss_wrapper.so")), None)
_sh = sh.bake(_tty_out=False)


def why_unavailable():
    """The reason to skip tests that need the server, or None."""
    needed = {"openssh-server": SSHD, "libnss-wrapper": NSS_WRAPPER, "openssl": shutil.which("openssl")}
    missing = [package for package, found in needed.items() if not found]
    return f"needs {' and '.join(missing)}" if missing else None


def make_key(path, kind="ed25519", passphrase=""):
    """Write a key pair, and return its fingerprint."""
    _sh.ssh_keygen("-q", "-t", kind, "-N", passphrase, "-C", "", "-f", path)
    return _sh.ssh_keygen("-lf", f"{path}.pub").split()[1]


@dataclass
class Sshd:
    folder: Path
    port: int
    user: str
    password: str
    fingerprint: str
    pid: int = 0

    @property
    def home(self):
        """The login's home folder, which it can write to."""
        return self.folder / "home"

    @property
    def key_path(self):
        """A private key that logs in."""
        return self.folder / "client_key"

    @property
    def address(self):
        return f"{self.user}@127.0.0.1:{self.port}"

    @property
    def known_hosts_line(self):
        return f"[127.0.0.1]:{self.port} {(self.folder / 'host_key.pub').read_text().strip()}\n"

    def host(self, **keys):
        """A `[hosts.NAME]` table for this server. A key given as None is left out."""
        table = {
            "transport": "ssh",
            "hostname": "127.0.0.1",
            "port": self.port,
            "user": self.user,
            "key_path": str(self.key_path),
            "fingerprint": self.fingerprint,
        }
        return {key: value for key, value in (table | keys).items() if value is not None}

    def log(self):
        return (self.folder / "log").read_text()

    def descendants(self):
        """The live processes under the server, as {pid: name}."""
        listing = _sh.Command(PS)("-eo", "pid=,ppid=,stat=,comm=")
        rows = [line.split(None, 3) for line in listing.splitlines()]
        found, parents = {}, {self.pid}
        while parents:
            level = {int(pid): name for pid, up, state, name in rows if int(up) in parents and state[0] != "Z"}
            found |= level
            parents = set(level)
        return found

    def kill_connections(self):
        """Kill the server's process for each connection. The server keeps listening."""
        _kill(pid for pid, name in self.descendants().items() if name.startswith("sshd"))


@contextmanager
def sshd(*, ordinary_user=False, shell="bash", config="", port=None):
    """Yield a running `Sshd` with OpenSSH's default limits.

    The login is the current user, or nobody if root asks for `ordinary_user`. Lines in `config` override the defaults.
    """
    if reason := why_unavailable():
        raise RuntimeError(f"The test SSH server {reason}.")
    account = pwd.getpwnam("nobody") if ordinary_user and os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    with tempfile.TemporaryDirectory(prefix="sshd-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        folder.chmod(0o755)
        fingerprint = make_key(folder / "host_key")
        server = Sshd(folder, port or free_port(), account.pw_name, secrets.token_urlsafe(12), fingerprint)
        environment = _make_account(server, account, shutil.which(shell) or shell)
        (folder / "sshd_config").write_text(
            f"{config}\nListenAddress 127.0.0.1:{server.port}\nHostKey {folder}/host_key\nPidFile none\n"
            "UsePAM no\nStrictModes no\nPermitRootLogin yes\nLogLevel VERBOSE\nPrintLastLog no\n"
            + ("" if "Subsystem" in config else f"Subsystem sftp {SFTP_SERVER or 'internal-sftp'}\n")
        )
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        (folder / "log").touch()
        argv = [SSHD, "-D", "-f", folder / "sshd_config", "-E", folder / "log"]
        with subprocess.Popen(argv, env=environment, stdin=subprocess.DEVNULL) as process:
            server.pid = process.pid
            try:
                while "Server listening" not in server.log():
                    assert process.poll() is None, f"sshd did not start: {server.log()}"
                    time.sleep(0.01)
                yield server
            finally:
                _kill([*server.descendants(), process.pid])


def _make_account(server, account, shell):
    """Return the environment in which the server sees the account."""
    folder = server.folder
    make_key(server.key_path)
    authorized = server.home / ".ssh/authorized_keys"
    authorized.parent.mkdir(parents=True)
    shutil.copy(f"{server.key_path}.pub", authorized)
    for path in (server.home, authorized.parent, authorized):
        os.chown(path, account.pw_uid, account.pw_gid)
    hashed = _sh.openssl("passwd", "-6", "-stdin", _in=server.password)
    (folder / "passwd").write_text(
        f"{server.user}:x:{account.pw_uid}:{account.pw_gid}::{server.home}:{shell}\n"
        "sshd:x:65533:65533::/run/sshd:/bin/false\n"
    )
    (folder / "shadow").write_text(f"{server.user}:{hashed.strip()}:20000:0:99999:7:::\n")
    # There is no group named tty: sshd would change each terminal's group to it, which only root can do.
    (folder / "group").write_text(f"logins:x:{account.pw_gid}:\n")
    return {
        "LD_PRELOAD": NSS_WRAPPER,
        "NSS_WRAPPER_PASSWD": str(folder / "passwd"),
        "NSS_WRAPPER_SHADOW": str(folder / "shadow"),
        "NSS_WRAPPER_GROUP": str(folder / "group"),
    }


def _kill(pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Relay:
    """Forwards connections from its own `port` to another on loopback. Use it in a `with`.

    `bytes_per_sec` limits each direction of each connection, and can be changed at any time.
    """

    def __init__(self, target_port, bytes_per_sec=None):
        self.bytes_per_sec = bytes_per_sec
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.accepted = self.bytes_forwarded = 0
        self._refusing = False
        self._flowing = threading.Event()
        self._flowing.set()
        self._sockets = set()
        self._servers = {}
        self._abandoned = []

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()
        self.thaw()
        for each in self._abandoned:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def freeze(self):
        """Stop forwarding, on new connections too, without closing any."""
        self._flowing.clear()

    def thaw(self):
        self._flowing.set()

    def refuse(self, refusing=True):
        """Close new connections."""
        self._refusing = refusing

    def cut(self):
        """Close the current connections. Bytes that were held back are lost."""
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def cut_client_side(self):
        """Close the current connections toward the client only. The server hears nothing, and is no longer read."""
        for client, server in list(self._servers.items()):
            self._abandoned.append(server.dup())
            self._sockets -= {server}
            del self._servers[client]
            client.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self._refusing:
                    client.close()
                    continue
                self.accepted += 1
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets |= {client, server}
            self._servers[client] = server
            replies = threading.Thread(target=self._forward, args=(server, client), daemon=True)
            replies.start()
            self._forward(client, server)
            replies.join()
            self._servers.pop(client, None)
            self._sockets -= {client, server}

    def _forward(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 14 if self.bytes_per_sec else 1 << 16):
                self._flowing.wait()
                sink.sendall(data)
                self.bytes_forwarded += len(data)
                if rate := self.bytes_per_sec:
                    time.sleep(len(data) / rate)
        self._flowing.wait()
        for each in {source, sink} & self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
