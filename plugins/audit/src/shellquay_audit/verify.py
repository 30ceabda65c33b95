"""Verifies the audit log's hash chain."""

import asyncio
from dataclasses import dataclass, field

from shellquay_audit import records
from shellquay_audit.files import LogFiles

MAX_PROBLEMS = 100


@dataclass
class Report:
    files: int = 0
    records: int = 0
    torn: int = 0
    head: str | None = None
    """The hash of the last record."""
    problems: list[str] = field(default_factory=list)

    def add_problem(self, problem: str) -> None:
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append(problem)


async def verify(files: LogFiles, first: int = 1, expected: str | None = None) -> Report:
    """Verify the files from number `first` onwards. If `expected` is given, some record must have that hash."""
    report = Report()
    numbers = [number for number in files.numbers() if number >= first]
    head: bytes | None = records.CHAIN_START if numbers[:1] == [1] else None
    missing_hash = expected.encode() if expected else None
    pruned = first - 1
    for before, number in zip([None, *numbers], numbers, strict=False):
        name = files.path(number).name
        if before is not None and number != before + 1:
            report.add_problem(f"{_name_files(files, before + 1, number - 1)} missing.")
            head = None
        report.files += 1
        count = 0
        for lines in files.forward(number):
            for line in lines:
                count += 1
                if not (found := records.stored_hashes(line)):
                    if records.parse(line):
                        report.add_problem(f"{name}, line {count}: the record is not part of the chain.")
                    else:
                        report.torn += bool(line.strip())
                    continue
                if records.compute_hash(line) != found[1]:
                    report.add_problem(f"{name}, line {count}: the record was changed.")
                elif head not in (None, found[0]):
                    report.add_problem(f"{name}, line {count}: records before it were removed, added or moved.")
                elif b'"event":"pruned"' in line[:200] and (record := records.parse(line)):
                    pruned = max(pruned, record.get("through_file", 0))
                head = found[1]
                report.records += 1
                report.head = head.decode()
                if head == missing_hash:
                    missing_hash = None
            await asyncio.sleep(0)
    if numbers and numbers[0] > pruned + 1:
        span = _name_files(files, pruned + 1, numbers[0] - 1)
        report.add_problem(f"{span} missing. After archiving old files, pass --from {numbers[0]}.")
    if first > 1 and not numbers:
        report.add_problem(f"{_name_files(files, first, first)} missing.")
    if missing_hash:
        report.add_problem("No record has the expected hash, so the log was cut short or rewritten.")
    return report


def _name_files(files: LogFiles, first: int, last: int) -> str:
    if first == last:
        return f"{files.path(first).name} is"
    return f"{files.path(first).name} to {files.path(last).name} are"
