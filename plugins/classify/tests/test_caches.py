"""What counts as a cache or as build output, and so may be lost. The commands are graded, never run."""

import pytest

pytestmark = pytest.mark.anyio

CACHE = "cache or build output"
UNSAVED = "x" * 2000


def write(project, *names):
    for name in names:
        project.write(name, UNSAVED)


async def test_a_repository_in_a_build_folder_is_not_build_output(project):
    project.write(".gitignore", "node_modules/\nbuild/\ndist/\nout/\n.venv/\n")
    for folder in ("dist", "out/site", "build/_deps/fmt-src", "node_modules/a", ".venv/src/a"):
        project.git("init", "-q", "--template=", folder)
    await project.expect(
        {
            "asks": ["rm -rf dist", "rm -rf out", "rm -rf out/*"],
            CACHE: ["rm -rf build node_modules .venv", "rm -rf node_modules/*"],
        }
    )


async def test_a_build_name_means_nothing_in_an_ignored_folder(project):
    project.write(".gitignore", "data/\nruns/*\ntarget/\nout/*\n__pycache__/\n")
    write(project, "data/target/labels.csv", "runs/out/model.pt", "data/__pycache__/a", "lib/target/a/b", "out/a/b")
    write(project, "fresh/target/labels.csv")
    await project.expect(
        {
            "asks": ["rm -r data/target", "rm -r runs", "echo x > data/target/labels.csv", "cp -r fresh/. data"],
            CACHE: ["rm -r data/__pycache__ lib out", "rm lib/target/a/b out/a/b"],
            "runs": ["echo x > lib/target/a/b", "cp -r fresh/. lib"],
        }
    )


async def test_credentials_in_a_build_folder_are_not_build_output(project):
    project.write(".gitignore", "node_modules/\nbuild/\ndist/\ntarget/\n")
    write(project, "build/.env", "dist/keys/signing.p12", "node_modules/a/.env", "node_modules/a/test.pem")
    write(project, "target/.env.example", "target/classes/test.jks", "target/node_modules/a/.env")
    await project.expect(
        {
            "asks": ["rm -rf build", "rm -rf dist", "echo x > build/.env"],
            CACHE: ["rm -rf node_modules target", "rm build/app node_modules/a/.env"],
        }
    )
