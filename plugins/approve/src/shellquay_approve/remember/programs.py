"""Naming a command by its program, subcommand and target. In doubt the name is longer, so that it covers less."""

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
# Any other option may choose a target, such as a context, a namespace or a host.
_SAME_TARGET = re.compile(
    r"-y|-q+|--(?:yes|quiet|verbose|now|no-pager|no-block|no-install-recommends|wait|timeout|atomic|install|version"
    r"|filename|values|set|set-string|replicas|output)"
)
_FILE_OPTION_PROGRAMS = frozenset(["helm", "kubectl"])
_OTHER_SYSTEM = re.compile(r"--(?:machine|namespace|prefix|root)")
_URL = re.compile(r"[\w+:.-]+://.*", re.S)
_REMOTE_PATH = re.compile(r"[^/]+?:")
TARGET_VARIABLE = re.compile(
    r"^(?:ANSIBLE|ARM_|AWS|AZURE|CLOUDSDK|COMPOSE|CONSUL|DOCKER|GCP|GH_|GIT_DIR|GOOGLE|HELM|KUBE|MYSQL|NOMAD|PG|TF_|VAULT)"
    r"|ACCOUNT|ADDR|CLUSTER|CONFIG|CONTEXT|DATABASE|DSN|ENDPOINT|HOST|NAMESPACE|PROFILE|PROJECT|REGION|SERVER|STAGE"
    r"|TARGET|UR[IL]|WORKSPACE|ZONE|(?:^|_)(?:APP|DB|ENV|ENVIRONMENT|ORG|STACK)(?:_|$)"
)
"""Finds the names of variables that may choose a target."""


def naming_arguments(command: Command) -> list[str] | None:
    """Its subcommand, and the arguments that may choose its target. None if a computed one could do either."""
    args, program = command.args, command.program
    plain = _NO_SUBCOMMAND.fullmatch(program)
    if command.computed and (not plain or program == "rsync"):
        return None
    length = 0 if plain else _subcommand_length(command)
    targets = []
    for index, arg in enumerate(args[length:], length):
        name = arg.partition("=")[0]
        if not arg.startswith("-"):
            if match := _URL.match(arg) or (program in ("rsync", "scp") and _REMOTE_PATH.match(arg)):
                targets.append([match[0]])
        elif _OTHER_SYSTEM.fullmatch(name) if plain else _may_choose_target(program, name):
            value = [each for each in args[index + 1 : index + 2] if not each.startswith("-")]
            targets.append([arg] if _TAKES_NO_VALUE.fullmatch(arg) else [arg, *value])
    return [*args[:length], *(word for target in targets for word in target)]


def is_value_of(args: tuple[str, ...], index: int, options: tuple[str, ...]) -> bool:
    """Whether an argument is certainly the value of one of these options, or one of them with its value."""
    if args[index].startswith(tuple(f"{each}=" for each in options)):
        return True
    if index == 0 or args[index - 1] not in options:
        return False
    return index == 1 or not args[index - 2].startswith("-") or bool(_TAKES_NO_VALUE.fullmatch(args[index - 2]))


def _may_choose_target(program: str, option: str) -> bool:
    return not (_SAME_TARGET.fullmatch(option) or (option == "-f" and program in _FILE_OPTION_PROGRAMS))


def _subcommand_length(command: Command) -> int:
    """How many arguments there are up to the last word that may name a subcommand."""
    length, may_be_value = 0, False
    for index, arg in enumerate(command.args):
        if arg.startswith("-"):
            may_be_value = not _TAKES_NO_VALUE.fullmatch(arg)
            continue
        if "/" in arg and not may_be_value:
            break
        length = index + 1
        if _ONE_WORD.fullmatch(command.program) and not (may_be_value or _GROUPS.fullmatch(arg)):
            break
        may_be_value = False
    return length
