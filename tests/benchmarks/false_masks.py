"""Count the masks in source trees: `python tests/benchmarks/false_masks.py [--list] [--learned] FOLDER...`.

Published source has next to no real secrets, so each mask is a false one or a sample password. Tests are left out,
since they are full of sample passwords, and so are minified and binary files.

With `--learned`, the secrets of all a tree's files are learned first, tests included, as if an agent had printed each.
Only the further masks that this causes are counted.
"""

import argparse
import re
from pathlib import Path

from shellquay import Masker
from shellquay_redact.redactor import SecretRedactor

LEFT_OUT = re.compile(r"(?i)(?:^|/)(?:\.git|tests?|specs?|testdata|__tests__)/|[._](?:test|spec|min)\.|\.map$")
GIT_FOLDER = re.compile(r"(?:^|/)\.git/")
MINIFIED_BYTES_PER_LINE = 500


def source_files(folder, left_out=LEFT_OUT):
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not left_out.search(path.relative_to(folder).as_posix()):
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
    parser.add_argument("--learned", action="store_true", help="count the masks that learned values add")
    options = parser.parse_args()
    counts = {}
    for folder in options.folders:
        lines = masks = 0
        masker = Masker([SecretRedactor({})])
        for path, data in source_files(folder, GIT_FOLDER) if options.learned else ():
            masker.find_in_file(f"/srv/app/{path.relative_to(folder)}", data)
            masker.window(data, 0, 0)
        for path, data in source_files(folder):
            secrets = masker.find(data)
            if options.learned:
                secrets = [secret for secret in secrets if secret.kind == "known-value"]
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
