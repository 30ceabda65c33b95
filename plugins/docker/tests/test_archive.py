import io
import random
import tarfile
from contextlib import contextmanager, suppress

import pytest

from shellquay_docker.archive import unpack

pytestmark = pytest.mark.anyio

LONG = "é" * 120


class Collected(dict):
    def add(self, entry):
        self[entry.path] = (entry.kind, entry.target)

    def duplicate(self, entry, original):
        self[entry.path] = ("same", original)

    @contextmanager
    def create(self, entry):
        async def write(offset, data):
            self[entry.path] += data

        self[entry.path] = b""
        yield write


def archive(form):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=form) as tar:
        for name, kind, target, data in [
            (".", tarfile.DIRTYPE, "", b""),
            (f"./{LONG}", tarfile.REGTYPE, "", b"x" * 513),
            ("./soft", tarfile.SYMTYPE, LONG, b""),
            ("./hard", tarfile.LNKTYPE, f"./{LONG}", b""),
            ("./pipe", tarfile.FIFOTYPE, "", b""),
        ]:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = kind, target, len(data)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue().rstrip(b"\0").ljust(tar.offset - 512, b"\0")


async def unpacked(data):
    stream, sink = io.BytesIO(data), Collected()

    async def read(size):
        return stream.read(size)

    await unpack(read, sink)
    return sink


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT], ids=["gnu", "pax"])
async def test_long_names_are_read_and_damage_is_an_error(form):
    whole = archive(form)
    assert await unpacked(whole) == {
        "": ("folder", ""),
        LONG: b"x" * 513,
        "soft": ("link", LONG),
        "hard": ("same", LONG),
        "pipe": ("other", ""),
    }
    for length in range(0, len(whole), 128):
        with pytest.raises(OSError, match="ended early"):
            await unpacked(whole[:length])
    rng = random.Random(1)
    for _ in range(500):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.randrange(256)
        with suppress(OSError):
            assert len(await unpacked(damaged)) <= 5
