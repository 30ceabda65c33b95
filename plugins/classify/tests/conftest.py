import pytest

from shellquay import Source


@pytest.fixture
def grader(quay):
    """Gives the script and verdict for a command, from one runtime with default settings."""
    quay.configure("local", "classify")
    runtime = quay.runtime()
    host = runtime.hosts.registered()["local"]
    return lambda command, cwd=None, terminal=False: runtime.grader.grade(Source(command, cwd, terminal), host)
