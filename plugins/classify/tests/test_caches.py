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


async def test_moving_an_unsaved_file_to_an_expendable_place_asks(project, tmp_path):
    project.write(".gitignore", "node_modules/\n/build/\ndist/\ndata/\n")
    write(project, "data/target/labels.csv", "src/build/icon.png")
    await project.expect(
        {
            "asks": [
                *("mv data/db.sqlite build/", "mv data/* node_modules/a", "mv data dist", "mv big.bin build/app"),
                *(f"mv ../notes {tmp_path}/n", "mv ../docs ~/.cache/docs", 'd=$(mktemp -d); mv big.bin "$d"'),
                "mv ../notes t; mv t build/",
            ],
            "runs": [
                *("mv a.txt build/", f"mv docs node_modules {tmp_path}", "mv build/app build/old", "mv build dist"),
                *("mv big.bin data/target/", "mv big.bin src/build/", "cp big.bin build/", "ln -s ../big.bin build/"),
                "echo x > t; mv t build/",
            ],
        },
        TMPDIR=str(tmp_path.parent),
    )
    action = await project.inspect("mv big.bin build/")
    assert any("it moves a file that no checkpoint covers" in each.reason for each in action.verdict.findings)


async def test_on_a_server_build_output_is_what_is_deployed(project):
    project.configure(host_role="server")
    await project.expect(
        {"asks": ["echo x > build/app", "cp a.txt node_modules/a/index.js"], "runs": ["echo x > build/new"]}
    )
