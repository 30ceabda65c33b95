"""Start-up time and idle memory, with every installed plugin."""

import subprocess
import sys
import time

from support.stdio import SHELLQUAY, StdioServer, scratch_home
from support.timing import report, timed

ROUNDS = 9


def main():
    with scratch_home() as (home, env):
        listed, imported = [], []
        for _ in range(ROUNDS):
            started = time.perf_counter()
            with StdioServer(env=env, cwd=home) as server:
                server.request("tools/list", {})
                listed.append(time.perf_counter() - started)
                memory = server.memory_mb("VmRSS")
            # It leaves at once, so that the interpreter's own clean-up is not counted.
            bare = [sys.executable, "-c", "import mcp.server.lowlevel, os; os._exit(0)"]
            imported += timed(lambda n, bare=bare: subprocess.run(bare, env=env, check=True))
        report("first tools/list", listed, f"{memory:.0f} MB idle")
        report("bare import of mcp.server.lowlevel", imported)
        for argv in (["--help"], ["check", "rm -r build"], ["history"], ["run", "--", "true"]):
            command = [*SHELLQUAY, *argv]
            samples = timed(lambda n, command=command: subprocess.run(command, env=env, capture_output=True), ROUNDS)
            report(f"shellquay {' '.join(argv)}", samples)


if __name__ == "__main__":
    main()
