"""All the rules together, on random mixtures of their samples."""

import random

from shellquay_redact.redactor import SecretRedactor
from support.redaction import CONTEXTS, TOKENS, VISIBLE, masker, random_text


def test_fuzzed_text_gives_valid_spans_and_no_redactor_failure():
    fuzz = random.Random(8)
    redactor = SecretRedactor({})
    samples = [*CONTEXTS, *VISIBLE, *(token for _, token in TOKENS)]
    samples += ["kind: Secret\n", "data:\n  a: b\n", '"data":{"a":"b"},"kind":"Secret"', random_text(64) + "\n"]
    samples += ['"apiVersion":"v1","data":{"a":"YWJjZGVm","b":"a=b="}', "data:\n  a: YWJj=GVm\n", "sh <<E\n", "sh -c '"]
    samples += [f"{random_text(30)}+\n" * 3, f"={random_text(30)}={random_text(32)}\n", random_text(70) + "\\n"]
    samples += [f"-----{edge} PRIVATE KEY-----\n" for edge in ("BEGIN", "END")]
    samples += [
        "id,password\n",
        " a | token\n---+---\n",
        "a  password\n-  ---\n",
        "é  日本\n",
        "1|2\n",
        '1,"2"\n',
        "a\0" * 9,
    ]
    samples += ["CREATE TABLE t (a, password);", "INSERT INTO t VALUES (1,'a'),(", "COPY t (password) FROM stdin;\n"]
    samples += ["<tr><th>password</th></tr>", "<tr><td>a", "password\x1fa\x1e", "-[ RECORD 1 ]\npassword | a\n"]
    pieces = [sample.replace("§", random_text(12)).replace("⏎", "\n").encode() for sample in samples]
    pieces += [bytes([byte]) for byte in b"\n\n\n \"'\\=:\0\xff"] * 8
    for _ in range(5000):
        chosen = fuzz.choices(pieces, k=fuzz.randint(1, 8))
        noise = b"".join(each[fuzz.choice([0, fuzz.randrange(len(each))]) :][: fuzz.randint(1, 90)] for each in chosen)
        for start, end, kind in redactor.find(noise):
            assert 0 <= start < end <= len(noise), noise
            assert all(redactor.values_in_masked(noise[start:end], kind)), noise
        assert "withheld" not in masker.command(noise.decode(errors="replace")), noise
        token = fuzz.choice(TOKENS)[1].encode()
        text = noise.replace(token[-16:], b"") + b" " + token + b" "
        assert token[-16:] not in masker.with_masks(text, masker.find(text)), noise
