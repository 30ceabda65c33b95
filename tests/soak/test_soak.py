import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.dockerd import docker_missing
from support.sshd import why_unavailable

MISSING = why_unavailable() or docker_missing()


@pytest.mark.skipif(bool(MISSING), reason=str(MISSING))
@pytest.mark.timeout(480)  # Beyond the run's own limit, so that it is the run that stops its servers.
def test_the_short_soak():
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run([sys.executable, "-m", "soak", "--short"], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith("passed\n")
