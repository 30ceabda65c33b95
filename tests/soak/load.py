"""Sessions that run commands without pause, and the books that are kept on them.

Some commands first append their own token to a file. That tells what really ran, whatever the server said. The others
are `safe`, so they are not inspected and keep the load high.
"""

import asyncio
import itertools
import json
import random
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager

from soak.client import require
from soak.rig import SESSIONS

RAN, DID_NOT_RUN, MAY_HAVE_RUN = {1}, {0}, {0, 1}
RECOVER_WITHIN_SEC = 60
SHARE_THAT_WRITES = 0.1


def command_for(token, name, chance):
    """A command, and the stdout, stderr and exit code that only it gives in only this session."""
    count, status = chance.randrange(2, 300), chance.randrange(1, 100)
    counted = "".join(f"{n}\n" for n in range(1, count + 1))
    return chance.choice(
        [
            *[(f'echo "$me {token}"', f"{name} {token}\n", "", 0)] * 4,
            (f'printf %s "$me {token}"', f"{name} {token}", "", 0),
            (f'echo "é $me"; echo {token} >&2; (exit {status})', f"é {name}\n", f"{token}\n", status),
            (f'seq {count}; echo "$me {token}"', f"{counted}{name} {token}\n", "", 0),
            (f"cat <<EOF\n$me\n{token}\nEOF", f"{name}\n{token}\n", "", 0),
        ]
    )


class Worker:
    def __init__(self, load, name, host):
        self.name, self.host = name, host
        self.turn = asyncio.Lock()
        self.completed = 0
        self.session_id = None
        self._load = load
        self._chance = random.Random(name)
        self._tokens = (f"{name}.{n}" for n in itertools.count())

    async def open(self):
        self.session_id = await self._load.server.session(host=self.host, cwd=str(self._load.rig.work))
        await self.call(f"me={self.name}")

    async def call(self, command, **options):
        return await self._load.server.call("session_exec", session_id=self.session_id, command=command, **options)

    async def step(self, may_write=True):
        """Run one command. Return whether it gave its own result; anything else must be excused."""
        token = next(self._tokens)
        command, *expected = command_for(token, self.name, self._chance)
        writes = may_write and self._chance.random() < SHARE_THAT_WRITES
        claims = self._load.claims if writes else {}
        result = await self.call(f"echo {token} >> {self.name}.ran; {command}" if writes else command)
        if [result.get(key) for key in ("stdout", "stderr", "exit_code")] == expected:
            claims[token] = RAN
            self._load.completed += 1
            self.completed += 1
            return True
        error = result.get("error") or (result.get("shell_restarted") and result.get("exit_code") and "shell_restarted")
        require(error in self._load.excused.get(self.host, ()), f"{token}: expected {expected}, got {result}")
        claims[token] = DID_NOT_RUN if error == "audit_unavailable" else MAY_HAVE_RUN
        self._load.errors[error] += 1
        return False

    async def start_sleeping(self):
        """Start a command that would take minutes. Return its call, once it runs, and the shell's pid."""
        token = next(self._tokens)
        self._load.claims[token] = RAN
        mark = self._load.rig.work / f"{token}.pid"
        command = f"echo {token} >> {self.name}.ran; sh -c 'echo $PPID > {mark.name}; exec sleep 600'"
        call = asyncio.ensure_future(self.call(command))
        while not (mark.exists() and mark.read_text().endswith("\n")):
            require(not call.done(), f"{token}: {call.done() and call.result()}")
            await asyncio.sleep(0.01)
        return call, int(mark.read_text())

    async def recover(self):
        deadline = asyncio.get_running_loop().time() + RECOVER_WITHIN_SEC
        while not await self.step():
            require(asyncio.get_running_loop().time() < deadline, f"{self.name} did not recover")
            await asyncio.sleep(0.1)

    async def work(self, pause_sec):
        while not self._load.stopping:
            async with self.turn:
                succeeded = await self.step()
            await asyncio.sleep(pause_sec if succeeded else 0.2)


class Load:
    def __init__(self, rig, server):
        self.rig, self.server = rig, server
        self.workers = [Worker(self, f"{host}{n}", host) for host, count in SESSIONS.items() for n in range(count)]
        self.claims = {}
        """For each token, how often the server's answer allows it to have run."""
        self.excused = {}
        """The errors that each host's sessions may get just now."""
        self.errors = Counter()
        self.completed = 0
        self.stopping = False

    def on(self, *hosts):
        return [worker for worker in self.workers if worker.host in hosts]

    async def until(self, completed):
        while self.completed < completed:
            await asyncio.sleep(0.02)

    @asynccontextmanager
    async def borrowing(self, workers):
        async with AsyncExitStack() as stack:
            await asyncio.gather(*(stack.enter_async_context(worker.turn) for worker in workers))
            yield workers

    @asynccontextmanager
    async def excusing(self, hosts, *errors):
        """Allow these errors on these hosts. Afterwards, each of their sessions must work again."""
        self.excused = dict.fromkeys(hosts, errors)
        yield
        async with self.borrowing(self.on(*hosts)) as workers:
            await asyncio.gather(*(worker.recover() for worker in workers))
            self.excused = {}

    async def others_carry_on(self, host):
        """Return once every session on the other hosts has completed a further command."""
        before = {worker: worker.completed for worker in self.workers if worker.host != host}
        while any(worker.completed == count for worker, count in before.items()):
            await asyncio.sleep(0.02)

    def check_books(self):
        ran = Counter(token for file in self.rig.work.glob("*.ran") for token in file.read_text().split())
        wrong = {token: ran[token] for token in {*ran, *self.claims} if ran[token] not in self.claims.get(token, ())}
        require(not wrong, f"commands that ran more or less often than the server said: {wrong}")

        logged = {"intent": Counter(), "result": Counter()}
        for file in self.rig.audit_files:
            for record in map(json.loads, file.read_text().splitlines()):
                words = record.get("command", "").split()
                if words[2:3] == [">>"] and record["tool"] != "job_kill":
                    logged[record["event"]][words[1]] += 1
        for event, counts in logged.items():
            wrong = [token for token in self.claims if not ran[token] <= counts[token] <= 1]
            require(not wrong, f"commands without exactly one {event} in the audit log: {wrong[:10]}")
        return len(ran)
