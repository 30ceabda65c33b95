import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from shellquay import Arguments, QuayError, Settings, SettingsModels, Tool, hookimpl
from shellquay.hookspecs import Hooks

pytestmark = pytest.mark.anyio


@pytest.fixture
def install(quay):
    """Put a distribution with one plugin on the path of the next command."""

    def install(name, source, distribution="extra"):
        (quay.work / f"{distribution}.py").write_text(f"from shellquay import *\n{source}")
        info = quay.work / f"{distribution}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {distribution}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[shellquay.plugins]\n{name} = {distribution}\n")

    return install


@pytest.mark.parametrize(
    ("name", "source", "complaint"),
    [
        ("mine", "import absent_module", "Plugin mine failed to load: ModuleNotFoundError"),
        ("mine", "assert False", "Plugin mine failed to load: AssertionError"),
        ("mine", "@hookimpl\ndef shellquay_clasifiers(): ...", "Did you mean shellquay_classifiers?"),
        ("mine", "def shellquay_classifiers(): ...", "Plugin mine defines shellquay_classifiers without @hookimpl"),
        ("mine", "@hookimpl\ndef shellquay_classifiers(nope): ...", "Plugin mine is invalid"),
        ("mine", "@hookimpl\ndef shellquay_classifiers(): 1 / 0", "Plugin mine failed in shellquay_classifiers"),
        ("local", "", "Plugin local is installed twice, by extra and shellquay-local"),
    ],
)
def test_a_bad_plugin_stops_start_up(quay, install, name, source, complaint):
    quay.configure("local")
    install(name, source)
    done = quay.cli(env={"PYTHONPATH": str(quay.work)})
    assert (done.returncode, done.stdout) == (1, "")
    assert complaint in done.stderr


def test_a_disabled_plugin_is_listed_but_not_imported(quay, install):
    install("mine", "raise SystemExit(9)")
    done = quay.cli("plugins", "--json", env={"PYTHONPATH": str(quay.work), "SHELLQUAY_DISABLED_PLUGINS": '["mine"]'})
    listed = {plugin["name"]: plugin for plugin in json.loads(done.stdout)}
    assert (listed["mine"]["enabled"], listed["local"]["hooks"]) == (False, ["shellquay_transports"])


@pytest.mark.parametrize("argv", [["--help"], ["check", "ls"], ["history"]])
def test_short_commands_import_nothing_heavy(quay, argv):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "shellquay", *argv], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert not imported & {"mcp", "mcp_types", "asyncssh", "aiodocker", "textual", "jc", "uvicorn", "pyghostty"}


def test_a_plugin_can_use_all_of_the_sdk_although_start_up_skips_part(quay, install):
    quay.configure("local")
    hook = "@hookimpl\ndef shellquay_tools():\n"
    install("mine", f"{hook} import mcp.server\n print(mcp.server.MCPServer, mcp.Client)\n return []")
    done = quay.cli(env={"PYTHONPATH": str(quay.work)})
    assert (done.returncode, done.stdout) == (0, "")
    assert "MCPServer'> <class" in done.stderr


async def test_a_plugin_adds_settings_tools_and_commands(quay):
    class Greeting(Settings):
        greeting: str = "hello"

    class Who(Arguments):
        name: str

    class Plugin:
        @hookimpl
        def shellquay_settings(self):
            return [SettingsModels(server=Greeting)]

        @hookimpl
        def shellquay_tools(self, runtime):
            async def greet(call, arguments):
                return {"text": f"{runtime.config.settings.section(Greeting).greeting} {arguments.name}"}

            return [Tool("greet", "Greets.", Who, greet, read_only=True)]

    quay.configure("local", Plugin(), greeting="ahoy")
    async with quay.client() as client:
        assert await client.call("greet", name="you") == {"text": "ahoy you"}


def test_two_tools_of_one_name_stop_start_up(quay):
    twin = SimpleNamespace(shellquay_tools=hookimpl(lambda: [Tool("exec", "", Arguments, print)]))
    quay.configure("local", twin)
    with pytest.raises(QuayError, match="Two tools are named exec"):
        quay.runtime().check()


def test_every_hook_is_used_by_a_bundled_plugin(quay):
    plugins = quay.runtime().plugins
    used = {hook for name in plugins.names for hook in plugins.hooks_of(name)}
    assert used == {name for name in vars(Hooks) if name.startswith("shellquay_")}


def test_missing_guards_are_named(quay):
    quay.configure("local", approval_mode="auto")
    assert "No redactor" in quay.cli().stderr
    warnings = " ".join(quay.runtime().check())
    assert "No audit sink" in warnings
    assert '"auto"' in warnings
