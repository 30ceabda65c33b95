"""The helper functions that a new shell is given, and what differs between shells.

Between commands the shell's own stdout and stderr lead to /dev/null, which hides traces of these functions. Two
spare descriptors hold the output pipes. No function calls another, so they work under `FUNCNEST=1`.
"""

import string
from dataclasses import dataclass, replace

from shellquay.sessions.marker import COMMAND_MARKER
from shellquay.sessions.quoting import quote
from shellquay.sessions.sources.script import READ_FILES
from shellquay.sessions.supervisor import SCRATCH_FOLDERS

SECTION = b"\n#__sq_section\n"
WORD = b"\n#__sq_word\n"
EXIT_HANDLER = b'{ __sq_exiting "$?" "$-"; eval "$__sq_on_exit"; } >/dev/null 2>&1 && :\n'
"""Our EXIT trap. It keeps `$?`, so the session's own trap can follow it."""

# `__sq_end` sets `__sq_strays` to 1 if the command used `&`, and to 2 if any other process that it started may
# still run. For that it looks at the process ids that the host handed out during the command.
# `__sq_armed` says that the session's EXIT trap follows ours. It runs only if `exit` itself has set `__sq_fires`.
_FUNCTIONS = r"""
__sq_begin() {
  export @marker@="$1"
  @last_job@
  @last_pid@
  __sq_on=1 __sq_fires= __sq_job=$__sq_x __sq_from=$__sq_pid
  return "$__sq_status"
}
__sq_end() {
  __sq_status=$1 __sq_flags=$2 __sq_on= __sq_strays=1
  @unshadow@
  @reset_parser@
  case $__sq_filters in ?*) @builtin@ eval "unset -f $__sq_filters"; __sq_filters=;; esac
  @builtin@ [ "${PWD-}" -ef . ] || PWD=$(@builtin@ pwd)
  @last_job@
  @builtin@ [ "$__sq_x" = "$__sq_job" ] || return 1
  __sq_strays=2
  @last_pid@
  @builtin@ [ "$__sq_pid" -ge "$__sq_from" -a "$__sq_pid" -le "$((__sq_from + 100))" ] || return 1
  while @builtin@ [ "$__sq_pid" -gt "$__sq_from" ]; do
    @if_stray@
    __sq_pid=$((__sq_pid - 1))
  done
  __sq_strays=
}
__sq_report() {
  case $__sq_state in ?*) local LC_ALL=C;; esac
  case $2 in "") @builtin@ printf '\036%s\0' "$1" >&@err@;; esac &&
  @builtin@ printf '\036%s%s:%s:%s:%s%s\0' "$1" "$__sq_status" "$__sq_strays" \
    "${#__sq_state}" "$__sq_state" "${PWD-}" >&@out@ && __sq_state= __sq_strays=
}
__sq_dump() {
  case $__sq_filters in ?*) @builtin@ eval "unset -f $__sq_filters";; esac
  @builtin@ printf %s "$__sq_flags"; @section@
  @builtin@ printf %s "${PWD-}"; @section@
  @builtin@ umask; @section@
  @builtin@ ulimit -a; @section@
  for __sq_x do @builtin@ printf '%s\n#__sq_%s\n' "$__sq_x" word; done; @section@
  @builtin@ alias; @section@
  @dump@
  @section@; @builtin@ printf end
}
__sq_create() {
  for __sq_x in @scratch@; do @builtin@ [ -w "$__sq_x" ] && break; done
  __sq_x=$__sq_x/$__sq_file
  (@builtin@ umask 77; set -C; : >"$__sq_x")
}
__sq_exiting() {
  __sq_status=$1 __sq_flags=$2
  @correct_status@
}
__sq_older() {
  __sq_y=$1; shift
  for __sq_x do @builtin@ [ "$__sq_x" -ot "$__sq_y" ] || @builtin@ [ ! -e "$__sq_x" ] || return 1; done
}
__sq_absent() { for __sq_x do @builtin@ [ ! -e "$__sq_x" ] || return 1; done; }
__sq_read() { (export @marker@="$1"; shift; exec /bin/sh -c @read_files@ sh "$@") </dev/null >&@out@; }
__sq_return() { return "$__sq_status"; }
__sq_save='case $__sq_on in 1) __sq_on=; if __sq_create; then { @builtin@ printf %s "$__sq_fires"; @section@; trap
  @section@; @outside_function@ && __sq_dump ${1+"$@"}; } >>"$__sq_x"; else __sq_fires=; fi;; esac'
__sq_on_exit='eval "$__sq_save"
  case $__sq_fires$__sq_armed in ""|1*) __sq_return;; *) exit "$__sq_status";; esac'
__sq_status=0 __sq_on= __sq_strays= __sq_state= __sq_filters= __sq_armed= __sq_fires= __sq_pid=0 __sq_flags=$-
"""
_SECTION = r'@builtin@ printf "\n#__sq_%s\n" section'

# A session's shell is replaced after an interrupt, so its EXIT trap must not run. A shell for one command stops
# itself instead: once the command's processes are gone it is continued, and its trap runs undisturbed.
_ON_INTERRUPT = '{ __sq_flags=$-; eval "$__sq_save"; trap - EXIT; exit 130; } >/dev/null 2>&1'
_ON_LAST_INTERRUPT = (
    '{ __sq_flags=$-; eval "$__sq_save"; kill -STOP $$; export @marker@=$__sq_next; set +x; } >/dev/null 2>&1; exit 130'
)

_WITH_PROC = {
    "last_pid": "IFS=' ' @builtin@ read -r __sq_y __sq_y __sq_y __sq_y __sq_pid </proc/loadavg",
    "if_stray": """if @builtin@ [ -e "/proc/$__sq_pid" ]; then
        @builtin@ read -r __sq_x <"/proc/$__sq_pid/stat" && case $__sq_x in *" $__sq_leader "*) return 1;; esac
        @builtin@ [ "/proc/$__sq_pid/fd/1" -ef /dev/fd/@out@ -o "/proc/$__sq_pid/fd/2" -ef /dev/fd/@err@ ] && return 1
        fi""",
}
_WITHOUT_PROC = {
    "last_pid": '__sq_pid=$(: & @builtin@ printf %s "$!"; @builtin@ wait)',
    "if_stray": '@builtin@ kill -0 "$__sq_pid" && return 1',
}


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
    """Prints the sections for the folder stack, options, functions and variables."""
    disarm_guard: bytes
    guard: bytes
    """A line that is a fatal error unless `disarm_guard` ran before it.

    It ends a shell that reads commands without running them, as after `set -n`, which would otherwise hang.
    """
    prepare: str = ""
    last_job: str = "__sq_x=${!:-}"
    correct_status: str = ""
    reset_parser: str = ""
    evaluate: bytes = b"\\command eval %b"
    has_bulk_read: bool = False
    marks_control_bytes: bool = False
    """Whether it prints its internal escape byte, \\1, before a value's \\1 and \\177."""

    def setup(self, state_file: str, leader: int, *, has_proc: bool, single_use: bool) -> bytes:
        on_interrupt = _ON_LAST_INTERRUPT if single_use else _ON_INTERRUPT
        text = f"{_FUNCTIONS}trap '{on_interrupt}' USR2\n__sq_file={state_file} __sq_leader={leader}\n"
        for name, value in {
            **(_WITH_PROC if has_proc else _WITHOUT_PROC),
            "dump": self.dump,
            "section": _SECTION,
            "last_job": self.last_job,
            "correct_status": self.correct_status,
            "reset_parser": self.reset_parser,
            "unshadow": "unset -f command builtin exec" if self.name != "zsh" else "",
            "outside_function": self.outside_function,
            "builtin": self.builtin,
            "out": str(self.out),
            "err": str(self.err),
            "marker": COMMAND_MARKER,
            "scratch": SCRATCH_FOLDERS,
            "read_files": quote(READ_FILES.encode()).decode(),
        }.items():
            text = text.replace(f"@{name}@", value)
        compact = "\n".join(line.strip() for line in text.splitlines())
        return f"{self.prepare}{compact}\n".encode() + b"trap %b EXIT\n" % quote(EXIT_HANDLER)


_BASH_DUMP = """unset -f __sq_begin __sq_end __sq_report __sq_create __sq_exiting __sq_dump
    unset -f __sq_older __sq_absent __sq_read
    @builtin@ printf %s "${DIRSTACK[1]-}"; @section@; @builtin@ shopt -p; set +o; @section@
    @builtin@ declare -f; @section@; @builtin@ declare -p"""

_BASH = Dialect(
    name="bash",
    builtin="command",
    out=27,
    err=28,
    outside_function='case ${FUNCNAME[*]-} in ""|exit) ;; *) false;; esac',
    dump=_BASH_DUMP,
    disarm_guard=b"\\command read -r __sq_x",
    # After a syntax error in `eval`, bash misreads the next line's first word. The `:` takes that place.
    guard=b") # the shell no longer runs commands, as after set -n\n\\:\n",
    prepare="exec 27>&7 28>&8 7>&- 8>&-; shopt -s expand_aliases",
)
_ZSH = Dialect(
    name="zsh",
    builtin="builtin",
    out=7,
    err=8,
    outside_function='[[ -z ${${funcstack:#"(eval)"}:#exit} ]]',
    dump="""builtin printf %s "${dirstack[1]-}"; @section@; builtin setopt; builtin emulate -L zsh; @section@
        for __sq_x in ${(k)functions:#__sq_*}; do builtin functions -- $__sq_x; done; @section@
        for __sq_x in ${(k)parameters}; do
        case $__sq_x:$parameters[$__sq_x] in
        (*:*export*|IFS:*|PS1:*|[CF]*PATH:*) ;; (*:*special*|*:undefined) continue;; esac
        builtin typeset -p -- $__sq_x; done""",
    disarm_guard=b"__sq_go=1",
    guard=b"\\: ${__sq_go:-${.}}; __sq_go=\n",
    evaluate=b"\\builtin eval %b",
)
_POSIX = Dialect(
    name="sh",
    builtin="command",
    out=7,
    err=8,
    outside_function=":",
    dump="@section@; set +o; @section@; @section@; set; export -p; readonly -p",
    prepare="alias exit='__sq_fires=1 exit'",
    disarm_guard=b"\\command alias __sq_go={",
    guard=b"__sq_go \\command unalias __sq_go; }\n",
)


def dialect_for(kind: str, version: tuple[int, ...]) -> Dialect:
    if kind != "bash":
        return _ZSH if kind == "zsh" else _POSIX
    dialect = replace(_BASH, has_bulk_read=version >= (5,))
    if version < (5, 3):
        # In these versions `set -e` stays in force inside, and yet the eval's own status triggers no ERR trap.
        dialect = replace(dialect, evaluate=b"\\builtin eval %b&&{ :;}>/dev/null 2>&1")
    if version[:2] == (5, 2):
        # An unfinished `$(` makes this version's parser write outside its buffer, until the next syntax error.
        dialect = replace(dialect, reset_parser=r"case $1 in 2) command eval \);; esac")
    if version < (4, 4):
        # In old versions a failing `command` ends the shell under `set -e` even in a condition, `${!:-}` is an
        # error under `set -u`, `exec` can't replace a descriptor above 9, and `declare -p` shows attributes only
        # for the names that it is given.
        names = " ".join(f'"${{!{letter}@}}"' for letter in string.ascii_letters + "_")
        dialect = replace(
            dialect,
            builtin="builtin",
            marks_control_bytes=True,
            last_job="case $- in *u*) set +u; __sq_x=$!; set -u;; *) __sq_x=$!;; esac",
            # Under `set -eu`, an unset variable ends the shell with status 0 if there is an EXIT trap.
            correct_status="""case $__sq_on:$1:$BASH_COMMAND in 1:0:*exit*) ;;
                1:0:*) __sq_status=1 __sq_armed=yes;; esac""",
            out=7,
            err=8,
            prepare="shopt -s expand_aliases",
            dump=f"{_BASH_DUMP} {names}",
        )
    return dialect


def identity_query(nonce: bytes) -> bytes:
    """Makes any POSIX shell report its kind, its version and its process ids."""
    return (
        b"printf '\\036%%s\\0' %b >&8; [ -r /proc/self/stat ]; "
        b"printf '\\036%%s%%s %%s %%s %%s %%s\\0' %b $? $$ $__sq_leader "
        b'"${BASH_VERSION:+bash}${ZSH_VERSION:+zsh}:${BASH_VERSION%%%%[!0-9.]*}" "$0" >&7; unset __sq_leader\n'
    ) % (nonce, nonce)
