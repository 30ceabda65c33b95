"""The `sh` scripts that run beside a shell: its supervisor, and the relay that gives it new output pipes.

The supervisor starts the real shell and reports when it has ended, however it did. All output passes through
two forwarders, one for each stream. When the channel closes, they go on reading and discard what they read, so
that a lost link or a stopped server never ends a program with SIGPIPE.
"""

import shlex

from shellquay.sessions.marker import COMMAND_MARKER

# With these variables, and with no terminal, programs don't wait for a person.
UNATTENDED = {
    "TERM": "dumb",
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER"), "cat"),
    "AWS_PAGER": "",
    **dict.fromkeys(("EDITOR", "VISUAL"), "false"),
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_NO_INPUT": "1",
    "PYTHONUNBUFFERED": "1",
}
SCRATCH_FOLDERS = '/dev/shm "${TMPDIR:-/tmp}" /tmp'

# The script arrives on stdin, which keeps it out of the host's process list.
LOADER = ["sh", "-c", 'IFS= read -r script && eval "$script"', "shellquay"]

# Leaves the shell's command line in "$@". A configured shell is already there.
CHOOSE_SHELL = """\
[ $# -gt 0 ] || { command -v bash >/dev/null && set -- bash; } || set -- sh;
case $1 in *bash) set -- "$@" --noprofile --norc;; *zsh) set -- "$@" -f;; esac;
"""

# Status 137 means that someone ran `pkill -9 cat`, not that the channel has closed.
_FORWARD = """\
forward() {
  trap '' HUP INT QUIT TERM;
  while cat; status=$?; [ $status = 137 ]; do :; done;
  trap '' PIPE;
  [ $status = 0 ] || exec cat >/dev/null;
};
"""

# After the shell's end, the supervisor takes orders: lines that start with the nonce. The shell may have left
# other lines unread, and those are skipped. `$$` is the channel's own process, which waits for the forwarders.
_SUPERVISE = f"""\
supervise() {{
  trap : HUP INT PIPE QUIT TERM;
  exec 8>&1 >&5 4>&- 5>&-;
  "$@" -s 7>&1 >/dev/null;
  printf '\\036%s%s\\0' $nonce $?;
  printf '\\036%s\\0' $nonce >&8;
  while read -r line order word; do
    case $line:$order in
    $nonce:echo) printf '\\036%s\\0' $word; printf '\\036%s\\0' $word >&8;;
    $nonce:close) ending=$word; break;;
    esac;
  done;
  for folder in {SCRATCH_FOLDERS}; do [ ! -e "$folder/$last" ] || rm -f "$folder/$last"; done;
  for folder in {SCRATCH_FOLDERS}; do stamp=$folder/${{last%????????????}}; [ ! -e "$stamp" ] || rm -f "$stamp"; done;
  case $ending in hangup) kill -HUP 0;; detach) kill -KILL $$;; esac;
}};
trap : HUP INT QUIT TERM;
exec 4>&2 2>/dev/null;
{{ trap : HUP INT QUIT TERM; supervise "$@" | forward >&4; }} 5>&1 | forward
"""

# Each input line after the first is a nonce to send through both FIFOs, behind the output that they hold.
_RELAY = f"""\
for folder in {SCRATCH_FOLDERS} ""; do
  [ -n "$folder" ] || exit;
  folder=$folder/.shellquay-$nonce;
  mkdir -m 700 "$folder" && break;
done 2>/dev/null;
mkfifo "$folder/1" "$folder/2" || {{ rm -r "$folder"; exit; }};
forward <"$folder/1" 2>/dev/null &
forward <"$folder/2" >&2 2>/dev/null &
exec >"$folder/1" 2>"$folder/2";
printf '\\036%s%s %s\\0' $nonce $$ "$folder";
printf '\\036%s\\0' $nonce >&2;
read -r line;
rm -r "$folder";
while read -r nonce; do printf '\\036%s\\0' $nonce; printf '\\036%s\\0' $nonce >&2; done
"""

READ_LAST_STATE = f"""\
for folder in {SCRATCH_FOLDERS}; do
  [ -O "$folder/$1" ] && cat "$folder/$1" && rm -f "$folder/$1"
done
"""


def supervisor_argv(shell: str | None) -> list[str]:
    return [*LOADER, *shlex.split(shell or "")]


def supervisor_script(marker: str, nonce: bytes, state_file: str, *, hang_up_at_eof: bool) -> bytes:
    """`nonce` marks the shell's end. End-of-file without an order means a lost link or a killed server."""
    ending = "hangup" if hang_up_at_eof else ""
    variables = f"export {COMMAND_MARKER}={marker} __sq_leader=$$;"
    variables += f"nonce={nonce.decode()} last={state_file} ending={ending};"
    return _one_line(variables + CHOOSE_SHELL + _FORWARD + _SUPERVISE)


def relay_script(nonce: bytes) -> bytes:
    return _one_line(f"nonce={nonce.decode()}; {_FORWARD}{_RELAY}")


def _one_line(script: str) -> bytes:
    return " ".join(script.split()).encode() + b"\n"
