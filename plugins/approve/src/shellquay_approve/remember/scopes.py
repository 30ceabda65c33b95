"""What a remembered approval of an action would cover."""

import hashlib
import re
import shlex
from dataclasses import dataclass

from shellquay import (
    Action,
    ApprovalRequest,
    Command,
    CommandAction,
    ConnectionAction,
    FileReadAction,
    FileWriteAction,
    Finding,
    Grade,
    KeystrokeAction,
    Runtime,
    printable,
)
from shellquay_approve.remember.credentials import Grader, is_about_credentials, may_read_credentials
from shellquay_approve.remember.programs import TARGET_VARIABLE, is_value_of, naming_arguments
from shellquay_approve.remember.scripts import runs_code, script_digests
from shellquay_approve.sudo.uses import parse_use

Permission = tuple[str, ...]

_ROOT_RULE = "users.root"
_READING = "sudo with any read-only command"
_LIMITING_WRAPPERS = frozenset(["nice", "timeout"])
_DATE = re.compile(r"""\$\(date(?: [\w %:+'-]*)?\)""")
_QUOTED_DATE = re.compile(rf'"{_DATE.pattern}"')
_PLAIN_SUDO_OPTIONS = frozenset(["-H", "-g", "-n", "-u", "--user", "--group", "--non-interactive"])
_PLAIN_VARIABLES = frozenset(["DEBIAN_FRONTEND", "LANG", "LC_ALL"])
_MAX_COMMANDS = 50
_MAX_NAME_CHARS = 120


@dataclass(frozen=True)
class Scope:
    permissions: frozenset[Permission]
    """An action is covered if all of its permissions have been remembered."""
    description: str


async def scope_of(request: ApprovalRequest, runtime: Runtime) -> Scope | None:
    """None if a person must look at it every time."""
    action, grade = request.action, runtime.pipeline.grade
    if not _may_be_remembered(request) or await may_read_credentials(action, runtime):
        return None
    place = printable(action.host.name)
    permissions = _by_program(request, grade) if action.verdict.grade == Grade.PRIVILEGED else None
    if permissions:
        names = {each[0] if each[0] == _READING else f"`{each[0]}` with other arguments" for each in permissions}
        covered = f"{printable('; '.join(sorted(names)))}, on {place}"
    else:
        if (digests := await script_digests(action)) is None:
            return None
        permissions = _exactly(request, digests)
        what = "command" if isinstance(action, CommandAction) else f"{request.call.tool} call"
        if isinstance(action, FileReadAction) and request.call.tool != "read_file":
            what += "'s read"
        covered = f"exactly this {what}, on {place}" + (f" in {printable(action.cwd)}" if action.cwd else "")
        covered += ", while its scripts are unchanged" if any(digests) else ""
    return Scope(frozenset(permissions), f"{covered}; it {printable(action.widening)}" if action.widening else covered)


def _may_be_remembered(request: ApprovalRequest) -> bool:
    action = request.action
    if action.verdict.grade < Grade.PRIVILEGED or isinstance(
        action, ConnectionAction | FileWriteAction | KeystrokeAction
    ):
        return False
    # A command has a `detail` when its checkpoint had a problem.
    if isinstance(action, CommandAction) and (action.terminal or action.detail or _calls_earlier_function(action)):
        return False
    if is_about_credentials(action):
        return False
    return request.mask(action.text) == action.text


def _calls_earlier_function(action: CommandAction) -> bool:
    """Its body is not in the text, and can be replaced without a question."""
    functions = action.shell_state().functions if action.shell_state else frozenset()
    return any(each.program in functions or each.path in functions for each in action.script.commands)


def _flagged(action: Action) -> list[Finding]:
    return [each for each in action.verdict.findings if each.grade >= Grade.PRIVILEGED]


def _target_variables(action: CommandAction) -> str:
    """A digest, since they may hold secrets."""
    variables = action.shell_state().variables if action.shell_state else {}
    chosen = sorted((name, value) for name, value in variables.items() if TARGET_VARIABLE.search(name))
    return hashlib.sha256(ascii(chosen).encode()).hexdigest()


def _sets_target(command: Command) -> bool:
    sets = command.program in ("export", "declare", "typeset", "unset")
    return sets and any(TARGET_VARIABLE.search(arg.partition("=")[0]) for arg in command.args)


def _exactly(request: ApprovalRequest, script_digests: list[str]) -> set[Permission]:
    action = request.action
    facts: list[object] = [action.text, action.cwd, action.detail, action.widening, script_digests]
    if isinstance(action, CommandAction):
        variables = action.shell_state().variables if action.shell_state else {}
        facts += [variables.get(name) for name in sorted(set(re.findall(r"\$\{?(\w+)", action.text)))]
        facts += [action.unconfined, action.detached, _target_variables(action)]
    else:
        facts += [request.call.tool, request.call.arguments.model_dump()]
    digest = hashlib.sha256(ascii(facts).encode()).hexdigest()
    return {(digest, str(each.grade), each.rule or each.reason) for each in _flagged(action)}


def _by_program(request: ApprovalRequest, grade: Grader) -> set[Permission] | None:
    """None where the names of the programs don't say all that a yes would allow."""
    action = request.action
    if not isinstance(action, CommandAction):
        reads_as_root = isinstance(action, FileReadAction) and getattr(request.call.arguments, "sudo", False)
        return {(_READING,)} if reads_as_root and len(_flagged(action)) == 1 else None
    commands = action.script.commands
    if action.unconfined or len(commands) > _MAX_COMMANDS or runs_code(action) or any(map(_sets_target, commands)):
        return None
    # Other parts of the line can be ignored only if they would run in the same way without a question.
    rest_is_free = not action.widening and action.host.settings.approval_mode == "ask-destructive"
    unexplained = {each.rule for each in _flagged(action)}
    if any(each.writes and each.path != "/dev/null" for each in action.script.redirects) and (
        not rest_is_free or any(rule.startswith("paths.") for rule in unexplained)
    ):
        return None
    permissions: set[Permission] = set()
    undated, variables = _without_dates(commands), _target_variables(action)
    unseen = {(each.program, each.args) for each in commands if each.wrappers and each.text not in undated}
    # The verdict has one finding for each reason, so each part is graded alone to see which ones it has.
    for text in dict.fromkeys(each.text for each in commands if not each.wrappers):
        part = grade(CommandAction(action.host, undated.get(text, text), cwd=action.cwd))
        unseen -= {(each.program, each.args) for each in part.script.commands}
        if part.verdict.grade < Grade.PRIVILEGED:
            if part.verdict.grade > Grade.SAFE and not rest_is_free:
                return None
            continue
        rules = {each.rule for each in _flagged(part)}
        if "" in rules or part.verdict.refusal or (name := _name_of(part)) is None:
            return None
        permissions |= {(name,) if name == _READING else (name, rule, action.widening, variables) for rule in rules}
        unexplained -= rules
    # A part that is graded alone lacks its input, as in `echo … | sudo sh`.
    return None if unexplained or unseen else permissions


def _without_dates(commands: tuple[Command, ...]) -> dict[str, str]:
    """Texts such as `sudo journalctl --since "$(date +%F)"`, with a literal for the value that can't be an option."""
    texts = {}
    for command in (each for each in commands if each.program == "journalctl" and each.computed):
        text, count = _QUOTED_DATE.subn("today", command.text)
        values = (
            _DATE.search(command.args[index]) and is_value_of(command.args, index, ("--since", "--until", "-S", "-U"))
            for index in command.computed
        )
        if count == len(command.computed) and all(values):
            texts[command.text] = text
    return texts


def _name_of(part: CommandAction) -> str | None:
    """Such as `sudo systemctl restart`."""
    first, *inner = commands = part.script.commands
    has_substitution = any(not each.wrappers for each in inner)
    if has_substitution or not all(_PLAIN_VARIABLES.issuperset(each.env) for each in commands):
        return None
    while first.program in _LIMITING_WRAPPERS and inner:
        first, *inner = inner
    words: list[str] = []
    program: Command = first
    if first.program == "sudo":
        use = parse_use(first)
        options = use.args[: len(use.args) - len(use.command)]
        if not inner or None in options or not use.options <= _PLAIN_SUDO_OPTIONS:
            return None
        above_safe = {(each.rule, each.reason) for each in part.verdict.findings if each.grade > Grade.SAFE}
        if [rule for rule, _ in above_safe] == [_ROOT_RULE]:
            return None if any(map(_has_unknown_operands, inner)) else _READING
        words, program = ["sudo", *filter(None, options)], inner[-1]
    # Under any other wrapper, such as ssh, xargs or a shell, the program is only a part of what runs.
    if any(each.wraps and each.program != "sudo" for each in commands) or (args := naming_arguments(program)) is None:
        return None
    name = shlex.join([*words, program.program, *args])
    return name if len(name) <= _MAX_NAME_CHARS else None


def _has_unknown_operands(command: Command) -> bool:
    """A pattern that a wrapper expands as root can match what the user can't see."""
    wrapped = not _LIMITING_WRAPPERS.issuperset(set(command.wrappers) - {"sudo"})
    return bool(command.computed) or (wrapped and any(re.search(r"[*?\[]", arg) for arg in command.args))
