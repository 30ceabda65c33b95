"""Finds the commands that select a value by a secret's name, and print it without that name."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from shellquay import Command, Script, regex
from shellquay_redact.names import Confidence, name_confidence
from shellquay_redact.sources.programs import (
    DATABASE_CLIENTS,
    INTERPRETERS,
    Printer,
    drops_names,
    encodes,
    is_elsewhere,
    lists_variables,
    searches_folders,
)

_MAX_CHARS = 4000
_SEARCHES = frozenset(["grep", "egrep", "fgrep", "rg", "awk", "gawk", "mawk", "sed", "perl", "jq"])
# A test's result, a system file and a prompt, far more often than a secret's name.
_AMBIGUOUS = frozenset(["pass", "passwd"])
_HARMLESS_VARIABLE = r"(?i)(?:PATH|HOME|HOST|PORT|USER|NAME|VERSION|LANG|ENV|TZ|DIR|_DB|\w=)$"
_NOT_THE_VALUE = r"\b(?:length|keys\w*|type|has|test|contains|to_entries|not)\b|[!=|<>]=|\s=\s|[<>{]"
_JQ_FIELD = r"""(?:\.|\.?\[?")([\w-]++)(?:"\]?)?+\??+(?![.\[]|\s*+\|\s*+\.)"""
_ABOUT_A_FIELD = r"\.(?:\w*[eE]rrors?|messages|schemas?|definitions)\b"
_BY_NAME_FIELD = r"""==\s*+\\?["']([\w.-]++)\\?["'].*\.[vV]alue\b"""
_PRINTED_FIELD = (
    r"""(?:\A|\b(?:print|console\.log|puts|echo)[( ])\s*+[\w$]++(?:\.\w++|\([^()]*+\)|\[[^\]]*+\])*"""
    r"""(?:\.(\w++)|(?:\[|\.get\(|(?<=getenv)\()["'](\w++)["'][\])])\)?\s*+(?:;|\n|\Z)"""
)
_SELECT = r"(?is)(?:\A|;|\s-\w+\s|\n)\s*+select\s++(?:distinct\s++)?([^;]{1,2000}?)\s+from\s([^;]*+)"
_ALL_OF_SECRET_TABLE = r"""(?i)\bselect\s++\*\s++from\s++[\w."`]*?(?:api_?key|token|secret|credential|password)s?\b"""
_SHOWS_NO_VALUE = r"(?i)\b(?:count|\w*length|len|typeof|exists)\s*\(|[=<>]|\s(?:is|like|in)\s"
_WITHOUT_HEADER = {
    "psql": r"\s(?:-[AXqw]*t\w*|--tuples-only)\s",
    "mysql": r"\s(?:-[Bsr]*N\w*|-[BN]*s\w*|--skip-column-names|--silent)\s",
    "sqlite3": r"\A(?!.*\s--?(?:header|box|table|column|json|line|markdown)\s|.*\.(?:headers?\son|mode\s[btjlm]))",
    "duckdb": r"\s-noheader\s",
}


class Selection(NamedTuple):
    command: Command
    printer: Printer
    origin: Command | None = None
    """The start of its pipeline. If that prints files whose secrets are known, those are masked anyway."""


def selections(script: Script) -> Iterator[Selection]:
    reads_environment = any(regex(r"/proc/.*/environ").search(each.path) for each in script.redirects)
    pipeline: list[Command] = []
    for command in script.commands:
        if command.wraps:
            continue
        pipeline = [*pipeline[-8:], command] if pipeline and pipeline[-1].output == "|" else [command]
        if printer := _by_itself(command):
            yield Selection(command, printer)
        elif printer := _field(command):
            yield Selection(command, printer, pipeline[0])
        elif drops_names(command):
            if _lists_other_variables(pipeline, reads_environment):
                yield Selection(command, Printer(doubtful=_keeps_one_harmless_variable(pipeline)))
            elif printer := _printer(name for each in pipeline for name in _searched_names(each)):
                yield Selection(command, Printer(doubtful=True) if _is_prose(pipeline[0]) else printer, pipeline[0])


def variables_shown(command: Command) -> Sequence[str]:
    """The variables whose values it prints or encodes."""
    if command.program == "printenv":
        return command.args
    words = command.args if command.program in ("echo", "printf") else [command.stdin or ""] * encodes(command)
    return regex(r"\$\{?+(\w++)(?!:?\+)").findall(" ".join(words)[:_MAX_CHARS])


def _printer(names: Iterable[str]) -> Printer | None:
    """Under a vague name such as `token`, a value is a secret only if it looks like one."""
    best = max(map(_confidence, names), default=Confidence.NONE)
    return Printer(doubtful=best < Confidence.HIGH) if best else None


def _confidence(name: str) -> Confidence:
    if name == "requirepass":
        return Confidence.HIGH
    return Confidence.LOW if name.lower() in _AMBIGUOUS else name_confidence(name.encode(errors="replace"))


def _text(command: Command) -> str:
    return f" {' '.join(command.args)[:_MAX_CHARS]} "


def _by_itself(command: Command) -> Printer | None:
    if command.program in DATABASE_CLIENTS:
        return _query(command)
    if command.program in ("echo", "printf", "printenv"):
        # The shell's own variables are known values.
        return _printer(variables_shown(command)) if is_elsewhere(command) else None
    if regex(INTERPRETERS).fullmatch(command.program) and "awk" not in command.program:
        code = [arg[:_MAX_CHARS] for arg in command.args if "(" in arg or " " in arg or "-p" in command.args]
        return _printer("".join(names) for each in code for names in regex(_PRINTED_FIELD).findall(each))
    return None


def _field(command: Command) -> Printer | None:
    """A field of JSON or YAML."""
    text = _text(command)
    names = regex(_BY_NAME_FIELD).findall(text) + regex(r"\s--query[ =]\S*?(\w++)\s").findall(text)
    if command.program in ("jq", "yq"):
        query = next((arg for arg in command.args if regex(r"""(?!\.\.?/)[.\["]|\w+\(""").match(arg)), "")
        query = regex(r"\b(?:select|del)\((?:[^()]|\([^()]*+\))*+\)").sub(".", query[:_MAX_CHARS])
        names += [] if regex(_NOT_THE_VALUE).search(query) else regex(_JQ_FIELD).findall(query)
        if _printer(names) and regex(_ABOUT_A_FIELD).search(query):
            return Printer(doubtful=True)
    return _printer(names)


def _query(command: Command) -> Printer | None:
    """Rows without their header. Under a header, the rules for tables find the secret columns."""
    tables = []
    for text in (*command.args, command.stdin or ""):
        for selected, rest in regex(_SELECT).findall(text[:_MAX_CHARS].removeprefix("--execute=")):
            is_setting = max(map(_confidence, regex(r"=\s*'([\w.-]+)'").findall(rest)), default=0) == Confidence.HIGH
            columns = regex(r"(?:[^,(]|\([^)]*+\))++").findall(selected)
            tables.append([_column(column, is_setting) for column in columns])
    without_header = _WITHOUT_HEADER.get(command.program.replace("mariadb", "mysql"), "")
    has_header = not command.output and not regex(without_header).search(_text(command))
    if not (tables := [table for table in tables if any(confidence for confidence, _ in table)]):
        selects_all = regex(_ALL_OF_SECRET_TABLE).search(_text(command) + (command.stdin or "")[:_MAX_CHARS])
        return Printer(whole_rows=True) if selects_all and not has_header else None
    named = all(is_name for table in tables for confidence, is_name in table if confidence)
    if named and has_header:
        return None
    shapes = {tuple(bool(confidence) for confidence, _ in table) for table in tables}
    best = max(confidence for table in tables for confidence, _ in table)
    return Printer(columns=shapes.pop() if len(shapes) == 1 else (True,), doubtful=best < Confidence.HIGH)


def _column(column: str, is_setting: bool) -> tuple[Confidence, bool]:
    """How likely a selected column is secret, and whether its header would say so."""
    words = regex(r"\w++").findall(column)
    if not words or regex(_SHOWS_NO_VALUE).search(column):
        return Confidence.NONE, False
    if is_setting and "value" in column.lower():
        return Confidence.HIGH, False
    confidence = max(Confidence.HIGH if word.lower() in _AMBIGUOUS else _confidence(word) for word in words)
    return confidence, bool(_confidence(words[-1])) and "(" not in column


def _lists_other_variables(pipeline: Sequence[Command], reads_environment: bool) -> bool:
    """Whether it starts with the variables of a container, a service or another process."""
    first = pipeline[0]
    if (reads_environment and first.stdin is not None) or regex(r"/proc/\S*/environ").search(_text(first)):
        return True
    if first.program in ("env", "printenv", "set", "export", "declare"):
        return is_elsewhere(first) and lists_variables(first)
    return lists_variables(first) and any("Env" in _text(each) for each in pipeline)


def _keeps_one_harmless_variable(pipeline: Sequence[Command]) -> bool:
    patterns = [arg for each in pipeline if "grep" in each.program and "-v" not in each.args for arg in each.args[-1:]]
    is_harmless = any("|" not in each and regex(_HARMLESS_VARIABLE).search(each) for each in patterns)
    return is_harmless and not _printer(name for each in pipeline for name in _searched_names(each))


def _is_prose(command: Command) -> bool:
    """Whether it prints logs or source code, where a secret's name is mostly just a word."""
    is_log = command.program == "journalctl" or regex(r"\blogs?\b").search(_text(command))
    return bool(is_log) or (searches_folders(command) and not is_elsewhere(command))


def _searched_names(command: Command) -> list[str]:
    """The names that it picks lines by. A phrase such as `Failed password` is none."""
    if command.program not in _SEARCHES or regex(r"\s-[a-zA-Z]*[vcl][a-zA-Z]*\s").search(_text(command)):
        return []
    pattern = next((arg for arg in command.args if arg[:1] != "-" and len(arg) > 2), "")[:_MAX_CHARS]
    pattern = regex(r"\\[a-zA-Z]|\[:\w+:\]").sub("^", pattern)
    return regex(r"(?<!\w)(?<!\w )([A-Za-z_]\w*+)(?! \w)").findall(pattern)
