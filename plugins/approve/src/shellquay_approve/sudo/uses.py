"""Finding the sudo commands of an action that could need the password."""

import re
from dataclasses import dataclass, replace
from itertools import takewhile

from shellquay import Action, Command, CommandAction, shorten

_VALUED_LETTERS = "CDghpRrTtUu"
_VALUED_NAMES = frozenset(
    "--chdir --chroot --close-from --command-timeout --group --host --other-user --prompt --role --type --user".split()  # noqa: SIM905
)
# With these, the caller supplies a password or wants no prompt, or sudo needs none.
_NO_PROMPT = frozenset(
    "-A -K -n -S -V --askpass --help --non-interactive --remove-timestamp --stdin --version".split()  # noqa: SIM905
)
_SAME_SHELL = frozenset(["eval", "time", "trap"])
# These start sudo on the same host and as the same user, but as a program, so a shell function doesn't apply.
_LOCAL_WRAPPERS = frozenset(
    "ash bash busybox command dash env exec find flock ionice nice nohup setsid sh stdbuf timeout xargs zsh".split()  # noqa: SIM905
)
# The shell may change a word that has anything else in it, or the host's encoding may.
_LITERAL = re.compile(r"[ !#%&()+-;=@-Z^_a-z|<>'\"]*")
_MAX_PATTERN_CHARS = 2000


@dataclass(frozen=True)
class Use:
    """One sudo command."""

    args: tuple[str | None, ...]
    """None stands for words that are only known at run time."""
    options: frozenset[str]
    command: tuple[str | None, ...]
    """The program that sudo is to run, and its arguments."""
    obstacle: str = ""
    """Why it can't be given the password, and what to do about that."""

    @property
    def pattern(self) -> str:
        """A shell pattern for its arguments, joined by spaces."""
        parts = [""]
        for index, word in enumerate(self.args):
            if word is None:
                parts.append("")
            else:
                parts[-1] += f" {word}" if index and self.args[index - 1] is not None else word
        pattern = "*".join(map(_quoted, parts))
        return pattern if len(pattern) <= _MAX_PATTERN_CHARS else f"{_quoted(parts[0][:_MAX_PATTERN_CHARS])}*"


def uses_of(action: Action) -> list[Use]:
    if not isinstance(action, CommandAction):
        return [parse_use(Command("sudo", ("/bin/sh", "-c", ""), computed=frozenset([2])))]
    found = []
    for command in action.script.commands:
        wrappers = set(command.wrappers) - _SAME_SHELL
        if command.program == "sudo" and not (command.file or command.path) and wrappers <= _LOCAL_WRAPPERS:
            found.append(replace(parse_use(command), obstacle=_obstacle(action, command)))
    return [use for use in dict.fromkeys(found) if _may_prompt(use)]


def _quoted(text: str) -> str:
    """Always in quotes, since a bare `esac` is no pattern."""
    return "'" + text.replace("'", "'\\''") + "'"


def _may_prompt(use: Use) -> bool:
    authenticates = use.command or not use.options.isdisjoint(["-i", "-l", "-s", "-v", "--list", "--validate"])
    return bool(authenticates) and use.options.isdisjoint(_NO_PROMPT)


def parse_use(command: Command) -> Use:
    args = tuple(
        arg if index not in command.computed and _LITERAL.fullmatch(arg) else None
        for index, arg in enumerate(command.args)
    )
    options, at = set(), 0
    while at < len(args) and (word := args[at]) and (word.startswith("-") or re.match(r"\w+=", word)):
        at += 1
        if word == "--":
            break
        if word.startswith("--"):
            options.add(word.partition("=")[0])
            at += word in _VALUED_NAMES
        elif word.startswith("-"):
            flags = list(takewhile(lambda letter: letter not in _VALUED_LETTERS, word[1:]))
            options.update(f"-{letter}" for letter in word[1 : len(flags) + 2])
            at += len(word) == len(flags) + 2
    return Use(args, frozenset(options), args[at:])


def _obstacle(action: CommandAction, command: Command) -> str:
    if wrappers := [each for each in command.wrappers if each not in _SAME_SHELL]:
        advice = "Drop that word" if wrappers[0] in ("command", "exec") else f"Put sudo first: sudo {wrappers[0]} …"
        return f"it can't be given to a sudo that `{wrappers[0]}` starts. {advice}"
    if path := re.match(r"(?:\w+=\S*\s+)*(/\S*/sudo)\s", command.text):
        return f"it can't be given to {shorten(path[1], 40)}. Write plain `sudo`, which runs the system's"
    defined = [each.name for each in action.script.structure.functions] if action.script.structure else []
    if "sudo" in defined or (action.shell_state and "sudo" in action.shell_state().functions):
        return "it is never given to a function or alias named sudo. Remove that with `unset -f` or `unalias` first"
    return ""
