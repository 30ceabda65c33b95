"""Getting lines out of a long-running pipeline. Filters such as grep buffer their output when it is not a terminal."""

from collections.abc import Collection

from shellquay.contracts.syntax import Script, Structure

_STREAMING = frozenset(
    ["awk", "cut", "egrep", "fgrep", "gawk", "grep", "jq", "rg", "sed", "tee", "tr", "uniq", "cat", "head"]
)
_NEEDS_WHOLE_INPUT = frozenset(["column", "sort", "tac", "tail", "wc"])
_FOLLOW_OPTIONS = frozenset(["-f", "-F", "-w", "--follow", "--watch"])
# Where a filter has an option for it, that works without stdbuf. busybox's grep rejects this one.
_ADD_OPTION = {
    "grep": 'command grep --line-buffered x /dev/null 2>/dev/null || [ $? != 1 ] || set -- --line-buffered "$@"',
    "awk": 'case $(command awk -W version 2>&1 </dev/null) in mawk*) set -- -W interactive "$@";; esac',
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
    """The bodies of shell functions that make the command's filters pass each line on at once.

    That is slower on bulk data, so it is only done for a job, or for a command that follows a log.
    """
    structure = script.structure
    if not (structure and structure.pipelines and (background or _follows(structure))):
        return {}
    filters = {name for stages in structure.pipelines if stages[-1] in _STREAMING for name in stages} & _STREAMING
    names = sorted(filters - {"cat", "head", "tee", *functions, *(each.name for each in structure.functions)})
    return {name: _WRAPPER.format(name=name, add_option=_ADD_OPTION.get(name, ":")) for name in names}


def may_be_buffered(script: Script) -> bool:
    if script.structure is None:
        return "|" in script.source.text
    filters = _STREAMING | _NEEDS_WHOLE_INPUT
    return any(not filters.isdisjoint(stages[1:]) for stages in script.structure.pipelines)


def _follows(structure: Structure) -> bool:
    return any(
        word.partition("=")[0] in _FOLLOW_OPTIONS or (call[0] in ("tail", "journalctl") and "f" in word.lower())
        for call in structure.calls
        if call[0] not in _STREAMING
        for word in call[1:]
        if word.startswith("-")
    )
