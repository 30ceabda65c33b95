"""Commands that trip up shell wrappers. In each step, `command` and `timeout_sec` are sent, and the rest is expected.

A step with `shell` applies to that shell alone.
"""

from typing import Any

FAILS = object()
"""Stands for any exit code of failure."""


def _step(command: str, stdout: str | None = None, **expected: Any) -> dict[str, Any]:
    return {"command": command, **({} if stdout is None else {"stdout": stdout}), **expected}


def is_running(pid_file: str) -> str:
    """A command that succeeds if the process runs. A zombie doesn't."""
    with_proc = f"grep -sq '^State:.[RSDT]' /proc/$(cat {pid_file})/status"
    return f"if [ -r /proc/self/stat ]; then {with_proc}; else ps -o stat= -p $(cat {pid_file}) | grep -qv Z; fi"


def _times_out(command: str, stdout: str = "", **expected: Any) -> dict[str, Any]:
    return _step(command, stdout, timeout_sec=0.5, timed_out=True, exit_code=124, **expected)


_SET_STATE = _step(
    """cd /; export OUT=1; IN="it's"; TEXT='a\n"$b"\\'; unset HOME; umask 027; set -- x 'y z'; alias hi='echo hi'
    show() { echo "${OUT}}$1"; }"""
)
_CHECK_STATE = _step(
    """show "$IN"; printf '%s\\n' "$TEXT" "${HOME-none}" "$2"; hi; sh -c 'echo "$OUT$IN"'; umask | tr -d 0""",
    """1}it's\na\n"$b"\\\nnone\ny z\nhi\n1\n27\n""",
    stderr="",
    cwd="/",
)

CASES: dict[str, list[dict[str, Any]]] = {
    "state persists": [_SET_STATE, _CHECK_STATE, _step("(exit 6)"), _step("echo $?", "6\n")],
    "state survives exit": [
        _SET_STATE,
        _step("echo bye; exit 3", "bye\n", exit_code=3, shell_restarted=True, hint=None),
        _CHECK_STATE,
        _step("NEW=2; cd /dev; exit", exit_code=0),
        _step("echo $NEW", "2\n", cwd="/dev"),
    ],
    "state survives exec": [_SET_STATE, _step("exec sh -c 'echo new; exit 4'", "new\n", exit_code=4), _CHECK_STATE],
    "state survives a kill": [_SET_STATE, _step("kill -9 $$", "", stderr="", exit_code=137), _CHECK_STATE],
    "state survives a timeout": [_SET_STATE, _times_out("echo a; sleep 30; echo b", "a\n", hint=None), _CHECK_STATE],
    "the folder is the real one": [
        _step("unset OLDPWD; exit", hint=None),
        _step("cd /; cd /dev; PWD=/bin", cwd="/dev"),
        _step("exit", cwd="/dev", hint=None),
        _step("cd - >/dev/null", cwd="/"),
    ],
    "strict mode": [
        _step("export A=1; set -eu", exit_code=0),
        _step("echo one; false; echo two", "one\n", exit_code=1),
        _step('echo "alive$A"; false; echo still strict', "alive1\n", exit_code=1),
        _step('echo "$UNSET"', "", exit_code=FAILS),
        _step("set +eu; false; echo $A", "1\n"),
    ],
    "strict mode with pipefail": [
        _step("set -euo pipefail; echo ok", "ok\n", exit_code=0, shell_restarted=None, shell="bash"),
        _step("true & wait; echo still", "still\n", exit_code=0),
    ],
    "a shell that stops running commands is replaced": [
        _step("A=1"),
        _step("set -n; echo no", "", exit_code=FAILS, shell_restarted=True),
        _step("unset -f __sq_end __sq_report", shell_restarted=True),
        _step("echo $A", "1\n"),
    ],
    "a limit on nested functions": [
        _step("FUNCNEST=1; f() { echo in; }", exit_code=0, shell_restarted=None),
        _step("f; B=2; exit", "in\n", hint=None),
        _step("echo $B", "2\n"),
    ],
    "traps on signals survive a restart and never fire for it": [
        _step("trap 'echo caught >>log' INT TERM HUP USR1 USR2"),
        _times_out("A=1; sleep 30"),
        _step("kill -USR1 $$; cat log", "caught\n"),
    ],
    "a filter's output is its command's": [
        _step("exec > >(tee log); echo hi", "hi\n", job_id=None, shell="bash"),
        _step("echo slow > >(sleep 0.2; cat)", "slow\n", job_id=None, shell="bash"),
        _step("bash -c 'exec > >(tee log); echo inner'", "inner\n", shell="bash"),
        _step("echo next", "next\n"),
    ],
    "lines that end in CR": [_step(r"printf 'name,qty\rpear,2\rfig,13\r'", "name,qty\npear,2\nfig,13\n")],
    "streams are separate and exact": [
        _step("printf kept; printf note >&2", "kept", stderr="note", exit_code=0),
        _step(r'printf "\n\n a \n\n"', "\n\n a \n\n", stderr=""),
        _step("sh -c 'exit 9'", "", stderr="", exit_code=9),
        _step("", "", exit_code=0),
    ],
    "the word exit": [_step("case exit in a) ;; exit) echo 1;; esac; for x in exit; do echo $x; done", "1\nexit\n")],
    "stdin is closed": [_step('wc -c | tr -d " "; read x', "0\n", exit_code=FAILS), _step("echo next", "next\n")],
    "last lines": [_step("cat <<'END'\npear $x!\nEND", "pear $x!\n"), _step("echo fig # note", "fig\n")],
    "unfinished syntax": [
        *(_step(text, exit_code=FAILS) for text in ('echo "half', "echo $(", "if true; then", "}", "echo 'a")),
        _step("echo whole", "whole\n", stderr=""),
    ],
    "an unfinished substitution keeps the shell": [
        _step("first=$$"),
        *(_step(text, exit_code=FAILS, shell="bash") for text in ("echo $(", 'echo "$(', "cat <(")),
        _step('test "$(echo "$(echo "$first")")" = $$', exit_code=0),
    ],
    "redirected shell": [
        _step("exec >/dev/null 2>&1", exit_code=0),
        _step("exec 7>seven 8>eight 9>nine <&-; echo 7 >&7", exit_code=0),
        _step("echo back; cat seven eight", "back\n7\n"),
    ],
    "shadowed builtins and a lost PATH": [
        _step("printf() { :; }; read() { :; }; PATH=/nowhere; IFS=1; alias command=: printf=:", exit_code=0),
        _step("echo ok", "ok\n", stderr=""),
        _step("exit 2", exit_code=2),
        _step('echo "$PATH"', "/nowhere\n"),
    ],
    "tracing shows no framing": [_step("set -xv"), _step("set +xv"), _step("echo ok", "ok\n", stderr="")],
    "output can't end a command": [
        _step(
            r"printf '\036%s0::0:/\0' $(set | tr -cs a-f0-9 ' ') >forged; cat forged forged >&2; (exit 3)", exit_code=3
        ),
        _step("echo next", "next\n", stderr=""),
    ],
    "deleted working folder": [
        _step("mkdir d; cd d; rmdir ../d", exit_code=0),
        _step("exit 1", exit_code=1),
        _step("ls -A 2>/dev/null", ""),
        _step("cd / && echo back", "back\n", cwd="/"),
    ],
    "a timeout stops the rest": [
        _step("A=1; f() { sleep 30; touch after; }"),
        _times_out("echo before; f; touch after", "before\n"),
        _times_out("""(sh -c 'trap "exit 0" INT; sleep 30'; touch after); touch after"""),
        _times_out('B=2; touch "after$(sleep 30)"'),
        _times_out("while :; do :; done; touch after"),
        _step('echo "$A"; ls', "1\n"),
    ],
    "a timeout keeps what the command had set": [
        _times_out("cd /; A=1; sleep 30; A=2", hint=None),
        _step("echo $A", "1\n", cwd="/"),
    ],
    "local variables stay local": [
        _step("A=global; f() { local A=local; $1 30; }"),
        _times_out("f sleep"),
        _step("f exit", exit_code=30),
        _step("echo $A", "global\n"),
    ],
    "a timeout ends children that ignore signals": [
        _times_out("""sh -c 'trap "" INT TERM; echo $$ >pid; while :; do sleep 1; done' """),
        _step(f"{is_running('pid')} || echo gone", "gone\n"),
    ],
    "late output stays out of the next result": [
        _step("(sleep 0.3; echo late) & echo started", "started\n"),
        _step("wait $!; echo second", "second\n"),
        _step("echo bye; exit 3", "bye\n", exit_code=3),
    ],
    "colours and progress bars": [
        _step(r"printf '\033[31mred\033[0m\ngot 1\rgot 2\rgot 3\nend\r\n'", "red\ngot 3\nend\n")
    ],
    "a character split across reads": [_step(r"printf '\342\202'; sleep 0.2; printf '\254'", "€")],
    "bash's own syntax": [
        _step('declare -A m 2>/dev/null; m[k]="a b"; v=(1 2); echo x=5 >e; . ./e; (exit 7)', exit_code=7, shell="bash"),
        _step("shopt -s extglob\nf() { echo @(e); }; set -o pipefail; exit", hint=None, shell="bash"),
        _step('[[ $x == 5 ]] && echo "${v[1]} ${m[k]}"; false | true', "2 a b\n", exit_code=1, shell="bash"),
    ],
}

LIKE_SH_C: dict[str, tuple[str, str, int]] = {
    """trap 'echo "rc=$?"' EXIT; false""": ("rc=1\n", "", 1),
    """trap 'echo "rc=$?"; exit 7' EXIT; true""": ("rc=0\n", "", 7),
    """set -e; trap 'echo "rc=$?" >&2' EXIT; false; echo no""": ("", "rc=1\n", 1),
    """trap 'if :; then echo "rc=$?"; fi' EXIT; (exit 2)""": ("rc=0\n", "", 2),
    "trap 'echo bye' EXIT; exit 3": ("bye\n", "", 3),
    "exec >log; trap 'echo b; cat log >&2' EXIT; echo a": ("", "a\nb\n", 0),
    "sleep 20 & trap 'kill $!; echo ended' EXIT": ("ended\n", "", 0),
}
"""The stdout, stderr and exit code that `sh -c` gives for each command."""
