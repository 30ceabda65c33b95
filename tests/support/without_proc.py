"""A local transport whose programs see no /proc, and a `ps` that takes only what macOS's does. It needs root."""

import shutil

from shellquay import hookimpl
from shellquay_local.transport import LocalTransport

# Each process gets the empty /proc in a mount namespace of its own. /dev/fd, which a Mac has, leads to a hidden one.
_HIDE = """\
mount -t proc proc "$0/proc" && mount -t tmpfs none /proc && mkdir /proc/self &&
ln -s "$0/proc/self/fd" /proc/self/fd && PATH=$0:$PATH exec "$@"
"""
_PS = """\
#!/bin/sh
for word do
  case $word in -A|axeww|-o|-p|[0-9]*|pid=|ppid=|pgid=|stat=|lstart=|comm=|command=) ;; *) exit 1;; esac
done
exec unshare --mount --mount-proc {ps} "$@"
"""


class WithoutProc(LocalTransport):
    name = "without-proc"
    builtin_hosts = ()

    def __init__(self, folder):
        self._folder = folder
        (folder / "proc").mkdir()
        (folder / "ps").write_text(_PS.format(ps=shutil.which("ps")))
        (folder / "ps").chmod(0o755)

    async def open(self, host, argv, receiver):
        return await super().open(host, ["unshare", "--mount", "sh", "-c", _HIDE, str(self._folder), *argv], receiver)

    @hookimpl
    def shellquay_transports(self):
        return [self]
