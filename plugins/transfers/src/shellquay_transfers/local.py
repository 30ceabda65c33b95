"""File operations on the server's own disk, and the check that keeps transfers out of shellquay's folder."""

import asyncio
import errno
import os
import shutil
import stat
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from shellquay.transports.files import Attributes, FileSystem, Kind

_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


def kind_of(status: os.stat_result) -> Kind:
    return _KINDS.get(stat.S_IFMT(status.st_mode), "other")


def real_path(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


def overlaps_home(path: str, home: Path) -> bool:
    """Return whether `path`, which must be resolved, is shellquay's folder, is inside it or contains it.

    The targets of symlinks directly in that folder are protected in the same way.
    """
    protected = [home.resolve(), *(Path(real_path(str(each))) for each in home.iterdir() if each.is_symlink())]
    # Replacing any parent folder or symlink of the home folder would replace the home folder too.
    ancestors = [each for folder in (home, *protected) for each in folder.parents]
    return _any_same_file([Path(path), *Path(path).parents], protected) or _any_same_file([Path(path)], ancestors)


def _any_same_file(paths: Sequence[Path], others: Sequence[Path]) -> bool:
    return not _identities(paths).isdisjoint(_identities(others))


def _identities(paths: Sequence[Path]) -> set[object]:
    """Return the paths and their (device, inode) pairs.

    Comparing paths alone would miss bind mounts and case-insensitive file systems, where one folder has several
    paths.
    """
    identities: set[object] = set(paths)
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            identities.add((status.st_dev, status.st_ino))
    return identities


class LocalFileSystem(FileSystem):
    async def resolve(self, path: str) -> str:
        resolved = real_path(path)
        if not os.path.isdir(parent := os.path.dirname(resolved)):
            raise OSError(errno.ENOENT, "No such folder", parent)
        return resolved

    async def kinds(self, paths: Sequence[str]) -> list[Kind | None]:
        return await asyncio.to_thread(lambda: [_kind_at(path) for path in paths])

    async def rename(self, renames: Mapping[str, str]) -> None:
        await asyncio.to_thread(lambda: list(map(_replace, renames, renames.values())))

    async def chmod(self, modes: Mapping[str, int]) -> None:
        await asyncio.to_thread(lambda: list(map(os.chmod, modes, modes.values())))

    async def remove(self, path: str) -> None:
        if kind := _kind_at(path):
            await asyncio.to_thread(shutil.rmtree if kind == "folder" else os.unlink, path)

    async def attributes(self, paths: Sequence[str]) -> Mapping[str, Attributes]:
        return await asyncio.to_thread(lambda: {path: _attributes(os.lstat(path)) for path in paths})

    async def chown(self, owners: Mapping[str, tuple[int, int]]) -> Collection[str]:
        return await asyncio.to_thread(lambda: [path for path, owner in owners.items() if not _chown(path, owner)])

    async def overwrite(self, source: str, target: str) -> None:
        await asyncio.to_thread(shutil.copyfile, source, target)


def _attributes(status: os.stat_result) -> Attributes:
    return Attributes(stat.S_IMODE(status.st_mode), (status.st_uid, status.st_gid), status.st_nlink)


def _chown(path: str, owner: tuple[int, int]) -> bool:
    try:
        if os.name == "posix":
            os.chown(path, *owner, follow_symlinks=False)
    except OSError:
        return False
    return True


def _kind_at(path: str) -> Kind | None:
    try:
        return kind_of(os.lstat(path))
    except FileNotFoundError:
        return None


def _replace(old: str, new: str) -> None:
    if _kind_at(old) == _kind_at(new) == "file":
        # Flush first, so that a power failure leaves either the old or the new content. Some systems can only flush
        # a file that is open for writing.
        with suppress(PermissionError), open(old, "rb+") as file:
            os.fsync(file.fileno())
    os.replace(old, new)
