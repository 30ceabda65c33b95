"""Each way to install, into a new environment outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.stdio import StdioServer, scratch_home

pytestmark = pytest.mark.timeout(600)
ROOT = Path(__file__).parent.parent
UV = find_uv_bin()


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    copy = tmp_path_factory.mktemp("repository")
    for name in ("core", "plugins"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__", "tests", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    for command in ("init", "add .", "-c user.name=test -c user.email=test@example.invalid commit -m copy"):
        run("git", *command.split(), cwd=copy, env=os.environ | {"GIT_CONFIG_GLOBAL": os.devnull})
    return copy


@pytest.fixture(scope="module")
def wheels(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    run(UV, "build", "--wheel", "--all-packages", "--out-dir", folder, cwd=repository)
    return {wheel.name.split("-")[0].removeprefix("shellquay_"): wheel for wheel in folder.glob("shellquay_*.whl")}


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    """Leaves exactly what was asked for. The packages that stay from the last test keep their compiled bytecode."""
    folder = tmp_path_factory.mktemp("env")
    run(UV, "venv", "--python", sys.executable, folder)

    def install(*requirements):
        run(UV, "pip", "install", "--exact", "--python", folder / "bin/python", *requirements, cwd=folder)
        return folder / "bin/shellquay"

    return install


def plugins_of(command):
    with scratch_home() as (home, env):
        return [plugin["name"] for plugin in json.loads(run(command, "plugins", "--json", env=env, cwd=home))]


def plugins_of_working(command, **settings):
    with scratch_home(**settings) as (home, env), StdioServer([command], env=env, cwd=home) as server:
        if "local" in str(server.call("list_hosts")):
            assert server.call("exec", command="echo installed")["stdout"] == "installed\n"
    return plugins_of(command)


def test_core_and_one_transport_from_wheels(wheels, install):
    command = install(wheels["core"], wheels["local"])
    assert plugins_of_working(command, approval_mode="auto") == ["local"]


def test_the_default_set_from_a_git_url_with_pip(repository, tmp_path):
    python, command = tmp_path / "bin/python", tmp_path / "bin/shellquay"
    run(UV, "venv", "--python", sys.executable, tmp_path)
    # A build environment for each plugin would take a minute. The installs with uv check what builds need.
    run(UV, "pip", "install", "--python", python, "hatchling", cwd=tmp_path)
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", "--no-build-isolation"]
    run(*pip, f"git+{repository.as_uri()}", cwd=tmp_path)
    expected = "approve audit checkpoints classify clients confine doctor files hosts local redact structured"
    assert " ".join(plugins_of_working(command)) == expected


def test_everything_as_a_uv_tool(repository, tmp_path):
    env = os.environ | {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    run(
        UV,
        "tool",
        "install",
        "--python",
        sys.executable,
        f"shellquay[all] @ git+{repository.as_uri()}",
        env=env,
        cwd=tmp_path,
    )
    assert plugins_of(tmp_path / "bin/shellquay") == sorted(path.name for path in ROOT.glob("plugins/*/"))


@pytest.mark.parametrize("transport", ["ssh", "docker"])
def test_one_remote_transport_alone(transport, wheels, install):
    command = install(wheels["core"], wheels[transport])
    assert plugins_of_working(command) == [transport]


@pytest.mark.parametrize("extra", ["ssh", "docker"])
def test_a_remote_transport_extra_includes_transfers(extra, repository, install):
    command = install(f"shellquay[{extra}] @ git+{repository.as_uri()}")
    assert {extra, "transfers"} < set(plugins_of(command))


def write_example(page, folder):
    folder.mkdir()
    for name, text in re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)```", (ROOT / "docs" / page).read_text(), re.M | re.S):
        (folder / name).write_text(text)
    return folder


def test_the_worked_examples(wheels, install, tmp_path):
    """Each is packaged with the tutorial's pyproject.toml, as its page says."""
    template = (write_example("plugins.md", tmp_path / "tutorial") / "pyproject.toml").read_text()
    pages = {"notes": "plugin-tool.md", "maintenance": "plugin-approver.md", "prefix": "plugin-transport.md"}
    plugins = [write_example(page, tmp_path / name) for name, page in pages.items()]
    for plugin in plugins:
        (plugin / "pyproject.toml").write_text(re.sub("prod.guard", plugin.name, template))
    base = [wheels[name] for name in ("core", "local", "classify", "approve")]
    pytest_command = install(*base, *plugins, "pytest", "tomlkit").with_name("pytest")
    for plugin in plugins:
        # The many session cases test core, and the bundled transports run them all.
        printed = run(pytest_command, plugin, "-k", "not test_session_case", cwd=tmp_path)
        assert re.search(r"^=+ \d+ passed(, \d+ (deselected|warnings?))* in ", printed, re.M)


def test_the_tutorial_and_the_contrib_plugins(wheels, install, tmp_path):
    plugin = write_example("plugins.md", tmp_path / "prod-guard")
    base = [wheels[name] for name in ("core", "local", "classify", "approve")]
    command = install(*base, plugin, f"shellquay-core[testing] @ {wheels['core'].as_uri()}")
    assert "2 passed" in run(command.with_name("pytest"), plugin, cwd=tmp_path)

    command = install(*base, *ROOT.glob("contrib/*/"))
    assert {"prod-guard", "sandbox", "webhook-approver"} < set(plugins_of_working(command))
