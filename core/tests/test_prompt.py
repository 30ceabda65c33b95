import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shellquay import Action, Call, Finding, Grade, Host, HostSettings, Principal, Verdict
from shellquay.pipeline.prompt import LINE_CHARS, approval_prompt
from shellquay.transports import Transport

PADDING = "echo " + "x" * 300
DELETES = Finding(Grade.DESTRUCTIVE, "rm deletes files", "rm -rf build")


class Nowhere(Transport):
    name = "nowhere"

    def address(self, host):
        return "deploy@web.example.com"

    async def open(self, host, argv, receiver):
        raise AssertionError("a prompt opens nothing")


def lines(text, *findings, call=None, host="web", **action):
    place = Host(host, HostSettings(transport="nowhere"), Nowhere())
    asked = Action(place, text, verdict=Verdict.of(*findings or [DELETES]), **action)
    return approval_prompt(call or Call("exec"), asked).split("\n")


def test_three_lines_give_the_command_the_host_and_the_grade():
    assert lines("cd app && rm -rf build", cwd="/srv") == [
        "cd app && rm -rf build",
        "Host: web (deploy@web.example.com), in /srv",
        "Grade: destructive: rm deletes files",
    ]


def test_a_long_command_leads_with_its_flagged_part_and_is_given_whole_below():
    shown = lines(f"{PADDING}\nrm -rf build")
    assert shown[0] == "rm -rf build  [flagged part of a longer command, shown below]"
    assert shown[3:] == ["Whole command:", f"| {PADDING}", "| rm -rf build"]


def test_one_flagged_part_does_not_hide_another():
    parts = ["rm " + "a" * 200, "rm -rf ~"]
    findings = [Finding(Grade.DESTRUCTIVE, "rm deletes files", part) for part in parts]
    first = lines("; ".join(parts), *findings)[0]
    assert "rm -rf ~" in first
    assert "[2 flagged parts" in first


def test_a_long_command_with_no_flagged_part_leads_with_its_start():
    first = lines(PADDING, Finding(Grade.OPAQUE, "it can't be read"))[0]
    assert first.startswith("echo xxx")
    assert first.endswith("[start of a longer command, shown below]")


def test_a_line_break_can_be_told_from_a_typed_backslash_and_n():
    assert lines("echo a\nrm -rf build")[3:] == ["Whole command:", "| echo a", "| rm -rf build"]
    assert lines(r"echo a\nrm -rf build")[3:] == []


def test_further_reasons_the_principal_and_the_detail_follow():
    call = Call("exec", principal=Principal("grant:ci", remote=True))
    root = Finding(Grade.PRIVILEGED, "sudo runs as root", "sudo")
    assert lines("sudo rm -rf build", DELETES, root, call=call, detail="one\ntwo")[2:] == [
        "Grade: destructive: rm deletes files (and 1 more)",
        "Also: sudo runs as root",
        "Asked under: grant:ci",
        "one",
        "two",
    ]


@pytest.mark.parametrize(
    ("character", "escaped"),
    [("\x1b", r"\x1b"), ("\r", r"\r"), ("\x9b", r"\x9b"), ("\u202e", r"\u202e"), ("\u2028", r"\u2028")],
)
def test_control_and_direction_characters_are_escaped(character, escaped):
    assert lines(f"rm a{character}b")[0] == f"rm a{escaped}b"


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(*[st.text(st.sampled_from("a \n\r\t\x1b\x85\u202e\u2066\u200bé"), min_size=1).map(lambda t: t * 9)] * 4)
def test_no_text_can_move_or_stretch_the_first_three_lines(text, reason, cwd, host):
    shown = lines(text, Finding(Grade.OPAQUE, reason, text), cwd=cwd, host=host)
    assert all(line.isprintable() for line in shown)
    assert shown[1].startswith("Host: ")
    assert shown[2].startswith("Grade: opaque: ")
    assert all(len(line) <= 2 * LINE_CHARS + 20 for line in shown[:3])
    assert all(line.startswith(("| ", "Whole command:")) for line in shown[3:])
