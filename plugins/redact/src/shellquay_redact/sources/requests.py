"""Lists the files that a command names, for core to read."""

import posixpath
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice, pairwise

from shellquay import Command, CommandAction, FileRequest, regex
from shellquay_redact.sources import paths, scripts
from shellquay_redact.sources.programs import ECHOES, EXTRACTS, INTERPRETERS, NAMES_ONLY, runs_code, searches_folders

MAX_REQUESTS = 200
_MAX_WORDS = 4000
_MAX_FOLDERS = 6
_MAX_WILDCARD_LEVELS = 3
_VARIABLE = r"\$(\w+)|\$\{(\w+)(?::?[-=]([^}]*)|:?\?[^}]*)?\}"
_CURRENT_FOLDER = r"\$\(pwd\)|`pwd`|\$PWD\b|\$\{PWD\}"
_LOOP = r"\bfor\s+\w+\s+in\s([^;\n]{1,2000})"
_GLOB = r"[*?]|\[.+\]"
_CONFIGURATION = """*.key *secret* secrets/* .secrets/* conf*.* *settings*.* conf*/* settings/* instance/* */settings.py
    *.json *.y*ml *.toml *.ini *.c[fon][gnf]* *.properties"""
_SECRET_FILES = (".env*", "*.key", "secrets/*")


class NamedFiles:
    """A word is taken for a path in every folder that the line enters. Most words are no file, which costs little."""

    def __init__(self, action: CommandAction) -> None:
        self._action = action
        self._script = action.script
        self._commands = action.script.commands[:_MAX_WORDS]
        self._enters_unknown_folder = False
        self._folders = self._find_folders()

    def requests(self) -> tuple[list[FileRequest], list[FileRequest]]:
        """The files to read before the command, and the further ones to read after it."""
        if not self._action.cwd:
            return [], []
        inspection = self._script.inspection
        workspaces = [each.root for each in inspection.workspaces] if inspection else []
        words = dict.fromkeys(islice(self._words(), _MAX_WORDS))
        named = list(dict.fromkeys(request for word in words for request in self._requests_for(*word)))
        if len(named) > 1:
            named.sort(key=lambda each: (not paths.holds_secrets(f"{each.folder}/{each.name}"), each.kind == "glob"))
        del named[MAX_REQUESTS:]
        before = [FileRequest("project", folder) for folder in dict.fromkeys([*self._folders, *workspaces])] + named
        written = dict.fromkeys(each.path for each in self._script.redirects[:MAX_REQUESTS] if each.writes)
        after = [request for path in written for request in self._requests_for(path, as_root=False)]
        after += [request for root in workspaces for request in _env_files_below(root)]
        if inspection and any(map(runs_code, self._commands)):
            folders = dict.fromkeys([*self._folders, *map(posixpath.dirname, inspection.scripts), *workspaces])
            names = _CONFIGURATION.split()
            after += [FileRequest("some", at, name) for at in islice(folders, _MAX_FOLDERS) for name in names]
        if self._enters_unknown_folder:
            after += [FileRequest("project", ".")]
            after += [each._replace(folder=".") for each in named if each.folder == self._action.cwd]
        return before, after

    @cached_property
    def _variables(self) -> Mapping[str, str]:
        return self._action.shell_state().variables if self._action.shell_state else {}

    def _find_folders(self) -> list[str]:
        folders = [self._action.cwd or "/"]
        for command in self._commands:
            if command.program in ("cd", "pushd"):
                target = next((arg for arg in command.args if arg[:1] != "-" or arg == "-"), "~")
                path = self._expanded("$OLDPWD" if target == "-" else target)
                if not path or regex(_GLOB).search(path):
                    self._enters_unknown_folder = True
                else:
                    # An earlier `cd` may have been in a subshell.
                    entered = [posixpath.normpath(posixpath.join(each, path)) for each in (folders[0], folders[-1])]
                    folders = list(dict.fromkeys([*folders, *entered]))
                    del folders[1 : 1 - _MAX_FOLDERS]
        return folders

    def _words(self) -> Iterator[tuple[str, bool]]:
        """Each word that may be a path, and whether sudo is to open it."""
        script, text = self._script, self._script.source.text
        programs = {command.program for command in self._commands}
        passes_names_on = not programs.isdisjoint(["xargs", "read"])
        shows_found = any(
            each.program in ECHOES and (each.computed or {"find", "xargs"} & {*each.wrappers})
            for each in self._commands
        )
        has_root_shell = any("sudo" in command.wrappers[:-1] for command in self._commands)
        yield from ((each.path, has_root_shell) for each in script.redirects if not each.writes)
        for command in self._commands:
            if command.program not in NAMES_ONLY or passes_names_on or command.output[:1] in ("$", "="):
                as_root = "sudo" in command.wrappers and command.program in ECHOES
                yield from ((word, as_root) for word in _words_of(command))
            if searches_folders(command):
                extracts = not programs.isdisjoint(EXTRACTS) or regex(r"\s-\w*o").search(command.text)
                unnamed = shows_found if command.program == "find" else regex(r"\s-[a-zA-Z]*h").search(command.text)
                yield from (
                    (word, False) for word in _searched(command, extracts=bool(extracts), unnamed=bool(unnamed))
                )
        # The parser gives only the first value of a loop's variable.
        unparsed = [text] if script.structure is None else regex(_LOOP).findall(text)
        yield from ((word, False) for part in unparsed for word in regex(r"""[^\s"';&|<>()=]+""").findall(part))
        for path, code in script.inspection.scripts.items() if script.inspection else ():
            yield from ((word, False) for word in scripts.paths_in_script(path, code))

    def _requests_for(self, word: str, as_root: bool) -> Iterator[FileRequest]:
        in_home = word.startswith("~/") and "HOME" not in self._variables
        path = self._expanded(word[2:] if in_home else word) if len(word) < 1024 else None
        if not path or "\n" in path or path[0] == "-":
            return
        for folder in ["~"] if in_home else ["/"] if path[0] == "/" else self._folders:
            name = path.lstrip("/").removeprefix("./")
            if name not in ("", ".") and paths.is_text(posixpath.join(folder, name)):
                levels = sum(bool(regex(_GLOB).search(part)) for part in name.split("/"))
                if not levels or "[" in name:
                    yield FileRequest("sudo" if as_root else "file", folder, name)
                if 0 < levels <= _MAX_WILDCARD_LEVELS:
                    yield FileRequest("glob", folder, name)

    def _expanded(self, word: str) -> str | None:
        """None if a part of it is only known at run time."""
        if word[:1] == "~":
            user, slash, rest = word[1:].partition("/")
            word = {"": "$HOME", "root": "/root"}.get(user, f"/home/{user}") + slash + rest
        if "$" not in word and "`" not in word:
            return word
        word = regex(_CURRENT_FOLDER).sub(".", word)
        word = regex(_VARIABLE).sub(lambda found: self._variables.get(found[1] or found[2]) or found[3] or "$", word)
        return None if "$" in word or "`" in word else word


def _words_of(command: Command) -> Iterator[str]:
    if command.wraps and command.program not in ("docker", "podman", "env", "xargs", "dotenv"):
        return
    for arg in (*command.args, *command.env.values()):
        quoted = f"'{arg}'" in command.text or f'"{arg}"' in command.text
        if "*" not in arg or not quoted or "$" in arg:
            yield arg
            if " " not in arg and "://" not in arg.replace("file://", ""):
                yield from regex(r"file://|[=@,]|:(?![-?])").split(arg, maxsplit=8)
    if regex(INTERPRETERS).fullmatch(command.program):
        for code in (*command.args, command.stdin or ""):
            yield from scripts.paths_in_code(code)


def _searched(command: Command, *, extracts: bool, unnamed: bool) -> Iterator[str]:
    """Patterns for the files under a folder.

    They are needed if the line `extracts` values from beside their names, or prints the files `unnamed`.
    """
    args = command.args
    if command.program == "find":
        names = [name for option, name in pairwise(args) if option in ("-name", "-iname")]
        names = [name for name in names if extracts or paths.holds_secrets(name)]
        roots = [arg for arg in args[:1] if arg[:1] != "-"]
    else:
        names, roots = [], [arg for arg in args if arg[:1] != "-"][1:]
    for root in roots or ["."]:
        everything = paths.is_secret_folder(root) or ((extracts or unnamed) and not names)
        for name in [*names, *([*_SECRET_FILES, "*"] if everything else [])]:
            yield from (posixpath.join(root, "*/" * depth + name) for depth in range(_MAX_WILDCARD_LEVELS))


def _env_files_below(root: str) -> Iterator[FileRequest]:
    return (FileRequest("glob", root, pattern) for pattern in ("*/.env*", "*/*.env", "*/*/.env", "*/*/.env.local"))
