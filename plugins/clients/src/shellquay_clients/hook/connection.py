"""Reaches the hook's server through a socket in shellquay's home folder, and starts it if it is not running."""

import json
import os
import site
import socket
import sys
import zlib
from contextlib import suppress
from typing import TYPE_CHECKING

from shellquay_clients.hook.protocols import Answer, Request

if TYPE_CHECKING:
    from subprocess import Popen

FOLDER = "hook"
HOME_VARIABLE = "SHELLQUAY_HOME"
POLICY_FILE = "/etc/shellquay/policy.toml"
"""As in core, which takes too long to import."""
_SHARED = ("HOME", "PATH")
_WRONG_USAGE = 2


class NoAnswer(Exception):
    """The hook's deadline has passed."""


def home_folder(given: str | None = None) -> str:
    return os.path.abspath(os.path.expanduser(given or os.environ.get(HOME_VARIABLE) or "~/.shellquay"))


def ask(home: str | None, request: Request, deadline: float) -> Answer:
    home = home_folder(home)
    environment = {**os.environ, HOME_VARIABLE: home}
    name, version = _server_name(environment), _version(home)
    fields = {"request": request, "environment": environment, "version": version, "deadline": deadline}
    message = json.dumps(fields | {"has_run": bool(request.ending)}).encode()
    os.makedirs(home, 0o700, exist_ok=True)
    os.makedirs(folder := os.path.join(home, FOLDER), 0o700, exist_ok=True)
    # A socket's path can have only about 100 bytes, so it is used from its own folder.
    os.chdir(folder)
    if request.ending:  # Only the server that saw the command start has a use for its end.
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(f"{name}.sock")
            _exchange(connection, message)
        return Answer()
    try:
        return _ask_server(name, version, environment, message)
    except NoAnswer:
        # The next call starts another server. This one stops if it ever wakes.
        with suppress(OSError):
            os.unlink(f"{name}.sock")
        raise


def _exchange(connection: socket.socket, message: bytes) -> bytes:
    connection.sendall(message)
    connection.shutdown(socket.SHUT_WR)
    return connection.makefile("rb").read()


def _ask_server(name: str, version: str, environment: dict[str, str], message: bytes) -> Answer:
    # A server closes the connection unanswered if it is just stopping, or has older settings.
    for _ in range(3):
        connection, started = _connect(name, version, environment)
        with connection, suppress(ConnectionError):
            if reply := _exchange(connection, message):
                return Answer(*json.loads(reply))
        if started:
            if started.wait() == _WRONG_USAGE:  # It has no such subcommand.
                raise RuntimeError("the clients plugin is disabled. Enable it, or remove the hook from the client.")
            break
    with open(f"{name}.log", errors="replace") as log:
        cause = " ".join(log.read().rpartition("shellquay: ")[2].split())
    raise RuntimeError(cause[-1000:] or "the hook's server stopped without answering")


def _server_name(environment: dict[str, str]) -> str:
    """Clients share a server if it would have the same code, settings and programs for each of them."""
    shared = sorted(item for item in environment.items() if item[0].startswith("SHELLQUAY_") or item[0] in _SHARED)
    return f"{zlib.crc32(ascii([sys.prefix, socket.gethostname(), shared]).encode()):08x}"


def _version(home: str) -> str:
    """Changes when the settings or the policy are edited, or a package is installed or removed."""
    parts = []
    for path in (os.path.join(home, "config.toml"), POLICY_FILE, *site.getsitepackages(), site.getusersitepackages()):
        with suppress(OSError):
            status = os.stat(path)
            parts.append(f"{status.st_ino}.{status.st_size}.{status.st_ctime_ns}")
    return ",".join(parts)


def _connect(name: str, version: str, environment: dict[str, str]) -> "tuple[socket.socket, Popen[bytes] | None]":
    """Return a connection, and the server's process if it had to be started."""
    import fcntl

    connection, path = socket.socket(socket.AF_UNIX), f"{name}.sock"
    lock = os.open("lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if connection.connect_ex(path) == 0:
            return connection, None
        connection.close()
        with suppress(FileNotFoundError):
            os.unlink(path)
        # The server inherits a socket that is listening already, so nobody has to poll until it is ready.
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(path)
            listener.listen()
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(path)
            return connection, _start(listener, name, version, environment)
    finally:
        os.close(lock)


def _start(listener: socket.socket, name: str, version: str, environment: dict[str, str]) -> "Popen[bytes]":
    import subprocess

    argv = [sys.executable, "-P", "-m", "shellquay", "hook-server", os.path.abspath(f"{name}.sock"), version]
    with open(f"{name}.log", "wb") as log:
        # It must hold none of the client's pipes, or the client would wait for it.
        return subprocess.Popen(
            argv, stdin=listener.fileno(), stdout=log, stderr=log, env=environment, cwd="/", start_new_session=True
        )
