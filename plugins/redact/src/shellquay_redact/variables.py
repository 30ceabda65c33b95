"""Selects the values of shell variables that should be masked wherever they appear."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from shellquay import Secret
from shellquay_redact.names import Confidence, name_confidence, word_set
from shellquay_redact.values import COMMON_WORDS, is_not_secret, looks_generated, looks_random

MIN_BYTES = 6
# Default passwords that are also ordinary words. They are masked only next to a secret's name.
_COMMON_PASSWORDS = COMMON_WORDS | word_set("""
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
        confidence = name_confidence(name.encode(errors="replace"))
        if confidence > Confidence.LOW or (confidence and looks_random(value)):
            candidates.append(value)
            # Also remember each line of a multi-line key, because a command may print just one.
            candidates += [line for line in value.split() if len(line) >= 40 and looks_generated(line)]
        elif name.upper().endswith(("USER", "USERNAME", "_DB", "DATABASE", "HOST", "HOSTNAME")):
            public.add(value)
        # Also remember secrets inside other values, such as the password in DATABASE_URL.
        candidates += [value[secret.start : secret.end] for secret in find(value)]
    for value in candidates:
        is_common = value.lower() in _COMMON_PASSWORDS or (value.isalpha() and value in public)
        if len(value) >= MIN_BYTES and not (is_common or is_not_secret(value, Confidence.HIGH)):
            yield value.decode(errors="surrogateescape")
