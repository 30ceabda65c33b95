"""The shell variables whose values are masked wherever they appear."""

from shellquay_redact.redactor import SecretRedactor
from support.redaction import random_text


def test_which_variable_values_are_remembered():
    secret, inner = random_text(20), random_text(12)
    generated = [random_text(32) for _ in range(3)]
    variables = {
        "API_TOKEN": secret,
        "DB_PASSWORD": "swordfish",
        "DATABASE_URL": f"postgres://app:{inner}@db/app",
        "POSTGRES_PASSWORD": "postgres",
        "APP_USER": "storefront",
        "APP_PASSWORD": "storefront",
        "SHORT_SECRET": "test",
        "MAX_TOKENS": "100000",
        "USE_TOKEN": "enabled",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/app/key.json",
        "MAPS_KEY": generated[0],
        "AZURE_PAT": generated[1],
        "DB_PW": generated[2],
        "PARTITION_KEY": "user_id",
        "SESSION_KEY": "shop_session_v2",
        "WG_PUBLIC_KEY": random_text(43) + "=",
        "PASSWORD_ENCODER": "pbkdf2_sha256",
        "PWD": "/home/bob",
        "PATH": "/usr/bin:/bin",
    }
    assert set(SecretRedactor({}).secret_values(variables)) == {secret, b"swordfish", inner, *generated}
