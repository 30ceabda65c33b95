"""The shells that sessions are tested on."""

import os
import shutil

import pytest

# macOS ships bash 3.2. No distribution packages it, so it is tested only where this variable names a build.
OLD_BASH = os.environ.get("QUAY_TEST_BASH_3")
BASHES = ["bash", *(["bash 3.2"] if OLD_BASH else [])]
SHELLS = [*BASHES, "dash", "busybox ash", "zsh"]


def shell_command(name):
    """The value of the `shell` setting. Skips the test if that shell is not installed."""
    command = OLD_BASH if name == "bash 3.2" else name
    if not shutil.which(command.split()[0]):
        pytest.skip(f"{name} is not installed")
    return command
