"""Runs inside the sandbox and starts its programs, so that they share its processes, /tmp and loopback.

Each message on stdin holds a program's arguments and four descriptors: its stdin, stdout and stderr, and one
for its exit status. It has no more rights than they have, so the server trusts it no more than them.
"""

import json
import os
import socket
import subprocess
import threading
from contextlib import suppress


def run(argv: list[str], stdin: int, stdout: int, stderr: int, status: int) -> None:
    with suppress(OSError), open(status, "w") as report:
        try:
            child = subprocess.Popen(argv, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True)
        except OSError:
            report.write("127")
            return
        finally:
            for descriptor in (stdin, stdout, stderr):
                os.close(descriptor)
        code = child.wait()
        report.write(str(128 - code if code < 0 else code))


if __name__ == "__main__":
    server = socket.socket(fileno=0)
    print("ready", flush=True)
    while (request := socket.recv_fds(server, 1 << 20, 4))[0]:
        threading.Thread(target=run, args=(json.loads(request[0]), *request[1]), daemon=True).start()
