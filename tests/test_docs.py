"""The manual names everything that users can meet."""

import inspect
import re
from pathlib import Path

import pytest

from shellquay import HostSettings
from shellquay.hookspecs import Hooks
from shellquay.protocol.dispatch import Dispatcher

ROOT = Path(__file__).parent.parent
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("contrib/*/README.md")])


def missing(names, page):
    text = (ROOT / "docs" / page).read_text()
    return sorted(name for name in names if f"`{name}`" not in text)


def test_every_hook_is_documented_with_its_parameters():
    hooks = {name: hook for name, hook in vars(Hooks).items() if name.startswith("shellquay_")}
    signatures = [f"{name}({', '.join(inspect.getfullargspec(hook).args[1:])})" for name, hook in hooks.items()]
    assert missing(signatures, "plugins.md") == []


def test_every_tool_and_argument_is_documented(quay):
    (quay.home / "config.toml").write_text('approvers = ["token"]')
    runtime = quay.runtime()
    listing = Dispatcher(runtime, runtime.tools).listing()
    names = {name for tool in listing for name in (tool["name"], *tool["inputSchema"]["properties"])}
    assert missing(names, "tools.md") == []


def test_every_error_code_is_documented():
    source = "".join(
        file.read_text() for pattern in ("core/src/**/*.py", "plugins/*/src/**/*.py") for file in ROOT.glob(pattern)
    )
    codes = set(re.findall(r'(?:QuayError\(\s*|refusal=)"([a-z]+_[a-z_]+)"', source))
    assert len(codes) > 25
    assert missing(codes, "tools.md") == []


def test_every_setting_is_documented(quay):
    runtime = quay.runtime()
    host_models = [each.host_settings for each in runtime.hosts.transports.values() if each.host_settings]
    models = [*map(type, runtime.config.settings.sections()), HostSettings, *host_models]
    assert (
        missing({key for model in models for key, field in model.model_fields.items() if field.repr}, "settings.md")
        == []
    )


def test_every_subcommand_and_page_is_mentioned(quay):
    manual = "".join(page.read_text() for page in PAGES)
    subcommands = re.findall(r"^    (\w+)", quay.cli("--help").stdout, re.MULTILINE)
    assert len(subcommands) > 10
    assert [name for name in subcommands if f"shellquay {name}" not in manual] == []
    assert [
        page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in (ROOT / "README.md").read_text()
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
