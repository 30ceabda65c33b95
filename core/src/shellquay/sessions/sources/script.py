"""The `sh` script that reads files on a host, and its report."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from shellquay.contracts.hosts import Host
from shellquay.contracts.redaction import FileRequest
from shellquay.sessions.supervisor import SCRATCH_FOLDERS

MAX_FILES = 256
MAX_FILE_BYTES = 256 * 1024
START_BYTES = 32 * 1024
"""How much is read of a longer file."""
MAX_TOTAL_BYTES = 1024 * 1024
_SOME_FILES = 16
_FOLDERS_ABOVE = 3
_LETTERS = {"file": "f", "sudo": "s", "glob": "g", "some": "m", "project": "p"}

# One `head` prints all the files. Its heading for this empty file, which nobody spells so, separates them.
_EMPTY = "/dev/.//./null"
_SEPARATOR = f"==> {_EMPTY} <==\n".encode()

# The arguments are a nonce, a stamp file's name, the known versions, the patterns for folders, and then the requests.
# A version is a file's size, inode and times, with its name. The stamp is touched before anything is read.
# The report has a line for each request (i), path to watch (w), incomplete request (x), known file (k) and file that
# was read (r, l for long, u under sudo), and then the contents. Files under /proc can block although they are regular.
# A folder above the project is not watched, since it may change all the time, and a shared one such as /tmp is skipped.
READ_FILES = f"""\
set +efux; PATH=/usr/bin:/bin:$PATH IFS= nonce=$1 stamp=$2 known=$3 names=$4 n=0 files= sudo= seen= last=. nl='
'
shift 4
add() {{
  case $1 in *"$nl"*|/proc/*|/sys/*) return;; /dev/shm/*) ;; /dev/*) return;; esac
  [ -f "$1" ] || return
  [ $n -lt {MAX_FILES} ] || {{ echo x; return; }}
  printf 'w%s\\n' "$1"
  case $nl$files in *"$nl$1$nl"*) ;; *) [ -s "$1" ] && [ -r "$1" ] && files=$files$1$nl n=$((n + 1));; esac
}}
folder() {{
  printf 'w%s\\n' "$1/.env"
  case $nl$seen in *"$nl$1/$nl"*) return;; esac; seen=$seen$1/$nl
  IFS=' '; set -f; set -- "$1" $names; set +f; IFS=; top=$1; shift
  for name do for file in "$top"/$name; do add "$file"; done; done
}}
project() {{
  case $1 in "$last"|*"$nl"*) return;; esac
  last=$1 at=$1 root=$1 up=0
  until [ -e "$root/.git" ] || [ -z "$root" ]; do root=${{root%/*}}; done
  printf 'w%s\\n' "$at/"; folder "$at"
  while [ -n "$at" ]; do
    up=$((up + 1)) inside=
    case $at in */..) at=$at/..;; "$root"/*) inside=$root at=${{at%/*}};; *) at=${{at%/*}};; esac
    if [ -n "$inside" ]; then printf 'w%s\\n' "$at/"; folder "$at"
    elif [ $up -gt {_FOLDERS_ABOVE} ]; then break
    elif [ ! -k "$at/" ]; then folder "$at"; fi
  done
}}
report() {{
  [ -z "$stamp" ] || for at in {SCRATCH_FOLDERS}; do
    at=$at/$stamp; if [ -O "$at" ] && [ ! -h "$at" ]; then set +C; else set -C; fi
    true >"$at" && printf 't%s\\n' "$at" && break
  done
  for request do
    name=${{request#?}}; path=$base/$name
    case $request in d.) name=$PWD;; d~) name=$HOME;; esac
    case $request in d*) base=${{name%/}}; continue;; esac
    echo i; last=.
    case $request in
    g*) case ${{name%/*}} in "$name") ;; *[*?[]*) echo x;; esac
      printf 'w%s\\n' "${{path%/*}}/"
      for file in "$base"/$name; do
        add "$file"; [ $n -lt {MAX_FILES} ] || {{ echo x; break; }}; [ ! -f "$file" ] || project "${{file%/*}}"
      done;;
    m*) echo x; most=$((n + {_SOME_FILES}))
      for file in "$base"/$name; do add "$file"; [ $n -lt $most ] && [ $n -lt {MAX_FILES} ] || break; done;;
    p*) project "$base";;
    *) if [ -d "$path" ]; then project "${{path%/}}"
      elif [ -e "$path" ]; then add "$path"; project "${{path%/*}}"; fi
      case $request in s*) at=$path; until [ -e "$at/" ] || [ -e "$at" ]; do at=${{at%/*}}; done
        if [ -d "$at/" ]; then [ "$at" = "$path" ] || [ -x "$at/" ]; else [ -r "$at" ]; fi ||
        sudo=$sudo$path$nl;; esac;;
    esac
  done
  IFS=$nl; set -f; short= long= left={MAX_TOTAL_BYTES} list=
  [ -z "$files" ] || list=$(stat -L -c '%s.%i.%Y.%Z %n' $files)
  [ -z "$files" ] || [ -n "$list" ] || list=$(stat -L -f '%z.%i.%m.%c %N' $files || printf '4096 %s\\n' $files)
  for line in $list; do
    file=${{line#* }} size=${{line%%[. ]*}} kind=r
    case $known in *"/${{line%% *}} ${{file##*/}}/"*) printf 'k%s\\n' "$line"; continue;; esac
    [ "$size" -le {MAX_FILE_BYTES} ] || size={START_BYTES} kind=l
    [ "$size" -le $left ] || continue
    left=$((left - size)); printf '%s\\n' "$kind$line"
    case $kind in r) short=$short{_EMPTY}$nl$file$nl;; *) long=$long{_EMPTY}$nl$file$nl;; esac
  done
  for file in $sudo; do printf 'u0 %s\\n' "$file"; done
  echo .
  [ -z "$short$long$sudo" ] || {{
    [ -z "$short" ] || head -c {MAX_FILE_BYTES} $short
    [ -z "$long" ] || {{ echo; head -c {START_BYTES} $long; }}
    for file in $sudo; do
      printf '\\n==> %s <==\\n\\n==> - <==\\n' {_EMPTY}
      [ -z "$left" ] || sudo -n find -L "$file" -prune -type f -size +0 -exec head -c {START_BYTES} {{}} + || left=
    done
  }} | LC_ALL=C tr -d '\\000'
}}
printf '\\036%s%s\\0' "$nonce" "$(report "$@" 2>/dev/null)"
"""


@dataclass(frozen=True)
class File:
    path: str
    version: bytes
    """Empty if the host can't tell."""
    data: bytes | None
    """None if the version is a known one. NUL bytes are left out."""
    size: int
    """0 under sudo."""

    @property
    def is_long(self) -> bool:
        """Whether only its start is read."""
        return self.size > MAX_FILE_BYTES or (not self.size and len(self.data or b"") >= START_BYTES)

    @property
    def bytes_per_character(self) -> int:
        """2 for UTF-16 and 4 for UTF-32, going by how many NUL bytes were left out."""
        return round((START_BYTES if self.is_long else self.size) / len(self.data or b" "))


@dataclass
class FilesReport:
    stamp: bytes = b""
    """The stamp file's path, if it was touched."""
    paths: list[list[bytes]] = field(default_factory=list)
    """For each request, the files that it matched and the folders that were searched."""
    incomplete: set[int] = field(default_factory=set)
    """The requests whose `paths` don't show every change."""
    files: list[File] = field(default_factory=list)

    @classmethod
    def parse(cls, body: bytes, host: Host) -> "FilesReport":
        report = cls()
        listing, _, contents = (b"\n" + body + b"\n").partition(b"\n.\n")
        entries: dict[bytes, list[bytes]] = {kind: [] for kind in (b"k", b"r", b"l", b"u")}
        for line in listing.split(b"\n"):
            kind, rest = line[:1], line[1:]
            if kind == b"t":
                report.stamp = rest
            elif kind == b"i":
                report.paths.append([])
            elif kind == b"x":
                report.incomplete.add(len(report.paths) - 1)
            elif kind == b"w" and report.paths:
                report.paths[-1].append(rest)
            elif kind in entries:
                entries[kind].append(rest)
        texts = [piece.partition(b" <==\n")[2] for piece in contents.split(_SEPARATOR)[1:]]
        read = zip(entries[b"r"] + entries[b"l"] + entries[b"u"], texts, strict=False)
        for entry, data in [*((entry, None) for entry in entries[b"k"]), *read]:
            numbers, _, path = entry.partition(b" ")
            version = b"%b %b" % (numbers, path.rpartition(b"/")[2]) if b"." in numbers else b""
            if data is None or data.strip():
                size = numbers.partition(b".")[0]
                report.files.append(File(host.decode(path), version, data, int(size) if size.isdigit() else 0))
        return report


def arguments(host: Host, requests: Sequence[FileRequest], known: Sequence[bytes], names: Sequence[str]) -> list[bytes]:
    """The script's arguments after the stamp."""
    words, folder = [b"/%b/" % b"/".join(known), encoded(host, " ".join(names))], None
    for request in requests:
        if request.folder != folder:
            folder = request.folder
            words.append(encoded(host, f"d{folder}"))
        words.append(encoded(host, _LETTERS[request.kind] + request.name))
    return words


def encoded(host: Host, text: str) -> bytes:
    """The reverse of `Host.decode`, which writes the invalid bytes of a folder's name as escapes."""
    data = text.encode(host.settings.encoding, "replace")
    return re.sub(rb"\\x([89a-f][\da-f])", lambda escape: bytes([int(escape[1], 16)]), data)
