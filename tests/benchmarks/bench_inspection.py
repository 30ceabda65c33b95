"""How long inspection takes on the local host, in a small repository and in one of 50,000 files."""

import json
import subprocess
from pathlib import Path

from support.stdio import SHELLQUAY, scratch_home
from support.timing import report, timed

COMMANDS = {
    "no visible write": "pytest -q tests 2>&1 | tail -20",
    "an overwrite": "sed -i s/a/b/ src/0/0.py",
    "a deletion of 100 files": "rm -r src/0",
    "a deletion of everything": "rm -r src",
    "a deletion of dependencies": "rm -rf node_modules",
    "git checkout": "git checkout -- .",
    "a new script of 100 lines": "sh new.sh",
}
REPEAT = 40


def make_repository(root, files):
    for folder in ("src", "node_modules"):
        for number in range(files):
            path = root / folder / str(number // 100) / f"{number % 100}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("pass\n")
    (root / ".gitignore").write_text("node_modules\n")
    (root / "new.sh").write_text("".join(f'echo "step {n}" && acme build --part {n}\n' for n in range(100)))
    identity = "-c user.name=a -c user.email=a@example.com -c gc.auto=0"
    subprocess.run(f"git init -q && git add src && git {identity} commit -qm a", shell=True, cwd=root, check=True)


def seconds(env, root, command, count):
    argv = [*SHELLQUAY, "check", "--cwd", str(root), "--batch"]
    lines = (json.dumps({"command": command}) + "\n") * count
    return min(timed(lambda _: subprocess.run(argv, input=lines.encode(), env=env, capture_output=True, check=True), 2))


def main():
    for files in (200, 50_000):
        with scratch_home() as (home, env):
            root = Path(home) / "project"
            make_repository(root, files)
            for name, command in COMMANDS.items():
                each = (seconds(env, root, command, REPEAT + 1) - seconds(env, root, command, 1)) / REPEAT
                report(f"inspect, {files} files: {name}", [each])


if __name__ == "__main__":
    main()
