"""The import rules between core and plugins."""

import ast
import importlib
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PLUGINS = sorted([*ROOT.glob("plugins/*/src/*/"), *ROOT.glob("contrib/*/src/*/")])
PUBLIC = ("shellquay.transports", "shellquay.gateway", "shellquay.testing")


def imports(package):
    for file in package.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from ((alias.name, None) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((node.module, alias.name) for alias in node.names)


def test_import_linter_forbids_core_to_import_each_plugin():
    """It takes no wildcard for part of a name, so pyproject.toml lists the plugins."""
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (forbidden,) = (each["forbidden_modules"] for each in contracts if each.get("id") == "no-plugins")
    assert sorted(forbidden) == sorted(package.name for package in PLUGINS)


@pytest.mark.parametrize("package", PLUGINS, ids=lambda path: path.name)
def test_a_plugin_imports_only_the_public_api(package):
    exported = importlib.import_module("shellquay").__all__
    for module, name in imports(package):
        if module.startswith("shellquay") and module.partition(".")[0] != package.name:
            assert module.startswith(PUBLIC) or (module == "shellquay" and name in exported), (module, name)


def test_core_and_the_remote_transports_need_nothing_posix_only(quay):
    """The standard library copes with these being absent, or has already been imported."""
    quay.configure("ssh", "docker", "transfers", "doctor", "hosts")
    script = """
import asyncio, getpass, sys
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios", "tty", "sh"]))
from shellquay.assembly import Assembly
Assembly().check()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
