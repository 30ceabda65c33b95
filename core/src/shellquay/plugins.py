"""Loading plugins with stevedore and calling their hooks with pluggy. Any fault stops start-up and names the plugin."""

import importlib.metadata
import os
import sys
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache, wraps
from typing import Any, NoReturn

import pluggy
from stevedore import NamedExtensionManager
from stevedore.extension import Extension

from shellquay.contracts.settings import SettingsModels
from shellquay.errors import QuayError
from shellquay.hookspecs import Hooks
from shellquay.text import did_you_mean

GROUP = "shellquay.plugins"
_HOOKS = [name for name in vars(Hooks) if name.startswith("shellquay_")]
_GUARD_KINDS = ("parsers", "classifiers", "approvers", "confiners", "redactors", "audit_sinks", "checkpointers")


def installed_plugins() -> dict[str, importlib.metadata.EntryPoint]:
    return {entry.name: entry for entry in _entry_points()}


def load_plugins(names: Collection[str]) -> dict[str, object]:
    """Import these installed plugins, and no others."""
    try:
        manager = _UncachedManager(
            GROUP,
            sorted(names),
            name_order=True,
            on_load_failure_callback=_refuse_broken,
            conflict_resolver=_refuse_duplicates,
        )
    except AssertionError as error:
        # stevedore doesn't pass this exception to the callback. A module that fails leaves no entry in sys.modules.
        failed = (each.name for each in _entry_points() if each.name in names and each.module not in sys.modules)
        raise _broken(next(failed, "(unknown)"), "failed to load", error) from error
    return {extension.name: extension.plugin for extension in manager}


def enabled_plugins(disabled: Collection[str]) -> list[str]:
    installed = installed_plugins()
    for name in disabled:
        if name not in installed:
            message = f"disabled_plugins names {name!r}, which is not installed.{did_you_mean(name, installed)}"
            raise QuayError("config_invalid", message)
    return [name for name in installed if name not in disabled]


def _entry_points() -> list[importlib.metadata.EntryPoint]:
    # Installing or removing a package changes its folder's time.
    return _scan(tuple((path, os.stat(path).st_mtime_ns) for path in sys.path if os.path.exists(path)))


@lru_cache(maxsize=1)
def _scan(folders: tuple[tuple[str, int], ...]) -> list[importlib.metadata.EntryPoint]:
    # Sorted, because stevedore only notices duplicate names that are adjacent.
    return sorted(importlib.metadata.entry_points(group=GROUP), key=lambda entry: entry.name)


class _UncachedManager(NamedExtensionManager[Any]):
    """stevedore's disk cache can miss a plugin that was just installed or removed."""

    def list_entry_points(self) -> list[importlib.metadata.EntryPoint]:
        return _entry_points()


def _refuse_broken(manager: object, entry: importlib.metadata.EntryPoint, error: BaseException) -> NoReturn:
    raise _broken(entry.name, "failed to load", error) from error


def _refuse_duplicates(group: str, name: str, extensions: list[Extension[Any]]) -> NoReturn:
    entries = [extension.entry_point for extension in extensions]
    owners = " and ".join(sorted(entry.dist.name if entry.dist else entry.value for entry in entries))
    raise QuayError("config_invalid", f"Plugin {name} is installed twice, by {owners}. Remove one.")


class Plugins:
    """The loaded plugins, by name."""

    def __init__(self, loaded: Mapping[str, object]) -> None:
        self.names = frozenset(loaded)
        self._manager = pluggy.PluginManager("shellquay")
        self._manager.add_hookspecs(Hooks)
        self._owners: dict[int, tuple[object, str]] = {}
        # pluggy calls the latest registration first, so this gives alphabetical order.
        for name in sorted(loaded, reverse=True):
            try:
                self._manager.register(self._checked_hooks(name, loaded[name]), name)
            except (pluggy.PluginValidationError, ValueError) as error:
                raise _broken(name, "is invalid", error) from error
            self._check_hook_names(name, loaded[name])

    def hooks_of(self, name: str) -> list[str]:
        callers = self._manager.get_hookcallers(self._manager.get_plugin(name)) or []
        return sorted({caller.name for caller in callers})

    def collect(self, hook: str, **arguments: object) -> list[Any]:
        """Call a hook, and join the lists that the plugins return."""
        return [item for items in getattr(self._manager.hook, hook)(**arguments) for item in items]

    @cached_property
    def settings_models(self) -> list[SettingsModels]:
        return self.collect("shellquay_settings")

    def is_guard(self, name: str) -> bool:
        """Whether a plugin adds a kind of part that protects, or says that it is a guard."""
        hooks = self.hooks_of(name)
        declared = any(each.guard for each in self.settings_models if self.name_of(each) == name)
        return declared or any(f"shellquay_{kind}" in hooks for kind in _GUARD_KINDS)

    def name_of(self, item: object) -> str:
        """The plugin that added an item."""
        return self._owners[id(item)][1]

    def owner_of(self, item: object) -> str:
        """Who added an item, for an error message."""
        return f"plugin {self.name_of(item)}" if id(item) in self._owners else "shellquay"

    def _checked_hooks(self, name: str, plugin: object) -> object:
        """Wrap each hook: pluggy doesn't say which plugin raised, and would ignore a guard that forgets `return`."""
        hooks = _Hooks()
        for attribute in dir(plugin):
            if (options := self._manager.parse_hookimpl_opts(plugin, attribute)) is not None:
                function = getattr(plugin, attribute)
                if options.get("wrapper") or options.get("hookwrapper"):
                    checked = self._checked_wrapper(name, attribute, function, bool(options.get("wrapper")))
                else:
                    checked = self._checked_hook(name, attribute, function)
                setattr(hooks, attribute, wraps(function)(checked))
        return hooks

    def _checked_hook(self, name: str, hook: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: object, **kwargs: object) -> list[Any]:
            with _naming_failures(name, hook):
                return self._record(name, function(*args, **kwargs))

        return call

    def _checked_wrapper(
        self, name: str, hook: str, function: Callable[..., Any], returns_results: bool
    ) -> Callable[..., Any]:
        def call(*args: object, **kwargs: object) -> Generator[None, Any, Any]:
            with _naming_failures(name, hook):
                results = yield from function(*args, **kwargs)
                return [self._record(name, items) for items in results] if returns_results else None

        return call

    def _record(self, name: str, items: Any) -> list[Any]:
        listed = list(items)
        for item in listed:
            self._owners.setdefault(id(item), (item, name))  # Holding the item keeps its id from being reused.
        return listed

    def _check_hook_names(self, name: str, plugin: object) -> None:
        """A hook that is misspelt or unmarked would leave a guard silently switched off."""
        marked = self.hooks_of(name)
        for hook in marked:
            if hook not in _HOOKS:
                message = f"Plugin {name} implements the unknown hook {hook}.{did_you_mean(hook, _HOOKS)}"
                raise QuayError("config_invalid", message)
        for hook in _HOOKS:
            if hasattr(plugin, hook) and hook not in marked:
                raise QuayError("config_invalid", f"Plugin {name} defines {hook} without @hookimpl.")


class _Hooks:
    """One plugin's hook functions, as they are registered with pluggy."""


@contextmanager
def _naming_failures(name: str, hook: str) -> Iterator[None]:
    try:
        yield
    except QuayError:
        raise
    except Exception as error:
        raise _broken(name, f"failed in {hook}", error) from error


def _broken(name: str, problem: str, error: BaseException) -> QuayError:
    return QuayError(
        "config_invalid",
        f"Plugin {name} {problem}: {type(error).__name__}: {error}. "
        "Fix it, uninstall it, or list it in disabled_plugins.",
    )
