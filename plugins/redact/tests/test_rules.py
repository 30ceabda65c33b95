"""The detection rules. Every secret in these tests is generated at run time from a seed."""

import base64
import json
import random
import re
import shlex
import string
import textwrap

import pytest
import sh

from shellquay import Masker
from shellquay_classify.plugin import ShellParser
from shellquay_redact.redactor import SecretRedactor

ALNUM = string.ascii_letters + string.digits
MASK = re.compile(r"\[quay-redacted:[\w.-]+:[0-9a-f]{6}\]")
rng = random.Random(3)
masker = Masker([SecretRedactor({})], ShellParser())


def random_text(length, alphabet=ALNUM):
    return "".join(rng.choices(alphabet, k=length))


def redact(text):
    return MASK.sub("§", masker.text(text))


def b64(text):
    return base64.b64encode(text.encode()).decode()


TOKENS = [
    *[("github-token", f"gh{letter}_" + random_text(36)) for letter in "pousr"],
    ("github-token", "github_pat_" + random_text(22) + "_" + random_text(59)),
    ("gitlab-token", "glpat-" + random_text(20)),
    ("gitlab-token", "glpat-" + random_text(27) + ".01." + random_text(9, "abc123")),
    ("anthropic-key", "sk-ant-" + "api03-" + random_text(40) + "_-" + random_text(53)),
    ("openai-key", "sk-proj-" + random_text(120)),
    ("openai-key", "sk-svcacct-" + random_text(120)),
    ("api-key", "sk-" + random_text(48)),
    ("huggingface-token", "hf_" + random_text(34, string.ascii_letters)),
    ("groq-key", "gsk_" + random_text(52)),
    ("xai-key", "xai-" + random_text(80)),
    *[("aws-key", prefix + random_text(16, string.ascii_uppercase + "234567")) for prefix in ("AKIA", "ASIA")],
    ("google-key", "AIza" + random_text(35)),
    ("google-token", "ya29." + random_text(100)),
    ("npm-token", "npm_" + random_text(36)),
    ("pypi-token", "pypi-AgE" + random_text(150)),
    ("docker-token", "dckr_pat_" + random_text(27)),
    *[("slack-token", f"xox{letter}-{random_text(12, string.digits)}-{random_text(24)}") for letter in "bpe"],
    ("stripe-key", "sk_live_" + random_text(24)),
    ("webhook-secret", "whsec_" + random_text(32)),
    ("vault-token", "hvs." + random_text(24)),
    ("sendgrid-key", f"SG.{random_text(22)}.{random_text(43)}"),
    ("digitalocean-token", "dop_v1_" + random_text(64, "0123456789abcdef")),
    ("private-key", "AGE-SECRET-KEY-1" + random_text(58, string.ascii_uppercase + string.digits)),
    ("shellquay-grant", "sqg_" + random_text(20) + "-_" + random_text(21)),
    ("jwt", ".".join([b64('{"alg":"HS256"}'), b64('{"sub":"12345678"}').rstrip("="), random_text(43)])),
    ("password-hash", f"$6${random_text(16)}${random_text(86)}"),
    ("password-hash", f"$y$j9T${random_text(22)}${random_text(43)}"),
    ("password-hash", f"$2b$12${random_text(53)}"),
]

# `§` marks the position of the secret, which is where the mask must appear.
CONTEXTS = r"""
DB_PASSWORD=§
PGPASSWORD=§ psql -h db -c 'select 1'
TOKEN=§; rm -rf build
TOKEN=§&&make deploy
export API_KEY="§"
declare -x CLIENT_SECRET="§"
+ export 'MYSQL_PWD=§'
+ SECRET_KEY_BASE=§
GITHUB_TOKEN_FOR_CI=§
.env:3:DB_PASS=§
AWS_ACCESS_KEY='§' aws s3 ls
MY_CREDENTIAL=§
docker run -e DB_PASSWORD=§ --rm app
  - POSTGRES_PASSWORD=§
  password: §
  password: § # rotate me
  passwd: "§"
  clientSecret: '§'
spring.datasource.password=§
aws_secret_access_key = §
password = §
	password = §
password = "§"
password: str = "§"
apiKey := "§"
'password' => '§',
os.environ["API_KEY"] = "§"
connect(host="db", password="§")
define('DB_PASSWORD', '§');
{"user":"bob","password":"§","port":1}
{\"password\": \"§\", \"port\": 1}
"Env": ["PATH=/bin", "DB_PASSWORD=§", "A=b"]
{"X-Api-Key":["§"]}
<password>§</password>
- name: DB_PASSWORD⏎  value: §
{"name": "API_TOKEN", "value": "§"}
password: |⏎  §⏎user: bob
level=info password=§ user=bob
can't connect with password='§'
Config(user=bob, password=§, port=1)
GET /cb?access_token=§&state=1 HTTP/1.1
Server=db;User Id=sa;Password=§;Encrypt=true
Server=db;Uid=sa;Pwd=§;
AccountName=a;AccountKey=§;EndpointSuffix=core.windows.net
origin	https://bob:§@example.com/repo.git (fetch)
redis://:§@cache:6379/0
DATABASE_URL=postgres://app:§@db:5432/app
smtp://bob@example.com:§@mail.example.com
app:§@tcp(db:3306)/app
> Authorization: Bearer §
Authorization: Basic §
curl -H "authorization: token §" https://example.com
{'Authorization': 'Bearer §'}
proxy-authorization: Basic §
> X-Api-Key: §
curl -H 'PRIVATE-TOKEN: §' example.com
> Cookie: sid=§; other=§
< Set-Cookie: sid=§; Path=/; HttpOnly
curl -s -u bob:§ https://example.com
curl https://example.com --user 'bob:§'
curl -X POST \⏎  -su bob:§ example.com
curl -b 'sid=§' example.com
app --password=§ --verbose
app --token § --verbose
app --api-key "§"
["app", "--password", "§"]
mysql -u root -p§ shop
mysqldump -p'§' shop
sshpass -p § ssh web
docker login -u bob -p § registry.example.com
redis-cli -h cache -a § ping
redis-server --requirepass §
openssl rsa -passin pass:§ -in key.pem
aws configure set aws_secret_access_key §
ENV DB_PASSWORD §
ALTER USER app WITH PASSWORD '§';
CREATE USER app IDENTIFIED BY '§';
    client-key-data: §
//registry.example.com/:_authToken=§
machine example.com login bob password §
machine example.com⏎  login bob⏎  password §
default login bob password §
requirepass §
db:5432:shop:app:§
""".strip("\n").split("\n")

VISIBLE = r"""
commit 9fceb02d0ae598e95dc970b74767f19372d61af8
550e8400-e29b-41d4-a716-446655440000
image@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
docker://alpine:3.19@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
"integrity": "sha512-RdJUflcE3cUzKiMqQgsCu06FPu9UdIJO0beYbPhHN4k6apgJtifcoCtT9bcxOpYBtpD2kCM6Sbzg4CausW/PKQ=="
"js-tokens": "^4.0.0",
"jsonwebtoken": "9.0.2",
"registry-auth-token": "^5.0.1"
password = get_password()
password = os.environ["DB_PASSWORD"]
    password = args.password
    token = next_token
token: str
    private_key: ed25519.Ed25519PrivateKey
GOOGLE_APPLICATION_CREDENTIALS=key.json
grep "password='" f; rm -rf y; echo 'z'
grep -r 'password="' . && rm -rf y
    passphrase: Optional[BytesOrStr],
token = call.section(Arguments).token
token = f"x_{make(32)}"
Pass *ResultPass = nullptr;
user_pass = '%s:%s' % (user, password)
args += ["--password", password]
"NextToken": "5bkgcezyuaqhtWk3C8OTW6cjRghrwV9X"
"password_last_set": "2023-09-29T11:44:26"
    password: SecretStr
    password: Optional[str] = None
def login(user: str, password: str, token: str = None):
self.api_key = api_key
connect(user=user, password=password)
    api_key=api_key,
const token = await getToken();
  password: string;
if password == other:
getpass("Password: ") + "x"
url = base + "?token=" + token + "&a=b"
PASSWORD_ENV = "DB_PASSWORD"
SECRET_KEY = os.environ.get("SECRET_KEY")
PASSWORD=${DB_PASSWORD}
PASSWORD="$DB_PASSWORD"
PASSWORD=$(cat /run/secrets/db)
echo ${TOKEN:-none} ${PASSWORD:?unset}
password: {{ vault_password }}
password: "{{ x }}"
token: ${{ secrets.GITHUB_TOKEN }}
API_KEY=<your-key>
API_KEY=your-api-key-here
PASSWORD=
PASSWORD= ./run
password: ""
password: ********
postgres://app:${PASSWORD}@db/app
PWD=/home/bob
OLDPWD=/tmp
SSH_AUTH_SOCK=/tmp/ssh-XXXXabc123/agent.123
MAX_TOKENS=64
MAX_TOKENS=100000
"prompt_tokens": 12345,
tokenizer: bert-base-uncased
TOKENIZERS_PARALLELISM=false
DB_PASSWORD_FILE=/run/secrets/db
GOOGLE_APPLICATION_CREDENTIALS=/etc/app/key.json
secretName: db-credentials2
token_type: bearer
id-token: write
PasswordAuthentication no
bob ALL=(ALL) NOPASSWD: ALL
passwd:         files systemd
cat: /etc/passwd: Permission denied
/etc/passwd:root:x:0:0:root:/root:/bin/bash
secrets.py:12:import os
Failed password for root from 10.0.0.1 port 22 ssh2
error: invalid token: expected a name
    password: The password to log in with.
  --password=PASSWORD   the password
  --token string        Bearer token for the API server
docker login --password-stdin -u bob
Use the --password option to log in
mysql -u root -p shop
mysql -P3306 -h db; find . -print
--- PASS: TestLogin (0.00s)
arn:aws:secretsmanager:eu-west-1:123456789012:secret:prod/db-AbC123
task-0123456789abcdef0123456789abcdef01234567
disk-proj-0123456789abcdef0123456789abcdef
https://example.com:8443/users/bob@example.com
{"url":"http://example.com:80","mail":"bob@example.com"}
ssh://git@example.com:22/repo.git
Authorization: Bearer $TOKEN
Authorization: Bearer <token>
256 SHA256:uNiVztksCsDhcc0u9e8BujQXVUpKZIDTMczCvj3tD2s bob@web (ED25519)
if line == "-----BEGIN RSA PRIVATE KEY-----":⏎    return parse(line)
kind: ConfigMap⏎data:⏎  mode: ZmFzdA==
npm_config_cache=/tmp/npm hf_hub_download
gsk_render_node_draw hf_getModelInfo npm_package_version sk-i18n sk-ant-api03-... ASIAPACIFIC xai-grok2
SG.Window en_SG.ISO8859-1
    private_key = ed25519.Ed25519PrivateKey.from_private_bytes(secret)
hook_call_pass = ast.Expr(⏎    call,
PASSWORD=${A}${b}
TOKEN=${{secrets.Pw}}
listening on http://localhost:PORT
docker://alpine:edge2024
git+ssh://git@example.com:project.git
apiVersion: v1⏎data:⏎  mode: production⏎  level: info
{"data": {"file": "aGVsbG8gd29ybGQ="}}
""".strip("\n").split("\n")


@pytest.mark.parametrize(("kind", "token"), TOKENS, ids=[kind for kind, _ in TOKENS])
def test_a_token_is_fully_masked_in_any_context(kind, token):
    for context in ["§", "got §, then", '"§"', r"line\n§\n", "TOKEN=§", "https://§@example.com", "é§é"]:
        assert masker.text(context.replace("§", token)) == context.replace("§", f"[quay-redacted:{kind}]")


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


@pytest.mark.parametrize(("kind", "token"), [each for each in TOKENS if not re.search(r"^eyJ|^\$|\.01\.", each[1])])
def test_a_truncated_token(kind, token):
    for length in range(min(len(token), 28), len(token) + 1):
        for edge in ["", ">", "…", "   S+"]:
            assert redact(f"got {token[:length]}{edge}\n") == f"got §{edge}\n"


@pytest.mark.parametrize(
    "context",
    ["postgres://app:§", "app --password '§", 'mysql -p"§', "<password>§", "CREATE USER a IDENTIFIED BY '§", "ghp_§"],
)
def test_a_line_truncated_inside_its_secret(context):
    assert redact(context.replace("§", "k3Jx9Qm2") + "\nnext\n") == context.replace("ghp_", "") + "\nnext\n"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("MY_TOKEN=¤;reboot", "MY_TOKEN=§;reboot"),
        ("MY_TOKEN=¤|sh>x<y&z", "MY_TOKEN=§|sh>x<y&z"),
        ("MY_TOKEN=¤`id`$(id)", "MY_TOKEN=§`id`$(id)"),
        ('MY_TOKEN="¤`id`"', 'MY_TOKEN="§`id`"'),
        ("A_TOKEN=¤;B_TOKEN=¤;id", "A_TOKEN=§;B_TOKEN=§;id"),
        ("PASSWORD=letmein wipe every disk\n", "PASSWORD=§ wipe every disk\n"),
        ("echo db://u:¤;reboot;./x@h", "echo db://u:§;reboot;./x@h"),
        ("echo 'password=\"¤'; reboot; echo '\"'", "echo 'password=\"§; reboot; echo '\"'"),
        ("sh -c 'MY_TOKEN=¤;reboot'", "sh -c 'MY_TOKEN=§;reboot'"),
        ('ssh web "MY_TOKEN=¤;reboot"', 'ssh web "MY_TOKEN=§;reboot"'),
        ("bash <<'E'\nMY_TOKEN=¤;reboot\nE", "bash <<'E'\nMY_TOKEN=§;reboot\nE"),
        ("cat <<E\nMY_TOKEN=¤$(id)\nE", "cat <<E\nMY_TOKEN=§$(id)\nE"),
        # A shell would not execute these, so they are part of the password.
        ("export MY_TOKEN='¤;$(a)|`b`'", "export MY_TOKEN='§'"),
        ("sshpass -p '¤;a b' ssh web id", "sshpass -p '§' ssh web id"),
        ("cat >.env <<'E'\nMY_TOKEN=¤;$(a)\nE\nls", "cat >.env <<'E'\nMY_TOKEN=§\nE\nls"),
        ("sh -c \"mysql -p'¤;a'\"", "sh -c \"mysql -p'§'\""),
    ],
)
def test_a_mask_in_a_command_hides_nothing_that_runs(command, expected):
    assert MASK.sub("§", masker.command(command.replace("¤", "aB3xK9qLm2Zr"))) == expected


def test_quotes_inside_a_value_do_not_end_it():
    assert redact(json.dumps({"password": 'ab"cd\\ef', "a": 1})) == '{"password": "§", "a": 1}'
    assert redact(r"+ PASSWORD='ab'\''cd' run") == "+ PASSWORD='§' run"


def test_a_command_inside_a_value_stays_visible():
    assert redact('TOKEN="abcd1234$(rm -rf build)"') == 'TOKEN="§$(rm -rf build)"'
    assert redact("TOKEN=abcd1234$(rm -rf build)") == "TOKEN=§$(rm -rf build)"
    assert redact("PASSWORD=letmein rm notes\n") == "PASSWORD=§ rm notes\n"


def test_fields_that_hold_long_secrets():
    for context in [
        '{"auths": {"example.com": {"auth": "§"}}}',
        "https://hooks.slack.com/services/§",
        "https://a.blob.core.windows.net/c?sv=1&sig=§&sp=r",
        "sent Bearer § upstream",
        "    token: §",
    ]:
        assert redact(context.replace("§", b64("bob:" + random_text(29)))) == context


KEY_COMMANDS = {
    "openssh": "ssh-keygen -q -t ed25519 -N '' -f key && cat key",
    "pkcs1": "openssl genrsa -traditional 2048",
    "encrypted": "openssl genrsa -traditional -aes128 -passout pass:$$-trial 1024",
    "pkcs8": "openssl genpkey -algorithm ed25519",
    "ec": "openssl ecparam -name prime256v1 -genkey -noout",
}


def output_of(script, folder):
    return sh.sh("-c", script, _cwd=folder, _tty_out=False)


@pytest.fixture(scope="module", params=KEY_COMMANDS)
def key(request, tmp_path_factory):
    return output_of(KEY_COMMANDS[request.param], tmp_path_factory.mktemp("key"))


def assert_hidden(key, text):
    result = masker.text(text)
    body = [line for line in key.splitlines() if re.fullmatch(r"[\w+/=]{8,}", line)]
    assert not [line for line in body if line[:8] in result or line[-8:] in result], result


def test_a_private_key_is_one_mask(key):
    assert redact(f"before\n{key}after\n") == "before\n§\nafter\n"
    assert redact(json.dumps({"pem": key, "n": 1})) == '{"pem": "§\\n", "n": 1}'
    assert redact(f"tls.key: {b64(key)}\nnext: 1\n") == "tls.key: §\nnext: 1\n"


def test_a_private_key_in_other_layouts(key):
    lines = key.splitlines()
    for layout in ["    {}", "+{}", "{n:6}\t{}", "id_rsa:{n}:{}", "web-1  | 12:00:01 {}", '  "{}\\n" +']:
        assert_hidden(key, "".join(layout.format(line, n=n) + "\n" for n, line in enumerate(lines)))
    assert_hidden(key, " ".join(lines))
    assert_hidden(key, json.dumps(json.dumps(key)))
    assert_hidden(key, f"PRIVATE_KEY={key}")


def test_a_private_key_truncated_at_any_byte(key):
    for text in (key, json.dumps(key)):
        for cut in range(len(text)):
            assert_hidden(key, text[:cut])
            assert_hidden(key, text[cut:])


def test_lines_from_the_middle_of_a_key(key):
    body = [line for line in key.splitlines() if re.fullmatch(r"[\w+/=]{64,}", line)]
    for layout in [
        "{}",
        "    {}",
        "+{}",
        "-{}",
        "{n:6}\t{}",
        "id:{n}:{}",
        "id-{n}-{}",
        "id:{}",
        "w | 12:00:01 {}",
        "{}$",
    ]:
        for count in (1, 3):
            for first in range(len(body)):
                text = "".join(layout.format(line, n=n) + "\n" for n, line in enumerate(body[first : first + count]))
                assert_hidden(key, f"before\n{text}after\n")
                assert re.fullmatch("before\n.*\nafter\n", redact(f"before\n{text}after\n"), re.DOTALL)


def test_lines_from_the_middle_of_a_key_that_are_cut_or_escaped(tmp_path):
    key = output_of(KEY_COMMANDS["pkcs1"], tmp_path)
    lines = key.splitlines(keepends=True)[3:20]
    assert_hidden(key, repr(lines))
    assert lines[1] not in masker.text("part=" + "".join(lines))
    assert_hidden(key, "".join(f"^06a2842 (bob 2024-01-02 {n}) {line}" for n, line in enumerate(lines)))
    for text in ("".join(lines), json.dumps("".join(lines))):
        assert_hidden(key, text[30:-30])
    for width in (24, 40, 63):
        for edge in ("", ">"):
            assert_hidden(key, "".join(f"{line[:width]}{edge}\n" for line in lines))


def test_partial_lines_next_to_full_key_lines_are_masked():
    seeded = random.Random(4)
    for _ in range(1000):
        first, whole, last = (base64.b64encode(seeded.randbytes(48)).decode() for _ in range(3))
        assert redact(f"{first[30:]}\n{whole}\n{last[:50]}:\n") == "§:\n"


def test_a_key_that_a_command_writes_stays_masked(key):
    for command in (f"cat >k <<E\n{key}E", f"echo '{key}' >k", f"ssh web 'cat >k' <<E\n{key}E"):
        assert masker.command(command) == masker.text(command)
    assert_hidden(key, masker.command("ssh web " + shlex.quote(f'echo "{key}" >k')))


def test_other_lines_of_base64_stay_visible():
    noise = rng.randbytes(480)
    digest = base64.b64encode(noise[:48]).decode()
    for text in [
        base64.encodebytes(noise).decode(),
        textwrap.fill(b64("Some ordinary words. " * 20), 64),
        textwrap.fill(noise.hex(), 64),
        f"integrity sha384-{digest}\ndigest: {digest}\nsum={digest}\n",
        "".join(random_text(32) + "\n" for _ in range(20)),
        "".join(f"/usr/share/zoneinfo/Etc/GMT+{n}\n" for n in range(9)),
        "GoogleCloudOsconfigInternalV2alphaSetUpPolicyOrchestratorConfigRequest\n",
    ]:
        assert masker.text(text) == text


def test_text_after_a_truncated_key_stays_visible(key):
    head = "".join(key.splitlines(keepends=True)[:-1])
    assert redact(head + "total 8\nnotes.txt\n") == "§\ntotal 8\nnotes.txt\n"


def test_certificates_and_public_keys_stay_visible(tmp_path):
    public = output_of(
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout k -subj /CN=x && openssl pkey -in k -pubout"
        " && ssh-keygen -q -t rsa -b 2048 -N '' -f s && cat s.pub && ssh-keygen -lf s",
        tmp_path,
    )
    assert masker.text(public) == public
    assert masker.text(json.dumps(public)) == json.dumps(public)
    certificate = public.partition("-----BEGIN PUBLIC")[0].splitlines(keepends=True)
    for part in ("".join(lines) for lines in (certificate[:5], certificate[-5:], certificate[1:-1])):
        assert masker.text(part) == part
    assert redact((tmp_path / "k").read_text() + public) == "§\n" + public


def test_kubernetes_secrets():
    secret = "apiVersion: v1\ndata:\n  db: §\n  url: §\nkind: Secret\nmetadata:\n  name: app\ntype: Opaque\n"
    written = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: app\nstringData:\n  db: §\n  conf: |\n    §\n"
    settings = "apiVersion: v1\ndata:\n  mode: fast\nkind: ConfigMap\nmetadata:\n  name: app\n"
    documents = [settings, secret, settings, written, secret, settings]
    items = "items:\n" + "".join("-" + textwrap.indent(each, "  ")[1:] for each in documents) + "kind: List\n"
    objects = [
        {"apiVersion": "v1", "data": {"mode": "fast"}, "kind": "ConfigMap"},
        {"apiVersion": "v1", "data": {"db": "§", "url": "§"}, "kind": "Secret", "metadata": {"name": "app"}},
        {"apiVersion": "v1", "data": {"mode": "fast"}, "kind": "ConfigMap"},
        {"kind": "Secret", "metadata": {"name": "app"}, "stringData": {"db": "§"}},
    ]
    compact = json.dumps(objects, ensure_ascii=False, separators=(",", ":"))
    pretty = json.dumps(objects, ensure_ascii=False, indent=4)
    for text in [secret, "---\n".join(documents), items, compact, pretty, json.dumps(compact, ensure_ascii=False)]:
        assert redact(text.replace("§", b64(random_text(10)))) == text


@pytest.mark.parametrize(
    "text",
    [
        "apiVersion: v1\ndata:\n  db: §\n  url: §\n",
        "items:\n- apiVersion: v1\n  data:\n    db: §\n",
        "  db: §\n  url: §\nkind: Secret\nmetadata:\n",
        "stringData:\n  db: ¤\n",
        "type: Opaque\ndata:\n  db: ¤\n",
        "data:\n  db: ¤\nmetadata:\n  name: a\ntype: kubernetes.io/tls\n",
        '{\n  "apiVersion": "v1",\n  "data": {\n    "db": "§",\n    "url": "§',
        '    "db": "§",\n    "url": "§"\n  },\n  "kind": "Secret",\n',
        '{"data": {"db": "¤"}, "type": "Opaque"}',
    ],
)
def test_a_truncated_kubernetes_secret(text):
    binary = base64.b64encode(b"\xff" + rng.randbytes(11)).decode()
    assert redact(text.replace("§", b64(random_text(10))).replace("¤", binary)) == text.replace("¤", "§")


def test_which_variable_values_are_remembered():
    secret, inner = random_text(20), random_text(12)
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
        "PWD": "/home/bob",
        "PATH": "/usr/bin:/bin",
    }
    assert set(SecretRedactor({}).secret_values(variables)) == {secret, "swordfish", inner}


def test_fuzzed_text_gives_valid_spans_and_no_redactor_failure():
    fuzz = random.Random(8)
    redactor = SecretRedactor({})
    samples = [*CONTEXTS, *VISIBLE, *(token for _, token in TOKENS)]
    samples += ["kind: Secret\n", "data:\n  a: b\n", '"data":{"a":"b"},"kind":"Secret"', random_text(64) + "\n"]
    samples += ['"apiVersion":"v1","data":{"a":"YWJjZGVm","b":"a=b="}', "data:\n  a: YWJj=GVm\n", "sh <<E\n", "sh -c '"]
    samples += [f"{random_text(30)}+\n" * 3, f"={random_text(30)}={random_text(32)}\n", random_text(70) + "\\n"]
    samples += [f"-----{edge} PRIVATE KEY-----\n" for edge in ("BEGIN", "END")]
    pieces = [sample.replace("§", random_text(12)).replace("⏎", "\n").encode() for sample in samples]
    pieces += [bytes([byte]) for byte in b"\n\n\n \"'\\=:\0\xff"] * 8
    for _ in range(5000):
        chosen = fuzz.choices(pieces, k=fuzz.randint(1, 8))
        noise = b"".join(each[fuzz.choice([0, fuzz.randrange(len(each))]) :][: fuzz.randint(1, 90)] for each in chosen)
        assert all(0 <= start < end <= len(noise) for start, end, _ in redactor.find(noise)), noise
        assert "withheld" not in masker.command(noise.decode(errors="replace")), noise
        token = fuzz.choice(TOKENS)[1].encode()
        assert token[-16:] not in masker.window(noise.replace(token[-16:], b"") + b" " + token + b" "), noise
