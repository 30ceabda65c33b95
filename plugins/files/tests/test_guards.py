"""The file tools in the pipeline: grades, questions, checkpoints and fences."""

import asyncio
import json
from functools import partial

import pytest

from shellquay import Classifier, Client, Finding, Grade, Principal, hookimpl
from shellquay.protocol.dispatch import Dispatcher
from shellquay.testing import untagged

pytestmark = pytest.mark.anyio
PASSWORD = "Xk9" + "vT2qLm7Rw4"
EDIT = {"old": "two", "new": "three"}


def audit_results(quay):
    records = [json.loads(line) for file in quay.home.glob("audit/*.jsonl") for line in file.read_text().splitlines()]
    return [each for each in records if each["event"] == "result"]


async def test_edits_in_a_project_do_not_ask_and_can_be_undone(quay, project):
    async with quay.client(answer=False) as client:
        session = await client.session(cwd=str(project / "src"))
        first = await client.call("edit_file", path=str(project / "src/app.py"), **EDIT)
        (project / "mine").write_text("the person's\n")
        await client.call("write_file", session_id=session, path="../new/deep/file", content="new\n")
        await client.call("write_file", session_id=session, path="app.py", content="gone\n", overwrite=True)
    assert (client.prompts, first["replacements"], (project / "src/app.py").read_text()) == ([], 1, "gone\n")
    assert (project / "new/deep/file").read_text() == "new\n"
    undo = quay.cli("undo", "--dir", str(project), "--yes", first["checkpoint_id"])
    assert (project / "src/app.py").read_text() == "one\ntwo\n", undo
    assert ((project / "new/deep/file").exists(), (project / "mine").exists()) == (False, True)


async def test_what_no_checkpoint_covers_asks(quay, project):
    notes, odd = quay.user_home / "docs/notes", quay.user_home / "docs/line\nbreak"
    (project / "link").symlink_to(notes)
    (project / ".gitignore").write_text("node_modules\ndata\n")
    (project / "data").write_text("two\n" + "x" * 2_000_000)
    odd.write_text("two\n")
    async with quay.client(answer=False) as client:
        for path in (notes, project / "link", project / "data", odd):
            assert (await client.call("edit_file", path=str(path), **EDIT))["error"] == "command_denied", path
            assert "Grade: destructive" in client.prompts.pop()
        for path in ("~/.bashrc", f"{project}/.git/hooks/pre-commit"):
            assert (await client.call("write_file", path=path, content="x"))["error"] == "command_denied"
            assert "Grade: privileged" in client.prompts.pop()
        # A new file loses nothing, and is then the agent's own.
        assert (await client.call("write_file", path="~/docs/new/own", content="two"))["bytes"] == 3
        for old, new in (("two", "three"), ("three", "four")):
            assert (await client.call("edit_file", path="~/docs/new/own", old=old, new=new))["replacements"] == 1
    assert (client.prompts, notes.read_text()) == ([], "one\ntwo\n")


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_prompt_has_the_masked_diff_and_a_change_meanwhile_writes_nothing(quay, configure, mode):
    file, new = quay.user_home / "app.conf", quay.user_home / "new"
    file.write_text(f"password = {PASSWORD}\nport = 1\n")
    meanwhile = [lambda: None, lambda: file.write_text("port = 2\nmine\n"), lambda: new.write_text("mine")]
    configure(approval_mode="ask-writes")
    async with quay.client(mode=mode, answer=lambda prompt: meanwhile.pop(0)() is not False) as client:
        assert (await client.call("edit_file", path=str(file), old="= 1", new="= 2"))["replacements"] == 1
        assert file.read_text() == f"password = {PASSWORD}\nport = 2\n"
        assert (await client.call("edit_file", path=str(file), old="= 2", new="= 3"))["error"] == "file_changed"
        assert (await client.call("write_file", path=str(new), content="x"))["error"] == "file_changed"
    lines = untagged(client.prompts[0]).splitlines()
    assert (lines[0], lines[-3:]) == (
        f"edit_file {file}",
        [" password = [quay-redacted:named-value]", "-port = 1", "+port = 2"],
    )
    assert (len(client.prompts), file.read_text(), new.read_text()) == (3, "port = 2\nmine\n", "mine")
    assert PASSWORD not in json.dumps([client.prompts, audit_results(quay)])


async def test_a_token_holds_for_one_content(quay, configure):
    file = quay.user_home / "long"
    configure(approval_mode="ask-writes", approvers=["token"])
    async with quay.client() as client:
        start = "x\n" * 20_000
        asked = await client.call("write_file", path=str(file), content=f"{start}a")
        token = {"confirmation_token": asked["confirmation_token"]}
        swapped = await client.call("write_file", path=str(file), content=f"{start}b", **token)
    assert (swapped["error"], file.exists()) == ("confirmation_token_mismatch", False)


async def test_a_read_that_asks_is_asked_once_and_shows_nothing_before(quay, configure):
    (quay.user_home / ".aws").mkdir()
    file = quay.user_home / ".aws/credentials"
    file.write_text("region = north\n")
    (quay.work / "link").symlink_to(file)
    answers = [False, False, True, True, True]
    async with quay.client(answer=lambda prompt: answers.pop(0)) as client:
        refused = [await client.call("read_file", path="link"), await client.call("edit_file", path="link", **EDIT)]
        assert [each["error"] for each in refused] == ["command_denied"] * 2
        assert "north" not in json.dumps([refused, client.prompts])
        for old, new in (("north", "south"), ("south", "west")):
            assert (await client.call("edit_file", path="link", old=old, new=new))["replacements"] == 1
    assert [prompt.split()[0] for prompt in client.prompts] == ["read_file"] * 3 + ["edit_file"] * 2
    assert file.read_text() == "region = west\n"


async def test_our_own_folder_is_refused_in_every_mode_and_through_symlinks(quay, configure):
    configure(approval_mode="auto")
    (quay.work / "folder").symlink_to(quay.home)
    (quay.work / "dangling").symlink_to(quay.home / "new")
    before = (quay.home / "config.toml").read_text()
    async with quay.client() as client:
        for path in ("~/.shellquay/config.toml", "folder/config.toml", "folder/absent", "dangling"):
            results = [
                await client.call("read_file", path=path),
                await client.call("edit_file", path=path, old="absent", new="x"),
                await client.call("write_file", path=path, content=""),
                await client.call("write_file", path=path, content="", overwrite=True),
            ]
            assert [each.get("error") for each in results] == ["command_denied"] * 4, path
    assert ((quay.home / "config.toml").read_text(), (quay.home / "new").exists()) == (before, False)


class NoInvoices(Classifier):
    def classify(self, script, host):
        if any(arg.endswith("invoices") for command in script.commands for arg in command.args):
            yield Finding(Grade.PRIVILEGED, "invoices are off limits", refusal="off_limits")

    @hookimpl
    def shellquay_classifiers(self):
        return [self]


async def test_fences_classifiers_and_read_only_callers(quay, configure):
    (quay.work / "f").write_text("two\n")
    configure(NoInvoices(), deny=["tee", "cat", "write_file", "sudo"])
    async with quay.client(answer=True) as client:
        narrow = await client.session(allow=["read_file"])
        errors = [
            (await client.call(tool, **arguments)).get("error")
            for tool, arguments in [
                ("write_file", {"path": "g", "content": ""}),
                ("read_file", {"path": "f", "sudo": True}),
                ("edit_file", {"path": "f", "session_id": narrow, **EDIT}),
                ("read_file", {"path": "invoices"}),
                ("read_file", {"path": "f", "session_id": narrow}),
                ("edit_file", {"path": "f", **EDIT}),
            ]
        ]
    assert (errors, client.prompts) == (["command_denied"] * 3 + ["off_limits", None, None], [])
    runtime, reader = quay.runtime(), Principal("grant", frozenset(["local"]), read_only=True, remote=True)
    call = Dispatcher(runtime, runtime.tools).call
    assert (await call("read_file", {"path": "f"}, reader, Client()))["content"] == "three\n"
    assert (await call("edit_file", {"path": "f", "old": "e", "new": ""}, reader, Client()))[
        "error"
    ] == "command_denied"
    await runtime.close()


async def test_edits_that_arrive_together_all_land(quay, configure):
    configure(host_role="disposable")
    (quay.work / "f").write_text("a b c")
    (quay.work / "link").symlink_to("f")
    paths = {"a": "f", "b": "link", "c": f"{quay.work}/../{quay.work.name}/f"}
    async with quay.client() as client:
        await asyncio.gather(*(client.call("edit_file", path=paths[old], old=old, new=old.upper()) for old in "abc"))
        await client.call("read_file", path="./f")
    assert (quay.work / "f").read_text() == "A B C"
    assert {each["command"].split()[1] for each in audit_results(quay)} == {str(quay.work / "f")}


async def test_a_result_has_a_checkpoint_only_if_that_covers_the_file(quay, project):
    (project / ".gitignore").write_text("dist/\nnode_modules/\n")
    generated = [project / "dist/config.js", project / "node_modules/x/i.js"]
    for file in generated:
        file.parent.mkdir(parents=True)
        file.write_text("two\n")
    async with quay.client(answer=True) as client:
        call = partial(client.call, session_id=await client.session(cwd=str(project)))
        uncovered = [await call("edit_file", path=str(file), **EDIT) for file in generated]
        assert ["no checkpoint covers" in prompt for prompt in client.prompts] == [True, True]
        uncovered += [await call("write_file", path=path, content="") for path in ("dist/new.js", "~/docs/new")]
        covered = await call("write_file", path="src/new.py", content="")
    assert [("checkpoint_id" in each, "undo won't" in each["hint"]) for each in uncovered] == [(False, True)] * 4
    assert (set(covered), len(client.prompts)) == ({"bytes", "checkpoint_id"}, 2)


async def test_a_doubtful_edit_asks_even_in_auto_mode(quay, configure):
    configure(approval_mode="auto", host_role="disposable")
    (quay.work / "f").write_text(f"password='{PASSWORD}'\n")
    answers = [False, True]
    async with quay.client(answer=lambda prompt: answers.pop(0)) as client:
        results = [await client.call("edit_file", path="f", old="'", new='"', replace_all=True) for _ in range(2)]
    assert [each.get("error") for each in results] == ["command_denied", None]
    assert (quay.work / "f").read_text() == f'password="{PASSWORD}"\n'
    prompt = untagged(client.prompts[0])
    assert ("changes the quotes" in prompt, prompt.splitlines()[-1]) == (
        True,
        '+password="[quay-redacted:named-value]"',
    )
