"""A detached job's folder on its host: starting the job there, and reading what it has written.

`1.OFFSET` and `2.OFFSET` are segments of stdout and stderr. The first and the last two of each stream are kept.
`code` appears when the shell has ended, and `closed` when the last process has closed the output. The job ends then, or
when it is stopped, and `status` says how.
"""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from shellquay.contracts.confinement import Confinement
from shellquay.contracts.hosts import Host
from shellquay.errors import QuayError
from shellquay.programs import run_script
from shellquay.sessions.framing import new_nonce
from shellquay.sessions.marker import COMMAND_MARKER
from shellquay.sessions.supervisor import CHOOSE_SHELL

KEPT_DAYS = 7
SEGMENT_BYTES = 2 * 1024 * 1024
_READ_WITHIN_SEC = 120

_CREATE = f"""\
umask 077
for root in "${{HOME-}}/.shellquay" "${{TMPDIR:-/tmp}}/shellquay-$(id -u)" "/dev/shm/shellquay-$(id -u)" ""; do
  [ -n "$root" ] || exit
  mkdir -p "$root" && [ -O "$root" ] && {{ [ ! -h "$root" ] || [ "$root" = "${{HOME-}}/.shellquay" ]; }} &&
    mkdir -p "$root/jobs/$1" && break
done
find "$root/jobs" -name status -mtime +{KEPT_DAYS - 1} -exec sh -c 'for file do rm -r "${{file%/*}}"; done' sh {{}} +
cd "$root/jobs/$1" && : >state && pwd
"""

_START = f"""\
umask 077
cd "$1" && printf %s "$2" >run && head -c "$3" >script && [ $(($(wc -c <script))) = "$3" ] || exit
export {COMMAND_MARKER}=$4.0
shift 4
sh ./run "$@" </dev/null >/dev/null 2>&1 &
echo $$
"""

# Its arguments are the timeout and the shell. `dd` passes on each read at once, and stops after 4 MiB at most.
_RUN = f"""\
trap '' HUP
trap : TERM
set -C
store() {{
  trap '' TERM
  start=0 size=0 previous=0
  while dd bs=32768 count=128 >>"$1.$start" || exec cat >/dev/null; do
    before=$size size=$(($(wc -c <"$1.$start")))
    [ $size -gt $before ] || return
    [ $size -ge @segment@ ] || continue
    [ $previous = 0 ] || rm "$1.$previous"
    previous=$start start=$((start + size)) size=0
  done
}}
time_out() {{
  trap 'kill $!; exit' USR1
  sleep "$1" &
  wait $! && trap '' TERM USR1 && echo timed_out >status && kill -TERM 0 && sleep 2 && kill -KILL 0
}}
command_ends() {{
  trap : TERM
  exec 8>&1 7>&5 5>&- >/dev/null <script
  rm script
  {COMMAND_MARKER}=${{{COMMAND_MARKER}%.*}}.1 sh -c 'echo $$ >pid; exec "$@" -s' sh @launcher@ "$@"
  echo $? >code
}}
timer=
[ "$1" = 0 ] || {{ time_out "$1" & timer=$!; }}
shift
{CHOOSE_SHELL}
{{ trap : TERM; command_ends "$@" | store 2 >/dev/null; }} 5>&1 | store 1
: >closed
cat code >status
[ -z "$timer" ] || kill -USR1 "$timer"
"""

# The arguments are the folder, a separator, the two offsets, and whether to print the shell's state in any case.
_READ = r"""
cd "$1" || exit 3
pid= status= code= closed=
read -r status <status
[ ! -e closed ] || closed=1
read -r pid <pid; read -r code <code
printf '%s:%s:%s:%s:' "$pid" "$status" "$code" "$closed"
[ -z "$status$code$5" ] || cat state
for file in [12].*; do
  case $file in *\*) continue;; 1.*) skip=$(($3 - ${file#*.}));; *) skip=$(($4 - ${file#*.}));; esac
  [ $skip -ge 0 ] || skip=0
  printf '%s%s %s\n' "$2" "${file%.*}" $((${file#*.} + skip))
  tail -c +$((skip + 1)) "$file"
done
exit 0
"""


@dataclass(frozen=True)
class Progress:
    pid: int | None
    """The job's shell."""
    status: str
    """An exit code, `timed_out`, `interrupted` or `lost`. Empty while the job runs."""
    code: str
    """The shell's exit code, once it has one."""
    closed: bool
    state: bytes
    pieces: list[tuple[int, int, bytes]]
    """New output: the stream, the offset in it, and the bytes. In order."""


@dataclass(frozen=True)
class JobFolder:
    host: Host
    path: str

    @classmethod
    async def create(cls, host: Host, job_id: str) -> "JobFolder":
        """This also deletes the folders of jobs that ended over a week ago."""
        made = await run_script(host, _CREATE, [job_id])
        if not made.stdout:
            message = f"Host {host.name} has no writable home or temporary folder for a detached job's output."
            raise QuayError("unsupported_shell", message)
        return cls(host, made.stdout.removesuffix(b"\n").decode(errors="surrogateescape"))

    async def start(self, script: bytes, token: str, timeout_sec: float | None, confinement: Confinement | None) -> int:
        """Return the job's process session. The script holds variables, so it is deleted once it is open."""
        # Only the job's shell is confined, so its command can't change the stored output or status.
        launcher = confinement.launcher(f"{self.path}/state") if confinement else []
        runner = _RUN.replace("@segment@", str(SEGMENT_BYTES)).replace("@launcher@", shlex.join(launcher))
        shell = shlex.split(self.host.settings.shell or "")
        arguments = [self.path, runner, str(len(script)), token, str(math.ceil(timeout_sec or 0)), *shell]
        started = await run_script(self.host, _START, arguments, stdin=script)
        if not started.stdout.strip().isdigit():
            cause = self.host.decode(started.stderr).strip()[-300:]
            raise QuayError("unsupported_shell", f"The job could not be started on {self.host.name}: {cause}")
        return int(started.stdout)

    async def read(self, offsets: Sequence[int], *, with_state: bool) -> Progress:
        separator = new_nonce()
        arguments = [self.path, separator.decode(), *map(str, offsets), "1" if with_state else ""]
        found = await run_script(self.host, _READ, arguments, timeout_sec=_READ_WITHIN_SEC)
        if found.exit_code == 3:
            raise QuayError("job_not_found", f"The job's folder {self.path} is no longer on host {self.host.name}.")
        if found.exit_code != 0:
            raise QuayError("connection_failed", f"Reading the job's output on host {self.host.name} was cut short.")
        heading, *segments = found.stdout.split(separator)
        pid, status, code, closed, state = heading.split(b":", 4)
        pieces = []
        for segment in segments:
            place, _, data = segment.partition(b"\n")
            stream, offset = map(int, place.split())
            pieces += [(stream - 1, offset, data)] if data else []
        return Progress(int(pid) if pid else None, status.decode(), code.decode(), bool(closed), state, sorted(pieces))

    async def set_status(self, status: str) -> None:
        """Write the job's status, unless it already has one."""
        await run_script(self.host, 'set -C; echo "$2" >"$1/status"', [self.path, status])

    async def remove(self) -> None:
        await run_script(self.host, 'case $1 in */jobs/job_*) rm -rf "$1";; esac', [self.path], timeout_sec=10)
