"""A real, private Docker engine with a busybox image. Several can run at once.

with docker_engine() as engine:
    name = engine.start_container()
    environment = {"DOCKER_HOST": engine.url}
"""

import io
import itertools
import os
import shutil
import signal
import subprocess
import tarfile
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import sh

IMAGE = "shellquay-busybox"
_ACCOUNTS = {
    "etc/passwd": "root:x:0:0:root:/root:/bin/sh\napp:x:1000:1000:app:/home/app:/bin/sh\n",
    "etc/group": "root:x:0:\napp:x:1000:\n",
}
# The engine leaves the machine's network alone, so its containers have no network.
_ISOLATED = ["--iptables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none"]
_sh = sh.bake(_tty_out=False)


def docker_missing():
    """Why no engine can be started here, or None."""
    if os.geteuid() != 0:
        return "starting a Docker engine needs root"
    for program in ("dockerd", "containerd", "docker", "busybox"):
        if not shutil.which(program):
            return f"{program} is not installed (Debian: docker.io and busybox-static)"
    return None


class DockerEngine:
    def __init__(self, folder, options=()):
        self.folder = folder
        self.socket = folder / "docker.sock"
        self.url = f"unix://{self.socket}"
        self.process = None
        self._containerd = None
        self._options = options
        self._numbers = itertools.count(1)

    def docker(self, *argv, stdin=b"", check=True):
        """Run the `docker` command against this engine, and return its stdout."""
        environment = {"PATH": os.environ["PATH"], "DOCKER_CONFIG": str(self.folder / "client")}
        # sh's own `_timeout` polls, which would add 100 ms to each call.
        docker = _sh.timeout.bake(120, "docker", "-H", self.url, _env=environment)
        return docker(*argv, _in=stdin, _ok_code=range(1 if check else 256)).strip()

    def start_container(self, *options, name=None, image=IMAGE):
        """Start an idle container with further options of `docker run`, and return its name.

        The image has the users root and app. Its first process reaps orphans.
        """
        name = name or f"box{next(self._numbers)}"
        idle = ["/bin/busybox", "sh", "-c", "trap exit TERM; /bin/busybox sleep 2147483647 & wait"]
        self.docker("run", "--detach", "--network=none", f"--name={name}", *options, image, *idle)
        return name

    def import_image(self, name, without=()):
        """Make an image of busybox, without some of its programs."""
        self.docker("import", "-", name, stdin=_busybox_root(without))
        return name

    def start(self):
        # With a containerd of its own, the engine doesn't use one that the machine runs.
        containerd = self.folder / "containerd.sock"
        (self.folder / "daemon.json").write_text(f'{{"deprecated-key-path": "{self.folder}/key.json"}}')
        (self.folder / "containerd.toml").write_text(
            f'version = 2\nroot = "{self.folder}/content"\nstate = "{self.folder}/state"\n'
            'disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n'
            f'[grpc]\naddress = "{containerd}"\n'
        )
        self._containerd = self._spawn("containerd", f"--config={self.folder}/containerd.toml")
        self._wait_for(containerd.exists, self._containerd)
        self.revive()

    def revive(self):
        """Resume or restart an engine whose `process` was frozen or killed. After a kill, containers are stopped."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            return
        self.process = self._spawn(
            "dockerd",
            *_ISOLATED,
            "--storage-driver=vfs",
            f"--containerd={self.folder}/containerd.sock",
            f"--config-file={self.folder}/daemon.json",
            f"--data-root={self.folder}/data",
            f"--exec-root={self.folder}/run",
            f"--pidfile={self.folder}/docker.pid",
            f"--host={self.url}",
            *self._options,
        )
        self._wait_for(lambda: self.socket.exists() and self.docker("info", "-f", "{{.ID}}", check=False))

    def remove_containers(self):
        self.revive()
        # Killing a paused container can deadlock the engine.
        if paused := self.docker("ps", "--quiet", "--filter=status=paused").split():
            self.docker("unpause", *paused, check=False)
        if containers := self.docker("ps", "--all", "--quiet").split():
            self.docker("rm", "--force", *containers, check=False)

    def stop(self):
        for process in filter(None, (self.process, self._containerd)):
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        mounts = [line.split()[1] for line in Path("/proc/self/mounts").read_text().splitlines()]
        for mount in reversed(mounts):
            if Path(mount).is_relative_to(self.folder):
                _sh.umount("--lazy", mount, _ok_code=range(256))

    def _spawn(self, *argv):
        with open(self.folder / "log", "ab") as log:
            return subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def _wait_for(self, condition, process=None):
        deadline = time.monotonic() + 90
        while not condition():
            running = (process or self.process).poll() is None and time.monotonic() < deadline
            assert running, f"the engine did not start:\n{(self.folder / 'log').read_text()[-3000:]}"
            time.sleep(0.05)


@contextmanager
def docker_engine(*options):
    """Yield a running `DockerEngine`, started with further options of `dockerd`. See `docker_missing`."""
    # A socket's path must be short, so this is not under pytest's own temporary folder.
    with tempfile.TemporaryDirectory(prefix="dockerd-", dir="/tmp") as folder:
        engine = DockerEngine(Path(folder), options)
        with ExitStack() as cleanup:
            cleanup.callback(engine.stop)
            engine.start()
            cleanup.callback(engine.remove_containers)
            engine.import_image(IMAGE)
            yield engine


def _busybox_root(without):
    busybox = shutil.which("busybox")
    programs = _sh.busybox("--list").split()
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:

        def add(name, data=b"", **fields):
            member = tarfile.TarInfo(name)
            for field, value in {"mode": 0o755, "size": len(data), **fields}.items():
                setattr(member, field, value)
            tar.addfile(member, io.BytesIO(data))

        for folder in ("bin", "etc", "home", "root"):
            add(folder, type=tarfile.DIRTYPE)
        add("tmp", type=tarfile.DIRTYPE, mode=0o1777)
        add("home/app", type=tarfile.DIRTYPE, uid=1000, gid=1000)
        add("bin/busybox", Path(busybox).read_bytes())
        if "nohup" not in programs:  # Debian builds busybox without it.
            add("bin/nohup", b"#!/bin/sh\ntrap '' HUP\nexec \"$@\"\n")
        for name, text in _ACCOUNTS.items():
            add(name, text.encode(), mode=0o644)
        for program in set(programs) - {"busybox", *without}:
            add(f"bin/{program}", type=tarfile.SYMTYPE, linkname="busybox")
    return archive.getvalue()
