"""Inline code in other languages, and the programs that it starts."""

import re
from typing import NamedTuple

from shellquay import regex
from shellquay_classify.options import Options
from shellquay_classify.syntax.shells import code_from
from shellquay_classify.syntax.state import Context, Nested, ParseState, Stream
from shellquay_classify.syntax.words import Computed

_STRING = r"""\\.|'''.*?(?:'''|\Z)|\"\"\".*?(?:\"\"\"|\Z)|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_SQL_STRING = r"'[^'\n]*+'|--\s[^\n]*+|/\*(?!!).*?(?:\*/|\Z)"
_FIRST_ARGUMENT = r"""[\s(\[{]*+(?:f?"((?:[^"\\]|\\.)*+)"|f?'([^']*+)')((?:\s*,\s*["'][^"']*["'])*)"""
_SCRIPTING_SHELL_OUT = (
    r"(?<![$@%./|\w])(?:system|exec|spawn|popen|qx|eval)\b(?!\s*\{)"
    r"|\b(?:IO|Kernel|Process)\.(?:popen|system|spawn|exec)\b|\bOpen3\b|%x\W|`"
)


class Language(NamedTuple):
    inline: str
    """Options whose value is code."""
    valued: str
    shell_out: str
    """Finds calls that start a program or evaluate more code."""


_PYTHON = Language(
    "-c",
    "-m -W -X",
    r"\bos\.(?:exec|spawn|posix_spawn)\w+|\b(?:system|[Pp]open)(?=\s*\((?!\)))|\bpty\.spawn"
    r"|\bsubprocess\.(?:run|call)\b|\b(?:check_call|check_output|getoutput|getstatusoutput)\b"
    r"|\bfrom\s+subprocess\b|\bsubprocess\s+as\b|\)\.(?:run|call)(?=\(\[?\"\")|(?<![.\w])(?:exec|eval)(?=\s*\()",
)
_JAVASCRIPT = Language(
    "-e -p -pe --eval --print",
    "-r --require --import --loader",
    r"\b(?:execSync|execFile|execFileSync|spawn|spawnSync|Deno\.Command)\b|(?<![.\w])(?:exec|eval)(?=\s*\()"
    r"|(?:\bcp|child_process|require\(\"\"\))\.exec\b",
)
_AWK = Language(
    "-e --source",
    "-F -v -f -i --file",
    r"\bsystem(?=\s*\()|\|&?\s*getline|\bprintf?\b[^;{}|\n]{0,200}\|&?\s*(?:\"\"|\w+\s*[;}])",
)
INTERPRETERS = {
    **dict.fromkeys(["python", "pypy", "ipython"], _PYTHON),
    **dict.fromkeys(["node", "nodejs", "bun", "deno", "tsx", "ts-node"], _JAVASCRIPT),
    **dict.fromkeys(["awk", "gawk", "mawk", "nawk"], _AWK),
    "perl": Language("-e -E", "-I -M -m -F", _SCRIPTING_SHELL_OUT),
    "ruby": Language("-e", "-I -r -C", _SCRIPTING_SHELL_OUT),
    "php": Language("-r", "-d -c -f -S", r"(?<![$>\w])(?:system|exec|shell_exec|passthru|popen|proc_open|eval)\b|`"),
    "rscript": Language("-e", "", r"\bsystem2?(?=\()"),
    "lua": Language("-e", "-l", r"\bos\.execute|\bio\.popen"),
}


def without_strings(code: str, *, sql: bool = False) -> str:
    """Code with its string literals emptied, so that words used as data don't count."""
    if sql:
        return regex(_SQL_STRING, re.S).sub(" ", code)
    return regex(_STRING, re.S).sub(lambda match: "" if match[0][0] == "\\" else '""', code)


def interpreter(state: ParseState, name: str, args: list[str], text: str, context: Context) -> list[Nested]:
    language = INTERPRETERS[name]
    inline = language.inline.split()
    if language is _PYTHON:  # its own options end at -c or -m
        end = next((at for at, arg in enumerate(args) if re.fullmatch("-[A-Za-z]*[cm]", arg)), len(args))
        args, rest = args[: end + 2], args[end + 2 :]
    options = Options(args, inline + language.valued.split(), stop=True)
    if language is _PYTHON and (module := options.values(["-m"])):
        return [Nested([module[0], *options.operands, *rest], terminal=True)]
    pieces = options.values(inline)
    if name == "deno" and args[:1] == ["eval"]:
        pieces = args[1:]
    elif language is _AWK:
        pieces = pieces or ([] if options.has(["-f", "--file"]) else options.operands[:1])
    elif not pieces and not options.has(["-v", "-V", "--version", "--help", "-S", "-f", "--test"]):
        file = options.operands[0] if options.operands else None
        pieces = [code_from(state, file, text, context) or ""]
    found = []
    for code in pieces:
        if isinstance(code, Computed) and re.match(r"\s*(?:\$[\w({]|`)", code) and language is not _AWK:
            state.opaque("code", text)
        if state.take_budget(code) and re.search(language.shell_out, without_strings(code)):
            state.opaque("shell-out", text)
            found += _literal_commands(code, language)
    return found


def _literal_commands(code: str, language: Language) -> list[Nested]:
    """Find commands given as string literals. The code is already opaque, but they may be destructive."""
    found = []
    argument = regex(_FIRST_ARGUMENT)
    at = 0
    for call in re.finditer(language.shell_out, code):
        if call.start() >= at and (match := argument.match(code, call.end(), call.end() + 1000)):
            at = match.end()
            more = re.sub(r"\s*,\s*", " ", match[3])
            found.append(Nested((match[1] or match[2] or "") + more, terminal=True, stdin=Stream()))
    return found
