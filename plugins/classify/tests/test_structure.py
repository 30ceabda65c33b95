"""What the parser tells sessions about a command line, checked against real shells."""

import random
import subprocess

import pytest

from shellquay import Source, Structure
from shellquay_classify.syntax.parser import parse


def structure(text):
    return parse(Source(text)).structure


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("./Run 'a b' \"$x\" *.py '*.c'", [("./Run", "a b", "", "", "*.c")]),
        ('eval "$x"; $CMD; source f', [("eval", ""), ("",), ("source", "f")]),
        ("e\\xport A; declare -x B=1; unset -f g", [("export", "A"), ("declare", "-x", "B=1"), ("unset", "-f", "g")]),
        ("time -p command -p builtin umask 1", [("umask", "1")]),
        ("command -v cd", [("command", "-v", "cd")]),
        ("[ -e a ] && coproc cat", [("[", "-e", "a", "]"), ("coproc", "cat")]),
        (">f read x; c? /", [("read", "x"), ("", "/")]),
        ("f() { local a; }; echo $(pwd)", [("local", "a"), ("pwd",), ("echo", "")]),
        ("sudo sh -c 'cd /; A=1; if'", [("sudo", "sh", "-c", "cd /; A=1; if")]),
    ],
)
def test_calls(text, calls):
    assert list(structure(text).calls) == calls


def test_pipelines():
    text = "a | command b 2>&1 | { c; }; d; cat <<E | e\nx\nE\ncase a in a|b) ;; esac"
    assert structure(text).pipelines == (("a", "b", ""), ("cat", "e"))


FLAGS = {
    "sets_variables": [
        *("A=1", "a=1 ls", "a[1]+=2", "for a in b; do :; done", "((n++))", "echo $((n=1))", "echo ${A:=1}"),
        *("echo ${a[0]=1}", "cat <<E\n${A=1}\nE", "ls {fd}>f", "time A=1", "[[ a =~ b ]]", "test -v 'a[n++]'"),
    ],
    "substitutes": ["echo $(a)", 'echo "`a`"', "cat <<E\n$(a)\nE"],
    "writes_to_process": ["tee >(a)", "ls > >(a)"],
    "opens_descriptors": ["exec 3>f", "exec >a 10<f", "command exec 4<&0"],
}


@pytest.mark.parametrize(("flag", "text"), [(flag, text) for flag, texts in FLAGS.items() for text in texts])
def test_flags(flag, text):
    assert [name for name in FLAGS if getattr(structure(text), name)] == [flag]


@pytest.mark.parametrize(
    "text", ["ls --color=no 3>f", "env A=1 ls", "echo '$(a)' $((1+2))", "exec 2>f", "cat <(a)", "sh -c 'a=$(b) >(c)'"]
)
def test_no_flags(text):
    found = structure(text)
    assert found == Structure(found.calls)


@pytest.mark.parametrize("text", ["if a", "echo 'a", "time { cd /; }", "echo ${x@P}", "jobs -x cd /", "echo \udc80"])
def test_unreliable_text_has_no_structure(text):
    assert structure(text) is None


@pytest.mark.parametrize(
    "definition",
    [
        "f() { echo }; echo 'é}'; }",
        "f() ( echo a )",
        "f() { echo a; } >&2",
        "f() { echo a; } 2>/dev/null >&2",
        "f()\n{\ncat <<E\n}\nE\n}",
        "f() { cat; } <<E\na\nE",
    ],
)
def test_a_definition_recreates_its_function_and_does_nothing_else(definition):
    (function,) = structure(f"echo before; {definition}\necho after").functions
    assert (function.name, function.text) == ("f", definition)
    defined = subprocess.run(["dash", "-c", 'eval "$1"; command -v f', "-", function.text], capture_output=True)
    assert (defined.stdout, defined.stderr) == (b"f\n", b"")


@pytest.mark.parametrize(
    "place",
    ["a && @", "@ &", "@ >a >b &", "@ | a", "(@)", "if a; then @; fi", "echo $(@)", "echo `@; \\a`", "g() { @; }"],
)
def test_a_conditional_definition_has_no_text(place):
    assert [each.text for each in structure(place.replace("@", "f() { :; }")).functions if each.name == "f"] == [None]


STATELESS = {"echo", "true", "false", ":", "cat", "[", "[[", "test", "break", "env", "sh"}
PIECES = [
    *("true", "echo a", "echo $v", "[ -n a ]", "env v=1 true", "sh -c 'v=1'", "echo 'v=1; cd ..'", "echo ${v:-1}"),
    *("v=1", "v=1 :", "cd ..", "c\\d ..", "export v=1", "umask 77", "set -f", "g() { :; }", ": ${v:=1}", ": $((v=1))"),
    *("((v=1))", ": ${v[0]=1}", ": ${w[v=1]}", ": ${PWD:v=1}", ": $[v=1]", "[[ v=1 -eq 1 ]]", "test -v 'w[v=1]'"),
    *("for v in 1; do :; done", "{cd,..}", ": {v}>/dev/null", "eval v=1", "[[ a =~ a ]]", "alias a=b"),
]
PLACES = [
    *("@", "true; @", "true && @", "{ @; }", "(@)", "! @", "time @", "time -p @", "command @", "builtin @", "@ | cat"),
    *("if @; then :; fi", "case a in a) @;; esac", "echo $(@)", 'echo "@"', "echo @", "cat <<E\n@\nE\n", "# @\n:"),
    *("cat <<'E'\n@\nE\n", "cat <<E && @\na\nE\n", ">/dev/null @", "case @ in a) ;; esac", "[ @ ]", "time ! @"),
]
STATE = "{ set; set +o; umask; pwd; alias; command -v g; } | grep -Ev '^(_|PIPESTATUS|BASH_(LINENO|ARG.|CMDS))='"


@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_the_state_is_unchanged_when_the_structure_says_so(shell, tmp_path):
    def changes_state(text):
        script = f'{STATE} >&8; command eval "$1" >/dev/null; echo ---- >&8; {STATE} >&8'
        argv = [shell, "-c", f"exec 8>&1; {script}", "-", text]
        options = {"cwd": tmp_path, "env": {"PATH": "/usr/bin:/bin"}, "stdin": subprocess.DEVNULL, "timeout": 10}
        before, _, after = subprocess.run(argv, capture_output=True, **options).stdout.rpartition(b"\n----\n")
        return bool(before) and before + b"\n" != after  # a syntax error may end the shell

    def looks_stateless(text):
        found = structure(text)
        return found and not (found.sets_variables or found.functions) and {c[0] for c in found.calls} <= STATELESS

    assert changes_state("v=1")
    rng = random.Random(0)
    texts = [place.replace("@", piece) for place in PLACES for piece in PIECES]
    texts += [rng.choice(PLACES).replace("@", text) for text in rng.sample(texts, 300)]
    stateless = list(filter(looks_stateless, texts))
    assert len(stateless) > 200
    assert list(filter(changes_state, stateless)) == []
