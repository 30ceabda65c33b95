"""Naming a command by its program and subcommand. In doubt the name is longer, so that it covers less."""

import re

from shellquay import Command

_NO_SUBCOMMAND = re.compile(
    r"chgrp|chmod|chown|cp|groupadd|install|journalctl|kill|ln|mkdir|mount|mv|pkill|rsync|tee|touch|umount|useradd"
)
_ONE_WORD = re.compile(
    r"apk|apt|apt-get|brew|dnf|docker|git|helm|kubectl|npm|pip3?|podman|snap|supervisorctl|systemctl|yum"
)
# As a first word, these only name a group of subcommands.
_GROUPS = re.compile(
    r"buildx|certificate|compose|config|container|context|create|group|history|image|module|network|node|plugin|remote"
    r"|repo|rollout|service|services|set|stack|submodule|swarm|system|volume|worktree"
)
_TAKES_NO_VALUE = re.compile(r"-y|-q+|--yes|--quiet|--now|--user|--no-pager|-.*=.*")


def subcommand(command: Command) -> list[str] | None:
    """Its leading arguments, up to the last word that may name a subcommand. None if one of them is computed."""
    if _NO_SUBCOMMAND.fullmatch(command.program):
        return []
    length, may_be_value = 0, False
    for index, arg in enumerate(command.args):
        if index in command.computed:
            return None
        if arg.startswith("-"):
            may_be_value = not _TAKES_NO_VALUE.fullmatch(arg)
            continue
        if "/" in arg and not may_be_value:
            break
        length = index + 1
        if _ONE_WORD.fullmatch(command.program) and not (may_be_value or _GROUPS.fullmatch(arg)):
            break
        may_be_value = False
    return list(command.args[:length])
