"""Terminals: send-to-screen, reading screens, and a shared terminal under a flood of 100 MB."""

import itertools
import json
import os
import subprocess
import threading
import time
import uuid
from functools import partial

from support.endpoints import BareClient, served
from support.stdio import StdioServer, scratch_home
from support.timing import report, timed

FLOOD_BYTES = 100_000_000
FLOODS = {
    "plain": "2026-03-01 12:00:00 INFO GET https://shop.example/cart/items?page=3 200 in 12 ms",
    "colours": "\033[32mPASS\033[0m \033[1mtests/unit/cart.test.ts\033[0m \033[2m(12 ms)\033[0m adds an item",
}
# The flood scrolls in the upper rows, and each typed line is drawn below them, where it stays to be read.
ECHO_BELOW = r"""stty -echo; printf '\033[1;20r'; echo ready; read go
{ yes "$0" | head -c "$1" | dd bs=2000 status=none; touch flooded; } &
while read word; do printf '\0337\033[23;1H%s\0338' "$word"; done"""

_words = (f"word{number}x" for number in itertools.count())


def send_to_screen(call, _round):
    word = next(_words)
    assert call("shell_send", text=word, enter=True, operation_id=str(uuid.uuid4()))["status"] == "delivered"
    while not any(word in line for line in call("shell_screen")["lines"]):
        pass


def main_server(env):
    with StdioServer(env=env, stderr=subprocess.DEVNULL) as server:

        def opened(command, **size):
            return partial(server.call, terminal_id=server.call("shell_open", command=command, **size)["terminal_id"])

        call = opened("cat")
        report("terminal: shell_open and shell_close", timed(lambda _: opened("cat")("shell_close"), 10))
        report("terminal: send to screen, stdio", timed(partial(send_to_screen, call), 300))
        for rows, cols in ((24, 80), (200, 500)):
            read = opened(f"seq -s ' ' 100000 | head -c {400 * cols}; echo; echo filled; cat", rows=rows, cols=cols)
            read("shell_wait", pattern="filled")
            report(f"terminal: a full screen of {rows} by {cols}", timed(lambda _, read=read: read("shell_screen"), 50))
        report("terminal: a page of output", timed(lambda n: read("shell_output", offset=n * 1000), 100))


def watch(shared):
    """Keep a page's live view open, as a browser does."""
    page = BareClient(shared.url)
    token = json.load(page.request("/login", {"password": shared.password}))["token"]
    view = page.request("/view", headers={"X-Shellquay-Viewer": token})
    threading.Thread(target=lambda: sum(1 for _ in view), daemon=True).start()


def shared_terminal(home, env, name, line):
    argv = ["terminal", "share", "--json", "--allow-control", "--", "sh", "-c", ECHO_BELOW, line, str(FLOOD_BYTES)]
    with served(*argv, env=env, cwd=home) as shared:
        call = BareClient(shared.url, shared.grant("--preset", "control")["token"]).call
        watch(shared)
        call("shell_wait", pattern="ready")
        call("shell_screen")
        before, started, echoes = shared.memory_mb(), time.perf_counter(), []
        call("shell_send", text="go", enter=True, operation_id=str(uuid.uuid4()))
        while not os.path.exists(home / "flooded"):
            echoes += timed(partial(send_to_screen, call))
            time.sleep(0.02)
        memory = f"peak memory {before:.0f} MB before, {shared.memory_mb():.0f} MB after"
        report(f"terminal: 100 MB through a share, {name}", [time.perf_counter() - started], memory)
        report("terminal: send to screen during it, HTTP", echoes)
        report("terminal: send to screen after it, HTTP", timed(partial(send_to_screen, call), 200))
        os.unlink(home / "flooded")


def main():
    with scratch_home(approval_mode="auto") as (home, env):
        main_server(env)
        for name, line in FLOODS.items():
            shared_terminal(home, env, name, line)


if __name__ == "__main__":
    main()
