"""What confinement adds to a command. Checkpoints are off, so that they don't hide it."""

import subprocess

from support.folders import outside_temporary_folders
from support.stdio import StdioServer, scratch_home
from support.timing import report, timed


def measure(server, root, label):
    session = server.call("session_create", cwd=f"{root}/0")["session_id"]

    def row(name, tool, command, **arguments):
        def run(round_):
            result = server.call(tool, command=command.format(round_ % 2), **arguments)
            assert result.get("exit_code") == 0, result

        report(f"{label}: {name}", timed(run, 60))

    row("safe command in a session", "session_exec", "echo {}", session_id=session)
    row("ordinary command in a session", "session_exec", "echo {} >> a", session_id=session)
    row("the same in another repository", "session_exec", "cd ../{} && echo >> a", session_id=session)
    row("safe exec", "exec", "echo {}", cwd=f"{root}/0")
    row("ordinary exec", "exec", "echo {} >> a", cwd=f"{root}/0")


def main():
    with outside_temporary_folders() as root:
        for name in "01":
            subprocess.run(["git", "init", "-q", root / name], check=True)
        many = [f"{root}/data/{number}" for number in range(1000)]
        for label, settings in (("off", {"confine": False}), ("on", {}), ("1,000 writable", {"writable": many})):
            with (
                scratch_home(disabled_plugins=["checkpoints"], **settings) as (_, env),
                StdioServer(env=env, stderr=subprocess.DEVNULL) as server,
            ):
                measure(server, root, label)


if __name__ == "__main__":
    main()
