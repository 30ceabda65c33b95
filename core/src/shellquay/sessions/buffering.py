"""Getting lines out of a long-running pipeline. Filters such as grep buffer their output when it is not a terminal."""

from collections.abc import Collection

from shellquay.contracts.syntax import Script, Structure

_BUFFERING = frozenset(["awk", "cut", "egrep", "fgrep", "gawk", "grep", "jq", "rg", "sed", "tr", "uniq"])
_STREAMING = _BUFFERING | {"cat", "head", "tee"}
# What these print is bulk data, which line buffering would make several times slower to filter.
_BULK_SOURCES = _STREAMING | {"", "du", "echo", "find", "git", "ls", "printf", "seq", "sort", "tar", "xargs", "zcat"}
# Where a filter has an option for it, that works without stdbuf. busybox's grep rejects this one. mawk's option is
# left out, because it changes how records are read.
_ADD_OPTION = {
    "grep": 'command grep --line-buffered x /dev/null 2>/dev/null || [ $? != 1 ] || set -- --line-buffered "$@"',
    "rg": 'set -- --line-buffered "$@"',
}
_WRAPPER = (
    '{{ {add_option}; }} 2>/dev/null; if command -v stdbuf >/dev/null; then stdbuf -oL {name} "$@"; '
    'else command {name} "$@"; fi'
)

HINT = (
    "No output has arrived yet. That may be buffering: in a pipe, many programs hold their output back, and sort or "
    "tail wait for the end. Try `stdbuf -oL`, `grep --line-buffered`, or no filter and a pattern in job_wait."
)


def line_buffering_wrappers(script: Script, functions: Collection[str], *, background: bool) -> dict[str, str]:
    """The bodies of shell functions that make the filters behind a log, or in a job, pass each line on at once."""
    structure = script.structure
    if not (structure and structure.pipelines):
        return {}
    followers = _followers(structure)
    filters = {
        name
        for source, *stages in structure.pipelines
        if _STREAMING.issuperset(stages) and (source in followers or (background and source not in _BULK_SOURCES))
        for name in stages
    }
    # A name among the arguments may be looked up, as by `command -v sed`, and a function would change the answer.
    arguments = {word for call in structure.calls for word in call[1:]}
    names = (filters & _BUFFERING) - {*functions, *arguments, *(each.name for each in structure.functions)}
    return {name: _WRAPPER.format(name=name, add_option=_ADD_OPTION.get(name, ":")) for name in sorted(names)}


def may_be_buffered(script: Script) -> bool:
    return any(each.stdin is not None for each in script.commands) if script.structure else "|" in script.source.text


def _followers(structure: Structure) -> set[str]:
    """The programs that this command tells to follow a log."""
    found = set()
    for program, *words in structure.calls:
        letters = "".join(word for word in words if word.startswith("-") and not word.startswith("--"))
        reads_log = not {"tail", "journalctl", "logs"}.isdisjoint([program, *words])
        if (reads_log and "f" in letters.lower()) or any(word.startswith(("--follow", "--watch")) for word in words):
            found.add(program)
    return found
