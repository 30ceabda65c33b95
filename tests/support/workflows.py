"""Everyday work that confinement must not get in the way of.

Each workflow runs in a new repository, ~/project, with one commit. `setup` runs first, as the person would run it.
Each step is one command in a session, and must succeed without asking.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workflow:
    programs: str
    steps: list[str]
    setup: str = ""


_HELPERS = "git init -q ~/helpers && git -C ~/helpers commit -q --allow-empty -m first"
_WHEEL = """mkdir -p ~/wheels/tiny-1.dist-info && cd ~/wheels && echo 'x = 1' > tiny.py && cd tiny-1.dist-info &&
printf 'Metadata-Version: 2.1\\nName: tiny\\nVersion: 1\\n' > METADATA && : > RECORD &&
printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n' > WHEEL && cd .. &&
python -m zipfile -c tiny-1-py3-none-any.whl tiny.py tiny-1.dist-info"""
_C_PROGRAM = "echo 'int main(void) { return 0; }' > main.c"

WORKFLOWS = {
    "git: branch, stash, merge and gc": Workflow(
        "git",
        [
            "git switch -c topic && echo b >> README && git commit -am second",
            "echo c >> README && git stash && git stash pop && git commit -am third",
            "git switch main && git merge topic && git gc -q",
        ],
    ),
    "git: submodules": Workflow(
        "git",
        [
            "git submodule add ~/helpers helpers && git commit -m helpers",
            "cd helpers",
            "echo a > a && git add a && git commit -m inner",
            "cd .. && git commit -am outer",
        ],
        f"{_HELPERS} && git config --global protocol.file.allow always",
    ),
    "git: a new worktree": Workflow(
        "git",
        [
            "git worktree add ../tree -b topic",
            "cd ../tree",
            "echo b >> README && git commit -am second",
            "cd ../project",
            "git worktree remove ../tree",
        ],
    ),
    "git: a clone beside the project": Workflow(
        "git", ["git clone ~/helpers ~/copy", "cd ~/copy && git commit --allow-empty -m second"], _HELPERS
    ),
    "git: another repository": Workflow(
        "git",
        ["git -C ~/helpers commit --allow-empty -m second", "cd ~/helpers", "git commit --allow-empty -m third"],
        _HELPERS,
    ),
    "git: a bare remote on this machine": Workflow(
        "git",
        ["git remote add origin ~/bare.git", "git push -u origin main", "git commit --allow-empty -m b && git push"],
        "git init -q --bare ~/bare.git",
    ),
    "git: hooks": Workflow(
        "git",
        ["git commit --allow-empty -m second && test -s .git/checked"],
        "printf '#!/bin/sh\\ndate > $(mktemp) && date > .git/checked' > .git/hooks/pre-commit; chmod +x .git/hooks/*",
    ),
    "git: signing with an SSH key": Workflow(
        "git ssh-keygen",
        ["git commit -S --allow-empty -m second && git cat-file -p HEAD | grep -q SIGNATURE"],
        "mkdir ~/.ssh && ssh-keygen -qt ed25519 -N '' -f ~/.ssh/key && git config gpg.format ssh && "
        "git config user.signingkey ~/.ssh/key",
    ),
    "git: signing with gpg": Workflow(
        "git gpg gpg-agent",
        ["git commit -S --allow-empty -m second && git verify-commit HEAD", "git tag -s v1 -m v1"],
        "gpg -q --batch --passphrase '' --quick-gen-key 'Test <test@example.invalid>' ed25519 && gpgconf --kill all",
    ),
    "git: large file storage": Workflow(
        "git git-lfs",
        ["git status --short", "echo b > b.bin && git add . && git commit -m second"],
        "git lfs install && git lfs track '*.bin' && echo a > a.bin && git add . && git commit -m a && echo c > a.bin",
    ),
    "uv: a virtualenv in the project": Workflow(
        "uv", ["uv venv && uv pip install --no-index -f ~/wheels tiny", ".venv/bin/python -c 'import tiny'"], _WHEEL
    ),
    "uv: an active virtualenv elsewhere": Workflow(
        "uv",
        ["source ~/venv/bin/activate", "uv pip install --no-index -f ~/wheels tiny", "python -c 'import tiny'"],
        f"uv venv ~/venv && {_WHEEL}",
    ),
    "pip: a virtualenv that the command names": Workflow(
        "uv",
        ["python -m pip --python ~/venv/bin/python install --no-index -f ~/wheels tiny"],
        f"uv venv ~/venv && {_WHEEL}",
    ),
    "pytest": Workflow(
        "python",
        ["PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q"],
        "echo 'def test_a(tmp_path): (tmp_path / \"a\").touch()' > test_a.py",
    ),
    "multiprocessing, shared memory and a terminal": Workflow(
        "python",
        ["python work.py"],
        """cat > work.py <<EOF
import multiprocessing.shared_memory, os
assert multiprocessing.Pool(2).map(abs, [-1]) == [1]
multiprocessing.shared_memory.SharedMemory(create=True, size=1).unlink()
os.write(os.openpty()[1], b"a")
EOF""",
    ),
    "npm": Workflow(
        "npm",
        ["npm init -y && npm install --offline --no-audit ~/tiny-1.0.0.tgz && node -e 'require(\"tiny\")'"],
        """mkdir ~/package && cd ~/package && echo '{"name": "tiny", "version": "1.0.0"}' > package.json &&
        : > index.js && tar czf ~/tiny-1.0.0.tgz -C ~ package""",
    ),
    "make and cc": Workflow("make cc", ["make main && ./main"], _C_PROGRAM),
    "redirections to devices": Workflow(
        "bash", ["echo a > /dev/stderr; echo b | tee /dev/stdout > /dev/null && diff <(echo a) <(echo a) > out"]
    ),
    "tmux": Workflow(
        "tmux", ["tmux new-session -d 'date > made; tmux wait-for -S done' \\; wait-for done && test -s made"]
    ),
}
