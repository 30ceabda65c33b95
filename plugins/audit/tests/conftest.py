import itertools
import json

import pytest

from shellquay_audit.files import LogFiles
from shellquay_audit.history import Filter, page


class Server:
    """One server's sink, fed with events as core makes them."""

    _ids = itertools.count()

    def __init__(self, runtime):
        self.runtime = runtime
        (self.sink,) = runtime.audit_sinks
        self.host = runtime.hosts.registered()["local"]

    async def record(self, event, **fields):
        common = {"principal": "owner", "client": "test", "tool": "exec", "host": "local"}
        fields = {"id": f"{next(self._ids):016x}", **common, **fields}
        await self.sink.record({"event": event, **fields}, self.host)
        return fields

    async def begin(self, command, **fields):
        return await self.record("intent", command=command, **{"grade": "safe", **fields})

    async def finish(self, intent, outcome="ok", **fields):
        await self.record("result", **intent, outcome=outcome, **fields)

    async def run(self, command, outcome="ok", **fields):
        await self.finish(await self.begin(command, **fields), outcome)


class Log:
    """The log in the scratch home folder."""

    def __init__(self, quay):
        self.files = LogFiles(quay.home)
        self.servers = []
        self._quay = quay

    def server(self, **settings):
        self._quay.configure("local", "audit", **settings)
        self.servers.append(Server(self._quay.runtime()))
        return self.servers[-1]

    def lines(self, number=1):
        return self.files.path(number).read_bytes().splitlines(keepends=True)

    def rewrite(self, lines, number=1):
        self.files.path(number).write_bytes(b"".join(lines))

    def records(self):
        return [json.loads(line) for number in self.files.numbers() for line in self.lines(number)]

    async def page(self, limit=1000, cursor=None, since=None, until=None, **equal):
        return await page(self.files, Filter(equal, since, until), limit, cursor)

    async def pages(self, limit, **filters):
        found = [await self.page(limit, **filters)]
        while found[-1]["next_cursor"]:
            found.append(await self.page(limit, found[-1]["next_cursor"], **filters))
        return found

    async def outcomes(self, **filters):
        return [(each["command"], each["outcome"]) for each in (await self.page(**filters))["entries"]]


@pytest.fixture
async def log(quay):
    log = Log(quay)
    yield log
    for server in log.servers:
        await server.runtime.close()
