"""Choosing the values of a shell's variables that are worth masking wherever they appear."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from shellquay import Secret
from shellquay_redact.names import Strength, strength, words
from shellquay_redact.values import PLAIN_WORDS, is_no_secret, looks_generated

MIN_BYTES = 6
# Stock passwords that are also everyday words. They are still masked beside their names.
_EVERYDAY = PLAIN_WORDS | words("""
    password passwd secret secrets changeme example sample testing development production staging localhost
    postgres postgresql mariadb mongodb rabbitmq elastic grafana keycloak docker ubuntu debian vagrant
    administrator master public private system server database placeholder
""")


def secret_values(variables: Mapping[str, str], find: Callable[[bytes], Iterable[Secret]]) -> Iterator[str]:
    public = set()
    candidates = []
    for name, text in variables.items():
        if len(text) < MIN_BYTES:
            continue
        value = text.encode(errors="surrogateescape")
        level = strength(name.encode(errors="replace"))
        if level > Strength.FAINT or (level and looks_generated(value)):
            candidates.append(value)
            # The lines of a key can be printed singly.
            candidates += [line for line in value.split() if len(line) >= 40 and looks_generated(line)]
        elif name.upper().endswith(("USER", "USERNAME", "_DB", "DATABASE", "HOST", "HOSTNAME")):
            public.add(value)
        # Such as the password in DATABASE_URL.
        candidates += [value[secret.start : secret.end] for secret in find(value)]
    for value in candidates:
        everyday = value.lower() in _EVERYDAY or (value.isalpha() and value in public)
        if len(value) >= MIN_BYTES and not (everyday or is_no_secret(value, Strength.STRONG)):
            yield value.decode(errors="surrogateescape")
