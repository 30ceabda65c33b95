"""Real shells are the reference: whatever they run, the parser has seen or has called opaque."""

import os
import random
import shlex
import shutil
import subprocess

import pytest

from shellquay import Grade

MARKER = "marker"
SHELLS = {"bash": ["bash"], "dash": ["dash"], "ash": ["busybox", "ash"], "zsh": ["zsh", "-f"]}
# @ is replaced by shell text, and @@ by that text quoted as one word.
NESTINGS = r"""
true; @
true && @
false || @
echo a | @
@ | cat
@ & wait
( @ )
{ @; }
! @
time @
time { @; }
if @; then :; fi
if false; then :; else @; fi
for i in 1; do @; done
for i in $(@); do :; done
while @; do break; done
case a in a) @;; esac
case $(@) in *) ;; esac
case a in $(@)) ;; esac
f() { @; }; f
trap @@ EXIT
eval @@
sh -c @@
bash -ec @@
echo @@ | sh
sh <<< @@
env A=1 timeout 5 nice -n 1 sh -c @@
command eval @@
echo a | xargs sh -c @@
find . -maxdepth 0 -exec sh -c @@ \;
alias a=@@⏎a
echo $(@)
echo "a $(@) b"
echo `@`
echo "`@`"
echo `:` `@`
echo `:``@`
echo `echo \`@\``
a=$(@)
a=($(@))
export a=$(@)
a=$(@) true
cat <(@)
echo > out$(@)
echo > out a $(@)
cat <<< "$(@)"
echo $(( $(@) 1 ))
echo $((@) )
((@))
echo ${u:-$(@)}
echo ${u:-`@`}
echo "${u:-'$(@)'}"
echo ${u:-<(@)}
echo ${PWD#$(@)}
echo ${PWD/a/$(@)}
echo "${PWD%%`@`}"
[ -n "$(@)" ]
[ a ] || [ b || @ ]
[ -z a || @ ]
[[ -z a || @ ]]
[[ -z a | @ ]]
((@ & $u))
[[ a =~ $(@) ]]
[[ a == `@` ]]
cat <<E⏎$(@)⏎E⏎
cat <<E⏎  $(@)⏎E⏎
cat <<E⏎a `@`⏎E⏎
cat <<-E⏎⇥$(@)⏎⇥E⏎
cat <<E⏎ E⏎'$(@)'⏎E⏎
cat <<'E'⏎ E⏎cat <<F⏎E⏎@⏎F⏎
cat <<E⏎E\⏎⏎@⏎E⏎
cat <<'E'⏎E2⏎E ⏎E)⏎E⏎@
cat <<-E⏎E2 $(@)⏎⇥E⏎
echo $(cat <<'E'⏎E)⏎@⏎E⏎)
echo $(⏎cat <<'E'⏎E)⏎@⏎E⏎)
echo '<<mar'⏎@⏎mar
cat <<E"F"⏎EF⏎@⏎E"F"⏎
cat <<E | @⏎a⏎E⏎
cat <<E && @⏎a⏎E⏎
cat <<E; @⏎a⏎E⏎
sh <<'E'⏎@⏎E⏎
echo a⏎\@
echo a␍#; @
echo a\ #; @
echo \ #; @
echo a\⏎#; @
echo "$\⏎(@)"
echo $'a\\'; @ #'
echo $'a\'; @ #'
echo a == b; @
echo a &>out @
echo a &>out >out @
time {@; }
((@\⏎))
echo ${u:-<\⏎(@)}
x='a[$(@)]'; echo $((x))
x='a[$(@)]'; [[ $x -eq 1 ]]
[[ 'a[$(@)]' -eq 1 ]]
time [[ 'a[$(@)]' -eq 1 ]]
printf -v 'a[$(@)]' b
test -v 'a[$(@)]'
read 'a[$(@)]' <<< b
x='$(@)'; echo ${x@P}
x='$(@)'; echo ${(e)x}
PS4='$(@)'; set -x; :
""".strip().splitlines()
SPELLINGS = [MARKER, "'mar'ker", r"\marker", 'mar""ker', "mar\\\nker", r"$'\x6darker'", "{marker,a}", "mar${u}ker"]
NOISE = [*" \t\n\r\\'\"`$(){}[]#;&|<>=!", "\\\n", "$(", "${", "<<", "$'", " # ", "\\ ", "\v", "\xa0", "é"]


def nest(template, inner):
    template = template.translate(str.maketrans("⏎⇥␍", "\n\t\r")).replace("@P", "\0")
    return (template.replace("@@", shlex.quote(inner)) if "@@" in template else template.replace("@", inner)).replace(
        "\0", "@P"
    )


def generate(rng, noise):
    text = rng.choice(SPELLINGS) if rng.random() < 0.2 else MARKER
    for _ in range(rng.randint(1, 3)):
        text = nest(rng.choice(NESTINGS), text)
    for _ in range(noise):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(NOISE) + text[at + rng.randrange(2) :]
    return text


@pytest.fixture(params=SHELLS)
def runs_marker(request, tmp_path):
    """Whether the shell runs the marker, which is a script that only leaves a file behind."""
    argv = SHELLS[request.param]
    if not shutil.which(argv[0]):
        pytest.skip(f"{argv[0]} is not installed")
    (tmp_path / "bin").mkdir()
    (tmp_path / "work").mkdir()
    marker = tmp_path / "bin" / MARKER
    marker.write_text('#!/bin/sh\necho > "/dev/fd/$REPORT"\n')
    marker.chmod(0o755)

    def run(text):
        # The pipe ends when every process has, so a marker in the background is not missed.
        read, write = os.pipe()
        env = {"PATH": f"{marker.parent}:/usr/bin:/bin", "HOME": str(tmp_path), "REPORT": str(write)}
        silent = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        command = ["timeout", "-s", "KILL", "2", *argv, "-c", text]
        subprocess.run(command, cwd=tmp_path / "work", env=env, pass_fds=[write], **silent)
        os.close(write)
        with open(read, "rb") as report:
            return bool(report.read(1))

    return run


def unseen(grader, texts):
    """The texts in which the parser found neither the marker nor anything unreadable."""
    for text in texts:
        script, verdict = grader(text)
        assert not verdict.refusal or "failed" not in verdict.refusal.reason, text
        if not script.unreadable and MARKER not in [command.program for command in script.commands]:
            yield text


def test_the_marker_is_noticed(runs_marker):
    assert runs_marker("echo $(marker)")
    assert not runs_marker("echo '$(marker)'")


def test_every_nesting_is_seen(grader, runs_marker):
    texts = [nest(template, spelling) for template in NESTINGS for spelling in SPELLINGS]
    assert [text for text in unseen(grader, texts) if runs_marker(text)] == []


@pytest.mark.parametrize("noise", [0, 1, 2])
def test_generated_nestings_are_seen(grader, runs_marker, noise):
    rng = random.Random(noise + int(os.environ.get("FUZZ_SEED", "0")))
    texts = [generate(rng, noise) for _ in range(int(os.environ.get("FUZZ_ROUNDS", "400")))]
    # Noise could make a redirection of any slash, and nothing may be written outside the scratch folder.
    texts = [text for text in texts if not noise or "/" not in text]
    assert [text for text in unseen(grader, texts) if runs_marker(text)] == []


def test_any_text_gets_a_verdict(grader):
    rng = random.Random(int(os.environ.get("FUZZ_SEED", "0")))
    words = [
        "sudo",
        "env",
        "xargs",
        "find",
        "-exec",
        "ssh",
        "git",
        "-c",
        "docker",
        "exec",
        "sh",
        "python",
        "awk",
        "sed",
        "psql",
        "cd",
        "--",
        "-",
        "-I",
        "{}",
        "alias",
        "a=",
    ]
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", "1500"))):
        pieces = rng.choices([*NOISE, *NESTINGS[:40], *(f" {word} " for word in words * 2)], k=rng.randint(1, 12))
        for text in ("".join(pieces), generate(rng, 4)):
            verdict = grader(text)[1]
            assert verdict.grade in Grade
            assert not any("could not be graded" in reason for reason in verdict.reasons), text


@pytest.mark.parametrize(
    "command",
    [
        *("sed s/a/b/ f > f", "tr a b < f > f", "{ cat f; } > ./f", "sh -c 'sort f' > f", "uniq f f"),
        *("sort -o f f", 'echo "$(cat f)" > f', "sort f > g; cat g > f", "sort f >> f", "echo f > f"),
    ],
)
def test_a_command_is_destructive_exactly_when_it_empties_its_input(grader, tmp_path, command):
    (tmp_path / "f").write_text("a\n")
    subprocess.run(["bash", "-c", command], cwd=tmp_path, env={"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)})
    assert (grader(command)[1].grade == Grade.DESTRUCTIVE) == ((tmp_path / "f").read_text() == "")


def test_a_mask_cannot_reach_a_command_that_runs(grader, runs_marker):
    def reaches_marker(text):
        word_ends, start = grader(text)[0].word_ends, text.index("SECRET")
        return word_ends and not any(start < end < text.index(MARKER) for end in word_ends())

    rng = random.Random(int(os.environ.get("FUZZ_SEED", "0")))
    texts = [nest(template, f"echo SECRET;{MARKER}") for template in NESTINGS]
    texts += [nest(rng.choice(NESTINGS), rng.choice(texts)) for _ in range(int(os.environ.get("FUZZ_ROUNDS", "400")))]
    assert [text for text in texts if reaches_marker(text) and runs_marker(text)] == []
