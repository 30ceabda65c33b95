"""Pages, edits and masks, with the real redactor and no host."""

import base64
import random
import re

import pytest

from shellquay import QuayError
from shellquay.testing import untagged
from shellquay_files.diff import describe_change
from shellquay_files.document import Document, Masking
from shellquay_files.host_files import HostFile

PASSWORD = "Xk9" + "vT2qLm7Rw4"
TOKEN = "ghp_" + "Zx81Qw7Lm3Tk9Vb2Nc5Rf0Hy6Ud4Pe1Sa8Jg"
KEY_LINES = [base64.b64encode(random.Random(n).randbytes(48)).decode() for n in range(4)]
KEY = "\n".join(["-----BEGIN " + "PRIVATE KEY-----", *KEY_LINES, "-----END " + "PRIVATE KEY-----"])


@pytest.fixture
def runtime(quay):
    quay.configure("local", "redact", hosts={"old": {"transport": "local", "encoding": "latin-1"}})
    return quay.runtime()


@pytest.fixture
def document(runtime):
    def document(data, host="local", mask_of=runtime.masker.mask_of):
        data = data.encode() if isinstance(data, str) else data
        file = HostFile(runtime.hosts.registered()[host], b"/f", b"/f", b"/", "file", data)
        return Document(file, Masking(runtime.masker.find, runtime.masker.searcher(known_values=False), mask_of))

    return document


def shown(document):
    return document.page(1, None, 10_000)["content"]


def mask_in(document):
    return re.search(r"\[quay-redacted:.*?\]", shown(document))[0]


def refusal(change, *arguments, **options):
    with pytest.raises(QuayError) as raised:
        change(*arguments, **options)
    return raised.value


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("a\r\nb\r\nc", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc"),
        ("a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"),
        ("a\r\nb\nc\r\nd\n", "b\nc\n", "B\nC\n", "a\r\nB\nC\r\nd\n"),
        ("a\r\nb\nc\r\nd\n", "b\nc\n", "new\nb\nc\n", "a\r\nnew\nb\nc\r\nd\n"),
        ("a\r\nb\na\n", "a", "x\ny", "x\r\ny\r\nb\nx\ny\n"),
        ("a\rb\r\r\n", "a", "c", "c\rb\r\r\n"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_line_ends_and_the_encoding_stay(document, before, old, new, after, encoding):
    assert document(before.encode(encoding)).edit(old, new, replace_all=True).data == after.encode(encoding)


def test_an_edit_is_a_plain_replacement_whatever_the_line_ends(document):
    chance = random.Random(1)
    for _ in range(300):
        text = "".join(chance.choices(["a", "b", "\n", "\r\n"], k=12))
        plain = text.replace("\r", "")
        start = chance.randrange(len(plain))
        old, new = plain[start : start + chance.randint(1, 4)], "".join(chance.choices("x\n", k=chance.randrange(4)))
        assert document(text).edit(old, new, replace_all=True).data.decode().replace("\r", "") == plain.replace(
            old, new
        )
        assert document(text).rewrite(plain).data == text.encode()


def test_other_encodings_are_kept_or_refused(document):
    assert document(b"caf\xe9\n", "old").edit("é", "è", replace_all=False).data == b"caf\xe8\n"
    assert "iso8859-1" in refusal(document(b"a", "old").rewrite, "日").message
    assert "byte-order mark" in refusal(document(b"ab", "old").rewrite, "ÿþab").message
    stray = document(b"caf\xe9 = 1\n")
    assert stray.edit("1", "2", replace_all=False).data == b"caf\xe9 = 2\n"
    assert refusal(stray.rewrite, shown(stray)).code == refusal(stray.rewrite, "é").code == "file_not_text"
    assert refusal(document, random.Random(1).randbytes(300).replace(b"\0", b"")).code == "file_not_text"


def test_errors_show_where_to_look(document):
    text = document("def start():\n    port = 80\n    run(port)\n\nport = 80\naaa\n")
    assert "2 times, at lines 2, 5" in refusal(text.edit, "port = 80", "", replace_all=False).message
    assert refusal(text.edit, "aa", "", replace_all=False).code == "text_not_unique"
    missed = refusal(text.edit, "\tport = 8080\n\trun(port)", "", replace_all=False)
    assert missed.message.endswith("at line 2, is:\n    port = 80\n    run(port)")


def test_pages_count_real_lines_and_never_split_a_secret(document):
    text = document(f"first\n{KEY}\nlast\n".replace("\n", "\r\n"))
    mask = mask_in(text)
    assert text.page(1, 3, 1000) == {
        "content": f"first\n{mask}\n",
        "lines_total": 8,
        "truncated": True,
        "next_offset": 8,
    }
    assert [text.page(line, 1, 1000)["content"] for line in range(2, 9)] == [f"{mask}\n"] * 6 + ["last\n"]
    assert refusal(text.page, 9, 1, 1000).code == "invalid_arguments"
    assert text.rewrite(f"new\n{mask}\n").data == f"new\n{KEY}\n".replace("\n", "\r\n").encode()
    assert document("").page(1, None, 100) == {"content": "", "lines_total": 0, "truncated": False}
    cut = document(f"{'x' * 90} {TOKEN}\nnext").page(1, None, 100)
    assert (cut["content"], cut["next_offset"], "Line 1" in cut["hint"]) == ("x" * 90 + " ", 2, True)


@pytest.mark.parametrize("data", [f"password=\x1b[1m{PASSWORD}\x1b[0m\n", f"password={PASSWORD}\n".encode("utf-16")])
def test_colours_and_encodings_hide_no_secret(document, data):
    assert PASSWORD not in shown(document(data))


@pytest.mark.parametrize(
    "edited",
    [
        "HOST=b\nDB_PASSWORD={}\n",
        "DB_PASSWORD={}\nHOST=a\n",
        "# DB_PASSWORD={}\n",
        "export DATABASE_PASSWORD={} # moved\n",
        "DB_PASSWORD={0}\nREPLICA_PASSWORD={0}\n",
        "HOST=a\n",
    ],
)
def test_a_mask_is_written_back_as_its_value(document, edited):
    text = document(f"HOST=a\nDB_PASSWORD={PASSWORD}\n")
    change = text.rewrite(edited.format(mask_in(text).replace("named-value", "known-value")))
    assert (change.data.decode(), PASSWORD in change.diff) == (edited.format(PASSWORD), False)


@pytest.mark.parametrize(
    ("before", "old", "new"),
    [
        ("URL=postgres://app:{}@db/shop\n", "app:", "owner:"),
        ("URL=postgres://app:{}@db/shop?a=1\n", "db/shop?a=1", "db2/shop?a=1&b=2"),
        ('{{"host": "a", "password": "{}"}}', '"host": "a"', '"port": 1, "host": "b"'),
        ('db = connect(host="a", password="{}")\n', "db =", "database ="),
        ("mysql -h a -p{} | gzip\n", "-h a", "-h b -P 1"),
        ("0 3 * * * root mysqldump --password={} shop > /b/a.sql\n", "0 3 * * *", "30 4 * * sun"),
        ("0 3 * * * root mysqldump --password={} shop\n", "0 3 * * *", "@daily"),
        ('var dbPassword = "{}";\n', "var", "export const"),
        ('DB_PASSWORD = "{}"\n', " =", ": str ="),
        ("user,password\nbob,{}\n", "bob", "Alice Smith"),
        ("mysqldump --password={} shop > a.sql\n", "mysqldump", "/usr/bin/mysqldump"),
        ("mysqldump --password={} shop > a.sql\n", "mysqldump", "nice -n 5 mysqldump"),
        ("mysqldump --password={} shop > a.sql\n", "mysqldump", "cd /b && mysqldump"),
        ("mysqldump --password={} shop > a.sql\n", "a.sql", "$(date +%F).sql || exit 1"),
        ("[a]\npassword={}\n", "=", " = "),
        ("environment:\n  - POSTGRES_PASSWORD={}\n", "- POSTGRES_PASSWORD=", "POSTGRES_PASSWORD: "),
        ('<add connectionString="Server=a;Password={}"/>\n', '"/>', ';Encrypt=true"/>'),
        ("url=jdbc:mysql://h/db?user=a&password={}\n", "\n", "&useSSL=false\n"),
        ('SECRET_KEY = ("{}")\n', "(", 'os.environ.get("SECRET_KEY", '),
        ('$password = ("{}");\n', "(", 'getenv("DB_PASSWORD", '),
        ("requirepass {}\n", "\n", "\nmasterauth {}\n"),
        ("requirepass {}\n", "requirepass", "# requirepass"),
    ],
)
def test_the_rest_of_a_secrets_line_can_be_edited(document, before, old, new):
    text = before.format(PASSWORD)
    change = document(text).edit(old, new.format(mask_in(document(text))), replace_all=False)
    assert (change.data.decode(), change.doubts) == (text.replace(old, new.format(PASSWORD)), [])


@pytest.mark.parametrize(
    ("before", "after", "doubt"),
    [
        ("DB_PASSWORD={}\n", 'DB_PASSWORD="{}"\n', "quotes"),
        ("DB_PASSWORD='{}'\n", "DB_PASSWORD={}\n", "quotes"),
        ("DB_PASSWORD={}\n", "DB_PASSWORD={0}\nURL=postgres://app:{0}@db/app\n", "characters"),
        ("mysqldump --password={} a\n", "mysqldump --password={} a | gzip\n", "pipe"),
        ("mysqldump --password={} a\n", "./upload --password={} a\n", "another command"),
        ("mysqldump --password={} a\n", "nice -n 5 ./upload --password={} a\n", "another command"),
        ("mysqldump --password={} a\n", "mysqldump -V; ./upload --password={} a\n", "another command"),
        ('connect(password="{}")\n', 'post(password="{}")\n', "another command"),
        ("account a\npassword {}\n", "account a\n; password {}\n", "no longer be recognised"),
    ],
)
def test_a_doubtful_edit_is_left_to_a_person_whatever_the_value(document, before, after, doubt):
    outcomes = set()
    for value in (PASSWORD, "Tr0ub/4do@r3x", *(["Tr0ub 4d;or3x"] if "'" in before else [])):
        text = document(before.format(value))
        change = text.rewrite(after.format(mask_in(text)))
        assert change.data.decode() == after.format(value)
        outcomes.add(untagged(f"{change.doubts} {change.diff}"))
    (outcome,) = outcomes
    assert doubt in outcome


def with_margin(margin, text):
    return "".join(margin + line for line in text.splitlines(keepends=True))


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "old", "new"),
    [
        ("key: |\n" + with_margin("  ", KEY) + "\n", "", "    "),
        ("key: |\n" + with_margin("  ", KEY) + "\n", "    ", ""),
        ("key: |\n" + with_margin("  ", KEY) + "\n", "  ", "  # "),
        (f"<key>\n{KEY}\n</key>\n", "", "# "),
        (f"<key>\n{KEY}\n</key>\n", "# ", ""),
        (f'A=1\nKEY="{KEY}"\n', "", "# "),
    ],
    ids=["indent", "outdent", "comment in YAML", "comment", "uncomment", "comment from mid-line"],
)
def test_all_lines_of_a_secret_get_its_new_margin(document, before, old, new, end):
    text = document(with_margin(old, before).replace("\n", end))
    change = text.rewrite("".join(new + line.removeprefix(old) for line in shown(text).splitlines(keepends=True)))
    assert (change.data.decode(), change.doubts) == (with_margin(new, before).replace("\n", end), [])
    assert not any(line in shown(document(change.data)) for line in KEY_LINES)


@pytest.mark.parametrize(
    ("before", "old", "new"),
    [(f'KEY="{KEY}"\n', "KEY", "  KEY"), (f"a:\n{KEY}\n", ":\n", ": ")],
    ids=["indent from mid-line", "join"],
)
def test_an_unclear_margin_is_refused(document, before, old, new):
    assert "several lines" in refusal(document(before).edit, old, new, replace_all=False).message


@pytest.mark.parametrize("text", ["[quay-redacted:KIND:TAG]", "[quay-redacted:<kind>:…]", "[quay-redacted:kind:tag]"])
def test_text_about_masks_can_be_written_but_not_over_a_secret(document, text):
    assert document("").rewrite(f"Masks look like {text}.").data.decode() == f"Masks look like {text}."
    assert refusal(document(f"password={PASSWORD}\n").rewrite, f"password={text}\n").code == "redacted_text_refused"


@pytest.mark.parametrize(
    ("before", "old", "new"),
    [
        (f"DB_PASSWORD={PASSWORD}\n", "DB_PASSWORD", "NOTE"),
        (f"DB_PASSWORD={PASSWORD}\n", "DB_PASSWORD", "DB_PASSWORD_FILE"),
        (f"DB_PASSWORD={PASSWORD}\n", "=", "=\n"),
        (f"DB_PASSWORD={PASSWORD}\n", "=", "=$"),
        (f"DB_PASSWORD={PASSWORD}\n", "\n", "()\n"),
        (f"DB_PASSWORD={PASSWORD}\n", "\n", " \rxxxxxxxxxxxx\n"),
        (f"DB_PASSWORD={PASSWORD}\n", "\n", "\nNOTE=MASK\n"),
        (f"DB_PASSWORD={PASSWORD}\n", "DB_", "echo DB_"),
        (f"DB_PASSWORD={PASSWORD}\n", "\n", '\nNOTE="MASK"\n'),
        (f"DB_PASSWORD={PASSWORD}\n", "DB_PASSWORD", "# NOTE"),
        (f"user,password\nbob,{PASSWORD}\n", "password", "note"),
        (f"{TOKEN}\n", "\n", "\nmore\n"),
        (f"kind: Secret\ndata:\n  a: {PASSWORD}\n", "Secret", "ConfigMap"),
    ],
)
@pytest.mark.parametrize("known", [False, True])
def test_an_edit_cannot_reveal_a_secret(runtime, document, before, old, new, known):
    if known:
        runtime.masker.remember(PASSWORD)
    text = document(before)
    error = refusal(text.edit, old, new.replace("MASK", mask_in(text)), replace_all=False)
    assert (error.code, PASSWORD in error.message) == ("redacted_text_refused", False)


def test_a_guess_gets_the_same_answer_whether_it_is_right_or_wrong(document):
    text = document(f"a=1\npassword={PASSWORD}\n")
    guesses = (PASSWORD[:3], "Yq7", PASSWORD, mask_in(text)[:9])
    assert len({refusal(text.edit, f"password={each}", "x", replace_all=True).message for each in guesses}) == 1
    assert refusal(text.edit, "9", "x", replace_all=True).code == "text_not_found"


def test_the_error_says_that_a_secret_is_matched_by_its_mask(document):
    text = document(f"{PASSWORD[:-1]}\n\n\n\npassword={PASSWORD}\n")
    assert "its whole mask" in refusal(text.edit, PASSWORD, "x", replace_all=False).message


def test_masks_from_elsewhere_are_refused_and_literal_ones_stay(document):
    foreign = mask_in(document(f"password={PASSWORD}"))
    for mask in (foreign, "[quay-redacted:named-value]", foreign[:-3]):
        assert refusal(document("a").rewrite, f"password={mask}").code == "redacted_text_refused"
    assert document(f"see {foreign}").edit(f"see {foreign}", f"as {foreign}", replace_all=False).data.decode() == (
        f"as {foreign}"
    )
    both = f"see {foreign}\npassword={PASSWORD}\n"
    assert document(both).edit("see", "as", replace_all=False).data.decode() == both.replace("see", "as")
    assert "two different" in refusal(document(both).rewrite, f"password={foreign}").message


def test_secrets_with_the_same_tag_are_not_confused(document):
    before = f"a_password={PASSWORD}\nb_password={PASSWORD[::-1]}\nport=1\n"
    text = document(before, mask_of=lambda value, kind: b"[quay-redacted:x:000000]")
    assert text.edit("port=1", "port=2", replace_all=False).data.decode() == before.replace("port=1", "port=2")
    assert "two different" in refusal(text.rewrite, shown(text)).message


def test_the_diff_shows_each_change_of_a_long_file(document):
    text = "".join(f"{'old' if n in (5, 4000) else 'line'} {n}\n" for n in range(5000))
    change = document(text).edit("old", "new", replace_all=True)
    assert change.summary == "+2 -2 lines"
    assert [line for line in change.diff.splitlines() if line[0] != " "] == [
        *("@@ line 4 @@", "-old 5", "+new 5"),
        *("@@ line 3999 @@", "-old 4000", "+new 4000"),
    ]


@pytest.mark.parametrize("line", [0, 9000, 19_999])
def test_the_diff_of_one_line_in_a_large_file(document, line):
    change = document("".join(f"line {n}.\n" for n in range(20_000))).edit(f"line {line}.\n", "", replace_all=False)
    assert change.summary == "+0 -1 lines"
    assert [each for each in change.diff.splitlines() if each[0] != " "] == [
        f"@@ line {max(1, line - 1)} @@",
        f"-line {line}.",
    ]


def test_a_diff_turns_the_old_text_into_the_new():
    chance = random.Random(2)
    for size in [5] * 100 + [1500] * 5:
        before = [f"{chance.randrange(size)}" for _ in range(size)]
        after = [
            new for line in before for new in ([line] if chance.random() > 2 / size else ["x"] * chance.randrange(3))
        ]
        rebuilt, done = [], 0
        for line in describe_change(*("".join(f"{each}\n" for each in text) for text in (before, after)))[
            1
        ].splitlines():
            kept = int(line.split()[2]) - 1 if line[0] == "@" else done + (line[0] == " ")
            rebuilt += before[done:kept] + [line[1:]] * (line[0] == "+")
            done = kept + (line[0] == "-")
        assert rebuilt + before[done:] == after
