"""Reads a command line again, now with its variables' values, and records what it will do to files."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial

from shellquay import Command, Facts, Finding, Grade, Redirect, Script, ShellState, Trace
from shellquay_classify.grading import effects, packs
from shellquay_classify.grading.effects import TRANSFERS, WRITES, Use
from shellquay_classify.grading.invocation import Invocation
from shellquay_classify.grading.paths import WorkingFolders
from shellquay_classify.options import Options, names
from shellquay_classify.syntax.interpreters import INTERPRETERS
from shellquay_classify.syntax.parser import walk
from shellquay_classify.syntax.state import UNRELIABLE_TREE, Context, ParseState, Stream, opaque_reason
from shellquay_classify.syntax.truncation import OTHER_FILE_SYSTEM
from shellquay_classify.syntax.unwrap import canonical_name, run
from shellquay_classify.syntax.words import Computed
from shellquay_classify.tracing import builtins
from shellquay_classify.tracing.changes import Changer, Changes
from shellquay_classify.tracing.code import literal_changes, only_deleted
from shellquay_classify.tracing.environment import Environment
from shellquay_classify.tracing.paths import TEMPORARY, Questions, candidates, is_within
from shellquay_classify.tracing.result import Account, AccountKey, Revealed, TracedScript, excerpt_of
from shellquay_classify.tracing.scripts import Scripts
from shellquay_classify.tracing.selections import Git, delete_found
from shellquay_classify.tracing.traps import Cleanups
from shellquay_classify.tracing.walker import TracingWalker

_IN_THIS_SHELL = names("eval command builtin time noglob nocorrect")
_SHELLS = names("sh bash dash ash zsh ksh mksh")
# These run their command at once, in their own folder or the one that their `chdir` option names.
_TRANSPARENT = _SHELLS | names(
    "env exec timeout nice ionice nohup stdbuf busybox setsid flock sudo doas xargs find python npx bunx pnpx uv uvx "
    "poetry pipenv pdm bundle cross-env caffeinate"
)
_CHDIR_OPTIONS = {"sudo": "-D --chdir", "uv": "--directory", "poetry": "-C --directory", "env": "-C --chdir"}
_PATTERN_OPTIONS = re.compile(
    r"^(?:shopt -s (?:dotglob|nocaseglob)|globdots|nocaseglob|extendedglob|globsubst)$|^set -o physical", re.M
)
_TOO_MANY = Finding(Grade.OPAQUE, "it changes too many paths to inspect")
_ANYWHERE = WorkingFolders(".")
_CommandKey = tuple[str, str, tuple[str, ...]]


def trace(script: Script, shell: ShellState, facts: Facts) -> Trace:
    tracer = Tracer(script, shell, facts)
    tracer.script(script.source.text, Context(script.source.terminal))
    return tracer.result()


class Tracer(ParseState):
    def __init__(self, script: Script, shell: ShellState, facts: Facts) -> None:
        super().__init__(len(script.source.text), partial(walk, walker=TracingWalker))
        self.questions = Questions(facts)
        self.scripts = Scripts(self)
        self.functions: dict[str, tuple[str, Callable[[Context], None]]] = {}
        """The source of each function that has been defined, and how to read it."""
        self.outputs: list[tuple[str, bool]] = []
        """The files that the current command's output goes to, and whether it is appended."""
        self.succeeded = False
        """Whether the last command can be relied on to succeed."""
        self.if_failed: Environment | None = None
        """The environment if the last command, a `cd` that may fail, has failed."""
        self._script = script
        self._session = shell
        self._changes = Changes(self.questions)
        self._git = Git()
        self._cleanups = Cleanups(shell.own_folders)
        self._accounts: dict[AccountKey, Account] = {}
        self._implied: list[AccountKey] = []
        self._folders: dict[str, None] = {}
        self._revealed: dict[object, Revealed] = {}
        self._in_text = set(map(_key, script.commands))
        self._seen: set[_CommandKey] = set()
        self._elsewhere: set[str] = set()
        self._temporary_names: list[str] = []
        self._temporary_count = 0
        self._deleting_find = ""
        self._running: list[str] = []
        cwd = script.source.cwd or ""
        start = self.questions.first("folder", cwd) if cwd.startswith("/") else None
        self.shell = Environment(
            shell.variables,
            (cwd,) if cwd.startswith("/") else (),
            knows_folders=bool(start and start.existing == "folder"),
            knows_patterns=not _PATTERN_OPTIONS.search(shell.options) and "GLOBIGNORE" not in shell.variables,
        )
        if shell.variables.get("IFS", "").strip(" \t\n\0"):  # zsh adds NUL by default
            self.shell = self.shell.without_variable("IFS")

    def result(self) -> Trace:
        script = self._script
        unreadable = script.unreadable
        computed_name = opaque_reason("program")
        if any(each.reason == computed_name for each in unreadable):
            # Where the names are now known, the commands that they stand for are graded in their place.
            kept = [each for each in unreadable if each.reason != computed_name]
            unreadable = tuple({each.reason: each for each in (*self.unreadable.values(), *kept)}.values())
        commands = script.commands
        if "code" not in self.unreadable and (action := _computed_trap(script)):
            # In `trap "rm -r $T" EXIT` too, the commands that are now known replace the guesses.
            unreadable = tuple(
                dict.fromkeys(each for each in (*unreadable, *self.unreadable.values()) if each != action)
            )
            commands = tuple(each for each in commands if "trap" not in each.wrappers or _key(each) in self._seen)
        if overflowed := self.questions.overflowed:
            unreadable += (_TOO_MANY,)
        for account in self._accounts.values() if UNRELIABLE_TREE.intersection(self.unreadable) else ():
            account.complete = False
        self._cleanups.settle(self._changes)
        revealed = tuple(self._revealed.values())
        known = {field.name: getattr(script, field.name) for field in fields(Script)}
        known |= {"commands": (*commands, *(each.command for each in revealed)), "unreadable": unreadable}
        traced = TracedScript(
            **known,
            own_commands=len(commands),
            revealed=revealed,
            accounts=self._accounts,
            implied=tuple(self._implied),
            elsewhere=frozenset(self._elsewhere),
        )
        changes = tuple(dict.fromkeys(self._changes.all))
        temporary_names = () if self._changes.moves_files else tuple(self._temporary_names)
        queries = tuple(each for each in self.questions.missing if each.kind == "folder" or not overflowed)
        return Trace(traced, tuple(self._folders), changes, queries, self._changes.created(), temporary_names)

    def set_variable(self, name: str, value: str) -> None:
        self.shell = self.shell.with_variable(name, Computed(value))
        self._cleanups.note_assigned(name)
        if name == "GLOBIGNORE":
            self.shell = self.shell._replace(knows_patterns=False)

    def guess(self, name: str, default: str) -> Computed:
        return Computed((self.shell.value(name) or default)[:4096])

    def add_budget(self, text: str) -> None:
        self._budget += 6 * len(text)

    def temporary_path(self, args: list[str]) -> str:
        """What `$(mktemp ARGS)` expands to."""
        self._temporary_count += 1
        path = f"{TEMPORARY}{self._temporary_count}"
        if any(re.match(r"-\w*p|--tmpdir=", arg) or "/" in arg.removeprefix("/tmp/") for arg in args):
            return Computed("$(mktemp)")  # It fails if that folder is missing, and leaves the word empty.
        self._changes.made_folders.add(path)
        return path

    def script(self, text: str, context: Context) -> None:
        if context.wrappers[-1:] == ("export",):  # A variable such as PAGER holds it.
            self._in_child(self._later(), partial(super().script, text, context))
        else:
            super().script(text, context)

    def in_file(self, shell: Environment, read: Callable[[], None]) -> None:
        """Read a script's commands. What can't be analysed in them doesn't count."""
        outer = self.unreadable, self.outputs
        self.unreadable, self.outputs = {}, []
        self._in_child(shell, read)
        self.unreadable, self.outputs = outer

    def run_within(self, wrapper: Command, run: Callable[[], None]) -> None:
        name, shell = canonical_name(wrapper.program), self.shell
        if name in _IN_THIS_SHELL:
            run()
        elif name in OTHER_FILE_SYSTEM:
            self._in_child(self._later()._replace(elsewhere=True), run)
        elif name in _TRANSPARENT and "-execdir" not in wrapper.args and not self._logs_in(wrapper):
            chdir = names(_CHDIR_OPTIONS.get(name, ""))
            for folder in Options(wrapper.args, chdir).values(chdir)[:1] if chdir else ():
                shell = self._enter(folder, shell)
            self._in_child(shell.for_child(wrapper.env) if name in _SHELLS else shell, run)
        elif name == "trap" and shell.in_order and not shell.file:
            self._in_child(self._cleanups.environment(" ".join(wrapper.args), shell, self._later()), run)
        elif name != "alias" or not shell.file:
            self._in_child(self._later(), run)

    def add_redirect(self, redirect: Redirect, operator: str) -> None:
        shell = self.shell
        if shell.elsewhere:
            self._elsewhere.add(excerpt_of(shell.file, redirect.text))
        elif redirect.writes and not shell.committed:
            appends = ">>" in operator or "<" in operator
            self._changer(shell, redirect.text).write("modify" if appends else "overwrite", redirect.path)
            self._note_folders(shell)
            if operator.lstrip("1")[:1] in ">&":
                self.outputs.append((redirect.path, appends))

    def add_command(self, command: Command, context: Context) -> None:
        shell, program = self.shell, command.program
        if shell.elsewhere:
            self._elsewhere.add(excerpt_of(shell.file, command.text))
            self.reveal(command)
            for use in effects.uses(command, _ANYWHERE):
                if use.effect.does == "run-statements":  # Its input is still a file of this host.
                    self.scripts.run_input(command, shell, context)
            return
        is_shell_word = not command.path and context.wrappers[-1:] not in (("command",), ("builtin",))
        if is_shell_word and self.call_function(program, context):
            return
        self.reveal(command)
        self.succeeded = program == "mkdir" and "-p" in command.args
        if program in builtins.CHANGE_FOLDER:
            self._change_folder(command)
            return
        if program == "cat" and context.stdout:
            context.stdout.files += Options(command.args).operands or (context.stdin.files if context.stdin else [])
        self._follow(command, context)
        is_function = not shell.file and program in self._session.functions - builtins.KEEP_FOLDER
        self.shell = self.shell.doubting_all() if is_function else builtins.after(command, self.shell)
        self._cleanups.note_command(shell, self.shell)

    def call_function(self, name: str, context: Context) -> bool:
        """Read the function of that name as if it were called here. False if there is none."""
        if name not in self.functions:
            return False
        source, read = self.functions[name]
        if name not in self._running and self.take_budget(source):
            before = self.shell
            self._running.append(name)
            read(context)
            self._running.pop()
            self.shell = self.shell.merged(before)  # It may have returned early, or set only local variables.
        return True

    def reveal(self, command: Command) -> None:
        shell = self.shell
        key = _key(command)
        self._seen.add(key)
        if shell.file and not shell.committed:
            self._revealed[(*key, shell.file, command.stdin)] = Revealed(
                replace(command, file=shell.file), shell.folders
            )
        elif not shell.file and key not in self._in_text:
            self._revealed[key] = Revealed(command, shell.folders)

    def read_code(self, code: str) -> None:
        """Record the literal paths that code in another language changes."""
        shell = self.shell
        for does, path, line in literal_changes(code, shell.value("HOME") or Computed("$HOME")):
            if does == "overwrite":
                self._changer(shell, line).write(does, path)
            elif shell.file:  # `_delete_inline` accounts for inline code.
                self._changer(shell, line, ["code.delete"]).delete(path)
                self._implied.append(AccountKey("code.delete", excerpt_of(shell.file, line)))

    def _follow(self, command: Command, context: Context) -> None:
        shell, name = self.shell, canonical_name(command.program)
        spec, rules, known = packs.program(name)
        call = Invocation(command, spec, _ANYWHERE)
        if not command.path and name != "find" and {rule.grade for rule in rules if rule.applies(call)} == {Grade.SAFE}:
            return
        uses = list(effects.uses(command, _ANYWHERE))
        inside = shell
        for folder in (uses[0].call if uses else call).chdir_targets:
            inside = self._enter(folder, inside)
        # `tar -C` names where files go, and `git -C` a project to work in.
        self._note_folders(shell if any("." in use.effect.selectors for use in uses) or name == "tar" else inside)
        for use in uses:
            if use.effect.does.startswith(("run-", "source")):
                self.scripts.run(use, inside, context)
            elif not shell.committed:
                self._change(use, shell if use.effect.ignores_chdir else inside, context)
        if name == "git" and not any(use.effect.does == "git" for use in uses):
            self._git.note((call.options.operands or [""])[0])
        if "/" in command.path or not (known or (uses and uses[0].effect.does.startswith(("run-", "source")))):
            self._follow_program(command, context)
        if not shell.committed:
            if name == "mktemp":
                self._temporary_names.append(_temporary_name(command))
            elif name in INTERPRETERS:
                self.read_code(
                    "\n".join([*call.options.values(INTERPRETERS[name].inline.split()), command.stdin or ""])
                )
                if not shell.file:
                    self._delete_inline(command)
            self._note_own_folders(command, inside)

    def _delete_inline(self, command: Command) -> None:
        """Inline code needn't ask if deleting literal paths is all that it does."""
        changer = self._changer(self.shell, command.text, ["code.delete"])
        match canonical_name(command.program), command.args:
            case ("python", ("-c", code)) | ("node", ("-e", code)):
                paths = None if isinstance(code, Computed) else only_deleted(code)
            case _:
                paths = None
        changer.account.complete &= paths is not None
        for path in paths or ():
            changer.delete(path)

    def _change(self, use: Use, shell: Environment, context: Context) -> None:
        effect, command = use.effect, use.call.command
        does = effect.does
        if does == "delete" and command.wrappers[-1:] == ("find",) and command.text == self._deleting_find:
            return
        changer = self._changer(shell, command.text, effect.rules)
        if command.path or (not shell.file and command.program in self._session.functions):
            changer.account.complete = False
        if does in WRITES:
            keeps = does == "overwrite" and use.keeps_contents
            for word in use.paths():
                changer.write("modify" if keeps else does, word)
                if command.program == "tee":
                    self.scripts.note_written(word, context.stdin or Stream(), appends=keeps)
            if effect.renames and not use.call.options.has(["-k", "--keep"]):
                self._changes.note_replaced(None)
        elif does in TRANSFERS:
            if use.transfer()[1] is None:
                self._elsewhere.add(excerpt_of(shell.file, command.text))
            for target, source in changer.transfer(use):
                self.scripts.note_copied(target, source)
        elif does == "delete":
            for word in use.paths():
                if shell.in_trap and self._cleanups.is_temporary(word):
                    self._cleanups.note_removal(changer.account, word)
                    self._changer(shell._replace(in_order=True), command.text, effect.rules).delete(
                        word, follow=effect.follows_links
                    )
                else:
                    changer.delete(word, follow=effect.follows_links)
        elif does == "find":
            self._deleting_find = command.text if delete_found(changer, list(command.args)) else ""
            if "-delete" in command.args and "-exec" in command.args:
                self._deleting_find = ""
        elif does == "git":
            names_files = self._git.discard(changer, use, after_changes=bool(self._changes.all))
            self._git.note("checkout-files" if names_files else use.call.options.operands[0])
            if names_files and not use.call.options.has(["--ours", "--theirs"]):
                self._implied.append(AccountKey("git.checkout-files", excerpt_of(shell.file, command.text)))

    def _follow_program(self, command: Command, context: Context) -> None:
        """Look at the file behind a program's name: it may be a symlink to a known program, or a script."""
        shell = self.shell
        if "/" in command.path or (command.wrappers and command.program.endswith(".py")):
            word = command.path or command.program
            self.scripts.run_program(word, command, shell)
            paths = [path.absolute for path in candidates(word, shell)]
        elif not shell.file:
            folders = (shell.value("PATH") or "").split(":")[:100]
            paths = [
                path.absolute for each in folders for path in candidates(f"{each or '.'}/{command.program}", shell)
            ]
        else:
            return
        found = self.questions.first("program", *paths) if paths else None
        target = found.path if found else self._changes.origin(posixpath.normpath(paths[0])) if paths else None
        if not target:
            return
        name = canonical_name(posixpath.basename(target))
        if name != canonical_name(command.program) and packs.has_rules(name) and self.take_budget(command.text):
            run(self, [name, *command.args], command.text, context)
        elif "/" not in command.path and any(is_within(target, folder) for folder in self._own_places(shell)):
            self.scripts.run_program(target, command, shell)

    def _own_places(self, shell: Environment) -> list[str]:
        """Where a program on PATH may be the agent's, rather than installed."""
        home = shell.value("HOME")
        return [*(each for each in shell.folders if each != home), *self._session.own_folders, f"{home}/bin"]

    def _change_folder(self, command: Command) -> None:
        before = self.shell
        self.shell = builtins.change_folder(command, before, self._physical)
        found = [self.questions.first("folder", folder) for folder in self.shell.folders]
        self.succeeded = bool(found) and all(each and each.existing == "folder" for each in found)
        made = all(folder in self._changes.made_folders for folder in self.shell.folders)
        if not self.succeeded and not (found and made):
            self.if_failed = before
        self.succeeded = True  # What follows `&&` runs in the new folder, and `if_failed` covers the rest.

    def _enter(self, folder: str, shell: Environment) -> Environment:
        return builtins.enter(folder, shell, self._physical if ".." in folder else None)

    def _physical(self, path: str) -> str | None:
        found = self.questions.first("folder", path)
        return found.path if found else None

    def _note_folders(self, shell: Environment) -> None:
        for folder in shell.folders if not shell.file else ():
            if folder not in self._folders and not folder.startswith(TEMPORARY):
                self._folders[folder] = None
                self.questions.ask("folder", folder)

    def _note_own_folders(self, command: Command, shell: Environment) -> None:
        """What a command adds to a temporary folder of the session's is its own too, if the rest still is."""
        for folder in self._session.own_folders:
            if any(
                folder.removeprefix("/private") in word
                for word in (*command.args, *command.env.values(), *shell.folders)
            ):
                found = self.questions.first("tree", folder)
                if found and found.files and all(file.expendable not in (None, "temporary") for file in found.files):
                    self._changes.note_own(found.path)

    def _changer(self, shell: Environment, text: str, rules: tuple[str, ...] | list[str] = ()) -> Changer:
        excerpt = excerpt_of(shell.file, text)
        keys = [AccountKey(rule, excerpt) for rule in rules]
        account = next((self._accounts[key] for key in keys if key in self._accounts), None) or Account()
        self._accounts |= dict.fromkeys(keys, account)
        return self._changes.at(shell, excerpt, account)

    def _later(self) -> Environment:
        """For commands that may run at another time, or in another folder."""
        return self.shell.doubting_all()._replace(in_order=False, in_trap=False)

    def _logs_in(self, wrapper: Command) -> bool:
        return wrapper.program == "sudo" and Options(wrapper.args, stop=True).has(["-i", "--login"])

    def _in_child(self, shell: Environment, read: Callable[[], None]) -> None:
        before, self.shell = self.shell, shell
        read()
        self.shell, self.succeeded, self.if_failed = before, False, None


def _key(command: Command) -> _CommandKey:
    return command.text, command.program, command.args


def _computed_trap(script: Script) -> Finding | None:
    """The finding that the text alone doesn't show a trap's action."""
    actions = {arg for each in script.commands if each.program == "trap" for arg in each.args}
    findings = (each for each in script.unreadable if each.reason == opaque_reason("code"))
    return next((each for each in findings if each.excerpt in actions), None)


def _temporary_name(command: Command) -> str:
    """A regular expression for the last name in the path that this `mktemp` prints."""
    options = Options(command.args, ["-p", "--suffix"])
    template = posixpath.basename((options.operands or ["tmp.XXXXXXXXXX"])[0])
    name = re.sub("X{3,}", r"[A-Za-z0-9]{3,}", re.escape(template))
    suffix = re.escape("".join(options.values(["--suffix"])))
    return rf"{name}(?:\.[A-Za-z0-9]{{8,}})?{suffix}"  # BSD's -t adds an ending of its own.
