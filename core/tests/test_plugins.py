import itertools
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from shellquay import Arguments, Classifier, Finding, Grade, QuayError, Settings, SettingsModels, Tool, hookimpl
from shellquay.hookspecs import Hooks
from shellquay.testing import eventually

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
        ("mine", "@hookimpl\ndef shellquay_classifiers(): pass", "Plugin mine failed in shellquay_classifiers"),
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


class Grading(Classifier):
    def __init__(self, grade, reason, refusal=None):
        self.finding = Finding(grade, reason, refusal=refusal)

    def classify(self, script, host):
        yield self.finding


def adding(hook, *items, **options):
    return SimpleNamespace(**{f"shellquay_{hook}": hookimpl(**options)(lambda: list(items))})


def test_hooks_run_in_the_order_of_plugin_names_unless_they_ask_otherwise(quay):
    options = [{"trylast": True}, {}, {}, {"tryfirst": True}]
    quay.configure(*(adding("health_checks", n, **each) for n, each in enumerate(options)))
    assert quay.runtime().health_checks == [3, 1, 2, 0]


def test_a_wrapper_can_change_what_the_other_plugins_add(quay):
    class Wrapper:
        @hookimpl(wrapper=True)
        def shellquay_health_checks(self, runtime):
            results = yield
            return [[item.upper() for item in items] for items in results] + [[runtime.config.home.name]]

    quay.configure(Wrapper(), adding("health_checks", "a", "b"))
    assert quay.runtime().health_checks == ["A", "B", ".shellquay"]


@pytest.mark.parametrize(("failing", "plugin"), [("inner", 1), ("before", 0), ("after", 0), ("no result", 0)])
def test_the_plugin_that_fails_is_named_when_a_wrapper_is_involved(quay, failing, plugin):
    def step(name):
        if name == failing:
            raise KeyError(name)
        return []

    @hookimpl(wrapper=True)
    def wrapper():
        step("before")
        results = yield
        step("after")
        return None if failing == "no result" else results

    inner = hookimpl(lambda: step("inner"))
    quay.configure(SimpleNamespace(shellquay_classifiers=wrapper), SimpleNamespace(shellquay_classifiers=inner))
    with pytest.raises(QuayError, match=f"^Plugin throwaway{plugin} failed in shellquay_classifiers"):
        quay.runtime().check()


def test_the_verdict_is_the_same_in_any_order(quay):
    classifiers = [
        Grading(Grade.DESTRUCTIVE, "deletes"),
        Grading(Grade.DESTRUCTIVE, "overwrites", "command_denied"),
        Grading(Grade.SAFE, "waits for input", "interactive_program_refused"),
    ]
    verdicts = []
    for order in itertools.permutations([{"tryfirst": True}, {}, {"trylast": True}]):
        plugins = [adding("classifiers", each, **options) for each, options in zip(classifiers, order, strict=True)]
        quay.configure("local", *plugins)
        verdict = quay.verdict("true")
        verdicts.append((verdict.grade, verdict.reasons, verdict.refusal))
    assert verdicts == [verdicts[0]] * 6
    assert verdicts[0][0] == Grade.DESTRUCTIVE


def test_two_commands_of_one_name_stop_start_up(quay, install):
    quay.configure("local")
    install("mine", "@hookimpl\ndef shellquay_commands(): return [Subcommand.from_module('run', '', 'extra')]")
    done = quay.cli("--help", env={"PYTHONPATH": str(quay.work)})
    assert "Two commands are named run, from shellquay and plugin mine" in done.stderr


async def test_the_server_reads_the_login_environment_before_the_first_call(quay, monkeypatch):
    monkeypatch.setenv("SHELL", "/bin/sh")
    (quay.user_home / ".profile").write_text('touch "$HOME/read"')
    quay.configure("local", login_environment=True)
    async with quay.client(stdio=True):
        assert await eventually((quay.user_home / "read").exists)
