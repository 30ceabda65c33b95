"""Private keys, whole and in parts, and the base64 that stays visible."""

import base64
import json
import random
import re
import shlex
import textwrap

import pytest
import sh

from support.redaction import b64, masker, random_text, redact, rng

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
