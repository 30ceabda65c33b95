"""Secrets that are known by their name or their position, and what only looks like them."""

import json
import random
import string

import pytest

from shellquay.testing import untagged
from support.redaction import ALNUM, CONTEXTS, VISIBLE, b64, masker, random_text, redact


@pytest.mark.parametrize("context", CONTEXTS)
def test_only_the_secret_is_masked(context):
    context = context.replace("⏎", "\n")
    for secret in [
        *(random_text(24) for _ in range(20)),
        random_text(32, "0123456789abcdef"),
        "hunter" + "2",
        random_text(600),
    ]:
        if len(secret) > 100 and ("@tcp" in context or "</" in context):
            continue
        for around in ["§", "first\n§\nlast\n"]:
            text = around.replace("§", context)
            assert redact(text.replace("§", secret)) == text, secret


@pytest.mark.parametrize("text", VISIBLE)
def test_look_alikes_stay_visible(text):
    text = text.replace("⏎", "\n")
    assert masker.text(text) == text
    assert masker.text(f"first\n{text}\nlast\n") == f"first\n{text}\nlast\n"


@pytest.mark.parametrize(
    "context", ["DB_PASSWORD=§\n", "  password: §\n", '{"password": "§"}', "x --password='§' y", "db://u:§@h/x"]
)
@pytest.mark.parametrize(
    "secret", ["letmein", "postgres", "p@ss!w0rd", "a&b#c%d1", "Xk9;2m,P", "123456", "wJal/K7M+bPx=", "größe1"]
)
def test_human_chosen_passwords(context, secret):
    assert redact(context.replace("§", secret)) == context


@pytest.mark.parametrize(
    "context", ['PASSWORD="§"', "PASSWORD=§\n", "password: §\n", '["PASSWORD=§"]', "password = '§'"]
)
def test_a_passphrase_is_masked_to_its_end(context):
    assert redact(context.replace("§", "correct horse battery staple")) == context


@pytest.mark.parametrize("context", ["DB_PASSWORD=§\n", "  password: §\n", 'password="§"', "x password=§ y"])
def test_generated_passwords_full_of_punctuation(context):
    """A few are missed, because they look exactly like code or a template, such as `$HOME(x)`."""
    seeded = random.Random(5)
    passwords = ["".join(seeded.choices(ALNUM + "!@#$%^&*()-_=+[]{}<>?,.;:", k=20)) for _ in range(1000)]
    exact = [redact(context.replace("§", password)) == context for password in passwords]
    assert sum(exact) >= 985


@pytest.mark.parametrize(
    ("context", "secret"),
    [
        ("password: §\n", "MySecretPass"),
        ("password = §\n", "my_secret_pass"),
        ("login with password=§ now", "supersecret"),
        ("mysql --password=§ shop", "secret"),
        ("app --password §", "SUPERSECRET"),
        ("app -password § run the job", "abcdefgh"),
        ("Server=db;Password=§;User=bob", "pa ss"),
        ("SECRET_KEY='§'", "$ecretValue9"),
        ("https://§@example.com/repo", "0a" * 20),
    ],
)
def test_passwords_that_resemble_code_or_prose(context, secret):
    assert redact(context.replace("§", secret)) == context


def in_json(password):
    return json.dumps(password)[1:-1]


def in_shell(password):
    return password.replace("'", "'\\''")


@pytest.mark.parametrize(
    ("context", "escape"),
    [
        ("A=b\nDB_PASSWORD=§\nC=d\n", str),
        ("export API_TOKEN='§'\n", in_shell),
        ("+ export 'DB_PASSWORD=x§'\n", in_shell),
        ('"Env": [\n  "DB_PASSWORD=§",\n', in_json),
        ('  password: "§"\n', in_json),
        ('{"token":"§","a":1}', in_json),
        ("postgres://app:§@db:5432/shop\n", str),
    ],
)
def test_a_password_extends_to_the_end_of_its_field(context, escape):
    seeded = random.Random(6)
    passwords = ["".join(seeded.choices(ALNUM + string.punctuation, k=20)) for _ in range(1000)]
    expected = context.replace("x§", "§")
    assert sum(redact(context.replace("§", escape(password))) != expected for password in passwords) <= 2


@pytest.mark.parametrize(
    "context",
    ["postgres://app:§", "app --password '§", 'mysql -p"§', "<password>§", "CREATE USER a IDENTIFIED BY '§", "ghp_§"],
)
def test_a_line_truncated_inside_its_secret(context):
    assert redact(context.replace("§", "k3Jx9Qm2") + "\nnext\n") == context.replace("ghp_", "") + "\nnext\n"


def test_quotes_inside_a_value_do_not_end_it():
    assert redact(json.dumps({"password": 'ab"cd\\ef', "a": 1})) == '{"password": "§", "a": 1}'
    assert redact(r"+ PASSWORD='ab'\''cd' run") == "+ PASSWORD='§' run"


def test_fields_that_hold_long_secrets():
    for context in [
        '{"auths": {"example.com": {"auth": "§"}}}',
        "https://hooks.slack.com/services/§",
        "https://a.blob.core.windows.net/c?sv=1&sig=§&sp=r",
        "sent Bearer § upstream",
        "    token: §",
    ]:
        assert redact(context.replace("§", b64("bob:" + random_text(29)))) == context


@pytest.mark.parametrize(
    "context",
    [
        "MAPS_KEY=§\n",
        "export AZURE_PAT='§'",
        '{"stripeKey": "§"}',
        "  deploy-key: §\n",
        "env('CRON_KEY', '§')",
        "x_pw=§",
    ],
)
def test_a_generated_value_whose_name_ends_in_key_pat_or_pw(context):
    seeded = random.Random(7)
    for alphabet, length in [(ALNUM, 20), ("0123456789abcdef", 32), (ALNUM + "+/", 43), (ALNUM + "-_", 32)]:
        values = ["".join(seeded.choices(alphabet, k=length)) for _ in range(100)]
        assert sum(redact(context.replace("§", value)) != context for value in values) <= 1


@pytest.mark.parametrize(
    "password", ["Swordfish", "Passwort", "Welcome", "пароль", "contraseña", "Open Sesame", "Why?"]
)
@pytest.mark.parametrize(
    "context",
    [
        'DB_PASSWORD="§"',
        '"db_password": "§",',
        "message_broker_password: '§'",
        'set("smtp_password", "§")',
        'title: My little shop\nhost: db\nuser: app\ndb_password: "§"\nport: 5432\nmotto: We sell it all\n',
        '{\n"name": "Ann Lee",\n"city": "New York",\n"wifi_password": "§",\n"street": "Old Main Street"\n}',
    ],
)
def test_a_password_of_words_is_not_taken_for_a_translation(context, password):
    assert redact(context.replace("§", password)) == context


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_that_was_not_decoded(encoding):
    masked = masker.window(b"\0\0\xff" + "A=b\r\nDB_PASSWORD=letmein\r\nC=d".encode(encoding))
    assert untagged(masked).replace(b"\0", b"") == b"\xffA=b\r\nDB_PASSWORD=[quay-redacted:named-value]\r\nC=d"


@pytest.mark.parametrize("context", ["PASSWORD=${DB_PASSWORD:-§}", "password: ${db.password:§}"])
def test_the_default_in_an_expansion(context):
    assert redact(context.replace("§", "letmein")) == context


@pytest.mark.parametrize("margin", ["", "app/users.py:71:", "app/users.py-71-", "+", "    71\t"])
@pytest.mark.parametrize(
    "arguments",
    ["password=form.password", "email=form.name, password=form.password", "db, email=email, token=reset_token"],
)
def test_the_last_argument_of_a_call_is_code(margin, arguments):
    text = f"{margin}        {arguments}\n"
    assert masker.text(text) == text


@pytest.mark.parametrize("context", ["    user=bob, password=§\n", "a.ini:3:    password=§\n"])
@pytest.mark.parametrize("secret", ["swordfish", "hunter22", "Xk9_vT2qLm7Rw4"])
def test_an_indented_password_is_not_an_argument(context, secret):
    assert redact(context.replace("§", secret)) == context


@pytest.mark.parametrize("value", ["changethis", "incorrect", "wrongPassword1", "invalidtoken", "fake-api-key"])
def test_a_value_that_says_it_is_not_real(value):
    context = '{"password": "§"}'
    assert masker.text(context.replace("§", value)) == context.replace("§", value)
    assert redact(context.replace("§", value + "-k3Jx9Qm2")) == context


def test_the_values_in_a_cookie_file():
    context = "#HttpOnly_example.com\tFALSE\t/\tTRUE\t0\tsid\t§\n.example.com\tTRUE\t/a\tFALSE\t1799999999\tb\t§\n"
    assert redact(context.replace("§", random_text(24))) == context


@pytest.mark.parametrize("context", ['SECRET_KEY = (\n    "§"\n)\n', "api_token = ('§'\n  '§')", 'f(password=("§"))'])
def test_a_string_in_parentheses(context):
    assert redact(context.replace("§", random_text(50))) == context
    message = context.replace("§", "Use at least eight characters")
    assert masker.text(message) == message
