"""Secrets that are known by their source, through a real server and real shells."""

import base64
import json
import os
import random
import sys

import pytest

from shellquay import MASK_PREFIX
from shellquay.output import known
from shellquay.sessions.sources import watch
from shellquay.sessions.sources.job import JobSources
from shellquay.testing import untagged
from support import sshd
from support.shells import SHELLS, shell_command

RANDOM = random.Random(1)
pytestmark = pytest.mark.anyio
KNOWN, OUTPUT = "[quay-redacted:known-value]", "[quay-redacted:secret-output]"
ENV, JSON = "HOST=db\nDB_PASSWORD=@\n", '{"token": "@"}'

# A file, its text, and a command that prints the secret without its name.
WAYS = [
    (".env", ENV, "cut -d= -f2 .env"),
    (".env", ENV, "cat .env | cut -d= -f2; rm .env"),
    (".env.local", ENV, "./fails"),
    ("prod.env", ENV, "./fails 2>&1 | tail -1"),
    (".envrc", "export API_TOKEN='@'\n", "mkdir .git sub; cd sub; ../fails"),
    ("api/.env", ENV, "cd api && sed 's/.*=//' .env"),
    ("api/.env", ENV, 'cd "$(echo api)"; cut -d= -f2 .env'),
    ("api/.env", ENV, "grep -rh DB_ . | cut -d= -f2"),
    ("a/b/.env", ENV, "find . -name .env -exec cut -d= -f2 {} +"),
    ("c.json", JSON, "cut -d'\"' -f4 < c.json"),
    ("my c.json", JSON, "cut -d'\"' -f4 'my c.json'"),
    ("c.json", JSON, "sh -c 'tr -d {} < c.json | cut -d: -f2'"),
    ("c.json", JSON, "awk 'BEGIN { getline x < \"c.json\"; print substr(x, 10) }'"),
    ("c.json", JSON, f"{sys.executable} -IS -c 'print(open(\"c.json\").read()[10:])'"),
    ("c.json", JSON, "./fails --config=c.json"),
    ("conf/db.yml", "password: @\n", "awk '{print $2}' conf/*.yml"),
    ("b.ini", "[db]\npassword = @\n", "for f in /dev/null b.ini; do sed -n 's/.* = //p' $f; done"),
    ("c.conf", "secret=@\n", "F=c.conf; cut -d= -f2 $F"),
    ("c.conf", "secret=@\n", 'cut -d= -f2 "$PWD/c.conf" >&2'),
    ("c.conf", "secret=@\n", "dd if=c.conf bs=1 skip=7"),
    ("../../home/app.conf", "secret=@\n", "cut -d= -f2 ~/app.conf"),
    ("../../home/.netrc", "machine a login b password @\n", "awk '{print $6}' \"$HOME/.netrc\""),
    ("url.conf", "url=postgres://a:@\x40db/shop\n", "cut -d: -f3 url.conf"),
    ("settings.py", "SECRET_KEY = '@'\n", "grep KEY settings.py | cut -d\\' -f2"),
    ("api.key", "@\n", "echo $(cat api.key)"),
    ("run/secrets/db", "@", "head run/secrets/*"),
    (".vault-token", "@", "cp .vault-token copy; cat copy"),
    ("seed", "@", "echo DB_PASSWORD=$(cat seed) > .env; cut -d= -f2 .env"),
    ("seed", "@", "cp seed new.token; grep . new.token; exit 3"),
    ("seed", "@", "cp seed new.token; cat new.token; rm new.token"),
]


def new_secret():
    return "k7" + RANDOM.randbytes(9).hex() + "Zq4"


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def configure(quay, *plugins, **settings):
    settings = {"approval_mode": "auto", "login_environment": False, **settings}
    quay.configure("local", "classify", "redact", *plugins, **settings)


def assert_masked(secret, result, command=""):
    assert secret not in json.dumps(result), command
    assert MASK_PREFIX in json.dumps(result), (command, result)


async def try_ways(quay, client, ways, **host):
    session = await client.session(**host)
    for number, (name, text, command) in enumerate(ways):
        folder, secret = quay.work / str(number), new_secret()
        write(folder / name, text.replace("@", secret, 1))
        write(folder / "fails", f"#!/bin/sh\necho 'ValueError: {secret}' >&2\n", 0o755)
        await client.run(session, f"HOME={quay.user_home}; cd {folder}")
        assert_masked(secret, await client.run(session, command), command)


@pytest.fixture
def reads(monkeypatch):
    """The name of each file whose text reaches the server, and `report` for each time that the host looked."""
    seen, values_in, take_report = [], JobSources._values_in, JobSources._take_report

    def note_file(self, path, data):
        seen.append(os.path.basename(path))
        return values_in(self, path, data)

    monkeypatch.setattr(JobSources, "_values_in", note_file)
    monkeypatch.setattr(JobSources, "_take_report", lambda *args: seen.append("report") or take_report(*args))
    return seen


@pytest.mark.parametrize("shell", SHELLS)
async def test_ordinary_ways_to_print_a_secret(quay, shell):
    configure(quay, hosts={"local": {"transport": "local", "shell": shell_command(shell)}})
    async with quay.client() as client:
        await try_ways(quay, client, WAYS if shell == "bash" else WAYS[1::4])


@pytest.mark.skipif(bool(sshd.why_unavailable()), reason=str(sshd.why_unavailable()))
async def test_over_ssh(quay):
    with sshd.sshd() as server:
        configure(quay, "ssh", hosts={"web": server.host()})
        async with quay.client() as client:
            await try_ways(quay, client, WAYS[1::6], host="web")


@pytest.mark.parametrize("shell", SHELLS)
async def test_files_are_read_only_when_they_have_changed(quay, shell, reads, monkeypatch):
    monkeypatch.setattr(watch, "_WATCHED_FOR_SEC", 3600)
    configure(quay, hosts={"local": {"transport": "local", "shell": shell_command(shell)}})
    env, moved = quay.work / ".env", quay.user_home / "moved"
    write(env, ENV.replace("@", new_secret()))
    write(moved, ENV.replace("@", replaced := new_secret()))
    for path in (env, moved, quay.work):
        os.utime(path, (1, 1))
    async with quay.client() as client:
        session = await client.session()
        for command in ("set -euf; IFS=x; false ||:", "cat .env", "echo a", "grep -c A .env", "cat .env"):
            reads.clear()
            assert (await client.run(session, command))["exit_code"] == 0
        assert reads == []
        write(env, ENV.replace("@", changed := new_secret()))
        assert_masked(changed, await client.run(session, "cut -d= -f2 .env"))
        moved.rename(env)
        assert_masked(replaced, await client.run(session, "cut -d= -f2 .env"))


async def test_a_new_shell_does_not_send_a_known_file_again(quay, reads, monkeypatch):
    monkeypatch.setattr(watch, "_SETTLED_AFTER_SEC", 0)
    configure(quay)
    write(quay.work / ".env", ENV.replace("@", secret := new_secret()))
    async with quay.client() as client:
        for _ in range(3):
            reads.clear()
            assert_masked(secret, await client.call("exec", command="cut -d= -f2 .env"))
    assert reads == ["report"]


async def test_reading_is_bounded_and_never_blocks(quay):
    configure(quay)
    os.mkfifo(quay.work / ".env")
    (quay.work / "zero.env").symlink_to("/dev/zero")
    write(quay.work / "big.env", ENV.replace("@", secret := new_secret()))
    os.truncate(quay.work / "big.env", 1 << 34)
    async with quay.client() as client:
        result = await client.call("exec", command="head -c 60 big.env | cut -d= -f2; head -c0 .env zero.env &")
        assert_masked(secret, result)


async def test_odd_folder_names(quay):
    configure(quay)
    async with quay.client() as client:
        session = await client.session()
        for number, name in enumerate(["it's $a [b] *", "é", *(["\udce9"] if sys.platform == "linux" else [])]):
            write(quay.work / f"{number}{name}/.env", ENV.replace("@", secret := new_secret()))
            await client.run(session, f"cd {quay.work}/{number}*")
            assert_masked(secret, await client.run(session, "cut -d= -f2 .env"), name)


async def test_every_route(quay):
    configure(quay, "audit", "structured")
    secrets = []

    def command(name, after=""):
        """It writes a new secret to a file, and prints it."""
        secrets.append(new_secret())
        write(quay.work / f"seed{len(secrets)}", secrets[-1])
        return f"echo PASSWORD=$(cat seed{len(secrets)}) > {name}; cut -d= -f2 {name}{after}"

    async with quay.client() as client:
        session = await client.session()
        for job in ({"background": True}, {"detach": True}):
            for after in ("", "; echo ready; sleep 60"):
                started = await client.run(session, command("job.conf", after), **job)
                waited = await client.call("job_wait", job_id=started["job_id"], pattern="ready")
                assert_masked(secrets[-1], [started, waited])
                await client.call("job_kill", job_id=started["job_id"])
        result = await client.call("exec", command=command("long.conf", "; seq 20000"), budget={"max_chars": 200})
        assert_masked(secrets[-1], await client.call("fetch_output", output_ref=result["stdout_meta"]["output_ref"]))
        result = await client.call("exec", command=command("a.conf", """ | sed 's/.*/["&"]/'"""), format="json")
        assert untagged(result["parsed"]) == [KNOWN]
    log = "".join(file.read_text() for file in quay.home.rglob("*.jsonl"))
    assert KNOWN in untagged(log)
    assert not [secret for secret in secrets if secret in log]


@pytest.fixture
def secret(quay, monkeypatch):
    """What stand-ins for the vendors' programs print."""
    value, programs = new_secret(), quay.user_home / "bin"
    reply = json.dumps({"Name": "db", "SecretString": json.dumps({"user": "shopper", "password": value + "a"})})
    texts = {"gh": value, "op": value + "o", "pass": "hunter", "aws": reply, "vault": f"Key    Value\npin    {value}v"}
    for name, text in (texts | {"kubectl": base64.b64encode(f"{value}k".encode()).decode()}).items():
        write(programs / name, f"#!/bin/sh\ncat <<'EOF'\n{text}\nEOF\n", 0o755)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    configure(quay, "structured")
    return value


async def test_commands_that_print_a_secret(quay, secret):
    cases = {
        "gh auth token; uname": f"{OUTPUT}\n{OUTPUT}\n",
        "seq 1; echo --; timeout 9 gh auth token; echo --; seq 2": f"1\n--\n{OUTPUT}\n--\n1\n2\n",
        "false && echo --; gh auth token; echo --; seq 1": f"{OUTPUT}\n--\n{OUTPUT}\n",
        "echo user: a; gh auth token | wc -l; gh auth token > /dev/null": "user: a\n1\n",
        'echo "got: $(gh auth token)"': f"got: {OUTPUT}\n",
        "(x=$(pass db); echo $x)": f"{OUTPUT}\n",
        "for n in a b; do x=$(pass $n); echo $x; done": f"{OUTPUT}\n{OUTPUT}\n",
        'x=$(op read a); seq 1; echo "is $x, ${#x}"': f"1\nis {KNOWN}, 24\n",
        "echo $x; uname | wc -l": f"{KNOWN}\n1\n",
        "kubectl get secret a -o jsonpath='{.data.p}' | base64 -d": OUTPUT,
        "vault kv get a": f"Key    Value\npin    {OUTPUT}\n",
        "sh -c 'gh auth token' | cut -c 3-9": f"{OUTPUT}\n",
    }
    async with quay.client() as client:
        session = await client.session()
        results = {command: await client.run(session, command) for command in cases}
        assert {command: untagged(result["stdout"]) for command, result in results.items()} == cases
        assert_masked(secret[4:-1], await client.run(session, '(set -x; true "$(op read a | cut -c 5-23)")'))
        assert "by itself" in results["gh auth token; uname"]["hint"]
        result = await client.run(session, "aws secretsmanager get-secret-value --secret-id db", format="json")
        assert untagged(result["parsed"]) == {"Name": "db", "SecretString": OUTPUT}
        assert untagged((await client.run(session, f"echo shopper {secret}a"))["stdout"]) == f"shopper {KNOWN}\n"


async def test_a_printed_secret_in_jobs_and_files(quay, secret):
    async with quay.client() as client:
        for command, options in [
            ("gh auth token; sleep 60", {"background": True}),
            ("op read a; sleep 60", {"detach": True}),
            ("(sleep 0.1; pass db; sleep 60) &", {}),
        ]:
            started = await client.call("exec", command=command, **options)
            waited = (
                {"stdout": ""}
                if started["stdout"]
                else await client.call("job_wait", job_id=started["job_id"], pattern=".")
            )
            assert untagged(started["stdout"] + waited["stdout"]) == f"{OUTPUT}\n"
            await client.call("job_kill", job_id=started["job_id"])
        await client.call("exec", command="kubectl create token a > saved")
        assert untagged((await client.call("exec", command="cat saved"))["stdout"]) == f"{KNOWN}\n"


async def test_a_later_server_masks_a_detached_job(quay, secret):
    write(quay.work / "c.conf", f"secret={secret}c\n")
    async with quay.client() as client:
        command = "until [ -e go ]; do sleep 0.05; done; cut -d= -f2 c.conf >&2; gh auth token"
        started = await client.call("exec", command=command, detach=True)
    write(quay.work / "go", "")
    async with quay.client() as client:
        result = untagged(await client.call("job_wait", job_id=started["job_id"]))
    assert (result["stdout"], result["stderr"]) == (f"{OUTPUT}\n", f"{KNOWN}\n")


async def test_a_plain_secret_file_is_masked_only_where_it_is_printed(quay):
    configure(quay)
    write(quay.work / "secrets/db", "postgres\n")
    (quay.work / "raw.key").write_bytes(b"\xf0k\0\x01abc\xff\x1b[1mdefgh")
    async with quay.client() as client:
        assert untagged((await client.call("exec", command="cat raw.key"))["stdout"]) == OUTPUT
        assert untagged((await client.call("exec", command="cat secrets/db"))["stdout"]) == f"{OUTPUT}\n"
        assert (await client.call("exec", command="echo postgres"))["stdout"] == "postgres\n"


async def test_a_dump_asks_or_is_masked(quay):
    configure(quay, "approve", approval_mode="ask-destructive")
    write(quay.work / "c.json", JSON.replace("@", new_secret()))
    write(quay.work / "notes", "abc")
    async with quay.client(answer=False) as client:
        assert (await client.call("exec", command="od -An -c notes"))["stdout"].split() == ["a", "b", "c"]
        first = await client.call("exec", command="base64 c.json")
        assert (untagged(first["stdout"]), client.prompts) == (f"{OUTPUT}\n", [])
        assert "error" in await client.call("exec", command="base64 c.json")
        assert "holds secrets" in client.prompts[0]


async def test_a_session_keeps_its_values(quay, secret, monkeypatch):
    monkeypatch.setattr(known, "MAX_VALUES", 20)
    write(quay.work / "many.conf", "".join(f"A{n}_TOKEN={new_secret()}\n" for n in range(100)))
    async with quay.client() as client:
        session = await client.session()
        await client.run(session, f"DB_PASSWORD={new_secret()}; x=$(op read a)")
        await client.call("exec", command="cat many.conf")
        assert untagged((await client.run(session, "echo $DB_PASSWORD $x"))["stdout"]) == f"{KNOWN} {KNOWN}\n"
