"""Leaves pyghostty out of the dependencies on a machine that can't install it.

pyghostty is published only as wheels. Its environment marker excludes other systems and processors, but no marker can
test for musl or for the version of glibc. Wheel tags can, so they are checked here, when pip or uv builds the plugin.
"""

from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement
from packaging.tags import platform_tags


class DependenciesHook(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        emulator = self.config["emulator"]
        marker = Requirement(emulator).marker
        has_wheel = not set(self.config["emulator-wheels"]).isdisjoint(platform_tags())
        would_fail = marker is not None and marker.evaluate() and not has_wheel
        metadata["dependencies"] = [*self.config["dependencies"], *([] if would_fail else [emulator])]
