"""The shell text that starts a shell and frames its commands.

A channel runs the supervisor, a small `sh` that starts the real shell and reports when that has ended, however
it did. The shell's own stdout and stderr lead nowhere, which hides traces of the framing. Two spare descriptors
hold the outlet, and each command is redirected to them afresh, so `exec >/dev/null` lasts for one command.
Only builtins run between commands.
"""

import shlex
from dataclasses import dataclass

from shellquay.sessions.marker import COMMAND_MARKER

# With these, and with no terminal, nothing waits for a person who isn't there.
_UNATTENDED = (
    "TERM=dumb PAGER=cat GIT_PAGER=cat MANPAGER=cat SYSTEMD_PAGER=cat AWS_PAGER= EDITOR=false VISUAL=false "
    "GIT_EDITOR=true GIT_TERMINAL_PROMPT=0 GCM_INTERACTIVE=never SSH_ASKPASS_REQUIRE=never "
    "DEBIAN_FRONTEND=noninteractive PIP_NO_INPUT=1 PYTHONUNBUFFERED=1"
)
SCRATCH_FOLDERS = '/dev/shm "${TMPDIR:-/tmp}" /tmp'

# $1 is the value of the marker, and the rest is the shell. The first input line holds the nonce for the shell's
# end and the name of its last state. After that end, the nonce alone dismisses the supervisor, and with a second
# one it has that sent through the pipes. End-of-file means that the server has gone.
SUPERVISOR = f"""\
read -r nonce last || exit
trap : HUP INT PIPE QUIT TERM
exec 8>&2 2>/dev/null
export {_UNATTENDED} {COMMAND_MARKER}="$1"
shift
[ $# -gt 0 ] || {{ command -v bash >/dev/null && set -- bash; }} || set -- sh
case $1 in *bash) set -- "$@" --noprofile --norc;; *zsh) set -- "$@" -f;; esac
"$@" -s 7>&1 >/dev/null
printf '\\036%s%s\\0' "$nonce" $?
printf '\\036%s\\0' "$nonce" >&8
while read -r line echo; do
  [ "$line" = "$nonce" ] || continue
  [ -n "$echo" ] || {{ dismissed=1; break; }}
  printf '\\036%s\\0' "$echo"; printf '\\036%s\\0' "$echo" >&8
done
for folder in {SCRATCH_FOLDERS}; do [ ! -e "$folder/$last" ] || rm -f "$folder/$last"; done
[ -n "${{dismissed-}}" ] || kill -HUP 0
"""

# Makes a new outlet out of two FIFOs. Each input line is a nonce to send through them, behind what they hold.
RELAY = f"""\
read -r nonce name || exit
for folder in {SCRATCH_FOLDERS} ""; do
  [ -n "$folder" ] || exit
  folder=$folder/$name
  mkdir -m 700 "$folder" && break
done 2>/dev/null
mkfifo "$folder/1" "$folder/2" || {{ rm -r "$folder"; exit; }}
cat "$folder/1" &
cat "$folder/2" >&2 &
exec >"$folder/1" 2>"$folder/2"
printf '\\036%s%s\\0' "$nonce" "$folder"
printf '\\036%s\\0' "$nonce" >&2
read -r line
rm -r "$folder"
while read -r nonce; do printf '\\036%s\\0' "$nonce"; printf '\\036%s\\0' "$nonce" >&2; done
"""

READ_LAST_STATE = f"""\
for folder in {SCRATCH_FOLDERS}; do
  [ -O "$folder/$1" ] && cat "$folder/$1" && rm -f "$folder/$1"
done
"""

SECTION = b"\n#__sq_section\n"
WORD = b"\n#__sq_word\n"

# `__sq_strays` looks at the process ids that Linux handed out during the command, which needs no fork. It fails
# where one of them may be a process that the command left behind.
_FUNCTIONS = r"""
__sq_begin() {
  @unshadow@
  export @marker@="$1"
  __sq_on=1 __sq_job=${!:-} __sq_from=0
  IFS=' ' @builtin@ read -r __sq_x __sq_x __sq_x __sq_x __sq_from </proc/loadavg
  return "$__sq_status"
}
__sq_strays() {
  @builtin@ [ "${!:-}" = "$__sq_job" ] || return 1
  __sq_pid=0
  IFS=' ' @builtin@ read -r __sq_x __sq_x __sq_x __sq_x __sq_pid </proc/loadavg
  @builtin@ [ "$__sq_pid" -ge "$__sq_from" -a "$__sq_pid" -le "$((__sq_from + 100))" ] || return 1
  while @builtin@ [ "$__sq_pid" -gt "$__sq_from" ]; do
    if @builtin@ [ -e "/proc/$__sq_pid" ]; then
      @builtin@ read -r __sq_x <"/proc/$__sq_pid/stat" && case $__sq_x in *" $PPID "*) return 1;; esac
      @builtin@ [ "/proc/$__sq_pid/fd/1" -ef /dev/fd/@out@ -o "/proc/$__sq_pid/fd/2" -ef /dev/fd/@err@ ] && return 1
    fi
    __sq_pid=$((__sq_pid - 1))
  done
}
__sq_end() {
  __sq_status=$1 __sq_on= __sq_strays= __sq_state=
  @unshadow@
  __sq_strays || __sq_strays=1
  __sq_report "$@"
}
__sq_report() {
  @builtin@ [ "${PWD-}" -ef . ] || PWD=$(@builtin@ pwd)
  case $3$__sq_strays in save) __sq_state=$(shift 3; __sq_dump "$@");; esac
  @builtin@ printf '\036%s\0' "$2" >&@err@
  __sq_send "$2"
  __sq_state= __sq_strays=
}
__sq_send() {
  case $__sq_state in ?*) local LC_ALL=C;; esac
  @builtin@ printf '\036%s%s:%s:%s:%s%s\0' "$1" "$__sq_status" "$__sq_strays" \
    "${#__sq_state}" "$__sq_state" "${PWD-}" >&@out@
}
__sq_section() { @builtin@ printf '\n#__sq_%s\n' section; }
__sq_dump() {
  @builtin@ printf %s "$1"; __sq_section; shift
  @builtin@ printf %s "${PWD-}"; __sq_section
  @builtin@ umask; __sq_section
  for __sq_x do @builtin@ printf %s "$__sq_x"; @builtin@ printf '\n#__sq_%s\n' word; done; __sq_section
  @builtin@ alias; __sq_section
  @dump@
  __sq_section; @builtin@ printf end
}
__sq_last() {
  @builtin@ [ -n "$__sq_on" ] || return
  __sq_on=
  for __sq_x in @scratch@; do @builtin@ [ -w "$__sq_x" ] && break; done
  __sq_x=$__sq_x/$__sq_file
  (@builtin@ umask 77; set -C; : >"$__sq_x") && __sq_dump "$@" >>"$__sq_x"
}
trap '{ @outside_function@ && __sq_last "$-" "$@" || :; } >/dev/null 2>&1' EXIT
trap '{ @outside_function@ && __sq_last "$-" "$@"; trap - EXIT; exit 130; } >/dev/null 2>&1' USR2
__sq_status=0 __sq_on= __sq_strays= __sq_state=
"""


def quote(text: bytes) -> bytes:
    return b"'" + text.replace(b"'", b"'\\''") + b"'"


def read_in_bulk(text: bytes, then: bytes) -> bytes:
    """bash reads its script from a pipe a byte at a time, but this puts `text` into `__sq_text` at once."""
    return b"LC_ALL=C \\builtin read -rN %d __sq_text&&%b%b" % (len(text), then, text)


@dataclass(frozen=True)
class Dialect:
    name: str
    builtin: str
    """Runs a builtin that a function may have shadowed, and survives its errors."""
    out: int
    err: int
    outside_function: str
    """Fails inside a function, whose local variables may hide the global ones."""
    dump: str
    """Prints the sections for options, traps, functions and variables."""
    prepare: str = ""

    def setup(self, last_state: str) -> bytes:
        text = _FUNCTIONS
        for name, value in {
            "dump": self.dump,
            "unshadow": "unset -f command" if self.builtin == "command" else "",
            "builtin": self.builtin,
            "out": str(self.out),
            "err": str(self.err),
            "outside_function": self.outside_function,
            "marker": COMMAND_MARKER,
            "scratch": SCRATCH_FOLDERS,
        }.items():
            text = text.replace(f"@{name}@", value)
        compact = "\n".join(line.strip() for line in text.splitlines())
        return f"{self.prepare}{compact}\n__sq_file={last_state}\n".encode()

    def command(self, text: bytes, marker: str, nonce: bytes, *, save: bool, in_bulk: bool) -> bytes:
        """The braces keep a line that was only partly sent from running. `&&:` keeps `set -e` out of the framing."""
        run = b"{ __sq_begin %b&&:;\\%b eval %b </dev/null >&%d 2>&%d %d>&- %d>&-;}\n" % (
            marker.encode(),
            self.builtin.encode(),
            b'"__sq_text=;$__sq_text"' if in_bulk else quote(text),
            *(self.out, self.err) * 2,
        )
        if in_bulk:
            run = read_in_bulk(text, run)
        return run + b'__sq_end "$?" %b %b&&:\n' % (nonce, b'save "$-" "$@"' if save else b"-")

    def quietly(self, text: bytes) -> bytes:
        """A line of our own, whose output and errors go nowhere."""
        return b"{ \\%b eval %b </dev/null&&:;}\n" % (self.builtin.encode(), quote(text))

    def report(self, nonce: bytes) -> bytes:
        return b'__sq_report 0 %b save "$-" "$@"&&:\n' % nonce

    def switch_outlet(self, folder: bytes) -> bytes:
        return b"exec %d>|%b/1 %d>|%b/2\n" % (self.out, quote(folder), self.err, quote(folder))


BASH = Dialect(
    name="bash",
    builtin="command",
    out=27,
    err=28,
    outside_function='command [ -z "${FUNCNAME[0]-}" ]',
    dump="""unset -f __sq_begin __sq_strays __sq_end __sq_report __sq_send __sq_last __sq_dump
        command shopt -p; set +o; __sq_section; trap; __sq_section; command declare -f; __sq_section
        command declare -p""",
    prepare="exec 27>&7 28>&8 7>&- 8>&-; shopt -s expand_aliases",
)
ZSH = Dialect(
    name="zsh",
    builtin="builtin",
    out=7,
    err=8,
    outside_function="[[ -z ${funcstack:#\\(eval\\)} ]]",
    dump="""builtin setopt; builtin emulate -L zsh; __sq_section; __sq_section
        for __sq_x in ${(k)functions:#__sq_*}; do builtin functions -- $__sq_x; done; __sq_section
        for __sq_x in ${(k)parameters}; do
        case $__sq_x:$parameters[$__sq_x] in
        (*:*export*|IFS:*|PS1:*|[CF]*PATH:*) ;; (*:*special*|*:undefined) continue;; esac
        builtin typeset -p -- $__sq_x; done""",
)
POSIX = Dialect(
    name="sh",
    builtin="command",
    out=7,
    err=8,
    outside_function=":",
    dump="set +o; __sq_section; __sq_section; __sq_section; set; export -p; readonly -p",
)


def supervisor_argv(marker: str, shell: str | None) -> list[str]:
    return ["sh", "-c", SUPERVISOR, "shellquay", marker, *shlex.split(shell or "")]


def introduction(nonce: bytes) -> bytes:
    """Asks any POSIX shell what it is."""
    return (
        b"printf '\\036%%s\\0' %b >&8; "
        b"printf '\\036%%s%%s %%s %%s %%s\\0' %b $$ $PPID "
        b'"${BASH_VERSION:+bash}${ZSH_VERSION:+zsh}:${BASH_VERSION%%%%.*}" "$0" >&7\n'
    ) % (nonce, nonce)


def dialect_named(name: str) -> Dialect:
    return {"bash": BASH, "zsh": ZSH}.get(name, POSIX)
