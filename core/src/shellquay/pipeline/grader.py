"""Parsing a command once and gathering every classifier's findings."""

import logging
from collections.abc import Sequence

from shellquay.contracts.grading import Classifier, Finding, Grade, Verdict
from shellquay.contracts.hosts import Host
from shellquay.contracts.redaction import MASK_PREFIX
from shellquay.contracts.syntax import Parser, Script, Source
from shellquay.errors import QuayError

MAX_COMMAND_BYTES = 1024 * 1024

logger = logging.getLogger(__name__)


def check_command(text: str) -> None:
    """Refuse text that no shell could be given."""
    if len(text) > MAX_COMMAND_BYTES or len(text.encode(errors="surrogatepass")) > MAX_COMMAND_BYTES:
        raise QuayError("command_too_long", "The command is over 1 MiB. Split it, or write it to a file in parts.")
    if "\0" in text:
        raise QuayError("invalid_arguments", r"command: a shell can't take a NUL character. Use printf '\0'.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise QuayError("invalid_arguments", "command: it is not valid Unicode text.") from None


class Grader:
    def __init__(self, parsers: Sequence[Parser], classifiers: Sequence[Classifier]) -> None:
        if len(parsers) > 1:
            owners = " and ".join(type(parser).__module__ for parser in parsers)
            raise QuayError("config_invalid", f"{owners} both provide a shell parser. Disable one.")
        self._parser = parsers[0] if parsers else None
        self._classifiers = classifiers

    def grade(self, source: Source, host: Host) -> tuple[Script, Verdict]:
        check_command(source.text)
        at_work: object = self._parser
        try:
            script = self._parse(source, host)
            findings = list(script.unreadable)
            for at_work in self._classifiers:
                findings += at_work.classify(script, host)
            verdict = Verdict.of(*findings or [Finding(Grade.OPAQUE, "no classifier has graded it")])
        except Exception as error:
            logger.exception("%s failed", type(at_work).__name__)
            reason = f"It could not be graded, because {type(at_work).__name__} failed ({type(error).__name__})."
            failure = Finding(Grade.OPAQUE, reason, refusal="command_denied")
            return Script(source, unreadable=(failure,)), Verdict.of(failure)
        if verdict.grade > Grade.SAFE and MASK_PREFIX in source.text:
            reason = (
                "The command holds a redaction mask, which would replace a real secret if it were written. "
                "Edit only the parts that you can see, or refer to the secret by its variable or file."
            )
            verdict = Verdict.of(*verdict.findings, Finding(verdict.grade, reason, refusal="redacted_text_refused"))
        return script, verdict

    def _parse(self, source: Source, host: Host) -> Script:
        if self._parser is None:
            return Script(source, unreadable=(Finding(Grade.OPAQUE, "no classifier is installed to read it"),))
        script = self._parser.parse(source)
        if host.transport.has_posix_shell(host):
            return script
        foreign = Finding(Grade.OPAQUE, "the host has no POSIX shell, so its commands can't be read")
        return Script(source, script.commands, (*script.unreadable, foreign))
