import json

import pytest

from shellquay_audit.health import check
from shellquay_audit.verify import verify

pytestmark = pytest.mark.anyio


@pytest.fixture
async def filled(log):
    server = log.server(audit_file_mb=0.004)
    for n in range(20):
        await server.run(f"echo {n}")
    await server.runtime.close()
    return log


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (lambda lines: [lines[0].replace(b"echo", b"true"), *lines[1:]], "line 1: the record was changed"),
        (lambda lines: lines[1:], "line 1: records before it"),
        (lambda lines: lines[:2] + lines[3:], "line 3: records before it"),
        (lambda lines: [*lines[:2], b"rubbish\n", *lines[3:]], "line 4: records before it"),
        (lambda lines: lines[:3] + lines[2:], "line 4: records before it"),
        (lambda lines: [lines[0], lines[2], lines[1], *lines[3:]], "line 2: records before it"),
        (lambda lines: lines[:-1], "audit-00000002.jsonl, line 1: records before it"),
        (lambda lines: [*lines, lines[-1].replace(b"}\n", b" }\n")], "is not part of the chain"),
    ],
)
async def test_an_edit_is_reported_with_its_line(filled, edit, problem):
    filled.rewrite(edit(filled.lines()))
    assert problem in (await verify(filled.files)).problems[0]


async def test_a_missing_file_is_named(filled):
    filled.files.path(2).unlink()
    assert (await verify(filled.files)).problems == ["audit-00000002.jsonl is missing."]


async def test_a_file_saved_by_a_windows_editor_still_reads(filled):
    filled.rewrite([b"\xef\xbb\xbf", *(line.replace(b"\n", b"\r\n") for line in filled.lines()), b"\r\n"])
    report = await verify(filled.files)
    assert (report.records, report.torn, report.problems) == (40, 0, [])
    pages = await filled.pages(3)
    assert sum(len(each["entries"]) for each in pages) == 20
    assert not any(each["skipped"] for each in pages)


async def test_the_command_reports_archived_files_and_a_cut_end(filled, quay):
    intact = quay.cli("audit", "verify")
    assert intact.returncode == 0
    assert intact.stdout.startswith("The chain is intact: 40 records in ")
    head = intact.stdout.split()[-1]

    filled.files.path(1).unlink()
    archived = quay.cli("audit", "verify")
    assert archived.returncode == 1
    assert "pass --from 2" in archived.stdout
    assert quay.cli("audit", "verify", "--from", "2", "--expect", head).returncode == 0

    last = filled.files.numbers()[-1]
    filled.rewrite(filled.lines(last)[:-1], last)
    cut = quay.cli("audit", "verify", "--from", "2", "--expect", head, "--json")
    assert cut.returncode == 1
    assert "cut short" in json.loads(cut.stdout)["problems"][0]


async def test_doctor_passes_an_unused_and_a_healthy_log(log):
    assert [each.status for each in await check(log.files)] == ["ok"]
    await log.server().run("true")
    assert [each.status for each in await check(log.files)] == ["ok"]


async def test_doctor_says_how_to_fix_each_fault(log):
    log.files.folder.write_text("in the way")
    (blocked,) = await check(log.files)
    assert blocked.status == "failed"
    assert str(log.files.folder) in blocked.mend

    log.files.folder.unlink()
    await log.server().run("true")
    log.rewrite(log.lines()[1:])
    log.files.path(1).chmod(0o644)
    exposed, broken = await check(log.files)
    assert (exposed.status, broken.status) == ("warning", "failed")
    assert "chmod" in exposed.mend
    assert "audit verify" in broken.mend
