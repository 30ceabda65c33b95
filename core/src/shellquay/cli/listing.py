"""`shellquay plugins`."""

import json
from argparse import ArgumentParser, Namespace
from functools import partial

from shellquay.plugins import Plugins, installed_plugins
from shellquay.runtime import Application
from shellquay.subcommands import Subcommand
from shellquay.text import table


def _configure(parser: ArgumentParser, runtime: Application) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


async def _list(plugins: Plugins, runtime: Application, arguments: Namespace) -> int:
    runtime.check()
    listed = []
    rows = [["PLUGIN", "VERSION", "ADDS"]]
    for name, entry in installed_plugins().items():
        enabled = name in plugins.names
        hooks = plugins.hooks_of(name) if enabled else []
        distribution, version = (entry.dist.name, entry.dist.version) if entry.dist else ("", "")
        listed.append(
            {"name": name, "distribution": distribution, "version": version, "enabled": enabled, "hooks": hooks}
        )
        adds = ", ".join(hook.removeprefix("shellquay_").replace("_", " ") for hook in hooks)
        rows.append([name, version, adds if enabled else "(disabled)"])
    print(json.dumps(listed) if arguments.json else table(rows))
    return 0


def command(plugins: Plugins) -> Subcommand:
    return Subcommand("plugins", "list the installed plugins", partial(_list, plugins), _configure)
