import subprocess

import pytest

from support.folders import outside_temporary_folders

PLUGINS = ("local", "classify", "approve", "redact", "audit", "checkpoints", "confine", "files")


@pytest.fixture
def quay_root():
    """Overwriting a file in a temporary folder never asks."""
    with outside_temporary_folders() as folder:
        yield folder


@pytest.fixture
def configure(quay):
    def configure(*more, **settings):
        quay.configure(*PLUGINS, *more, login_environment=False, **settings)

    configure()
    return configure


@pytest.fixture
def project(quay, configure):
    """A repository, ~/project, with a file outside it, ~/docs/notes."""
    project = quay.user_home / "project"
    for file in (project / "src/app.py", quay.user_home / "docs/notes"):
        file.parent.mkdir(parents=True)
        file.write_text("one\ntwo\n")
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.invalid commit -qm first"
    subprocess.run(commit, shell=True, cwd=project, check=True)
    return project
