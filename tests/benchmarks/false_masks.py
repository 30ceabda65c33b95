"""Count the masks in source trees: `python tests/benchmarks/false_masks.py [--list] FOLDER...`.

Published source has next to no real secrets, so each mask is a false one or a sample password. Tests are left out,
since they are full of sample passwords, and so are minified and binary files.
"""

import argparse
import re
from pathlib import Path

from shellquay import Masker
from shellquay_redact.redactor import SecretRedactor

LEFT_OUT = re.compile(r"(?i)(?:^|/)(?:\.git|tests?|specs?|testdata|__tests__)/|[._](?:test|spec|min)\.|\.map$")
MINIFIED_BYTES_PER_LINE = 500


def source_files(folder):
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not LEFT_OUT.search(path.relative_to(folder).as_posix()):
            data = path.read_bytes()
            if b"\0" not in data and len(data) < MINIFIED_BYTES_PER_LINE * data.count(b"\n"):
                yield path, data


def in_context(data, secret):
    before = data[max(0, secret.start - 70) : secret.start].rpartition(b"\n")[2].lstrip()
    after = data[secret.end : secret.end + 20].partition(b"\n")[0]
    value = data[secret.start : secret.end][:70].replace(b"\n", b" ")
    return "{}«{}»{}".format(*(part.decode(errors="replace") for part in (before, value, after)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--list", action="store_true", help="print each mask with the text around it")
    options = parser.parse_args()
    masker = Masker([SecretRedactor({})])
    counts = {}
    for folder in options.folders:
        lines = masks = 0
        for path, data in source_files(folder):
            secrets = masker.find(data)
            lines += data.count(b"\n")
            masks += len(secrets)
            for secret in secrets if options.list else ():
                print(f"{path.relative_to(folder.parent)}\t{secret.kind}\t{in_context(data, secret)}")
        counts[folder.name] = lines, masks
    counts["all"] = tuple(map(sum, zip(*counts.values(), strict=True)))
    for name, (lines, masks) in counts.items():
        print(f"{name:40} {lines:9,} lines {masks:6,} masks {masks / max(1, lines) * 1e5:7.1f} in 100,000 lines")


if __name__ == "__main__":
    main()
