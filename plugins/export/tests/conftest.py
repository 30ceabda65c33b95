from argparse import Namespace

import pytest

from shellquay import Call
from shellquay_export import health, sink
from shellquay_export.command import COMMAND


class Exporter:
    """Short-lived processes, played in this one."""

    def __init__(self, quay):
        self._quay = quay

    def configure(self, **settings):
        self._quay.configure("local", "redact", "audit", "export", approval_mode="auto", **settings)

    async def append(self, *commands):
        runtime = self._quay.runtime()
        for command in commands:
            await runtime.audit.record_change(Call("exec"), runtime.hosts.registered()["local"], command, "a test")
        await runtime.close()

    async def export(self):
        return await COMMAND.run(self._quay.runtime(), Namespace(follow=False, json=False))

    def doctor(self):
        return health.check(self._quay.runtime())

    def stored(self):
        return [
            line for file in sorted(self._quay.home.glob("audit/*.jsonl")) for line in file.read_text().splitlines()
        ]


@pytest.fixture
def exporter(quay, monkeypatch):
    monkeypatch.setattr(sink, "POLL_SEC", 0.02)
    monkeypatch.setattr(sink, "MAX_RETRY_SEC", 0.1)
    return Exporter(quay)
