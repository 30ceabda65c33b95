"""Selects the values of variables that should be masked without their names too."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from shellquay import Secret
from shellquay_redact.names import Confidence, name_confidence, name_words, word_set
from shellquay_redact.values import COMMON_WORDS, is_not_secret, looks_generated, looks_random
from shellquay_redact.weak import Word, is_weak

MIN_BYTES = 6
# Default passwords that are also ordinary words. They are masked only next to a secret's name.
_COMMON_PASSWORDS = COMMON_WORDS | word_set("""
    password passwd secret secrets example sample testing development production staging localhost
    postgres postgresql mariadb mongodb rabbitmq elastic grafana keycloak docker ubuntu debian vagrant
    administrator master public private system server database placeholder username unused manager deployment
    minioadmin localstack ollama wordpress airflow oracle
""")


def secret_values(variables: Mapping[str, str], find: Callable[[bytes], Iterable[Secret]]) -> Iterator[bytes]:
    public = set()
    candidates = []
    for name, text in variables.items():
        if len(text) < MIN_BYTES:
            continue
        value, named = text.encode(errors="surrogateescape"), name.encode(errors="replace")
        confidence = name_confidence(named)
        if confidence > Confidence.LOW or (confidence and looks_random(value)):
            candidates += [] if is_in_name(value, named) else [value]
            # Also remember each line of a multi-line key, because a command may print just one.
            candidates += [line for line in value.split() if len(line) >= 40 and looks_generated(line)]
        elif name.upper().endswith(("USER", "USERNAME", "_DB", "DATABASE", "HOST", "HOSTNAME")):
            public.add(value)
        # Also remember secrets inside other values, such as the password in DATABASE_URL.
        candidates += [value[secret.start : secret.end] for secret in find(value)]
    return rememberable(value for value in candidates if not (value.isalpha() and value in public))


def rememberable(values: Iterable[bytes]) -> Iterator[bytes]:
    """Drop the values that are too short, too common or placeholders, and mark the weak ones."""
    for value in values:
        if len(value) >= MIN_BYTES and not (
            value.lower() in _COMMON_PASSWORDS or is_not_secret(value, Confidence.HIGH)
        ):
            yield Word(value) if is_weak(value) else value


def is_in_name(value: bytes, name: bytes) -> bool:
    """Return whether the value only repeats a word of its name, as in `GITEA_PASSWORD=gitea`."""
    return value.lower() in name_words(name)
