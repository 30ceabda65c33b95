"""Secret columns in tables, CSV and SQL dumps.

`tables/` has the output of psql 15, pg_dump 15, mysql 9.6 and mysqldump 9.6 for the rows of `SCHEMA`.
"""

import re
import shutil
from pathlib import Path

import pytest
import sh

from support.redaction import MASK, masker, redact

SCHEMA = """
create table users (id integer, name varchar(40), password varchar(60), note text, api_key varchar(60));
insert into users values
  (1, 'ann', 'SECa1hunter', 'a, b | c', 'SECk1Zx9Qm2Lp7Rt5'),
  (2, '日本語 é', 'SECb|2 "x'', y', 'two
lines', NULL),
  (3, NULL, 'SECc3', NULL, 'SECk3Zx9Qm2Lp7Rt5');
"""
RECORDED = sorted((Path(__file__).parent / "tables").glob("*.txt"))
SQLITE_MODES = "ascii box column csv html insert json line list markdown quote table tabs tcl"


def assert_only_secrets_are_masked(output):
    masked = masker.text(output)
    assert "SEC" in output
    assert not re.search("SEC|hunter|Zx9", masked), masked
    for word in ("ann", "name", "password", "api_key", "note", "lines", "shop", "日本語"):
        assert MASK.sub("", masked).count(word) == output.count(word), masked
    assert masker.text(masked) == masked


@pytest.mark.parametrize("file", RECORDED, ids=lambda file: file.stem)
def test_output_of_postgresql_and_mysql(file):
    assert_only_secrets_are_masked(file.read_text())
    assert_only_secrets_are_masked(f"before\n{file.read_text()}\n{file.read_text()}after\n")


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs sqlite3")
@pytest.mark.parametrize(
    "command", [*(f".mode {mode}\nselect * from users;" for mode in SQLITE_MODES.split()), ".dump"]
)
def test_output_of_sqlite(command):
    assert_only_secrets_are_masked(sh.sqlite3("-header", _in=f"{SCHEMA}{command}\n", _tty_out=False))


@pytest.mark.parametrize(
    "text",
    [
        "user,password\nann,§\nbob,\ncat,§\n",
        "\ufeffpassword;user\r\n§;ann\r\n",
        '"id","password"\n"1","§"\n',
        "id, user, password\n1, ann, §\n",
        ",user,db_pass\n0,ann,§\n",
        "User name,Access key ID,Secret access key\nann,none,§\n",
        "users.csv:1:id,password\nusers.csv:2:1,§\n",
        "id,password,city\n1,§,Rome\n2,§",
        "id,password\n1,§\nDone.\n",
        " id,password\n-1,§\n+1,§\n",
        "     1\tid,password\n     2\t1,§\n",
        "User,authentication_string\nroot,§\n",
        "id,password\n1,§\nhost,port,api_key\ndb,5432,§\n",
        'id\tpassword\tnote\n1\t§\t"open\n2\t§\tclosed"\n',
        "| User | Password |\n|:--|--:|\n| ann | § |\n\nMore text.\n",
        " id | password\n  7 | §\n",
        " id | password\n----+----------\n  1 | §\n\n id | nickname\n----+----------\n  1 | annie\n",
        "name  password   city\nann   §\n",
        " password \n----------\n §\n(1 row)\n",
        "password\n§\n(1 row)\n",
        "id|1\npassword|§\nname|ann\n",
        "-[ RECORD 1 ]--\npassword | §\n         | §\nname     | ann\n",
        "insert into t (name, `password`) values ('a', '§'),\n  ('b', N'§'), ('c', ?), ('d', NULL);\n",
        "CREATE TABLE t (\n a numeric(5,2), -- it's a, b\n password text,\n PRIMARY KEY (a)\n);\n"
        "INSERT INTO t VALUES (1,'§');",
        "INSERT INTO t (dir, password) VALUES ('C:\\', '§');",
    ],
)
@pytest.mark.parametrize("secret", ["letmein", "secret", "$ecret", "12345"])
def test_layouts(text, secret):
    assert redact(text.replace("§", secret)) == text


@pytest.mark.parametrize(
    "text",
    [
        "id,token_type,password_changed_at,max_tokens\n1,bearer,2024-01-01,4096\n",
        "id,has_password,sort_key\n1,true,user_2024_01\n",
        "token,count\nthe,10\nhello,3\n",
        "| Option | Meaning |\n|---|---|\n| password | The password to use |\n| token | string |\n",
        "Password\n--------\nChoose a long one.\n",
        "group\npasswd\nprofile\nshadow\n",
        "password   requisite   pam_deny.so\npassword   required    pam_permit.so\n",
        "connect(\n    user, password,\n    host, port,\n)\n",
        "from auth import login_token, logout\nfrom db import open2, close2\n",
        "NAME      SECRETS   AGE\ndefault   0         12d\n",
        "INSERT INTO users (name, password) VALUES ($1, $2), (?, ?), (:name, :password), ('%s', '%s');",
        "Enter your name, password, and email\nthen press Save, wait, and log in.\n",
    ],
)
def test_look_alikes_stay_visible(text):
    assert masker.text(text) == text


@pytest.mark.anyio
async def test_a_table_that_is_longer_than_the_context(quay):
    quay.configure("local", "redact", approval_mode="auto")
    rows = range(4000)
    tables = {
        "csv": "id,password,note\n" + "".join(f'{n},SEC{n},"a long, quoted note"\n' for n in rows),
        "psql": " id | password | n\n----+----------+---\n" + "".join(f" {n} | SEC{n} | a long note\n" for n in rows),
        "copy": "COPY t (id, password, note) FROM stdin;\n" + "".join(f"{n}\tSEC{n}\ta longer note\n" for n in rows),
        "insert": "CREATE TABLE t (id int, password text, note text);\nINSERT INTO t VALUES "
        + ",".join(f"({n},'SEC{n}','a long note')" for n in rows),
    }
    async with quay.client() as client:
        session = await client.session()
        for name, text in tables.items():
            (quay.work / name).write_text(text)
            cut = await client.run(session, f"cat {name}", budget={"max_chars": 600})
            ref = cut["stdout_meta"]["output_ref"]
            page = await client.call("fetch_output", output_ref=ref, cursor=len(text) - 500)
            for shown in (cut["stdout"], page["chunk"]):
                assert "3999" in shown
                assert "SEC" not in shown, name
        found = await client.run(session, "cat csv", budget={"grep": {"pattern": "^3500,"}})
        assert redact(found["stdout"]) == '3500,§,"a long, quoted note"\n'

        await client.run(session, "mkfifo go")
        job = await client.call("exec", command="cat csv; cat go; echo 4000,SEC,last", background=True)
        await client.call("job_wait", job_id=job["job_id"], pattern="^3999,")
        (quay.work / "go").write_text("")
        assert redact((await client.call("job_wait", job_id=job["job_id"]))["stdout"]) == "4000,§,last\n"


@pytest.mark.parametrize(
    "text",
    [
        "id,name,value\n1,site,shop\n2,smtp_password,§\n3,theme,dark\n",
        "Key      Value\n---      -----\ntoken    §\n",
        " name          | value\n---------------+------\n smtp_password | §\n theme         | dark\n",
    ],
)
def test_a_table_of_settings(text):
    assert redact(text.replace("§", "aB3xK9qLm2Zr77")) == text
