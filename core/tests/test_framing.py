import random

import pytest

from shellquay.sessions.framing import Report, ReportReader, new_nonce


def read(chunks, nonces):
    reader = ReportReader()
    reader.expected.update(nonces)
    items = []
    for item in [*(item for chunk in chunks for item in reader.feed(chunk)), reader.flush()]:
        if items and type(item) is type(items[-1]) is bytes:
            items[-1] += item
        elif item:
            items.append(item)
    return items


@pytest.mark.parametrize("seed", range(40))
def test_any_split_gives_the_same_output_and_reports(seed):
    dice = random.Random(seed)
    nonces = [dice.randbytes(12).hex().encode() for _ in range(3)]
    look_alikes = [b"\036", b"\0", b"\n", b"text", nonces[0], b"\036" + nonces[1][:-1], b"\036" + b"f" * 24 + b"0\0"]
    expected, stream = [], b""
    for nonce in nonces:
        output = b"-".join(dice.choices(look_alikes, k=dice.randrange(1, 5)))
        body = b"".join(dice.choices([b"0:", b"/a b", b"\036", b"\n"], k=dice.randrange(4)))
        expected += [output, Report(nonce, body)]
        stream += output + b"\036" + nonce + body + b"\0"
    for cut in range(len(stream) + 1):
        assert read([stream[:cut], stream[cut:]], nonces) == expected
    assert read([bytes([byte]) for byte in stream], nonces) == expected


def test_a_nonce_counts_once():
    nonce = new_nonce()
    report = b"\036" + nonce + b"0\0"
    assert read([report + report], [nonce]) == [Report(nonce, b"0"), report]


def test_the_start_of_a_report_at_the_very_end_is_output():
    nonce = new_nonce()
    assert read([b"a\036" + nonce[:5]], [nonce]) == [b"a\036" + nonce[:5]]
