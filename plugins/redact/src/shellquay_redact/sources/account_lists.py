"""Picks the passwords from files that list one account on each line, with no name to show which field is secret."""

from collections.abc import Iterator

from shellquay import Secret, regex

_QUOTED = rb'"((?:[^"\n]|"")++)"'
# A file's name, and a line of that file up to the password, which is the last group.
_FORMATS = {
    r"userlist\.txt": rb'"[^"\n]*+"[ \t]++' + _QUOTED,
    r"(?:ch|p)ap-secrets": rb"\S++[ \t]++\S++[ \t]++(?:%b|(\S++))" % _QUOTED,
    r"ipsec\.secrets": rb".*?: *+(?:PSK|EAP|XAUTH) ++(?:%b|(\S++))" % _QUOTED,
    r"sasl_passwd|relay_passwd": rb"\S++[ \t]++[^\s:]++:(.*\S)",
    r"passwd\.client": rb"[^\s:]++:[^\s:]++:(.*\S)",
    r"rsyncd?\.(?:secrets|scrt)|\.?passwd-s3fs": rb"(?:[^\s:]++:)++(.*\S)",
}


def line_format(path: str) -> bytes | None:
    name = path.rpartition("/")[2]
    return next((line for names, line in _FORMATS.items() if regex(names).fullmatch(name)), None)


def passwords(data: bytes, line: bytes, kind: str) -> Iterator[Secret]:
    for match in regex(rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*+(?:[#;](?! ))?(?![#;])" + line).finditer(data):
        yield Secret(*match.span(match.lastindex or 0), kind)
