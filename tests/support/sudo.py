"""The machine's real sudo, with a sudoers file and a password for `nobody` that exist only in a mount namespace."""

import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from shellquay import hookimpl
from shellquay_local.transport import LocalTransport
from support import sshd

USER = "nobody"
_ENTER = """\
mount --bind "$0/sudoers" /etc/sudoers && mount --bind "$0/shadow" /etc/shadow && mount --bind "$0/pam" /etc/pam.d &&
mount -t tmpfs none /run && mkdir /run/sshd && echo ready && exec cat
"""
# The second line is reached only by a failed attempt, which is where pam_faillock counts them.
_PAM = """\
auth [success=2 default=ignore] pam_unix.so nodelay
auth optional pam_exec.so quiet seteuid {folder}/count
auth requisite pam_deny.so
auth required pam_permit.so
account required pam_permit.so
session required pam_permit.so
"""


class SudoMachine(LocalTransport):
    """Also a plugin, whose transport `as-nobody` is the local one inside the namespace."""

    name = "as-nobody"
    builtin_hosts = ()
    can_confine = False

    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.account = pwd.getpwnam(USER)
        self.enter = []
        self.home.mkdir()
        os.chown(self.home, self.account.pw_uid, self.account.pw_gid)
        (folder / "pam").mkdir()
        (folder / "pam/sudo").write_text(_PAM.format(folder=folder))
        shutil.copy(folder / "pam/sudo", folder / "pam/sudo-i")
        _program(folder / "count", f"echo >>{folder}/failures")
        self.change_password()
        self.reset()

    def reset(self, sudoers=f"{USER} ALL=(ALL:ALL) ALL"):
        # A global timestamp is the kind that any later command could use.
        (self.folder / "sudoers").write_text(f"Defaults !fqdn, !syslog, timestamp_type=global\n{sudoers}\n")
        (self.folder / "sudoers").chmod(0o440)
        (self.folder / "failures").write_text("")

    def change_password(self, password=None):
        self.password = password or f" {secrets.token_hex(5)} '\"\\$x*é "
        openssl = ["openssl", "passwd", "-1", "-stdin"]
        hashed = subprocess.check_output(openssl, input=self.password, text=True).strip()
        (self.folder / "shadow").write_text(f"{USER}:{hashed}:20000:0:99999:7:::\n")

    @property
    def failures(self):
        return len((self.folder / "failures").read_text())

    def host(self, **keys):
        return {"transport": self.name, "login_environment": False, "host_role": "server", **keys}

    async def open(self, host, argv, receiver):
        user = ["-S", str(self.account.pw_uid), "-G", str(self.account.pw_gid), f"--wd={self.home}"]
        variables = ["env", "-i", f"HOME={self.home}", "PATH=/usr/bin:/bin"]
        return await super().open(host, [*self.enter, *user, *variables, *argv], receiver)

    @contextmanager
    def sshd(self):
        launcher = _program(self.folder / "sshd", f'exec {" ".join(self.enter)} {sshd.SSHD} "$@"')
        with mock.patch.object(sshd, "SSHD", launcher), sshd.sshd(ordinary_user=True) as server:
            yield server

    @hookimpl
    def shellquay_transports(self):
        return [self]


@contextmanager
def sudo_machine():
    if os.geteuid() != 0 or not all(map(shutil.which, ("sudo", "unshare", "nsenter", "openssl"))):
        pytest.skip("needs root, sudo, util-linux and openssl")
    with tempfile.TemporaryDirectory(prefix="sudo-") as name:
        Path(name).chmod(0o755)
        machine = SudoMachine(Path(name))
        argv = ["unshare", "--mount", "--propagation", "private", "sh", "-c", _ENTER, name]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            if not holder.stdout.readline():
                pytest.skip("needs a mount namespace")
            machine.enter = [shutil.which("nsenter"), "-m", "-t", str(holder.pid)]
            yield machine


def _program(path, line):
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)
    return str(path)
