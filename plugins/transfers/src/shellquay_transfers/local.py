"""Names on the server's own disk, and the part of it that transfers must keep out of."""

import asyncio
import errno
import os
import shutil
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from shellquay.transports.files import Disk, Kind

_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


def kind_of(status: os.stat_result) -> Kind:
    return _KINDS.get(stat.S_IFMT(status.st_mode), "other")


def real_path(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


def touches_home(path: str, home: Path) -> bool:
    """Whether a real path is, lies in or holds shellquay's folder, or what a link in it points to."""
    guarded = [home.resolve(), *(Path(real_path(str(each))) for each in home.iterdir() if each.is_symlink())]
    # Whoever can replace a folder or link on the way to the home folder can swap it.
    around = [each for place in (home, *guarded) for each in place.parents]
    return _among([Path(path), *Path(path).parents], guarded) or _among([Path(path)], around)


def _among(paths: Sequence[Path], places: Sequence[Path]) -> bool:
    return not _identities(paths).isdisjoint(_identities(places))


def _identities(paths: Sequence[Path]) -> set[object]:
    """Names are not enough: a bind mount, or a disk that ignores case, gives one folder several."""
    identities: set[object] = set(paths)
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            identities.add((status.st_dev, status.st_ino))
    return identities


class LocalDisk(Disk):
    async def resolve(self, path: str) -> str:
        resolved = real_path(path)
        if not os.path.isdir(parent := os.path.dirname(resolved)):
            raise OSError(errno.ENOENT, "No such folder", parent)
        return resolved

    async def kinds(self, paths: Sequence[str]) -> list[Kind | None]:
        return await asyncio.to_thread(lambda: [_kind_at(path) for path in paths])

    async def rename(self, moves: Mapping[str, str]) -> None:
        await asyncio.to_thread(lambda: list(map(_replace, moves, moves.values())))

    async def chmod(self, modes: Mapping[str, int]) -> None:
        await asyncio.to_thread(lambda: list(map(os.chmod, modes, modes.values())))

    async def remove(self, path: str) -> None:
        if kind := _kind_at(path):
            await asyncio.to_thread(shutil.rmtree if kind == "folder" else os.unlink, path)


def _kind_at(path: str) -> Kind | None:
    try:
        return kind_of(os.lstat(path))
    except FileNotFoundError:
        return None


def _replace(old: str, new: str) -> None:
    if _kind_at(old) == _kind_at(new) == "file":
        # A power cut must find the old content or the new. Some systems can't flush a file that is only read.
        with suppress(PermissionError), open(old, "rb+") as file:
            os.fsync(file.fileno())
    os.replace(old, new)
