"""Editing one entry of a configuration file must leave the rest unchanged."""

import json
import random
import tomllib

import pytest

from shellquay import QuayError
from shellquay_clients import jsonc, toml
from shellquay_clients.config_file import ConfigFile

ENTRY = {"command": "/opt/bin/shellquay", "args": []}

JSON_FILES = {
    "indented": '{\n  "servers": {\n    "other": {"command": "x"}\n  }\n}\n',
    "tabs": '{\n\t"servers": {\n\t\t"other": {}\n\t},\n\t"inputs": []\n}',
    "trailing commas": '{\n  "servers": {\n    "other": {"args": ["a",],},\n  },\n}\n',
    "comments": '// top\n{\n  /* a } */ "servers": {\n    "other": {} // "why", \n    // end\n  }\n}\n// x',
    "comment marks in strings": '{\n  "servers": {\n    "other": {"url": "http://a/*b*/", "s": "\\",}"}\n  }\n}',
    "numbers and escapes": '{\n  "n": 1.50e3, "s": "\\u00e9 é",\n  "servers": {\n    "other": {}\n  }\n}',
    "one line": '{"servers":{"other":{}},"x":1}',
    "mixed line ends": '{\r\n  "servers": {\n    "other": {}\n  }\r\n}\n',
}
TOML_FILES = {
    "tables": '# top\nmodel = "x"\n\n[mcp_servers.other]  # why\ncommand = "x"\n\n# about tui\n[tui]\na = 1\n',
    "no servers": 'model = "x"\n',
    "dotted": 'mcp_servers.other.command = "x"\n',
    "header in a string": 'notes = """\n[other]\n"""\n',
}


@pytest.fixture
def edit(tmp_path):
    def change(syntax, content, entry):
        path = tmp_path / "file"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        section = ["servers" if syntax is jsonc else "mcp_servers"]
        return ConfigFile(path, syntax, section).with_entry("ours", entry).decode()

    return change


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["lf", "bom-crlf"])
@pytest.mark.parametrize("name", [*JSON_FILES, *TOML_FILES])
def test_adding_and_removing_gives_back_the_same_bytes(edit, name, saved):
    syntax, text = (jsonc, JSON_FILES[name]) if name in JSON_FILES else (toml, TOML_FILES[name])
    text = saved(text)
    added = edit(syntax, text, ENTRY)
    read = syntax.parse(added.removeprefix("\ufeff"))
    assert read["servers" if syntax is jsonc else "mcp_servers"]["ours"] == ENTRY
    assert edit(syntax, added, None) == text


def test_a_new_entry_follows_the_files_layout(edit):
    old = {"servers": {"other": {"command": "x"}}, "theme": "dark"}
    new = old | {"servers": old["servers"] | {"ours": ENTRY}}
    for indent in (2, 4, "\t"):
        text = json.dumps(old, indent=indent).replace("\n", "\r\n")
        assert edit(jsonc, text, ENTRY) == json.dumps(new, indent=indent).replace("\n", "\r\n")


@pytest.mark.parametrize("text", ["", " \n", "\ufeff", "{}", "// none yet", '{"servers": {}}', '{"a": 1 /* b */}'])
def test_an_empty_file_or_section_is_accepted(edit, text):
    added = edit(jsonc, text, ENTRY)
    assert jsonc.parse(added.removeprefix("\ufeff"))["servers"] == {"ours": ENTRY}
    assert ("none yet" in added) == ("none yet" in text)


def test_removing_a_table_keeps_the_comment_above_the_next(edit):
    text = '[mcp_servers.ours]\ncommand = "a"\n[mcp_servers."ours".env]\nA = "1"\n\n# keep\n[tui]\na = 1\n'
    assert edit(toml, text, None).lstrip() == "# keep\n[tui]\na = 1\n"


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers = {other = {command = "x"}}\n',
        'mcp_servers = {ours = {url = "y"}, other = {command = "x"}}\n',
        '[mcp_servers]\nours = {command = "y"}\nother = {command = "x"}\n',
        '[mcp_servers]\nours.command = "y"\nother.command = "x"\n',
        '[mcp_servers.ours]\ncommand = "y"\n[tui]\n[mcp_servers.other]\ncommand = "x"\n',
    ],
)
def test_every_way_to_write_a_toml_table_can_be_edited(edit, text):
    entry = ENTRY | {"env": {"A": "1"}}
    added = edit(toml, text, entry)
    assert tomllib.loads(added)["mcp_servers"] == {"ours": entry, "other": {"command": "x"}}
    assert tomllib.loads(edit(toml, added, None))["mcp_servers"] == {"other": {"command": "x"}}


@pytest.mark.parametrize(
    ("syntax", "text"),
    [
        (jsonc, '{"servers": {"ours": {\n  // why\n  "command": "old"\n}}}'),
        (toml, '[mcp_servers.ours]\n# why\ncommand = "old"\n'),
    ],
)
def test_updating_an_entry_keeps_the_comments_within_it(edit, syntax, text):
    changed = edit(syntax, text, ENTRY)
    assert "why" in changed
    assert "old" not in changed


@pytest.mark.parametrize(
    ("syntax", "content", "cause"),
    [
        (jsonc, '{\n"servers": {"a": }}', "line 2"),
        (jsonc, "[]", "the top level is not a table"),
        (jsonc, '{"servers": []}', "servers is not a table"),
        (jsonc, '{"servers": {}, "servers": {}}', "appears twice"),
        (jsonc, "{} /* unclosed", "Extra data"),
        (jsonc, "{,}", "Expecting"),
        (jsonc, "{}".encode("utf-16"), "not UTF-8"),
        pytest.param(jsonc, "[" * 100_000, "recursion", id="deep"),
        (toml, "[mcp_servers", "Expected"),
        (toml, "mcp_servers = 3", "mcp_servers is not a table"),
    ],
)
def test_an_invalid_file_is_refused_with_the_cause(edit, syntax, content, cause):
    with pytest.raises(QuayError, match=f"{cause}.*was not changed"):
        edit(syntax, content, ENTRY)


def test_comments_are_preserved_in_any_position(edit):
    chance = random.Random(7)
    for _ in range(300):
        names = chance.sample(["a", "b", "ours"], chance.randrange(4))
        members = [token for name in names for token in (f'"{name}"', ":", '{"k": [1]}', ",")]
        tokens = ["{", '"servers"', ":", "{", *members[: chance.choice([-1, None])], "}", "}"]
        text, comments = "", []
        for number, token in enumerate(tokens):
            filler = chance.choice(["", " ", "\n  ", f"/* c{number}, */", f" // c{number}}}\n"])
            if '"ours"' not in tokens[max(0, number - 1) : number + 1]:
                text += token + filler
                comments.append(filler.strip())
            else:
                text += token
        for entry in (ENTRY, None):
            text = edit(jsonc, text, entry)
            assert jsonc.parse(text)["servers"].get("ours") == entry
            assert all(comment in text for comment in comments)
