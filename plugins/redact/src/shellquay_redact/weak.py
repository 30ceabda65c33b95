"""Weak values: passwords such as `sunshine` or `123456`, which also occur in code, paths and prose.

Masking one there would stop the caller's work, and would give the password away.
"""

from collections.abc import Iterable

from shellquay import WeakValue, regex

_WORD = rb"(?:[A-Z]?[a-z]{2,}+(?:[A-Z][a-z]{2,}+){0,2}+|[A-Z]{2,}+)"
_WEAK = rb"%b(?:[-_.@ ]%b){0,2}+\d?|\d{1,7}+|(\d)\1++|0?12345678(?:90?)?" % (_WORD, _WORD)
_SECRET_NAME = rb"(?=.{1,64}+\Z)(?=.*(?:password|secret|token|credential))[a-z]++(?:[-_.][a-z]++)++"
_UNPRONOUNCEABLE = rb"[b-df-hj-np-tv-xz]{6}"
_MAX_BYTES = 19
_LOOK_BACK_BYTES = 32
# A field starts after indentation and a line number or a diff's marker, or after a delimiter or a quote.
_FIELD_START = rb"""(?:(?:\A|\n)[ \t\d]*+(?<!\d)(?:[-+<>] ?)?|[=,;|\0\t"'`]|: *+|\| ++|\xe2\x94\x82 *+|  |\\n|\w>)\Z"""
_FIELD_END = rb"""[ \t]*+(?:[\r\n\0|]|\xe2\x94\x82|\Z)|\t|  |"(?!:)|['`]|[,;:&](?=[^\s:/])|\\n|</"""
_MAX_FILE_NAMES = 1024

# The weak values that a listing has shown to be files' names too. The caller must be able to name its files.
_file_names: set[bytes] = set()


class Word(WeakValue):
    """Masked only where it stands alone: as a whole line, field or quoted string."""

    def is_secret_at(self, data: bytes, start: int, end: int) -> bool:
        is_between = data[start - 1 : start] + data[end : end + 1] in (b":@", b",,", b";;")
        if self in _file_names or not (is_between or regex(_FIELD_END).match(data, end)):
            return False
        return regex(_FIELD_START).search(data[max(0, start - _LOOK_BACK_BYTES) : start]) is not None


def is_weak(value: bytes) -> bool:
    """Return whether the value is up to three words, a short number, or a name such as `shop_db_user_password`."""
    if regex(_SECRET_NAME).fullmatch(value):
        return True
    if len(value) > _MAX_BYTES or not regex(_WEAK).fullmatch(value):
        return False
    return not regex(_UNPRONOUNCEABLE).search(value.lower())


def note_file_names(names: Iterable[bytes]) -> None:
    if len(_file_names) > _MAX_FILE_NAMES:
        _file_names.clear()
    _file_names.update(names)
