"""The tags in masks, and the key that they are made with."""

import json
import stat

import pytest

from shellquay import Masker
from shellquay_redact.redactor import SecretRedactor
from support.redaction import CONTEXTS, MASK, TOKENS, masker, random_text


def tags(shown):
    return [mask[-7:-1] for mask in MASK.findall(shown if isinstance(shown, str) else json.dumps(shown))]


def test_equal_values_have_equal_tags_under_every_rule():
    secret = "k3Jx" + random_text(20)
    texts = [*CONTEXTS, "id,password\n1,§\n", "INSERT INTO t (password) VALUES ('§');"]
    found = {tag for text in texts for tag in tags(masker.text(text.replace("⏎", "\n").replace("§", secret)))}
    assert len(found) == 1
    assert found != set(tags(masker.text(f"DB_PASSWORD={secret}x")))


@pytest.mark.parametrize("secret", ["k3Jx9Qm2Lp", 'k3"Jx\\9é', "20240131"])
def test_equal_values_have_equal_tags_in_text_json_and_commands(secret):
    fresh = Masker([SecretRedactor({})])
    shown = [
        fresh.text(f"DB_PASSWORD={secret}\n"),
        fresh.command(f"export DB_PASSWORD='{secret}'"),
        fresh.data({"password": int(secret) if secret.isdigit() else secret}),
        fresh.data([f"DB_PASSWORD={secret}"]),
    ]
    fresh.remember(secret)
    shown += [fresh.text(f"got {secret}"), fresh.data({"note": secret})]
    assert [tags(each) for each in shown] == [tags(shown[0])] * 6
    assert len(tags(shown[0])) == 1


def test_masking_twice_changes_nothing():
    for context in [*CONTEXTS, "§", "§@example.com", "§_suffix", "curl -u §", "a,§\nb,c\n"]:
        for _, token in [*TOKENS[::4], ("", "letmein1")]:
            once = masker.text(context.replace("⏎", "\n").replace("§", token))
            assert masker.text(once) == once


@pytest.mark.parametrize("kind", sorted({kind for kind, _ in TOKENS} | {"password", "url-password", "secret-column"}))
def test_no_rule_takes_a_tag_for_a_secret(kind):
    for tag in ("123456", "abcdef", "a1b2c3"):
        for context in ["§", "x §-and-more9\n", "§@db/app", "§,§\n§,§\n", '"§":"§"', "§ | §\n", "https://§@host"]:
            text = context.replace("§", f"[quay-redacted:{kind}:{tag}]")
            assert masker.text(text) == text


@pytest.mark.anyio
async def test_servers_share_tags_through_the_key_in_their_home(quay):
    quay.configure("local", "redact", "classify")
    (quay.work / "a.conf").write_text("password: k3Jx9Qm2Lp\nother_password: Zr7Tn4Vb8W\n")
    key = quay.home / "mask-key-v1"

    async def shown():
        async with quay.client() as client:
            return tags(await client.call("exec", command="cat a.conf"))

    first = await shown()
    assert len(set(first)) == 2
    assert await shown() == first
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    key.unlink()
    assert await shown() != first


@pytest.mark.anyio
async def test_a_command_cannot_read_the_key_without_approval(quay):
    quay.configure("local", "redact", "classify")
    async with quay.client() as client:
        await client.call("exec", command="echo password: k3Jx9Qm2Lp")
        for command in ("cat {}/mask-key-v1", "od -c {}/mask-*", "cd {} && base64 <mask-key-v1", "grep -ra . {}"):
            result = await client.call("exec", command=command.format(quay.home))
            assert "stdout" not in result, command
        found = await client.call("exec", command="grep -r = ~")
        assert "mask-key-v1" in found["stdout"]
        assert (quay.home / "mask-key-v1").read_text()[-20:-1] not in found["stdout"]
