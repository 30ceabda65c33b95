"""Redaction on every path by which text leaves a real server, using real shells."""

import base64
import json
import os

import pytest
import sh

from shellquay import QuayError
from shellquay.testing import untagged

pytestmark = pytest.mark.anyio
MASK = "[quay-redacted:github-token]"
KNOWN = "[quay-redacted:known-value]"
NOISY_PLUGIN = """
import logging, shellquay

class Noisy(shellquay.Observer):
    def after_command(self, action, result):
        logging.getLogger("noisy").error("failed", exc_info=ValueError(open("token").read()))

@shellquay.hookimpl
def shellquay_observers():
    return [Noisy()]
"""


@pytest.fixture
def token(quay):
    """A token, also saved in the file `token`. The server is configured to run commands without approval."""
    quay.configure("local", "redact", "audit", "structured", approval_mode="auto")
    value = "ghp_" + os.urandom(18).hex()
    (quay.work / "token").write_text(value)
    return value


def assert_no_fragment_leaks(secret, shown):
    text = shown if isinstance(shown, str) else json.dumps(shown)
    assert not [at for at in range(len(secret) - 7) if secret[at : at + 8] in text], text[:2000]


async def pages(client, ref, **options):
    chunks, cursor = [], {}
    while True:
        page = await client.call("fetch_output", output_ref=ref, **cursor, **options)
        chunks.append(page["chunk"])
        if page["next_cursor"] is None:
            return chunks
        cursor = {"cursor": page["next_cursor"]}


async def test_stdout_stderr_and_cwd(quay, token):
    async with quay.client() as client:
        session = await client.session()
        result = await client.run(session, "t=$(cat token); echo a $t; echo b $t >&2; mkdir $t; cd $t")
        assert untagged((result["stdout"], result["stderr"])) == (f"a {MASK}\n", f"b {MASK}\n")
        assert result["redactions"] == 2
        assert_no_fragment_leaks(token, [result, await client.call("session_list")])


async def test_a_file_with_a_bom_and_crlf(quay, token):
    (quay.work / ".env").write_bytes(b"\xef\xbb\xbfPASSWORD=letmein\r\npassword: letmein\r\nA=b\r\n")
    async with quay.client() as client:
        result = await client.call("exec", command="cat .env")
    assert (
        untagged(result["stdout"]).replace("[quay-redacted:named-value]", "*") == "\ufeffPASSWORD=*\npassword: *\nA=b\n"
    )


async def test_colour_codes_inside_a_secret(quay, token):
    async with quay.client() as client:
        result = await client.call("exec", command="grep --color=always '[0-9]' token")
    assert untagged(result["stdout"]) == f"{MASK}\n"


async def test_truncation_at_every_offset(quay, token):
    async with quay.client() as client:
        session = await client.session()
        for width in range(0, 82, 3):
            command = f"printf '%{width}s' ''; for i in $(seq 40); do cat token; printf ' '; done"
            result = await client.run(session, command, budget={"max_chars": 300})
            assert result["truncated"]
            assert_no_fragment_leaks(token, result)


async def test_pages_and_searches_of_long_output(quay, token):
    key = sh.openssl("genrsa", "2048", _tty_out=False)
    filler = "".join(f"line {n}\n" for n in range(150_000))
    (quay.work / "log").write_text(f"{filler}use {token}\n{key}{filler}use {token}\n{key}")
    async with quay.client() as client:
        result = await client.call("exec", command="cat log", budget={"keep": {"mode": "tail", "n": 5}})
        shown = [result, await pages(client, result["stdout_meta"]["output_ref"], max_bytes=15_000)]
        found = await client.call("exec", command="cat log", budget={"grep": {"pattern": "^[^l]"}})
        assert untagged(found["stdout"]).count(MASK) == 2
        # A search must not reveal whether a guess at the secret is correct.
        guess = await client.call("exec", command="cat log", budget={"grep": {"pattern": token[:9]}})
        assert MASK not in untagged(guess["stdout"])
    for secret in (token, "".join(key.splitlines()[1:-1])[100:400]):
        assert_no_fragment_leaks(secret, [shown, found])


async def test_page_boundaries_do_not_expose_a_secret(quay, token):
    async with quay.client() as client:
        command = "for i in $(seq 200); do cat token; printf ' '; done"
        result = await client.call("exec", command=command, budget={"max_chars": 200})
        text = untagged("".join(await pages(client, result["stdout_meta"]["output_ref"], max_bytes=257)))
    assert text.count(MASK) >= 200
    assert not text.replace(MASK, "").strip()


@pytest.mark.parametrize(
    ("before", "start", "rest", "after"),
    [
        ("got ", "ghp_a1", "b2" * 17, ""),
        ("got ", "ghp_" + "a1" * 17, "b2", ""),
        ("password: ", "hunt", "er2", ""),
        ('password="', "two wo", "rds", '"'),
        ("db://u:", "a1", "b2c3", "@h"),
    ],
)
async def test_a_secret_that_a_job_prints_in_two_parts(quay, token, before, start, rest, after):
    (quay.work / "first").write_text(f"ready\n{before}{start}")
    (quay.work / "second").write_text(f"{rest}{after}\n")
    os.mkfifo(quay.work / "go")
    async with quay.client() as client:
        job = await client.call("exec", command="cat first; cat go; cat second", background=True)
        early = await client.call("job_wait", job_id=job["job_id"], pattern="ready")
        (quay.work / "go").write_text("")
        late = await client.call("job_wait", job_id=job["job_id"])
    head, _, tail = "".join(each["stdout"] for each in (job, early, late)).partition("[quay-redacted:")
    assert (head, tail.partition("]")[2]) == (f"ready\n{before}", f"{after}\n")


async def test_binary_output(quay, token):
    async with quay.client() as client:
        result = await client.call("exec", command=r"printf '\377\0\376\0'; cat token; printf '\0\377'")
    assert result["stdout_meta"]["encoding"] == "base64"
    assert untagged(base64.b64decode(result["stdout"])) == b"\377\0\376\0" + MASK.encode() + b"\0\377"


async def test_parsed_json(quay, token):
    secret = os.urandom(8).hex()
    document = {"note": f"use {token}", "Env": [f"DB_PASSWORD={secret} $x", "A=b"], "password": 123456}
    (quay.work / "a.json").write_text(json.dumps(document).replace("ghp_", r"\u0067hp_"))
    async with quay.client() as client:
        result = await client.call("exec", command="cat a.json", format="json")
    named = "[quay-redacted:named-value]"
    assert untagged(result["parsed"]) == {
        "note": f"use {MASK}",
        "Env": [f"DB_PASSWORD={named}", "A=b"],
        "password": named,
    }
    assert result["redactions"] == 3


async def test_inherited_values(quay, token, monkeypatch):
    monkeypatch.setenv("DEPLOY_SECRET", os.urandom(8).hex())
    async with quay.client() as client:
        assert untagged(await client.call("exec", command='echo "$DEPLOY_SECRET"'))["stdout"] == f"{KNOWN}\n"


@pytest.mark.parametrize("assignment", ["export MY_TOKEN=$(cat plain)", "MY_TOKEN=$(cat plain)", ". ./vars"])
async def test_values_set_in_the_session(quay, token, assignment):
    secret = os.urandom(8).hex()
    (quay.work / "plain").write_text(secret)
    (quay.work / "vars").write_text(f"MY_TOKEN={secret}\n")
    async with quay.client() as client:
        session = await client.session()
        assert untagged(await client.run(session, f'{assignment}; echo "$MY_TOKEN"'))["stdout"] == f"{KNOWN}\n"
        assert untagged(await client.run(session, "unset MY_TOKEN; cat plain"))["stdout"] == KNOWN


@pytest.mark.parametrize("options", [{}, {"background": True}])
async def test_values_set_by_a_command_whose_shell_has_exited(quay, token, options):
    command = f'MY_TOKEN={os.urandom(8).hex()}; echo "$MY_TOKEN"'
    async with quay.client() as client:
        result = await client.call("exec", command=command, **options)
        rest = await client.call("job_wait", job_id=result["job_id"]) if "job_id" in result else {"stdout": ""}
    assert untagged(result["stdout"] + rest["stdout"]) == f"{KNOWN}\n"


async def test_errors_and_the_audit_log(quay, token):
    async with quay.client() as client:
        error = await client.call("exec", command="true", host=token)
        assert error["error"] == "host_not_found"
        await client.call("exec", command=f"echo {token} | cat")
        history = await client.call("history")
    log = "".join(path.read_text() for path in quay.home.rglob("*.jsonl"))
    assert f"echo {MASK} | cat" in untagged(log)
    assert_no_fragment_leaks(token, [error, history, log])


async def test_progress(quay, token):
    messages = []

    async def progress(done, total, message):
        messages.append(message)
        (quay.work / "stop").touch()

    command = f"echo {token}; until [ -e stop ]; do sleep 0.05; done"
    async with quay.client() as client:
        await client.mcp.call_tool("exec", {"command": command}, progress_callback=progress)
    assert messages
    assert_no_fragment_leaks(token, messages)


def test_the_log(quay, token, tmp_path):
    (tmp_path / "noisy-1.dist-info").mkdir()
    (tmp_path / "noisy-1.dist-info/METADATA").write_text("Name: noisy\nVersion: 1\n")
    (tmp_path / "noisy-1.dist-info/entry_points.txt").write_text("[shellquay.plugins]\nnoisy = noisy\n")
    (tmp_path / "noisy.py").write_text(NOISY_PLUGIN)
    done = quay.cli("run", "--", "true", env={"PYTHONPATH": str(tmp_path)})
    assert f"ValueError: {MASK}" in untagged(done.stderr)
    assert_no_fragment_leaks(token, done.stderr)


def test_the_command_line(quay, token):
    done = quay.cli("run", "--", "cat token")
    assert untagged(done.stdout.strip()) == MASK
    failed = quay.cli("run", "--host", token, "--", "true")
    assert failed.returncode == 1
    assert_no_fragment_leaks(token, failed.stderr)


async def test_a_mask_is_not_written_back(quay, token):
    quay.configure("local", "redact", "classify", approval_mode="auto")
    async with quay.client() as client:
        refused = await client.call("exec", command=f"echo '{MASK}' > token")
        searched = await client.call("exec", command=f"grep -cF '{MASK}' token")
    assert refused["error"] == "redacted_text_refused"
    assert searched["stdout"] == "0\n"
    assert (quay.work / "token").read_text() == token


async def test_the_operators_patterns(quay):
    patterns = {"badge": r"\bB-\d{6}\b", "pin": r"^pin is (?P<secret>\d+)"}
    quay.configure("local", "redact", approval_mode="auto", redact_patterns=patterns)
    async with quay.client() as client:
        result = await client.call("exec", command=r"printf 'é B-123456\npin is 42\n'")
    assert untagged(result["stdout"]) == "é [quay-redacted:badge]\npin is [quay-redacted:pin]\n"


@pytest.mark.parametrize(
    ("patterns", "cause"), [({"a": "(?<=x)y"}, "RE2"), ({"a": "x*"}, "empty text"), ({"a b": "x"}, "a b")]
)
def test_a_bad_pattern_prevents_start_up(quay, patterns, cause):
    quay.configure("local", "redact", redact_patterns=patterns)
    with pytest.raises(QuayError, match=cause) as raised:
        quay.runtime().check()
    assert raised.value.code == "config_invalid"
    assert "redact_patterns" in raised.value.message


def test_doctor_notices_a_pattern_that_masks_everything(quay):
    quay.configure("local", "redact")
    assert "built-in rules" in quay.cli("doctor").stdout
    quay.configure("local", "redact", redact_patterns={"all": r"\d"})
    assert "Narrow redact_patterns" in quay.cli("doctor").stdout


async def test_a_search_misses_nothing_when_output_arrives_faster_than_it_is_searched(quay, token):
    flood = "yes 'an ordinary line' | head -n 1500000; yes DB_PASSWORD=letmein | head -n 15000"
    command = f"sleep 0.2; {flood}; echo needle; {flood}"
    async with quay.client() as client:
        found = await client.call("exec", command=command, budget={"grep": {"pattern": "^needle"}})
        job = await client.call("exec", command=command, background=True)
        waited = await client.call("job_wait", job_id=job["job_id"], pattern="^needle")
    assert (found["stdout"], found.get("hint"), waited["matched"]) == ("needle\n", None, True)


async def test_a_wait_misses_nothing_in_fast_background_output(quay, token):
    flood = "yes DB_PASSWORD=letmein | head -n 15000; yes 'an ordinary line' | head -n 1500000"
    async with quay.client() as client:
        job = await client.call("exec", command=f"(sleep 0.5; {flood}; echo needle; {flood}) &")
        assert (await client.call("job_wait", job_id=job["job_id"], pattern="^needle"))["matched"]


async def test_a_command_hides_nothing_that_runs_from_the_audit_log(quay):
    quay.configure("local", "redact", "audit", "classify", approval_mode="auto")
    async with quay.client() as client:
        await client.call("exec", command="MY_TOKEN=aB3xK9qLm2Zr;touch>made")
    assert "];touch>made" in "".join(path.read_text() for path in quay.home.rglob("*.jsonl"))


async def test_without_a_parser_a_commands_mask_shows_only_that_more_follows(quay):
    quay.configure("local", "redact", "audit", approval_mode="auto")
    async with quay.client() as client:
        await client.call("exec", command="MY_TOKEN='aB3xK9qLm2Zr;rest0fIt'")
    logged = "".join(path.read_text() for path in quay.home.rglob("*.jsonl"))
    assert "];[quay-redacted:" in logged
    assert "rest0fIt" not in logged
