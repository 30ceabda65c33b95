"""Reads the text of a script for the files that it opens and the secrets that it prints.

The text may be a shell script, a Makefile or a program, so this goes by words and doesn't parse it.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from shellquay import Command, FoundSecrets, Secret, regex
from shellquay_redact.sources import paths
from shellquay_redact.sources.contents import worth_remembering
from shellquay_redact.sources.printed import KIND
from shellquay_redact.sources.programs import consumes, printer_for, printer_programs
from shellquay_redact.values import looks_random

_MAX_PATHS = 60
_MAX_CALLS = 32
_PROGRAM = r"\.(?:py|[cm]?[jt]s|rb|php|pl|lua)$|/package\.json$"
_QUOTED = r"""\\?["'](?:~|\$HOME)?[\w./-]{1,200}+\\?["']"""
_JOINED = rf"{_QUOTED}(?:\s*+[,/+]\s*+{_QUOTED}){{0,5}}"
_IMPORT = r"""(?:\b(?:from|import)\s++|\b(?:require|import)\(\s*+)["']?([\w./]++)"""
_ASSIGNMENT = r"""(?m)^[ \t]*+(?:export |readonly |local )?(\w++) ?[:?]?= ?["']?([\w./~${}-]++)["']?$"""
_VARIABLE = r"\$[{(]?(\w++)(?::?-([\w./~-]*+))?(?:\}|(?<=[A-Z])\))?"
_LIKELY_FILE = r"(?i)/\w|\w\.[a-z]|^\.[a-z]|key|token|secret"
_BEFORE_COMMAND = r"(?:^|[;&|(`]|\b(?:then|do|sudo|shell))[\s@]*+$"
_REST_OF_CALL = r"[ \t]++(?![#=:?+])([^\n;&|)`]{1,500}+)(?:\|(?!\|)([^\n;&)`]{1,500}+))?"
_CAPTURE = r"""(\w++)\s*+[:?!]?=\s*+["']?(?:\$\$?\((?:shell\s)?|`)[^)`]*$"""


def paths_in_code(code: str) -> Iterator[str]:
    """Quoted paths, also when they are joined from parts, and the modules of settings that it imports."""
    for joined in regex(_JOINED).findall(code):
        parts = regex(r"""["']([^"'\\]++)\\?["']""").findall(joined)
        words = dict.fromkeys([*parts, *("/".join(parts[:end]) for end in range(2, len(parts) + 1))])
        yield from filter(regex(_LIKELY_FILE).search, words)
    for module in filter(regex(r"(?i)conf|setting|secret|cred|const|key").search, regex(_IMPORT).findall(code)):
        if "/" in module:
            yield from (module + ending for ending in (".js", ".json", ".ts", "/index.js"))
        else:
            yield module.strip(".").replace(".", "/") + ".py"


def paths_in_script(path: str, text: str) -> Iterator[str]:
    """A path may be relative to the working folder, or follow an expression for the script's own folder."""
    words = paths_in_code(text) if regex(_PROGRAM).search(path) else _shell_words(text)
    found = sorted(dict.fromkeys(words), key=lambda word: (not paths.holds_secrets(word), "/" not in word))
    for word in islice((word for word in found if "/bin/" not in word and word.strip("./")), _MAX_PATHS):
        yield word
        if word[0] not in "~$":
            yield posixpath.join(posixpath.dirname(path), word.lstrip("/"))


def _shell_words(text: str) -> Iterator[str]:
    text = regex(r"(?m)^[ \t]*+#.*|\w++://\S++").sub("", text)
    assigned = {"HOME": "~"} | dict(regex(_ASSIGNMENT).findall(text))
    for _ in range(2):
        text = regex(_VARIABLE).sub(lambda use: assigned.get(use[1], use[2] or "")[:200], text)
    words = regex(r"[\w./~*-]++").findall(text.replace('"', ""))
    return (word for word in words if word[0] not in "-*" and regex(_LIKELY_FILE).search(word))


class ScriptSecrets:
    """What scripts get from commands such as `gh auth token`, and print among their other output.

    It is recognised by the text before it: the assignment in a `set -x` trace, or the words before the variable in the
    script. With no such text, it has to be a line of its own that looks generated.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        self._traced: set[bytes] = set()
        self._labels: set[bytes] = set()
        for text in texts:
            for variable in islice(_secret_variables(text), _MAX_CALLS):
                self._traced.add(variable.encode())
                self._labels.update(islice(_labels(text, variable), _MAX_CALLS) if variable else [b""])

    def __bool__(self) -> bool:
        return bool(self._traced)

    def find(self, data: bytes) -> FoundSecrets:
        traces = regex(rb"(?m)^\++(?:\S*>)? (?:export |local )?(\w++)='?(.*?)'? ?$").finditer(data)
        spans = [trace.span(2) for trace in traces if trace[1] in self._traced and trace[2]]
        for label in self._labels:
            before = re.escape(label) + rb"""["' ]*""" if label else rb"^(?=\S+\r?$)"
            words = re.finditer(rb"""(?m)%b([^\s"']{12,})""" % before, data)
            spans += [word.span(1) for word in words if looks_random(word[1])]
        values = worth_remembering(data[start:end] for start, end in spans)
        return FoundSecrets([Secret(start, end, KIND) for start, end in spans], values)


def _secret_variables(text: str) -> Iterator[str]:
    """The variable that takes each secret. It is empty for a secret that is printed at once."""
    text = text.replace("\\\n", " ")
    for call in regex(rf"(?<![\w.-])({'|'.join(printer_programs())}){_REST_OF_CALL}").finditer(text):
        before = text[max(0, call.start() - 200) : call.start()].rpartition("\n")[2]
        captured = regex(_CAPTURE).search(before)
        if "#" in before or not (captured or regex(_BEFORE_COMMAND).search(before)):
            continue
        reader, *arguments = (call[3] or "").split() or [""]
        if printer_for(Command(call[1], tuple(call[2].split()))) and not consumes(Command(reader, tuple(arguments))):
            yield captured[1] if captured else ""


def _labels(text: str, variable: str) -> Iterator[bytes]:
    """The fixed word before each use of the variable."""
    for use in regex(r"\$[{(]?(\w++)").finditer(text):
        if use[1] == variable:
            before = text[max(0, use.start() - 24) : use.start()].rstrip("\"' $")
            label = regex(r"""[\s"'@$(){}]""").split(before)[-1]
            yield b"" if label == "echo" or "%" in label else label.encode()
