"""A mask that starts at TOKEN may reach as far as the next word end."""

import shlex

import pytest

from shellquay import Source
from shellquay_classify.syntax.parser import parse


def maskable(text):
    data = text.encode()
    ends = parse(Source(text)).word_ends()
    assert ends == sorted(set(ends))
    assert all(0 <= end < len(data) for end in ends)
    start = data.index(b"TOKEN")
    return data[start : next((end for end in ends if end >= start), None)].decode()


@pytest.mark.parametrize(
    "text",
    [
        *("echo é; A=TOKEN;a", "A=TOKEN|sh", "echo TOKEN>x", "A=TOKEN b", "A=TOKEN`id`", "A=TOKEN$(id)"),
        *('A="TOKEN`id`"', 'A="TOKEN$(id)"', 'echo "$(A=TOKEN;b)"', "cat <<E\nA=TOKEN$(id)\nE"),
        *("sh -c 'A=TOKEN;b'", 'ssh web "A=TOKEN;b"', "eval 'A=TOKEN;b'", "trap 'A=TOKEN;b' EXIT", "watch 'a TOKEN;b'"),
        *("su -c 'A=TOKEN;b' me", "acme bash -lc 'A=TOKEN;b'", "echo 'A=TOKEN;b' | sh", "sh <<< 'A=TOKEN;b'"),
        *("bash <<'E'\nA=TOKEN;b\nE", "ssh web <<E\nA=TOKEN\nb\nE", "cat <<'E' | sh\nA=TOKEN;b\nE"),
        *("acme sh <<E\nA=TOKEN;b\nE", 'x=1; tmux new "echo $x; A=TOKEN;b"', "git rebase --exec='A=TOKEN;b'"),
        """sh -c 'echo "'a'"; A=TOKEN;b; echo "'c'"'""",
        """eval 'echo "' '"; A=TOKEN;b; echo "' '"'""",
        "ssh web " + shlex.quote("sudo sh -c " + shlex.quote("A=TOKEN;b")),
    ],
)
def test_a_mask_stops_before_anything_that_runs(text):
    assert maskable(text) == "TOKEN"


@pytest.mark.parametrize(
    "place",
    [
        *("export A='@'", "sshpass -p '@' ssh web id", "echo $'@'", "cat >.env <<'E'\nA=@\nE\nls", "ls # @"),
        *("ssh web 'cat >k' <<'E'\n@\nE", "bash <<'E'\nmysql -p'@'\nE", "sh -c 'ls -l'; echo '@'"),
        "ssh web " + shlex.quote("mysql -p'@'"),
    ],
)
def test_quoted_data_can_be_masked_whole(place):
    secret = "TOKEN;$(a) |`b`"
    assert maskable(place.replace("@", secret)).startswith(secret)


def test_double_quotes_and_escapes():
    assert maskable("""sh -c "mysql -p'TOKEN;a'" b""") == "TOKEN;a'\""
    assert maskable(r'echo "TOKEN; \$(a) $(b)"') == r"TOKEN; \$(a) "
    assert maskable(r"echo TOKEN\;a b") == r"TOKEN\;a"


@pytest.mark.parametrize("text", ["echo 'a", "sh -c 'if'", "cat <<E\n`a`\nE", "echo \udc80"])
def test_unreliable_text_has_no_word_ends(text):
    assert parse(Source(text)).word_ends is None
