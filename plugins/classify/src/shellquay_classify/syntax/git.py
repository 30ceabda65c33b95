"""The commands that git runs: aliases, settings that name programs, and options such as `rebase -x`."""

import re
import shlex

from shellquay_classify.options import Options, names
from shellquay_classify.syntax.shells import shell_in_arguments
from shellquay_classify.syntax.state import Context, Nested, ParseState
from shellquay_classify.syntax.words import joined, part_of

_VALUED = names("-c -C --git-dir --work-tree --namespace --config-env")
_COMMAND_KEY = re.compile(
    r"core\.(?:pager|editor|sshcommand|askpass|gitproxy|fsmonitor)|pager\..*|sequence\.editor|diff\.external"
    r"|.*\.(?:textconv|clean|smudge|process|driver|cmd|command|program|uploadpack|receivepack)",
    re.I,
)
_SCRIPT_OPTIONS = {
    "rebase": "-x --exec",
    "difftool": "-x --extcmd",
    "filter-branch": "--tree-filter --index-filter --env-filter --msg-filter --commit-filter",
    **dict.fromkeys(["clone", "fetch", "pull", "ls-remote"], "--upload-pack"),
    **dict.fromkeys(["push", "archive"], "--receive-pack --exec"),
}


def git(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    options = Options(args, _VALUED, stop=True)
    verb, *rest = options.operands or [""]
    settings = [(part_of(each, each.partition("=")[2]), each.partition("=")[0]) for each in options.values(["-c"])]
    if verb == "config":
        settings += zip(rest[1:], rest, strict=False)
    if options.has(["--config-env"]):
        state.opaque("code", text)
    found = []
    for value, key in settings:
        if key.lower().startswith("alias."):
            code = value[1:] if value.startswith("!") else f"git {value}"
            used = key[6:].lower() == verb.lower()
            found.append(Nested(part_of(value, f"{code} {shlex.join(rest)}" if used else code), terminal=True))
        elif _COMMAND_KEY.fullmatch(key) or (key.endswith(".helper") and value.startswith("!")):
            found.append(Nested(part_of(value, value.lstrip("!")), terminal=True))
    if (verb, *rest[:1]) == ("bisect", "run"):
        found.append(Nested(rest[1:]))
    elif verb == "submodule" and "foreach" in rest:
        words = Options(rest[rest.index("foreach") + 1 :], stop=True).operands
        found += [Nested(joined(words)), *shell_in_arguments(words)]
    elif valued := names(_SCRIPT_OPTIONS.get(verb, "")):
        found += [Nested(code) for code in Options(rest, valued).values(valued)]
    return found
