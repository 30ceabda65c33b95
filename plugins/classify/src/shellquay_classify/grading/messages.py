"""Finds text, such as commit messages and search patterns, that may mention a path without touching it."""

import re
from collections.abc import Iterator

from shellquay import Command, Script
from shellquay_classify.options import Options, names
from shellquay_classify.syntax.runners import find_verb
from shellquay_classify.syntax.words import Computed

_COMMITS = names("commit ci tag merge stash notes describe new"), names("-m --message")
_POSTS = names("pr mr issue release"), names("-t -b -m --title --body --notes --description --message --comment")
_VERBS_AND_OPTIONS = dict.fromkeys(names("git hg sl svn jj"), _COMMITS) | dict.fromkeys(names("gh glab"), _POSTS)
_FROM_FILE = names("-F --file --body-file --notes-file")
_SUBSTITUTION = re.compile(r"\$\(|`")
_CAT_HEREDOC = re.compile(r"""\$\(\s*cat +<<-? *(['"\\]?)(\w+)['"]?\n(.*?\n)\t*\2\n""", re.S)

_GREPS = names("grep egrep fgrep rg")
_PATTERNS = names("-e --regexp")
_GREP_VALUED = _PATTERNS | names("-A -B -C -m -g -t --include --exclude --exclude-dir --glob --type")
_GREP_SWITCHES = names(
    "-r -R -n -i -I -l -L -c -w -x -v -q -s -h -H -o -E -F -P -S -u --recursive --line-number --ignore-case "
    "--fixed-strings --files-with-matches --count --hidden --no-ignore --cached --color"
)
_LOG_PATTERNS = names("--grep -S -G")
_FILTERS = _GREPS | names("cat head tail wc cut")
# Beside any other program, what is printed could become a path or code.
_HARMLESS = _FILTERS | names("cd echo printf git ls true")
_PROSE_FILE = re.compile(r"(?:\.(?:md|mdx|rst|txt|adoc|gitignore|dockerignore)|\b(?:README|CHANGELOG)|^/dev/null)$")
_EXPANDS = re.compile(r"[*?\[]|^~")


def messages(script: Script) -> Iterator[str]:
    yield from _commit_messages(script)
    structure = script.structure
    if not structure or structure.substitutes or structure.sets_variables or script.unreadable:
        return
    if any(each.program not in _HARMLESS or each.path or each.computed or each.wraps for each in script.commands):
        return
    if not all(_FILTERS.issuperset(stages[1:]) for stages in structure.pipelines):
        return
    writes_prose = all(_PROSE_FILE.search(each.path) for each in script.redirects if each.writes)
    prints = writes_prose and not structure.pipelines and not re.search(r"[<>]\(", script.source.text)
    for command in script.commands:
        for text in [*_patterns(command), *(_printed(command) if prints else ())]:
            if not _EXPANDS.search(text) or f"{text}'" in command.text or f'{text}"' in command.text:
                yield text
        if prints and command.program == "cat" and not command.args and command.stdin:
            yield command.stdin


def _patterns(command: Command) -> list[str]:
    args = list(command.args)
    if command.program == "git":
        if (at := find_verb(args, names("grep log shortlog rev-list"))) is None:
            return []
        verb, *args = args[at:]
        if verb != "grep":
            return Options(args, _LOG_PATTERNS).values(_LOG_PATTERNS)
    elif command.program not in _GREPS:
        return []
    options = Options(args, _GREP_VALUED, _GREP_SWITCHES)
    if not (_GREP_VALUED | _GREP_SWITCHES).issuperset(options.flags):  # With -f or --files, no operand is a pattern.
        return []
    return options.values(_PATTERNS) or options.operands[:1]


def _printed(command: Command) -> tuple[str, ...]:
    prints = command.program == "echo" or (command.program == "printf" and not Options(command.args).has(["-v"]))
    return command.args if prints else ()


def _commit_messages(script: Script) -> Iterator[str]:
    for command in script.commands:
        verbs, wanted = _VERBS_AND_OPTIONS.get(command.program, (frozenset(), frozenset()))
        if (at := find_verb(list(command.args), verbs)) is None:
            continue
        options = Options(command.args[at + 1 :], wanted | _FROM_FILE)
        yield from map(_without_code, options.values(wanted))
        if command.stdin and "-" in options.values(_FROM_FILE):
            yield _without_code(command.stdin)


def _without_code(message: str) -> str:
    """The part of a message that runs nothing: the body of `$(cat <<EOF …)`, or the text before a substitution."""
    if not isinstance(message, Computed):
        return message
    if match := _CAT_HEREDOC.match(message):
        if match[1]:
            return match[3]
        message = match[3]
    return _SUBSTITUTION.split(message, maxsplit=1)[0]
