"""Which files and commands count as sources of secrets. The commands here are only read, never run."""

import base64
import json
import random

import pytest

from shellquay import Masker, Source
from shellquay.testing import untagged
from shellquay_classify.plugin import ShellParser
from shellquay_redact.redactor import SecretRedactor
from shellquay_redact.sources import dumps
from shellquay_redact.sources.programs import DATA, printer_for

SECRET = "k7" + random.Random(1).randbytes(9).hex() + "Zq4"
REDACTOR = SecretRedactor({})


def parse(text):
    return ShellParser().parse(Source(text, "/srv/app"))


def learned(path, text):
    return {value.decode() for value in REDACTOR.find_in_file(path, text.encode()).values}


def test_the_examples_of_each_printer():
    for table in DATA["printer"]:
        for example in table["examples"]:
            printer = printer_for(parse(example).commands[0])
            assert printer, example
            assert printer.arguments == table["arguments"], example
        for example in table.get("except", ()):
            assert not printer_for(parse(example).commands[0]), example


@pytest.mark.parametrize(
    "path",
    [
        "/run/secrets/db",
        "/var/run/secrets/kubernetes.io/serviceaccount/token",
        "/run/credentials/app.service/db",
        "/srv/api.key",
        "/srv/config/master.key",
        "/root/.vault-token",
        "/srv/db_password.txt",
        "/var/lib/jenkins/secrets/initialAdminPassword",
        "/var/lib/rancher/k3s/server/node-token",
    ],
)
def test_a_file_that_is_one_secret(path):
    for value in (SECRET, "correct horse battery", "Xk9=2mPq"):
        masker, data = Masker([REDACTOR]), f"{value}\n".encode()
        assert [data[start:end] for start, end, _ in masker.find_in_file(path, data)] == [value.encode()]
        assert untagged(masker.text(f"got {value}")) == "got [quay-redacted:known-value]"


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("/run/secrets/ca", f"-----BEGIN CERTIFICATE-----\nMIID{SECRET}\n-----END CERTIFICATE-----\n"),
        ("/srv/signing.key", f"-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n{SECRET}\n-----END PGP PUBLIC KEY BLOCK-----"),
        ("/srv/deploy_key", f"ssh-ed25519 AAAAC3{SECRET} me\n"),
        ("/srv/public.key", SECRET),
        ("/run/secrets/kubernetes.io/serviceaccount/namespace", "shopping"),
        ("/srv/secrets/README.md", "Put one secret in each file."),
        ("/srv/.env.example", "DB_PASSWORD=mypassword123\nAPI_KEY=your-key-here\nSECRET=replace_me\n"),
        ("/srv/.env", "DB_PASSWORD=postgres\nTOKEN=${OTHER}\nKEY_FILE=/etc/a.key\nPARTITION_KEY=user_id\n"),
        ("/srv/settings.py", "DATABASES = {'PASSWORD': 'postgres'}\npassword = 'password'\nTOKEN = 'identifier'\n"),
        ("/srv/test_login.py", "login(password='testpass123')\npassword = 'swordfish'"),
        ("/srv/locales/de.json", '{"password": "Kennwort"}'),
        ("/srv/compose.yml", "POSTGRES_USER: shopdb\nPOSTGRES_PASSWORD: shopdb\n"),
    ],
)
def test_nothing_is_learned_from(path, text):
    assert learned(path, text) == set()


@pytest.mark.parametrize(
    ("path", "text", "value"),
    [
        ("/a/.env", f'export TOKEN="{SECRET}" # ours\r\n', SECRET),
        ("/a/.env", "DB_PASSWORD=swordfish\n", "swordfish"),
        ("/a/.env.example", f"API_KEY={SECRET}\n", SECRET),
        ("/a/c.json", json.dumps({"password": f'{SECRET}"é'}), f'{SECRET}"é'),
        ("/a/c.conf", f"url=postgres://a:{SECRET}%40x@db/shop\n", f"{SECRET}@x"),
        ("/a/s.yaml", f"kind: Secret\ndata:\n  a: {base64.b64encode(SECRET.encode()).decode()}\n", SECRET),
        ("/a/secrets/app", f"HOST=database1\nPASSWORD={SECRET}\n", SECRET),
        (
            "/a/k.pem",
            "-----BEGIN {0}-----\n{1}\n{2}\n-----END {0}-----".format("PRIVATE KEY", "Ab1+" * 16, SECRET),
            SECRET,
        ),
    ],
)
def test_a_value_is_learned_as_a_program_would_print_it(path, text, value):
    assert value in learned(path, text)
    assert "database1" not in learned(path, text)


def test_which_dumps_ask():
    asks = """xxd .env; base64 -w0 .env.local; od -c /run/secrets/db; rev api.key; cat .env | base64; gzip -c .env
        base64 < prod.env; hexdump -C ~/.aws/credentials; tar cf - .env | gzip | base64; sh -c 'cat .env | xxd -p'
        openssl base64 -in .env; cut -d= -f2 .env | rev; base64 .env > copy; base32 *.env; tr a-z A-Z < .env
        echo "$(cat .env)" | base64; cd /run/secrets && xxd db"""
    runs = """xxd logo.png; base64 .env.example; cat .env && base64 notes; base64 -d api.key; gzip .env; ls .env | rev
        od -c id_rsa.pub; grep -c A .env | rev; tr -d '"' < .env; xxd src/token.py; cut -d= -f1 .env"""
    for commands, expected in ((asks, True), (runs, False)):
        for command in commands.replace("\n", ";").split(";"):
            assert any(dumps.findings(parse(command.strip()), ())) == expected, command
