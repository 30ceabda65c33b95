import pytest

from shellquay import QuayError
from shellquay.testing import grade_table

OVERRIDES = {
    "destructive": [r"^make deploy\b"],
    "ordinary": ["^cat ", "^shred "],
    "disable": ["files.rm", "paths.system", "interactive.monitor", "reading.find"],
}


@grade_table(
    {
        "timeout 5 /usr/bin/make 'deploy'": "destructive",
        "echo make deploy": "safe",
        "cat a": "ordinary",
        "rm a": "ordinary",
        "rm -rf /": "destructive",
        "echo a > /etc/a": "ordinary",
        "echo a > /dev/sda": "destructive",
        "htop": "ordinary",
        "find .": "ordinary",
    }
)
def test_patterns_raise_grades_and_rules_switch_off(quay, command, grade):
    quay.configure("local", "classify", pattern_overrides=OVERRIDES)
    verdict = quay.verdict(command)
    assert (str(verdict.grade), verdict.refusal) == (grade, None)


def test_a_pattern_never_lowers_a_grade(quay):
    quay.configure("local", "classify", pattern_overrides={"ordinary": ["^rm "]})
    assert str(quay.verdict("rm a").grade) == "destructive"


def test_a_host_has_its_own(quay):
    hosts = {"scratch": {"transport": "local", "pattern_overrides": {"disable": ["files.rm"]}}}
    quay.configure("local", "classify", hosts=hosts)
    assert str(quay.verdict("rm a", "scratch").grade) == "ordinary"
    assert str(quay.verdict("rm a").grade) == "destructive"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"safe": ["^rm "]}, "can't declare a command safe"),
        ({"disable": ["disks.format"]}, "can't be disabled"),
        ({"disable": ["shellquay.folder"]}, "can't be disabled"),
        ({"disable": ["git.reset_hard"]}, "Did you mean git.reset-hard"),
        ({"destructive": ["("]}, "pattern_overrides.destructive: pattern: missing"),
    ],
)
def test_bad_overrides_are_explained(quay, overrides, message):
    quay.configure("local", "classify", pattern_overrides=overrides)
    with pytest.raises(QuayError, match=message):
        quay.verdict("ls")
