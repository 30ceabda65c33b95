"""Assignments. A session keeps its variables, so one can change what a later, harmless command does."""

import re

from shellquay_classify.syntax.state import Context, ParseState
from shellquay_classify.syntax.words import Computed, part_of

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)(?:\[[^]]*\])?\+?=")
SUBSCRIPT_CODE = re.compile(r"\w\[[^\[\]`$]*+(?:\$\(|`)|\w\[[^\]]{0,80}(?:\$\(|`)")

# Programs read upper-case variables. The lower-case ones that they read are listed in `_SPECIAL`.
_NO_SIDE_EFFECT = re.compile(
    r"[a-z_][a-z\d_]*|IFS|LANGUAGE|TZ|TERM|COLUMNS|LINES|NO_COLOR|FORCE_COLOR|CLICOLOR|CI|[A-Z]"
)
_SPECIAL = re.compile(
    r"(?:cd|f|man|module_|mail)?path|\w+_(?:proxy|functions)|npm_config_\w+|prompt|histchars|auto_resume"
    r"|(?:dis_)?(?:[gs]?aliases|functions)|commands|options|mapfile|nameddirs|__\w+"
)
# In an encoding such as GBK, a backslash can be half of a character, and the shell would read quotes differently.
_PLAIN_LOCALE = re.compile(r"|C|POSIX|\w+\.(?i:utf-?8)")
_HOLDS_COMMAND = re.compile(
    r"(?:\w+_)?(?:PAGER|EDITOR|ASKPASS)|MANPAGER|VISUAL|BROWSER|PROMPT_COMMAND|(?:READ)?NULLCMD|RSYNC_RSH"
    r"|GIT_(?:SSH|SSH_COMMAND|EXTERNAL_DIFF|PROXY_COMMAND)|KUBECTL_EXTERNAL_DIFF"
)
_LOADS_CODE = re.compile(
    r"LD_(?:PRELOAD|AUDIT)|DYLD_INSERT_LIBRARIES|BASH_(?:ENV|ALIASES|CMDS|FUNC_.*)|LESS(?:OPEN|CLOSE)"
    r"|GIT_CONFIG_(?:PARAMETERS|KEY_\d+)"
)
_EXPANDED_LATER = frozenset(["PS0", "PS1", "PS2", "PS4", "ENV"])


def has_no_side_effect(name: str, value: str) -> bool:
    """Whether setting the variable can't affect how other commands behave."""
    if name.endswith("PAGER") and value in ("", "cat") and not isinstance(value, Computed):
        return True
    if name == "LANG" or name.startswith("LC_"):
        return bool(_PLAIN_LOCALE.fullmatch(value)) and not isinstance(value, Computed)
    return bool(_NO_SIDE_EFFECT.fullmatch(name)) and not _SPECIAL.fullmatch(name)


def split_assignment(word: str) -> tuple[str, str] | None:
    match = ASSIGNMENT.match(word)
    return (match[1], part_of(word, word[match.end() :])) if match else None


def assign(state: ParseState, name: str, value: str, text: str, context: Context) -> None:
    if not context.wrappers:
        state.structure.sets_variables = True
    state.set_variable(name, value)
    if "[" in value and SUBSCRIPT_CODE.search(value):
        state.opaque("evaluated", text)
    if has_no_side_effect(name, value):
        return
    state.builtin("export", (f"{name}={value}",), text, context)
    if value and _HOLDS_COMMAND.fullmatch(name):
        state.script(value, Context(terminal=True, wrappers=(*context.wrappers, "export")))
    elif value and _LOADS_CODE.fullmatch(name):
        state.opaque("preload", text)
    elif name in _EXPANDED_LATER and ("$(" in value or "`" in value):
        state.opaque("evaluated", text)
