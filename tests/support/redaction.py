"""Samples and helpers for the redaction tests. Every secret is generated at run time from a seed."""

import base64
import random
import re
import string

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
config.set("db_password", "§")
define( 'DB_PASSWORD', '§' );
define('DB_PASSWORD', '§', true);
os.environ["X_TOKEN"] = "§"
getenv("SECRET", "§")
os.environ.get('API_KEY', default='§')
os.environ.setdefault(⏎    "DB_PASSWORD",⏎    "§",⏎)
System.setProperty("javax.net.ssl.keyStorePassword", "§");
ENV.fetch("DB_PASSWORD", "§")
os.getenv("DB_PASSWORD") or "§"
const key = process.env.JWT_SECRET || '§';
source.setPassword("§");
builder.username("app").password("§").build()
INSERT INTO options VALUES (7,'smtp_password','§','yes');
<entry key="db.password">§</entry>
DB_PW=§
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
fields = ("password", "email")
request.POST.get("password", "")
form.addError("password", "short")
@sensitive_post_parameters('password', 'credit_card')
client.get_secret("production")
getpass("Password: ")
PARTITION_KEY=user_id
SORT_KEY=created_at_2024_01
SESSION_KEY=shop_session_v2
CACHE_KEY=9fceb02d0ae598e95dc970b74767f19372d61af8
GPG_KEY=A035C8C19219BA821ECEA86B64E628F8D684696D
NEXT_PUBLIC_MAPS_KEY=9fceb02d0ae598e95dc970b74767f193
STRIPE_KEY=pk_test_51Hx9fceb02d0ae598e95dc970b7
DEPLOY_KEY="ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJx9fceb02d0ae598e95dc970b7"
UPLOAD_KEY=media/9fceb02d0ae598e95dc9.png
TLS_KEY=/etc/ssl/private/web01.key
FILE_PAT=*.tar.gz
NAME_PAT="^[A-Za-z0-9_]{3,16}$"
PASSWORD_ENCODER = "pbkdf2_sha256"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.Argon2PasswordHasher"]
"PASSWORD_HASH": "argon2",
AUTH_PASSWORD_RESET = 'auth_password_reset_request';
fetch(url, {credentials: 'same-origin'})
secret := rand.Text()
SET api_key=$21,
  user: user,⏎  password: password⏎});
"forgot_password": "Forgot?"
"forgot_password": "Mot de passe oublié ?",
'reset_password' => 'Lähtesta parool',
"password": "Пароль",
"password": "パスワード",
"form.feed.label.password": "Bi̍t-bé",
"user_api_token": "Testimoni API",
forgot_password = Passwort vergessen?
login.invalid_password=Mot de passe erron\u00e9
<string name="wrong_password">Falsches Kennwort</string>
title: Ingia kwenye akaunti yako⏎name: Jina⏎password: Nywila⏎remember: Nikumbuke kwenye kifaa hiki⏎submit: Ingia
""".strip("\n").split("\n")
