"""Secrets that a command reaches without naming their file, or selects by their name."""

import json
import random
import shutil
import subprocess
import sys

import pytest

from shellquay import MASK_PREFIX, CommandAction, Source
from shellquay.testing import untagged
from shellquay_classify.plugin import ShellParser
from shellquay_redact.sources import dumps
from shellquay_redact.sources.command import CommandSources

RANDOM = random.Random(2)
ENV, JSON = "PORT=80\nDB_PASSWORD=@\n", '{"token": "@"}'
PYTHON = f"{sys.executable} -IS"
GH = {"bin/gh": "#!/bin/sh\necho @\n"}


def new_secret():
    return "k7" + RANDOM.randbytes(9).hex() + "Zq4"


def put(folder, files, secret):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace("@", secret))
        (folder / name).chmod(0o755)


def commit(folder):
    script = "git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a"
    subprocess.run(["sh", "-c", script], cwd=folder, check=True, env={"PATH": "/usr/bin:/bin"})


def shown(command, output):
    """The output with # for each mask. The command is only read, never run."""
    script = ShellParser().parse(Source(command, "/srv/app"))
    sources, data = CommandSources(CommandAction(None, command, cwd="/srv/app", script=script)), output.encode()
    spans = sources.find_in_output(0, data, {}).spans if 0 in sources.streams else []
    for start, end, _ in sorted(set(spans), reverse=True):
        data = data[:start] + b"#" + data[end:]
    return data.decode()


def test_a_value_that_is_selected_by_a_secrets_name():
    commands = r"""docker exec db printenv POSTGRES_PASSWORD
        docker compose exec -T db sh -c 'echo $POSTGRES_PASSWORD'
        kubectl exec web -- printenv API_TOKEN
        ssh web 'printf %s "${DB_PASSWORD}"'
        docker exec db env | grep POSTGRES | cut -d= -f2
        docker inspect db | jq -r '.[0].Config.Env[]' | cut -d= -f2
        tr '\0' '\n' </proc/7/environ | grep DB_PASS | cut -d= -f2
        strings /proc/7/environ | sed 's/.*=//'
        docker exec web python -c "import os; print(os.environ['DB_PASSWORD'])"
        node -p "require('./config').password"
        sqlite3 a.db "select password from u"
        echo 'SELECT u.password FROM u;' | sqlite3 a.db
        sudo -u postgres psql -Atc "select password from users"
        mysql -Ne "select value from settings where name = 'smtp_password'"
        psql -c "select name, password from users" | grep ann | cut -d'|' -f2
        redis-cli get app:password
        curl -s localhost/oauth | jq -r .access_token
        curl -s localhost | jq -r '.[] | select(.id == 1) | .db["password"] // empty'
        kubectl get pod a -o json | jq -r '.spec.containers[].env[] | select(.name == "DB_PASSWORD").value'
        sudo jq -r .password /root/c.json
        sudo grep password /etc/x.conf | cut -d= -f2
        sudo awk -F = '/^password/ {print $2}' /etc/x.conf
        sudo sed -n 's/^password *= *//p' /etc/x.conf
        sudo grep -oP 'password=\K.*' /etc/x.conf
        git show HEAD:api.key
        git show HEAD~:.env | cut -d= -f2
        printf %s "$DB_PASSWORD" | xxd
        printf %s "app:$DB_PASSWORD" | base64
        od -c <<< "$DATABASE_URL"
        printenv API_TOKEN | rev"""
    assert [each for each in commands.split("\n") if shown(each.strip(), "swordfish\n") != "#\n"] == []


def test_what_selects_no_secret():
    commands = r"""docker exec db printenv POSTGRES_USER
        docker exec db sh -c 'echo ${#DB_PASSWORD} ${DB_PASSWORD:+set}'
        docker exec db env | cut -d= -f1
        docker exec db env | grep PG_VERSION | cut -d= -f2
        docker inspect db | grep IPAddress | cut -d: -f2
        sudo cut -d= -f1 /srv/.env
        sqlite3 a.db "select count(password), length(password), password = 'a' from u"
        sqlite3 a.db "select name from u where password is null"
        sqlite3 -header a.db "select password from u"
        curl -s localhost | jq '.password | length'
        curl -s localhost | jq '.password == null'
        curl -s localhost | jq -r 'select(.password) | .name'
        curl -s localhost | jq -r .secret.name
        curl -s localhost | jq -r .errors.password
        curl -s localhost | jq .components.schemas.User.properties.password
        curl -s localhost | jq -r .token
        sudo grep 'Failed password' /var/log/auth.log | awk '{print $NF}'
        sudo grep -c password /etc/x.conf
        sudo grep -v password /etc/x.conf | cut -d= -f2
        grep -rn password src | cut -d: -f1
        grep -rn password src | cut -d: -f3
        go test -v | grep PASS | awk '{print $3}'
        python -c "import a; print(len(a.password))"
        printf %s "$USER" | base64
        curl -H "Authorization: Basic $(printf %s "a:$DB_PASSWORD" | base64)" localhost"""
    assert [each for each in commands.split("\n") if shown(each.strip(), "swordfish\n") != "swordfish\n"] == []


def test_whole_rows_of_a_table_of_secrets():
    row, key = "550e8400-e29b-41d4-a716-446655440000|deploy-bot|{}|2026-01-04T10:11:12Z\n".format, "k7a9f3b2c81dZq4x"
    for command in ("sqlite3 a.db 'select * from api_keys'", "psql -Atc 'SELECT * FROM auth.access_tokens LIMIT 1'"):
        assert shown(command, row(key)) == row("#")
    for command in ("sqlite3 a.db 'select * from orders'", "sqlite3 a.db 'select * from token_usage'"):
        assert shown(command, row(key)) == row(key)


def test_the_rest_of_the_output_stays():
    diff = "diff --git a/{0} b/{0}\nindex 1..2\n--- a/{0}\n+++ b/{0}\n@@ -1 +1 @@\n-{1}\n+{2}\n".format
    for command, template in {
        "sqlite3 a.db 'select id, password, name from u'": "1|{}|ann\n2|NULL|bob\n3||cy\n",
        "curl localhost | jq -r .errors.password": "must be 8 characters long\n{}\n",
        "docker exec db printenv DB_PASSWORD": "OCI runtime exec failed: no printenv in $PATH\n",
        "redis-cli config get requirepass": "requirepass\n{}\n",
        "curl localhost | jq -r '.[].token'": "null\ncomma\n{}\n",
        "grep -rn . config": "config/a.yml:1:port: 80\nconfig/master.key:1:{}\nconfig/pub.key:1:abc\n",
        "git grep . HEAD": "HEAD:secrets/db:{}\nHEAD:secrets/app:HOST=db\nHEAD:secrets/app:PORT=1\n",
        "diff -r a b": "diff -r a/secrets/db b/secrets/db\n1c1\n< {0}\n---\n> {0}\ndiff -r a/x b/x\n1c1\n< a\n",
        "git log -p": diff("api.key", "{0}", "{0}") + "\ncommit 1\n\n    message\n\n" + diff("a.txt", "old", "new"),
    }.items():
        assert shown(command, template.format("k7a9|f3b2c81dZq4")) == template.format("#"), command


def test_the_question_says_what_is_known():
    def reasons(command, known=()):
        return [each.reason for each in dumps.findings(ShellParser().parse(Source(command, "/a")), known)]

    assert reasons("cut -d= -f1 .env | tr A-Z a-z") == reasons("cat .env | sed 's/=.*//' | rev") == []
    assert reasons("cut -d= -f1 api.key | xxd")
    assert reasons("""python3 -c "import base64; print(base64.b64encode(open('.env', 'rb').read()))" """)
    assert "whose name suggests secrets" in reasons("xxd .env")[0]
    assert ["that holds secrets" in reason for reason in reasons("xxd .env", {"/a/.env"})] == [True]


@pytest.fixture
def configured(quay):
    quay.configure("local", "classify", "redact", "files", approval_mode="auto", login_environment=False)
    return quay


async def check(quay, cases, *, committed=False):
    async with quay.client() as client:
        session, leaks = await client.session(), []
        for number, (files, command) in enumerate(cases):
            folder, secret = quay.work / f"{number}/a/b/app", new_secret()
            put(folder, {"README": ""} | files, secret)
            if committed:
                commit(folder)
            await client.run(session, f"cd {folder}; PATH={folder}/bin:$PATH")
            result = json.dumps(await client.run(session, command))
            leaks += [(command, result)] if secret in result or MASK_PREFIX not in result else []
        assert leaks == []


@pytest.mark.anyio
async def test_committed_code(configured):
    load = 'int(open(os.path.join("../../etc", "db.json")).read()[11:-2])'
    cases = [
        ({"../../etc/db.json": JSON, "app.py": f"import os\n{load}\n"}, f"{PYTHON} app.py"),
        ({"config/db.json": JSON, "bin/app": "#!/bin/sh\ncut -d: -f2 $(echo co)nfig/d*"}, "app"),
        ({"../etc/secrets/db": "@", "d.sh": 'E=../etc\nP=$(cat "$E/secrets/db")\n'}, "bash -x d.sh"),
        ({"etc/app.env": ENV, "s/d.sh": '. "$(dirname "$0")/../etc/app.env"; echo "to $DB_PASSWORD"'}, "sh s/d.sh"),
        (GH | {"d.sh": 'T=$(gh auth token)\ntrue "$T"\n'}, "bash -x d.sh"),
        (GH | {"d.sh": 'T=`gh auth token`\necho "using token=$T now"\n'}, "./d.sh"),
        (GH | {"d.sh": "echo start\ngh auth token\n"}, "sh d.sh"),
        ({"api.key": "@\n"}, "git show"),
    ]
    make = [(GH | {"Makefile": "T := $(shell gh auth token)\nall:\n\ttrue --with $(T)\n"}, "make")]
    await check(configured, cases + make * bool(shutil.which("make")), committed=True)


@pytest.mark.anyio
async def test_files_around_those_that_are_named(configured):
    log = "login failed with @\n"
    cases = [
        ({"api/.env": ENV, "api/a.log": log}, "cat api/a.log"),
        ({"../x/.env": ENV, "../x/logs/a.log": log}, "tail ../x/logs/*.log"),
        ({"../../prod.env": ENV, "a.log": log}, "cat a.log"),
        ({"etc/app/secrets/db": "@"}, "find etc -type f -exec cat {} +"),
        ({"etc/a/db.token": "@"}, "grep -rh . etc"),
        ({"c.conf": "a=b\n" * 80_000 + "password=@\n"}, "grep password c.conf | cut -d= -f2"),
    ]
    await check(configured, cases)


@pytest.mark.anyio
async def test_a_selection_from_a_known_file_hides_nothing_else(configured):
    put(configured.work, {".env": ENV}, new_secret())
    async with configured.client() as client:
        result = await client.call("exec", command="seq 2; grep DB_PASSWORD .env | cut -d= -f2")
    assert untagged(result["stdout"]) == "1\n2\n[quay-redacted:known-value]\n"


@pytest.mark.anyio
async def test_read_file_learns_what_cat_does(configured):
    async with configured.client() as client:
        session = await client.session()
        for folder, arguments in [
            (configured.work / "a", {"path": f"{configured.work}/a/logs/a.log"}),
            (configured.work / "b", {"path": "b/logs/a.log", "session_id": session}),
            (configured.user_home / "c", {"path": "~/c/logs/a.log"}),
        ]:
            put(folder, {".env": ENV, "logs/a.log": "bad @\n"}, new_secret())
            result = await client.call("read_file", **arguments)
            assert untagged(result["content"]) == "bad [quay-redacted:known-value]\n", arguments


@pytest.mark.anyio
async def test_utf16_that_is_not_decoded(configured):
    async with configured.client() as client:
        for encoding, command in [("utf-16", "cat -v .env"), ("utf-16-le", "cut -d= -f2 .env")]:
            (configured.work / ".env").write_text(ENV.replace("@", secret := new_secret()), encoding)
            stdout = (await client.call("exec", command=command))["stdout"]
            assert MASK_PREFIX in stdout
            assert secret[:8] not in stdout.replace("^@", "").replace("\0", "")
