"""Turns a file's bytes into text and back, in the file's own encoding."""

import codecs
import re
from dataclasses import dataclass

from shellquay import QuayError

UNDECODABLE = re.compile("[\udc80-\udcff]")
"""How a byte that is not valid in the encoding is kept in the text."""
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_NOT_TEXT = re.compile("[\x01-\x06\x0e-\x1a\x1c-\x1f\x7f\udc80-\udcff]")
_NOT_ASCII = re.compile("[\x80-\ud7ff\ue000-\U0010ffff]")
_SAMPLE_CHARS = 8192


@dataclass(frozen=True)
class Encoding:
    name: str
    mark: bytes = b""
    """The byte-order mark."""

    @classmethod
    def of(cls, data: bytes, default: str) -> "Encoding":
        return next((cls(name, mark) for mark, name in _MARKS.items() if data.startswith(mark)), cls(default))

    def decode(self, data: bytes) -> str | None:
        """None if the data is binary."""
        try:
            text = data[len(self.mark) :].decode(self.name, self._errors)
        except UnicodeDecodeError:
            return None
        sample = text[:_SAMPLE_CHARS]
        return None if "\0" in text or len(_NOT_TEXT.findall(sample)) > max(8, len(sample) * 0.3) else text

    def encode(self, utf8: bytes) -> bytes:
        if self.name == "utf-8":
            return self.mark + utf8
        text = utf8.decode(errors="surrogateescape")
        try:
            return self.mark + text.encode(self.name, self._errors)
        except UnicodeEncodeError as error:
            problem = f"{text[error.start]!a} does not exist in the file's encoding, {self.name}"
            raise QuayError("invalid_arguments", f"Nothing was written: {problem}.") from None

    def check_addition(self, text: str, addition: str) -> None:
        """Refuse to damage a text that has undecodable bytes, which suggest that it is in another encoding."""
        if addition.isascii() or not UNDECODABLE.search(text):
            return
        if "\ufffd" in addition or not _NOT_ASCII.search(text):
            raise QuayError(
                "file_not_text",
                f"Nothing was written: the file has bytes that are not valid {self.name}, and the new text would "
                "replace them or mix two encodings. Use edit_file with ASCII text, or set the host's encoding.",
            )

    @property
    def _errors(self) -> str:
        return "strict" if self.name.startswith(("utf-16", "utf-32")) else "surrogateescape"
