"""How long the file tools take in a repository on the local host, beside the commands that do the same."""

import subprocess

from support.stdio import StdioServer, scratch_home
from support.timing import report, timed

LINE = "setting_{0} = the value of setting number {0}\n"
SIZES = {"4 KB": (80, 15), "1 MB": (20_000, 5), "15 MB": (290_000, 2)}


def main():
    with scratch_home() as (home, env), StdioServer(env=env) as server:
        for name, (lines, repeat) in SIZES.items():
            project = home / str(lines)
            subprocess.run(["git", "init", "-q", project], check=True)
            text = "".join(map(LINE.format, range(lines))) + "password = Xk9vT2qLm7\nversion = 0\n"
            (project / "app.conf").write_text(text)
            measure(server, project, name, repeat)
        print(f"peak memory {server.memory_mb():.0f} MB")


def measure(server, project, name, repeat):
    def call(tool, **arguments):
        result = server.call(tool, session_id=session, **arguments)
        assert result.get("error") in (None, "text_not_found"), result

    session = server.call("session_create", cwd=str(project))["session_id"]
    call("session_exec", command="touch first")
    calls = {
        "read_file": lambda n: call("read_file", path="app.conf"),
        "edit_file": lambda n: call("edit_file", path="app.conf", old=f"version = {n}", new=f"version = {n + 1}"),
        "edit_file, no match": lambda n: call("edit_file", path="app.conf", old="setting_7 = a value", new=""),
        "sed -i": lambda n: call("session_exec", command=f"sed -i 's/^version.*/version = x{n}/' app.conf"),
    }
    for label, action in calls.items():
        report(f"{label}, {name}", timed(action, repeat))


if __name__ == "__main__":
    main()
