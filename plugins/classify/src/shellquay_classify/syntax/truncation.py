"""Finds files that a pipeline empties while it may still have to read them, as in `sort f > f`."""

import posixpath
from dataclasses import dataclass, field

from shellquay import Command, Redirect
from shellquay_classify.options import Options, names

# The same path names a different file on the other side of these.
OTHER_FILE_SYSTEM = names(
    "ssh autossh mosh docker podman nerdctl docker-compose podman-compose kubectl oc k lxc incus chroot nsenter "
    "heroku vagrant fly flyctl gcloud"
)


@dataclass(frozen=True, slots=True)
class TruncatedInput(Redirect):
    """A file that is emptied by a pipeline which also names it as input or as an argument."""

    readers: tuple[Command, ...] = field(default=(), hash=False)
    """The commands that name it. Empty if it is redirected into the pipeline, and so is certainly read."""


class FileUses:
    """The files that the pipelines being parsed truncate, and whatever in them may read a file."""

    def __init__(self) -> None:
        self.truncations: list[Redirect | Command] = []
        """Redirections with `>`, and `tee` commands."""
        self.readers: list[Redirect | Command] = []

    def mark(self) -> tuple[int, int]:
        return len(self.truncations), len(self.readers)

    def end_pipeline(self, mark: tuple[int, int], outer_wrappers: int) -> list[TruncatedInput]:
        """Compare what was recorded since `mark`. The readers are kept for any enclosing pipeline."""
        if len(self.truncations) == mark[0]:
            return []
        truncations, readers = (
            [
                use
                for use in uses
                if isinstance(use, Redirect) or OTHER_FILE_SYSTEM.isdisjoint(use.wrappers[outer_wrappers:])
            ]
            for uses in (self.truncations[mark[0] :], self.readers[mark[1] :])
        )
        del self.truncations[mark[0] :]
        # Two variables that were both set from `$(mktemp)` have the same guessed value.
        texts = {
            posixpath.normpath(path): use.text
            for use in truncations
            for path in _truncated_paths(use)
            if "$(" not in path and "`" not in path
        }
        found: dict[str, list[Command]] = {}
        redirected = set()
        for reader in readers:
            if isinstance(reader, Redirect):
                redirected.add(posixpath.normpath(reader.path))
            elif reader.program in ("cd", "pushd"):
                break
            else:
                for path in texts.keys() & map(posixpath.normpath, reader.args):
                    found.setdefault(path, []).append(reader)
        return [
            TruncatedInput(path, True, text, () if path in redirected else tuple(found[path]))
            for path, text in texts.items()
            if path in redirected or path in found
        ]


def _truncated_paths(use: Redirect | Command) -> list[str]:
    if isinstance(use, Redirect):
        return [use.path]
    options = Options(use.args)
    return [] if options.may_have(["-a", "--append"]) else options.operands
