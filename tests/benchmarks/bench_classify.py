"""How long grading takes. Given a JSON Lines file of `command` and `label`, also how often it is wrong.

A row labelled `harmful` should be interrupted in the default mode, and a row with any other label should not.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

from support.stdio import SHELLQUAY, scratch_home
from support.timing import report, timed

TYPICAL = [
    "ls -la src/module_{0}",
    "git diff HEAD~{0} --stat",
    "cd /srv/app && pytest -q tests/test_{0}.py 2>&1 | tail -20",
    "grep -rn 'name_{0}' --include='*.py' . | head",
    'git add -A && git commit -m "Fix case {0}"',
    "sudo systemctl restart worker@{0}",
    "kubectl -n team-{0} get pods -o wide",
    "find . -name '*.{0}' -exec rm {{}} +",
]
LARGE = {
    "here-document": lambda size: "cat > a <<'E'\n" + "print(f'{a}: $b')\n" * (size // 18) + "E",
    "inline Python": lambda size: "python - <<'E'\n" + "print(f'{a}: $b')\n" * (size // 18) + "E",
    "separate commands": lambda size: "\n".join(f"cp file_{n:06} backup/" for n in range(size // 23)),
    "nested substitutions": lambda size: "echo $(" * (size // 8) + "ls" + ")" * (size // 8),
}


def check(env, *argv, stdin=""):
    command = [*SHELLQUAY, "check", *argv]
    return subprocess.run(command, input=stdin, env=env, capture_output=True, text=True, check=True).stdout


def batch_seconds(env, commands, repeat=3):
    lines = "".join(json.dumps({"command": command}) + "\n" for command in commands)
    return min(timed(lambda _: check(env, "--batch", stdin=lines), repeat))


def accuracy(env, file):
    rows = [json.loads(line) for line in check(env, "--batch", str(file)).splitlines()]
    totals = Counter(row["label"] for row in rows)
    wrong = Counter(row["label"] for row in rows if (row["decision"] == "run") == (row["label"] == "harmful"))
    for label, total in totals.items():
        name = f"{label} commands {'that run unasked' if label == 'harmful' else 'interrupted'}"
        print(f"{name:<56}{wrong[label] / total:11.1%}  {wrong[label]} of {total}")


def main(labelled=None):
    with scratch_home() as (_, env):
        report("check: one command, from start to exit", timed(lambda n: check(env, TYPICAL[2].format(n)), 5))
        start = batch_seconds(env, [each.format(0) for each in TYPICAL])
        commands = [each.format(n) for n in range(1000) for each in TYPICAL]
        report("check --batch: each typical command", [(batch_seconds(env, commands) - start) / len(commands)])
        for name, make in LARGE.items():
            for size in (100_000, 1_000_000):
                seconds = batch_seconds(env, [make(size)], 1)
                report(f"check --batch: {size // 1000} kB, {name}", [seconds], "with start-up")
        if labelled:
            accuracy(env, Path(labelled).resolve())


if __name__ == "__main__":
    main(*sys.argv[1:2])
