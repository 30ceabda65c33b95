"""The `shellquay doctor` checks for confinement."""

import inspect
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from shellquay import Health, Host, Runtime
from shellquay_confine import landlock
from shellquay_confine.confiner import why_off, why_unavailable
from shellquay_confine.environments import environments
from shellquay_confine.rules import is_within, rules_for
from shellquay_confine.writable import WritablePlaces

_SUBJECT = "confinement"


async def check_confinement(runtime: Runtime) -> list[Health]:
    hosts = [host for host in runtime.hosts.registered().values() if host.transport.can_confine]
    return [health for host in hosts for health in _check_host(host, runtime.config.home)]


def _check_host(host: Host, home: Path) -> Iterator[Health]:
    if cause := why_off(host):
        yield Health(_SUBJECT, "ok", f"Commands on {host.name} are not confined, because {cause}.")
        return
    if cause := why_unavailable():
        message = (
            f"Commands on {host.name} are not confined, because {cause}. Grading and checkpoints still work, "
            "but a program can change files outside its workspace unasked."
        )
        yield Health(_SUBJECT, "warning", message, "Confinement needs Linux 5.19 or later, with Landlock switched on.")
        return
    version = landlock.version()
    yield Health(_SUBJECT, "ok", f"Commands on {host.name} are confined with Landlock (ABI {version}).")
    if version < 3:
        message = "This kernel's Landlock lets a program empty any file with truncate()."
        yield Health(_SUBJECT, "warning", message, "Use Linux 6.2 or later.")
    yield from _check_own_files(WritablePlaces(host), home)


def _check_own_files(places: WritablePlaces, home: Path) -> Iterator[Health]:
    """A folder inside a writable one can't be taken out again."""
    writable = {path for _, _, path in (*places.rules(), *rules_for(environments(places, places.variables)))}
    installed = [Path(inspect.getfile(Health)).parent.parent, Path(sys.prefix), Path(sys.base_prefix)]
    for what, paths, mend in (
        ("shellquay's folder", [home], "Move it with SHELLQUAY_HOME, or narrow the writable setting."),
        ("shellquay's installation", installed, "Install it elsewhere, such as with `uv tool install` or pipx."),
    ):
        for path in map(os.path.realpath, paths):
            if inside := min((each for each in writable if is_within(path, [each])), default=None):
                yield Health(
                    _SUBJECT, "warning", f"Confined commands can change {what}, since {path} is in {inside}.", mend
                )
                break
            if tree := _work_tree_of(path, places):
                message = f"Commands that run in the repository {tree} can change {what}, since {path} is in it."
                yield Health(_SUBJECT, "warning", message, mend)
                break


def _work_tree_of(path: str, places: WritablePlaces) -> Path | None:
    trees = (folder for folder in (Path(path), *Path(path).parents) if os.path.exists(folder / ".git"))
    return next((tree for tree in trees if not places.holds_home(str(tree))), None)
