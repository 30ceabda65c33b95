"""Callers' regular expressions, which run in linear time."""

import re
from collections.abc import Iterator

from shellquay.errors import QuayError

MAX_PATTERN_CHARS = 2000
_MAY_MATCH_NEWLINE = re.compile(r"\\[^wdbBS\W]|\[\^|\[:|\(\?[\w-]*s|[\0-\n]")


class Pattern:
    """An RE2 expression over bytes, in which `^` and `$` match at each line."""

    def __init__(self, text: str) -> None:
        import re2

        if len(text) > MAX_PATTERN_CHARS:
            raise QuayError("invalid_arguments", f"pattern: it is over {MAX_PATTERN_CHARS} characters.")
        options = re2.Options()
        options.log_errors = False
        options.never_capture = True
        try:
            source = text.encode(errors="replace")
            self._compiled = re2.compile(b"(?m)" + source, options)
            # One search for each line is slow where most lines match, so a run of them is taken at once.
            run = None if _MAY_MATCH_NEWLINE.search(text) else b"(?m)(?:.*(?:%b).*\n)+" % source
            self._run = run and re2.compile(run, options)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
            message = f"pattern: {cause}. It is an RE2 expression, without lookaround or backreferences."
            raise QuayError("invalid_arguments", message) from None

    def search(self, data: bytes) -> bool:
        return self._compiled.search(data) is not None

    def lines(self, data: bytes) -> Iterator[tuple[int, int]]:
        """Yield the start and end of the lines that match by themselves, singly or in runs, with their newlines."""
        at = 0
        while at < len(data) and (match := self._compiled.search(data, at)):
            first, last = match.span()
            start = data.rfind(b"\n", 0, first) + 1
            end = data.find(b"\n", first) + 1 or len(data)
            if last < end or (last == end == len(data) and not data.endswith(b"\n")):
                if start == at and self._run and (run := self._run.match(data, start)):
                    end = run.end()
                if start < end:
                    yield start, end
            else:
                # The match ran over a line's end. Trying its lines singly keeps the scan linear.
                stop = data.find(b"\n", last - 1) + 1 or len(data)
                while start < stop:
                    end = data.find(b"\n", start) + 1 or len(data)
                    if self.search(data[start:end].removesuffix(b"\n")):
                        yield start, end
                    start = end
            at = end
