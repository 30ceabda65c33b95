"""Runs inside the sandbox and starts every program there, so that they share processes, /tmp and loopback.

Each message on stdin has a program's arguments and four file descriptors: stdin, stdout, stderr, and a pipe for the
exit status. The spawner has the same privileges as the sandboxed programs, so the server doesn't trust it either.
"""

import json
import os
import socket
import subprocess
import threading
from contextlib import suppress


def run(argv: list[str], stdin: int, stdout: int, stderr: int, status: int) -> None:
    with suppress(OSError), open(status, "w") as status_file:
        try:
            child = subprocess.Popen(argv, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True)
        except OSError:
            status_file.write("127")
            return
        finally:
            for descriptor in (stdin, stdout, stderr):
                os.close(descriptor)
        code = child.wait()
        status_file.write(str(128 - code if code < 0 else code))


if __name__ == "__main__":
    server = socket.socket(fileno=0)
    print("ready", flush=True)
    while (request := socket.recv_fds(server, 1 << 20, 4))[0]:
        threading.Thread(target=run, args=(json.loads(request[0]), *request[1]), daemon=True).start()
