"""Callers' regular expressions, which run in linear time."""

from collections.abc import Iterator

from shellquay.errors import QuayError

MAX_PATTERN_CHARS = 2000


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
            self._compiled = re2.compile(b"(?m)" + text.encode(errors="replace"), options)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
            message = f"pattern: {cause}. It is an RE2 expression, without lookaround or backreferences."
            raise QuayError("invalid_arguments", message) from None

    def search(self, data: bytes) -> bool:
        return self._compiled.search(data) is not None

    def lines(self, data: bytes) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each line that matches by itself, with its newline."""
        at = 0
        while at < len(data) and (match := self._compiled.search(data, at)):
            first, last = match.span()
            start = data.rfind(b"\n", 0, first) + 1
            end = data.find(b"\n", first) + 1 or len(data)
            if last < end or (last == end == len(data) and not data.endswith(b"\n")):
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
