"""Which values are learned from files, variables and output, and where they are masked afterwards."""

import asyncio
import json
import random

import pytest

from shellquay import MASK_PREFIX, Masker
from shellquay.output import known, masking
from shellquay_redact import weak
from shellquay_redact.redactor import SecretRedactor
from shellquay_redact.sources import paths
from support.redaction import ALNUM, MASK

REDACTOR = SecretRedactor({})
RANDOM = random.Random(5)


def generated():
    return "k7" + "".join(RANDOM.choices(ALNUM, k=14)) + "9Zq4"


SECRET = generated()


@pytest.fixture(autouse=True)
def _no_file_names(monkeypatch):
    monkeypatch.setattr(weak, "_file_names", set())


def having_read(path, text):
    masker = Masker([REDACTOR])
    masker.find_in_file(path, text.encode())
    return masker


def shown(masker, text):
    return MASK.sub("§", masker.text(text))


ALONE = [
    "§",
    "db\n§\n",
    "  §  ",
    "     3\t§",
    "+§",
    "f:2:§",
    "int(): '§'",
    '["§"]',
    "1,§,x",
    "1,§,\n",
    "1 | § | x",
    "a:§@db",
]
ALONE += ["A=§\0", "login failed: §", r"db\n§\n", "<b>§</b>"]
INSIDE = ["def f(§):", "get_§s()", "size=9§7", "commit a§f", "/srv/§/a.py", "§/a.py", "§.py", "import §", "a § day"]
INSIDE += ["f(a, §, b)", "    §,", "§ = 1", '"§": 1', "§:\n", "apache-§", "x.§", "§@1.0"]


@pytest.mark.parametrize("value", ["sunshine", "123456", "Blue-Moon", "python3", "shop_db_user_password"])
def test_a_weak_value_is_masked_only_where_it_stands_alone(value):
    from_variable = Masker([REDACTOR])
    from_variable.learn({"DB_PASSWORD": value})
    files = [("/a/.env", f"DB_PASSWORD={value}\n"), ("/a/c.yml", f"password: {value}\n"), ("/run/secrets/db", value)]
    for masker in (from_variable, *(having_read(*file) for file in files)):
        assert [shown(masker, each.replace("§", value)) for each in ALONE] == ALONE
        texts = [each.replace("§", value) for each in INSIDE]
        assert [shown(masker, text) for text in texts] == texts


@pytest.mark.parametrize("value", ["Sommer2024!", "84629173", "xkqjzvbnwp", "purple.monkey.dishwasher", SECRET])
def test_any_other_value_is_masked_everywhere(value):
    assert shown(having_read("/a/.env", f"DB_PASSWORD={value}\n"), f"bad x{value}/ here") == "bad x§/ here"


def test_a_password_that_was_passed_to_a_tool_is_never_weak():
    masker = having_read("/a/.env", "DB_PASSWORD=sunshine\n")
    assert shown(masker, "a sunshine day") == "a sunshine day"
    masker.remember("sunshine")
    masker.learn({"DB_PASSWORD": "sunshine"})
    assert shown(masker, "a sunshine day") == "a § day"


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("values.yaml", "existingSecret: redis-main\nsecretKey: accountname\nsecret: ingress\npasswordKey: redis-pw\n"),
        ("theme.json", '[{"token":"variable"},{"token": "keyword.control"}]'),
        ("ci.yml", "credentials: publisher\n"),
        ("src/credentials/requirements.txt", "requests\ncryptography\n"),
        ("Realm.java", 'password = rs.getString(1);\ntoken = prinCred[1];\nString secret = "1234567890abcdef";\n'),
        ("views/choose_password", "<html>\n<style>\nbackground: linear-gradient(#0079CA,#005E9C);\n"),
        ("man1/npm-token.1", '.SS "\\fBread-only\\fR"\n.SS "\\fBbypass-2fa\\fR"\n'),
        ("cache_key", "node-modules-linux-3f9a1c77e0\n"),
        (".env", "JENKINS_PASSWORD=jenkins\nOPENAI_API_KEY=ollama\nSMTP_PASSWORD=unused\nA_PASSWORD=change_me\n"),
        *((".env", f"{name}={SECRET}\n") for name in ("CLIENT_ID", "NEXT_PUBLIC_MAPS", "GIT_SHA", "CACHE_KEY")),
        (".env", "A=claude-3-5-sonnet-20241022\nB=us-east-1a,us-east-1b\nC=10.20.30.40:8080\nD=%Y-%m-%dT%H:%M:%S\n"),
        (".env", "A=db.c9akciq32xk2.rds.amazonaws.com\nB=https://c9akciq32xk2a.example.com/v1\nC=/srv/a1b2c3d4e5f6\n"),
        (".env", "A=App.Http.V2Kernel\nB=en_US.UTF-8,de_DE.UTF-8\nC=-Xms512m -Xmx2048m\nD=2024-01-02T03:04:05Z\n"),
    ],
)
def test_nothing_is_learned_from(path, text):
    assert REDACTOR.find_in_file(f"/a/{path}", text.encode()) == ([], [])


@pytest.mark.parametrize(
    ("path", "text"),
    [
        *((".env", f"{name}=§\n") for name in ("DBPASS", "STRIPE_KEY_PROD", "AUTH_SALT", "KEY", "MAILGUN")),
        (".env", "SENTRY_DSN=https://§@o1.ingest.example.com/1\n"),
        (".env", "\ufeffKEY=§\r\n"),
        (".env", "RPC_URL=https://node.example.com/v3/§\n"),
        *((name, "§\n") for name in ("api.key.bak", "api.key~", "db_password.txt.1", "initialAdminPassword")),
        ("secrets.txt", "§\n"),
        ("secrets.txt", "Our staging logins\nmail server: §\n"),
        ("secrets/db", "# prod db\n§\n"),
        ("rsyncd.secrets", "# user:password\nbob:§\n"),
        ("sasl_passwd", "[smtp.example.com]:587 bob:§\n"),
        ("userlist.txt.old", '"app" "§"\n'),
        ("chap-secrets", "bob * § *\n"),
    ],
)
def test_a_secret_that_only_its_file_identifies(path, text):
    masker = having_read(f"/a/{path}", text.replace("§", SECRET))
    assert shown(masker, text.replace("§", SECRET)) == text
    assert shown(masker, f"got {SECRET}.") == "got §."
    assert paths.holds_secrets(f"/a/{path}")


def test_names_in_output():
    masker = Masker([REDACTOR])
    for line in (
        "DBPASS=§",
        "AUTH_SALT=§",
        "STRIPE_KEY_PROD=§",
        "MAPS_KEY_2=§",
        "APACHE_KEY=§",
        'token = "§"',
        "secret: §",
    ):
        assert shown(masker, line.replace("§", SECRET)) == line
    visible = """token = "identifier"\n"token":"Zugangsschlüssel"\nDB_PASSWORD=changeme\nexistingSecret: redis-main
secretKey: username\nsecret: ingress-tls\nCACHE_BYPASS=images_and_fonts\nCACHE_KEY_PROD=9fceb02d0ae598e95dc970b7"""
    assert shown(masker, visible) == visible


@pytest.mark.parametrize("padding", [0, 20_000])
def test_a_generated_value_that_was_masked_in_output_is_remembered(padding):
    masker = Masker([REDACTOR])
    data = f"got {SECRET}\nA_PASSWORD={SECRET}\nB_PASSWORD=sunshine\n".encode() + b"\n" * padding
    assert SECRET.encode() not in asyncio.run(masker.window_async(data, 0, len(data)))
    assert shown(masker, f"{SECRET}\nsunshine") == "§\nsunshine"
    assert masker.undecided(f"a {SECRET[:5]}".encode()) == 5


def test_code_that_was_masked_by_mistake_is_not_remembered():
    for value in b"Ed25519PublicKey IPvAnyNetwork RefreshTokenT, resultSet.getString(1); options2.x509Name2".split():
        assert not REDACTOR.values_in_masked(value, "named-value")
    seeded = random.Random(1)
    values = ["".join(seeded.choices(ALNUM, k=24)).encode() for _ in range(300)]
    assert sum(REDACTOR.values_in_masked(value, "named-value") == [value] for value in values) >= 294


def test_a_value_in_parsed_output_is_remembered():
    masker = Masker([REDACTOR])
    assert SECRET not in json.dumps(masker.parsed_output({"Env": [f"A_PASSWORD={SECRET}"], "Cmd": SECRET}))
    assert shown(masker, SECRET) == "§"


def test_a_flood_in_output_pushes_out_nothing_that_was_learned_elsewhere(monkeypatch):
    monkeypatch.setattr(known, "MAX_VALUES", 20)
    monkeypatch.setattr(masking, "_MAX_SEEN", 20)
    masker, seen = having_read("/a/.env", f"TOKEN={SECRET}\n"), generated()
    masker.window(f"TOKEN={seen}".encode())
    masker.window("".join(f"TOKEN={generated()}\n" for _ in range(200)).encode())
    assert shown(masker, f"{SECRET} {seen}") == "§ §"
    masker.window("".join(f"TOKEN={generated()}\n" for _ in range(50)).encode())
    assert shown(masker, f"{SECRET} {seen}") == f"§ {seen}"


@pytest.mark.anyio
async def test_the_command_decides_on_weak_values_and_long_tables(quay):
    quay.configure("local", "classify", "redact", approval_mode="auto", login_environment=False)
    (quay.work / "shopfront").mkdir()
    (quay.work / ".env").write_text("A_PASSWORD=shopfront\nB_PASSWORD=123456\n")
    (quay.work / "shopfront/api.key").write_text("daylight")
    last = generated()
    rows = "".join(f"{n},u{n},{generated()}\n" for n in range(1200))
    (quay.work / "u.csv").write_text(f"id,name,password\n{rows}9,bob,{last}\n10,eve,letmein\n")
    cases = {
        "ls": "shopfront\nu.csv\n",
        "echo shopfront/a.py size=91234567": "shopfront/a.py size=91234567\n",
        "cut -d= -f2 .env | xargs": "§ §\n",
        'export C_PASSWORD=moonlight; . ./.env; echo "as $B_PASSWORD in 91234567"': "as § in 91234567\n",
        'echo "with $C_PASSWORD."': "with §.\n",
        "cat shopfront/api.key; echo done": "§\n",
        "tail -n 2 u.csv": "9,bob,§\n10,eve,§\n",
        "grep -n bob u.csv": "1202:9,bob,§\n",
        "grep bob u.csv | cut -d, -f2,3": "bob,§\n",
        "head -n 1 u.csv": "id,name,password\n",
    }
    async with quay.client() as client:
        session = await client.session()
        await client.run(session, f"cd {quay.work}")
        for command, expected in cases.items():
            assert MASK.sub("§", (await client.run(session, command))["stdout"]) == expected, command
        assert MASK_PREFIX in (await client.run(session, "echo 123456"))["stdout"]
