"""The public API for plugins, together with `shellquay.transports`, `.gateway` and `.testing`.

_api.py lists it. It is imported on first use, because that takes longer than a standalone command may.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shellquay._api import *  # noqa: F403
else:

    def __getattr__(name):
        # `from shellquay import settings` asks here first, perhaps while _api is being imported.
        return getattr(import_module("shellquay._api"), name)
