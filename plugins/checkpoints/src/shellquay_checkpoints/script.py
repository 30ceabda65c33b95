"""Runs the shell functions in scripts/ on a host."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from shellquay import Host, QuayError, printable, run_script, shorten

# The script is sent on stdin, so file names are never parsed by a login shell or subject to the argument size
# limit.
_BOOTSTRAP = (
    'exec env -i LC_ALL=C PATH="$PATH" HOME="$HOME" ${LD_LIBRARY_PATH:+"LD_LIBRARY_PATH=$LD_LIBRARY_PATH"} '
    """sh -c 'eval "$(head -c "$1")"' sh "$1" """
)
_SECTION_SEPARATOR = "\0///\0"
_NO_GIT, _BUSY = 127, 4
INSTALL_GIT = "Install the git package, for example with `apt-get install git`, `apk add git` or `dnf install git`."


class ScriptFailed(QuayError):
    """The connection worked, but the script exited with an error."""


def command(function: str, *arguments: object) -> str:
    return " ".join([function, *map(_quoted, arguments)])


def assign(name: str, value: object) -> str:
    return f"{name}={_quoted(value)}"


def define_with_patterns(function: str, patterns: Sequence[str] | None) -> str:
    """Define a shell function that runs its arguments as a command, with an --exclude option for each pattern."""
    options = (f"--exclude={pattern}" for pattern in patterns or ())
    return function + "() { " + command('"$@"', *options) + "; }"


def write_list(name: str, items: Iterable[str]) -> str:
    return command("write_list", name, *items)


def split_list(section: str) -> list[str]:
    """Split a list of NUL-terminated items, dropping a truncated last item."""
    return section.split("\0")[:-1]


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def git_missing_error(host: Host) -> QuayError:
    return QuayError(
        "checkpoint_unavailable", f"Checkpoints need git, which is not installed on host {host.name}. {INSTALL_GIT}"
    )


async def run(
    host: Host, libraries: str, variables: Mapping[str, object], lines: Sequence[str], timeout_sec: float
) -> list[str]:
    """Run `lines` after loading the named scripts, and return the output split at each `next_section`."""
    settings = [assign(name, value) for name, value in variables.items()]
    # With the braces, a script that is truncated in transit is a syntax error, so none of it runs.
    parts = ["{", *settings, *map(_source, ["common", *libraries.split()]), *lines, "printf .", "} </dev/null"]
    payload = as_bytes("\n".join(parts))
    repeatable = "restore" not in libraries.split()
    try:
        async with asyncio.timeout(timeout_sec):
            result = await run_script(
                host, _BOOTSTRAP, [str(len(payload))], stdin=payload, timeout_sec=timeout_sec + 1, kept_shell=repeatable
            )
    except TimeoutError:
        message = f"A checkpoint step on {host.name} took over {timeout_sec:g} s. See checkpoint_timeout_sec."
        raise QuayError("checkpoint_unavailable", message) from None
    if result.exit_code == 0 and result.stdout.endswith(b"."):
        return result.stdout[:-1].decode(errors="surrogateescape").split(_SECTION_SEPARATOR)
    if result.exit_code == _NO_GIT and b"not found" not in result.stderr:
        raise git_missing_error(host)
    if result.exit_code == _BUSY:
        raise QuayError("operation_conflict", "Nothing was restored: another restore of this workspace is running.")
    last_lines = result.stderr[-4000:].decode(errors="replace").strip().splitlines()[-2:]
    cause = shorten(printable(" ".join(last_lines)), 2000) or f"it ended with status {result.exit_code}."
    raise ScriptFailed("checkpoint_unavailable", f"The checkpoint script failed on {host.name}: {cause}")


def _quoted(value: object) -> str:
    return "'" + str(value).replace("'", r"'\''") + "'"


@cache
def _source(name: str) -> str:
    lines = (Path(__file__).parent / "scripts" / f"{name}.sh").read_text().splitlines()
    return "\n".join(line.lstrip("\t") for line in lines if not line.lstrip().startswith("#"))
