"""The platforms on which the plugin's package requires pyghostty."""

import runpy
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
CONFIG = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["metadata"]["hooks"]["custom"]


@pytest.mark.parametrize(
    ("system", "machine", "required"),
    [
        ("linux", "x86_64", True),
        ("linux", "aarch64", True),
        ("darwin", "x86_64", True),
        ("darwin", "arm64", True),
        ("linux", "armv7l", False),
        ("win32", "AMD64", False),
        ("freebsd14", "amd64", False),
    ],
)
def test_the_marker(system, machine, required):
    marker = Requirement(CONFIG["emulator"]).marker
    assert marker.evaluate({"sys_platform": system, "platform_machine": machine}) is required


@pytest.mark.parametrize(
    ("tags", "required"),
    [
        (["manylinux_2_28_x86_64", "manylinux_2_27_x86_64", "linux_x86_64"], True),
        (["manylinux_2_26_x86_64", "linux_x86_64"], False),
        (["musllinux_1_2_x86_64", "linux_x86_64"], False),
        (["macosx_12_0_arm64"], False),
    ],
)
def test_the_build_leaves_it_out_where_no_wheel_fits(monkeypatch, tags, required):
    pytest.importorskip("hatchling")
    monkeypatch.setattr("packaging.tags.platform_tags", lambda: tags)
    metadata = {}
    runpy.run_path(str(ROOT / "hatch_build.py"))["DependenciesHook"](str(ROOT), CONFIG).update(metadata)
    names = {Requirement(each).name for each in metadata["dependencies"]}
    assert names == {"shellquay-core", "starlette"} | ({"pyghostty"} if required else set())
