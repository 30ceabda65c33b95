"""The hosts of a run, all on this machine. A host that is harmed has a twin, whose sessions must not notice."""

import asyncio
import json
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from soak.client import require, serving
from support.dockerd import DockerEngine, docker_engine
from support.sshd import Relay, Sshd, sshd
from support.stdio import SHELLQUAY, scratch_home

SESSIONS = {"local": 22, "ssh": 13, "ssh-killed": 4, "ssh-frozen": 4, "docker": 17, "docker-stopped": 4}


@dataclass
class Rig:
    home: Path
    environment: dict
    steady_sshd: Sshd
    killed_sshd: Sshd
    relay: Relay
    engine: DockerEngine

    @property
    def work(self):
        """A scratch folder that has the same path on every host."""
        return self.home / "work"

    @property
    def audit_files(self):
        return sorted((self.home / ".shellquay/audit").glob("*.jsonl"))

    def server(self):
        return serving(self.environment, self.work)

    async def docker(self, *argv):
        return await asyncio.to_thread(self.engine.docker, *argv)

    async def cli(self, *argv):
        options = {"env": self.environment, "stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        done = await asyncio.to_thread(subprocess.run, [*SHELLQUAY, *argv], timeout=300, **options)
        require(done.returncode == 0, f"shellquay {' '.join(argv)}: {done.stdout}{done.stderr}")
        return done.stdout

    async def verify_audit(self):
        return json.loads(await self.cli("audit", "verify", "--json"))

    def processes(self, server):
        """All under our servers, and all that work in our folder, which takes in orphans and containers."""
        found = {each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(self.work)}
        for pid in (server.process.pid, self.steady_sshd.pid, self.killed_sshd.pid):
            found.update(psutil.Process(pid).children(recursive=True))
        described = {}
        for process in found:
            with suppress(psutil.NoSuchProcess):
                described[process.pid] = f"{process.name()}, child of {process.ppid()}: {process.cmdline()!s:.60}"
        return described


@contextmanager
def rig():
    with ExitStack() as stack:
        steady, killed = stack.enter_context(sshd()), stack.enter_context(sshd())
        relay = stack.enter_context(Relay(steady.port))
        engine = stack.enter_context(docker_engine())
        hosts = {
            "ssh": steady.host(),
            "ssh-killed": killed.host(),
            # The defaults would take 20 s to notice each freeze.
            "ssh-frozen": steady.host(port=relay.port, keepalive_sec=1, connect_timeout_sec=5),
            **{name: {"transport": "docker", "container": name} for name in ("docker", "docker-stopped")},
        }
        # The sessions share one folder, whose snapshots would take turns and hold the load to a few commands a second.
        home, environment = stack.enter_context(scratch_home(hosts=hosts, auto_workspace=False))
        made = Rig(home, environment | {"DOCKER_HOST": engine.url}, steady, killed, relay, engine)
        made.environment.pop("SSH_AUTH_SOCK", None)
        made.work.mkdir()
        stack.callback(engine.remove_containers)
        for name in ("docker", "docker-stopped"):
            engine.start_container(f"--volume={made.work}:{made.work}", name=name)
        yield made
