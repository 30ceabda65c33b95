"""Masks in commands, which must hide nothing that runs."""

import pytest

from support.redaction import MASK, masker, redact


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("MY_TOKEN=¤;reboot", "MY_TOKEN=§;reboot"),
        ("MY_TOKEN=¤|sh>x<y&z", "MY_TOKEN=§|sh>x<y&z"),
        ("MY_TOKEN=¤`id`$(id)", "MY_TOKEN=§`id`$(id)"),
        ('MY_TOKEN="¤`id`"', 'MY_TOKEN="§`id`"'),
        ("A_TOKEN=¤;B_TOKEN=¤;id", "A_TOKEN=§;B_TOKEN=§;id"),
        ("PASSWORD=letmein wipe every disk\n", "PASSWORD=§ wipe every disk\n"),
        ("echo db://u:¤;reboot;./x@h", "echo db://u:§;reboot;./x@h"),
        ("echo 'password=\"¤'; reboot; echo '\"'", "echo 'password=\"§; reboot; echo '\"'"),
        ("sh -c 'MY_TOKEN=¤;reboot'", "sh -c 'MY_TOKEN=§;reboot'"),
        ('ssh web "MY_TOKEN=¤;reboot"', 'ssh web "MY_TOKEN=§;reboot"'),
        ("bash <<'E'\nMY_TOKEN=¤;reboot\nE", "bash <<'E'\nMY_TOKEN=§;reboot\nE"),
        ("cat <<E\nMY_TOKEN=¤$(id)\nE", "cat <<E\nMY_TOKEN=§$(id)\nE"),
        # A shell would not execute these, so they are part of the password.
        ("export MY_TOKEN='¤;$(a)|`b`'", "export MY_TOKEN='§'"),
        ("sshpass -p '¤;a b' ssh web id", "sshpass -p '§' ssh web id"),
        ("cat >.env <<'E'\nMY_TOKEN=¤;$(a)\nE\nls", "cat >.env <<'E'\nMY_TOKEN=§\nE\nls"),
        ("sh -c \"mysql -p'¤;a'\"", "sh -c \"mysql -p'§'\""),
    ],
)
def test_a_mask_in_a_command_hides_nothing_that_runs(command, expected):
    assert MASK.sub("§", masker.command(command.replace("¤", "aB3xK9qLm2Zr"))) == expected


def test_a_command_inside_a_value_stays_visible():
    assert redact('TOKEN="abcd1234$(rm -rf build)"') == 'TOKEN="§$(rm -rf build)"'
    assert redact("TOKEN=abcd1234$(rm -rf build)") == "TOKEN=§$(rm -rf build)"
    assert redact("PASSWORD=letmein rm notes\n") == "PASSWORD=§ rm notes\n"
