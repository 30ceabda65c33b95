"""The emulator, the log and the masking of the screen, given bytes directly."""

import base64
import random

import pytest

from shellquay_terminal.emulator import Run, Style
from shellquay_terminal.log import OutputLog
from shellquay_terminal.terminal import Terminal


@pytest.fixture
def make_terminal(quay):
    quay.configure("local", "redact")
    runtime = quay.runtime()

    def feed(*chunks, rows=6, cols=20):
        terminal = Terminal(runtime.hosts.registered()["local"], runtime.masker, rows, cols, answer_queries=False)
        for chunk in chunks:
            terminal.received(0, chunk.encode() if isinstance(chunk, str) else chunk)
        return terminal

    feed.masker = runtime.masker
    return feed


@pytest.fixture
def mask(make_terminal, token):
    return make_terminal.masker.text(token)


def text_of(terminal):
    terminal.ended(0)
    return terminal.log.read(0, 1 << 20)[0].decode()


def private_key(lines):
    body = [base64.b64encode(random.Random(n).randbytes(48)).decode() for n in range(lines)]
    edge = "-----{} RSA PRIVATE" + " KEY-----"
    return [edge.format("BEGIN"), *body, edge.format("END")]


@pytest.mark.parametrize(
    ("output", "lines"),
    [
        ("main\x1b[?1049h\x1b[Hother", ["other", ""]),
        ("main\x1b[?1049hother\x1b[?1049l", ["main", ""]),
        ("x\x1b[4b", ["xxxxx", ""]),
        ("a\r\nb\x1b[S", ["b", ""]),
        ("\x1bP$qm\x1b\\\x1b[38:2::1:2:3mok\x1b[?4m\x1b[?6n", ["ok", ""]),
        ("a" + "語" * 10, ["a" + "語" * 9, "語"]),
        ("e\u0301\x1b(0qq", ["e\u0301──", ""]),
    ],
)
def test_screens(make_terminal, output, lines):
    assert make_terminal(output).screen()[:2] == lines


def test_wide_characters_take_two_columns_however_their_bytes_arrive(make_terminal):
    terminal = make_terminal(*(bytes([byte]) for byte in "日本x".encode()))
    assert terminal.emulator.cursor()[:2] == (0, 5)
    assert text_of(terminal) == "日本x"


def test_runs_carry_colours_and_widths(make_terminal):
    terminal = make_terminal("\x1b[1;31mab\x1b[0;38;2;1;2;255m語\x1b[0me\u0301\x1b[44m\x1b[K")
    assert terminal.emulator.runs(0) == [
        Run("ab", 2, Style(1, None, "bold")),
        Run("語", 2, Style("#0102ff")),
        Run("e\u0301", 1, Style()),
        Run(" " * 15, 15, Style(None, 4)),
    ]


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ("\x1b[31mred\x1b[0m\x1b]0;title\x07\a\0\x9b\r\n", "red\n"),
        ("10%\r50%\r100%\r\n", "100%\n"),
        ("lss\b\x1b[K -l\r\n", "ls -l\n"),
        ("abcd\b\b\b\x1b[CX\r\n", "abXd\n"),
        ("b\bbo\bo_\bl_\bd\r\n", "bold\n"),
        ("日本\b\b語\r\n", "日語\n"),
        ("\x1b[1;1Htop\x1b[3;1Hlow\x1b[3;8Hright", "top\nlow    right"),
        ("x" * 20 + " \r" + "yy\r\n", "x" * 20 + "yy\n"),
        ("x" * 20 + "\x1b[2;1Hyy", "x" * 20 + "yy"),
    ],
)
def test_output_reads_as_it_was_drawn(make_terminal, output, text):
    assert text_of(make_terminal(output)) == text


def test_a_line_ending_split_after_a_wrap_loses_nothing(make_terminal):
    assert text_of(make_terminal("x" * 25 + "\r", "\nnext")) == "x" * 25 + "\nnext"


def test_text_that_was_read_never_changes(make_terminal):
    terminal = make_terminal("$ lss")
    first = terminal.log.commit()
    terminal.received(0, b"\b\x1b[K -l\r\n")
    assert first == 5
    assert text_of(terminal) == "$ lss\n$ ls -l\n"


@pytest.mark.parametrize("indent", range(20))
def test_a_secret_is_masked_wherever_the_rows_cut_it(make_terminal, token, mask, indent):
    screen = "".join(make_terminal(" " * indent + f"{token} after", rows=8).screen())
    assert screen.replace(mask, "").strip() == "after"


@pytest.mark.parametrize("gutter", ["", "    ", "  12 "])
@pytest.mark.parametrize("to_next_row", ["", "\r\n", "\x1b[E"])
def test_a_secret_that_the_program_wrapped_is_masked(make_terminal, token, mask, gutter, to_next_row):
    step = 20 - len(gutter)
    terminal = make_terminal(to_next_row.join(gutter + token[at : at + step] for at in range(0, 40, step)))
    for shown in ("".join(terminal.screen()), text_of(terminal)):
        assert set(shown.replace(mask, "")) <= set(gutter + "\n")


def test_a_secret_that_has_partly_scrolled_off_is_masked(make_terminal, token, mask):
    assert make_terminal(f"a {token}\r\n", rows=2).screen() == [mask, ""]


@pytest.mark.parametrize("screen", ["", "\x1b[?1049h"])
def test_the_middle_of_a_private_key_is_masked(make_terminal, screen):
    lines = make_terminal(screen + "\r\n".join(private_key(40)[:30]), cols=80).screen()
    assert all(line.startswith("[quay-redacted:") for line in lines)


@pytest.mark.parametrize("cols", [40, 64, 80])
def test_each_row_of_a_private_key_has_the_tag_of_the_whole(make_terminal, cols):
    key = private_key(5)
    terminal = make_terminal("\r\n".join([*key, ""]), rows=20, cols=cols)
    assert {*terminal.screen(), *text_of(terminal).split()} == {make_terminal.masker.text("\n".join(key)), ""}


def test_no_paging_shows_a_part_of_a_secret(make_terminal, token, mask):
    terminal = make_terminal(f"é {token} é\r\n")
    terminal.ended(0)
    for size in range(4, 50):
        at, pages = 0, []
        while (page := terminal.log.read(at, size))[0]:
            pages.append(page[0].decode())
            at = page[1]
        assert "".join(pages).replace(mask, "") == "é  é\n"


def test_the_start_of_a_secret_is_withheld_until_it_is_complete(make_terminal, token, mask):
    terminal = make_terminal(f"key {token[:25]}")
    terminal.log.commit()
    assert terminal.log.read(0, 100) == (b"key ", 4)
    terminal.received(0, token[25:].encode() + b"\r\n")
    assert terminal.log.read(4, 100)[0] == f"{mask}\n".encode()


def test_a_secret_that_has_partly_fallen_off_the_log_is_masked(make_terminal, token, mask):
    log = OutputLog(make_terminal.masker, 80, capacity=30)
    log.feed(b"filler\n" * 50_000 + token.encode() + b"\n")
    assert log.start == log.commit() - 30
    assert log.read(log.start, 100)[0] == f"{mask}\n".encode()


def test_any_bytes_give_clean_text_and_a_whole_screen(make_terminal):
    pieces = [*b"\x1b [ ] ; ? 1 9 H A C D K m J P @ \b \r \a \x06 \xff \xc2 \xe8\xaa\x9e word \x1b[ \x1b[".split(b" ")]
    pieces += [b"\n", b"\x0b", b" ", b"\x1b[?1049h", b"\x1b[?1049l", b"\x1b[9999C"]
    for seed in range(200):
        rng = random.Random(seed)
        terminal = make_terminal()
        for _ in range(8):
            terminal.received(0, b"".join(rng.choices(pieces, k=rng.randrange(60))))
            terminal.log.commit()
        assert len(terminal.screen()) == 6
        assert all(sum(run.width for run in terminal.emulator.runs(row)) == 20 for row in range(6))
        terminal.ended(0)
        assert not set(terminal.log.read(0, 1 << 20)[0]) & set(range(32)) - set(b"\t\n")
