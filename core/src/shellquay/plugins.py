"""Finding, loading and calling plugins. Any fault here stops start-up and names the plugin."""

import importlib.metadata
from collections.abc import Collection, Mapping
from typing import Any

import pluggy
from stevedore import NamedExtensionManager

from shellquay.errors import QuayError
from shellquay.hookspecs import Hooks
from shellquay.text import did_you_mean

GROUP = "shellquay.plugins"


def installed_plugins() -> dict[str, importlib.metadata.EntryPoint]:
    found: dict[str, importlib.metadata.EntryPoint] = {}
    for entry in importlib.metadata.entry_points(group=GROUP):
        if other := found.get(entry.name):
            owners = " and ".join(sorted(each.dist.name if each.dist else each.value for each in (other, entry)))
            raise QuayError("config_invalid", f"Plugin {entry.name} is installed twice, by {owners}. Remove one.")
        found[entry.name] = entry
    return dict(sorted(found.items()))


def load_plugins(disabled: Collection[str]) -> dict[str, object]:
    """Import each installed plugin that is not disabled."""
    installed = installed_plugins()
    for name in disabled:
        if name not in installed:
            raise QuayError(
                "config_invalid",
                f"disabled_plugins names {name!r}, which is not installed.{did_you_mean(name, installed)}",
            )

    class Uncached(NamedExtensionManager[Any]):
        # stevedore's disk cache can miss a plugin that was just installed or removed.
        def list_entry_points(self) -> list[importlib.metadata.EntryPoint]:
            return list(installed.values())

    def refuse(manager: object, entry: importlib.metadata.EntryPoint, error: BaseException) -> None:
        raise _broken(entry.name, "failed to load", error)

    loaded: dict[str, object] = {}
    for name in sorted(installed.keys() - disabled):
        try:
            loaded[name] = Uncached(GROUP, [name], on_load_failure_callback=refuse)[name].plugin
        except AssertionError as error:  # stevedore lets this one kind through.
            raise _broken(name, "failed to load", error) from error
    return loaded


class Plugins:
    """The loaded plugins, by name."""

    def __init__(self, loaded: Mapping[str, object]) -> None:
        self.names = frozenset(loaded)
        self._manager = pluggy.PluginManager("shellquay")
        self._manager.add_hookspecs(Hooks)
        for name, plugin in loaded.items():
            try:
                self._manager.register(plugin, name)
            except (pluggy.PluginValidationError, ValueError) as error:
                raise _broken(name, "is invalid", error) from error
            self._check_hook_names(name, plugin)

    def hooks_of(self, name: str) -> list[str]:
        callers = self._manager.get_hookcallers(self._manager.get_plugin(name)) or []
        return sorted(caller.name for caller in callers)

    def collect(self, hook: str, **arguments: object) -> list[Any]:
        """Call a hook in each plugin, in the order of their names, and join what they return."""
        callers = getattr(self._manager.hook, hook).get_hookimpls()
        collected: list[Any] = []
        for caller in sorted(callers, key=lambda each: each.plugin_name):
            try:
                collected += caller.function(*(arguments[name] for name in caller.argnames))
            except QuayError:
                raise
            except Exception as error:
                raise _broken(caller.plugin_name, f"failed in {hook}", error) from error
        return collected

    def _check_hook_names(self, name: str, plugin: object) -> None:
        """A hook that is misspelt or unmarked would leave a guard silently switched off."""
        known = [hook for hook in vars(Hooks) if hook.startswith("shellquay_")]
        marked = self.hooks_of(name)
        for hook in marked:
            if hook not in known:
                message = f"Plugin {name} implements the unknown hook {hook}.{did_you_mean(hook, known)}"
                raise QuayError("config_invalid", message)
        for hook in known:
            if hasattr(plugin, hook) and hook not in marked:
                raise QuayError("config_invalid", f"Plugin {name} defines {hook} without @hookimpl.")


def _broken(name: str, problem: str, error: BaseException) -> QuayError:
    return QuayError(
        "config_invalid",
        f"Plugin {name} {problem}: {type(error).__name__}: {error}. "
        "Mend it, uninstall it, or list it in disabled_plugins.",
    )
