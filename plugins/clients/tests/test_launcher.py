"""The recorded command, for each way that shellquay can be installed."""

import json
import sys
import sysconfig

import pytest

from shellquay import QuayError
from shellquay_clients.launcher import is_temporary, launch_command

REPOSITORY = "https://example.com/team/shellquay"
FROM_GIT = {"url": REPOSITORY, "vcs_info": {"vcs": "git", "commit_id": "abc123"}}


@pytest.fixture
def uvx(tmp_path, monkeypatch):
    """Creates an environment like one from uvx, and returns a function that installs packages into it."""
    environment = tmp_path / "uv/archive-v0/Xy12"
    environment.mkdir(parents=True)
    (tmp_path / "uv/uv").touch(mode=0o755)
    monkeypatch.setenv("UV", str(tmp_path / "uv/uv"))
    monkeypatch.setattr(sys, "prefix", str(environment))

    def install(name, origin, *, plugin=None, metadata="", version="0.1.0+src"):
        info = environment / f"{name.replace('-', '_')}-{version}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{metadata}")
        if origin:
            (info / "direct_url.json").write_text(json.dumps(origin))
        if plugin:
            (info / "entry_points.txt").write_text(f"[shellquay.plugins]\n{plugin} = x\n")

    def command():
        with monkeypatch.context() as patch:
            patch.setattr(sys, "path", [str(environment)])
            return launch_command()

    return install, command


def test_without_the_script_the_module_is_run_with_a_safe_import_path(tmp_path, monkeypatch):
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    assert launch_command() == [sys.executable, "-P", "-m", "shellquay"]


def test_under_uvx_the_same_sources_extras_and_plugins_are_recorded(uvx, tmp_path):
    install, command = uvx
    metadata = "Provides-Extra: ssh\nProvides-Extra: docker\nRequires-Dist: shellquay-ssh @ file:///a\n"
    install("shellquay", FROM_GIT, metadata=metadata)
    install("shellquay-ssh", {"url": "file:///a"}, plugin="ssh")
    install("guard", None, plugin="guard", version="2.0")
    recorded = command()
    assert recorded[:3] == [str(tmp_path / "uv/uv"), "tool", "run"]
    assert recorded[-5:] == ["--from", f"shellquay[ssh] @ git+{REPOSITORY}@abc123", "--with", "guard==2.0", "shellquay"]


def test_a_selective_install_under_uvx_records_each_package(uvx):
    install, command = uvx
    install("shellquay-core", FROM_GIT | {"subdirectory": "core"})
    install("shellquay-ssh", {"url": "file:///wheels/ssh.whl"}, plugin="ssh")
    assert command()[-4:-1] == [
        f"shellquay-core @ git+{REPOSITORY}@abc123#subdirectory=core",
        "--with",
        "shellquay-ssh @ file:///wheels/ssh.whl",
    ]


def test_a_package_with_an_unknown_source_is_refused(uvx):
    install, command = uvx
    install("shellquay-core", None)
    with pytest.raises(QuayError, match="source of shellquay-core is unknown"):
        command()


def test_a_temporary_environment_without_uv_is_refused(uvx, monkeypatch):
    monkeypatch.setenv("UV", "/gone/uv")
    with pytest.raises(QuayError, match="uv tool install"):
        uvx[1]()


@pytest.mark.parametrize(
    ("path", "temporary"),
    [("pipx/0a1b", True), ("uv/builds-v0/.tmp1", True), (".tox/py311", False), ("uv/tools/shellquay", False)],
)
def test_which_environments_are_temporary(tmp_path, path, temporary):
    environment = tmp_path / path
    environment.mkdir(parents=True)
    (environment.parent / "CACHEDIR.TAG").touch()
    assert is_temporary(environment) == temporary
