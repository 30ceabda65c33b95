import asyncio
import base64
import json
import random
import re
import threading
from urllib.parse import quote

import pytest

import shellquay
from shellquay import Redactor, Secret
from shellquay.output import known
from shellquay.output.known import MAX_VALUES

KNOWN = "[quay-redacted:known-value]"
WITHHELD = "[quay-redacted:withheld]"


class Masker(shellquay.Masker):
    """Leaves out the tags, which depend on a random key."""

    def __init__(self, redactors):
        super().__init__(redactors)
        self._masks.of = lambda value, kind: f"[quay-redacted:{kind}]".encode()


class Finds(Redactor):
    def __init__(self, pattern, kind="k"):
        self.pattern, self.kind = re.compile(pattern), kind

    def find(self, data):
        return [Secret(*match.span(match.lastindex or 0), self.kind) for match in self.pattern.finditer(data)]

    def secret_values(self, variables):
        return [value for name, value in variables.items() if name.endswith("_PIN")]


class Raises(Redactor):
    def find(self, data):
        yield Secret(0, 1, "k")
        raise ValueError(data)


def knowing(*values):
    masker = Masker([])
    for value in values:
        masker.remember(value)
    return masker


def test_overlapping_secrets_are_one_mask_in_any_load_order():
    redactors = [Finds(rb"abcd", "first"), Finds(rb"cdef", "second"), Finds(rb"ab", "short"), Finds(rb"abcd", "same")]
    for order in (redactors, redactors[::-1]):
        masker = Masker(order)
        masker.remember("abcd")
        assert masker.text("<abcdef> cdef") == "<[quay-redacted:first]> [quay-redacted:second]"


def test_no_window_shows_part_of_a_secret():
    masker, data = Masker([Finds(rb"<(X+)>")]), b"ab<XXXX>cd<XX>"
    for start in range(len(data)):
        for end in range(start + 1, len(data) + 1):
            assert masker.window(data, start, end) == re.sub(rb"X+", b"[quay-redacted:k]", data[start:end])


def test_masking_twice_changes_nothing():
    masker = knowing("redacted", "value")
    assert masker.text(masker.text("a value")) == f"a {KNOWN}"


def test_a_mask_does_not_shelter_what_follows_it():
    assert Masker([Finds(rb"pin=(\S+)")]).text(f"pin={KNOWN}1234") == "pin=[quay-redacted:k]"


def test_text_keeps_unicode_and_survives_surrogates():
    assert knowing("пароль").text("é пароль \udcff") == f"é {KNOWN} \\udcff"


def test_a_redactor_that_raises_withholds_the_output_and_logs_none_of_it(caplog):
    masker = Masker([Raises()])
    assert masker.text("private") == WITHHELD
    assert "private" not in json.dumps(masker.data({"private": ["private", 1]}))
    assert "ValueError" in caplog.text
    assert "private" not in caplog.text


def test_a_redactor_that_cannot_choose_values_withholds_all_later_output():
    class Confused(Finds):
        def secret_values(self, variables):
            raise KeyError

    masker = Masker([Confused(b"x")])
    masker.learn({"A": "b"})
    assert masker.text("anything") == WITHHELD


def test_values_are_learned_at_any_time():
    masker = Masker([Finds(b"\0")])
    masker.learn({"A_PIN": "first-value", "OTHER": "plain"})
    assert masker.text("first-value plain") == f"{KNOWN} plain"
    masker.learn({"B_PIN": "first-value-longer", "C_PIN": "ab"})
    assert masker.text("first-value-longer first-value ab") == f"{KNOWN} {KNOWN} ab"


def test_a_known_value_is_masked_in_its_usual_encodings():
    value = 'it\'s a "pass"/wörd\\'
    forms = [json.dumps(value)[1:-1], repr(value)[1:-1], quote(value, safe=""), value.replace("'", "'\\''")]
    forms += [base64.b64encode((value + end).encode()).decode() for end in ("", "\n")]
    assert [knowing(value).text(form) for form in forms] == [KNOWN] * len(forms)


@pytest.mark.parametrize("user", ["al", "bob", "anna"])
def test_a_known_value_is_masked_inside_base64_text(user):
    value = "f3a9c27be01d44a8b6"
    before, mask, after = knowing(value).text(base64.b64encode(f"{user}:{value}".encode()).decode()).partition(KNOWN)
    assert mask
    assert len(before) <= len(user) + 3
    assert len(after.rstrip("=")) <= 1


@pytest.mark.parametrize("value", ["f3a9c27be01d44a8b6c5e7f2", "Xk9;2m,Pq(7zR&4wT]1u"])
def test_a_known_value_cut_at_either_end(value):
    masker = knowing(value, value[:8] + "-another-one", "a-third-" + value[-8:])
    for length in range(8, len(value)):
        for edge in ("", "\n", "   S+", ">\n", "…", "..."):
            assert masker.text(f"a {value[:length]}{edge}") == f"a {KNOWN}{edge}"
            assert masker.text(f"{edge[::-1]}{value[-length:]} a").endswith(f"{KNOWN} a")


def test_a_known_value_that_is_shortened_twice():
    value = "Zk3pQ9vLm2Xw8RtY5nB7cD4fG6hJ1sAe0uIo"
    masker = knowing(value)
    assert masker.text(f"assert '{value[:12]}...{value[-13:-2]}...") == f"assert '{KNOWN}...{KNOWN}..."
    assert masker.text(f"{value[:12]}...done") == f"{KNOWN}...done"


def test_words_that_a_known_value_starts_with_stay_visible():
    masker = knowing("shop-production-database-key", "postgres2024!", "-----BEGIN RSA PRIVATE KEY-----\nMIIE")
    text = "shop-production postgres shop-products -----BEGIN CERTIFICATE-----"
    assert masker.text(text) == text
    assert masker.text("shop-production-dat\n") == f"{KNOWN}\n"


def test_a_long_window_is_masked_off_the_loop():
    class Waits(Finds):
        def find(self, data):
            assert loop_ran.wait(10)
            return super().find(data)

    async def run():
        asyncio.get_running_loop().call_soon(loop_ran.set)
        return await masker.window_async(b"pin word" + b" " * 100_000, 0, 8)

    loop_ran, masker = threading.Event(), Masker([Waits(rb"pin")])
    masker.remember("word")
    assert asyncio.run(run()).decode() == f"[quay-redacted:k] {KNOWN}"


def test_a_known_value_matches_cleaned_line_ends():
    assert knowing("one\r\ntwo\r\n").text("one\ntwo\n") == f"{KNOWN}\n"


def test_a_value_longer_than_the_context_is_masked_in_each_window():
    value = random.Random(1).randbytes(50_000).hex()
    window = knowing(value).window(value[10_000:20_000].encode(), 2000, 8000)
    assert window.replace(KNOWN.encode(), b"") == b""


def test_the_value_seen_longest_ago_is_forgotten_first():
    masker = knowing("kept-one", "gone-one", *(f"v{n:05}" for n in range(MAX_VALUES - 2)), "kept-one", "last")
    assert masker.text("kept-one gone-one last") == f"{KNOWN} gone-one {KNOWN}"


def test_a_held_value_is_forgotten_only_after_its_holder(monkeypatch):
    monkeypatch.setattr(known, "MAX_VALUES", 50)
    masker = Masker([Finds(b"\0")])
    holder = masker.holder()
    masker.learn({"A_PIN": "held-value", "B": "plain"}, holder)
    masker.remember_all(b"v%05d" % n for n in range(500))
    assert masker.text("held-value v00000 v00499") == f"{KNOWN} v00000 {KNOWN}"
    del holder
    masker.remember_all(b"w%05d" % n for n in range(100))
    assert masker.text("held-value") == "held-value"


def test_adding_a_value_does_not_index_all_the_others_again(monkeypatch):
    indexed, index = [], known.Index
    monkeypatch.setattr(known, "Index", lambda values: indexed.append(len(values)) or index(values))
    masker = knowing(*(f"v{n:05}" for n in range(2000)))
    for n in range(100):
        masker.remember(f"new{n:03}")
        assert masker.text(f"new{n:03} new000 v00000") == f"{KNOWN} {KNOWN} {KNOWN}"
    assert sum(indexed) < 4000


def test_equal_values_get_equal_tags_under_one_key():
    first, second = (shellquay.Masker([Finds(rb"t_\w+")], load_key=lambda key=key: key) for key in (b"a", b"b"))
    one, again, other = first.text("t_one t_one t_two").split()
    assert re.fullmatch(r"\[quay-redacted:k:[0-9a-f]{6}\]", one)
    assert one == again != other
    assert one != second.text("t_one")


@pytest.mark.parametrize(
    ("output", "held"),
    [
        ("done\n", ""),
        ("ready", ""),
        ("Continue? [y/N] ", ""),
        ("Downloading...", ""),
        ("got ab12cd34ef", "ab12cd34ef"),
        ("got t_a1", "t_a1"),
        ('pin="two wo', "two wo"),
        ("db://u:pa", "db://u:pa"),
        ("say open ses", "open ses"),
        ("say open sesame\nsec", "open sesame\nsec"),
    ],
)
def test_what_is_held_back_of_unfinished_output(output, held):
    masker = Masker([Finds(rb"t_\w{20,}"), Finds(rb'pin="([^"\n]+)')])
    masker.remember("open sesame\nsecond line")
    assert masker.undecided(output.encode()) == len(held)


def test_data_is_masked_by_value_by_key_and_as_a_command_line():
    masker = Masker([Finds(rb'"pin": "?(\w+)'), Finds(rb"(?m)^PIN=(\w+)"), Finds(rb"-p (\w+)"), Finds(rb"t_\w+")])
    mask = "[quay-redacted:k]"
    data = {
        "a": [{"pin": 1234}, {"pin": "abcd"}, None, True, 1.5],
        "env": ["PIN=two words", "A=b"],
        "argv": ["login", "-p", "abcd", "host"],
        "log": 'said "t_abc"\nPIN=1 é',
        "keys": {"t_one": 1, "t_two": 2},
    }
    assert masker.data(data) == {
        "a": [{"pin": mask}, {"pin": mask}, None, True, 1.5],
        "env": [f"PIN={mask}", "A=b"],
        "argv": ["login", "-p", mask, "host"],
        "log": f'said "{mask}"\nPIN={mask} é',
        "keys": {mask: 1, f"{mask}#2": 2},
    }


def test_data_stays_json_wherever_a_redactor_cuts():
    seeded = random.Random(2)

    class Anywhere(Redactor):
        def find(self, data):
            start = seeded.randrange(len(data) + 1)
            return [Secret(start, min(len(data), start + 3), "k")] if start < len(data) else []

    for _ in range(2000):
        text = "".join(seeded.choices('a"\\\n\x01é\udcff', k=8))
        assert len(Masker([Anywhere()]).data([text, {text: -1.5}, None])) == 3
