"""Finds the prose in a script, such as commit messages, which may mention a path without touching it."""

import re
from collections.abc import Iterator

from shellquay import Script
from shellquay_classify.options import Options, names
from shellquay_classify.syntax.runners import find_verb
from shellquay_classify.syntax.words import Computed

_COMMITS = names("commit ci tag merge stash notes describe new"), names("-m --message")
_POSTS = names("pr mr issue release"), names("-t -b -m --title --body --notes --description --message --comment")
_VERBS_AND_OPTIONS = dict.fromkeys(names("git hg sl svn jj"), _COMMITS) | dict.fromkeys(names("gh glab"), _POSTS)
_FROM_FILE = names("-F --file --body-file --notes-file")
_SUBSTITUTION = re.compile(r"\$\(|`")
_CAT_HEREDOC = re.compile(r"""\$\(\s*cat +<<-? *(['"\\]?)(\w+)['"]?\n(.*?\n)\t*\2\n""", re.S)


def messages(script: Script) -> Iterator[str]:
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
