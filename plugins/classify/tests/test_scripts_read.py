"""What inspection finds in the scripts that a command runs. The commands are graded, never run."""

import pytest

pytestmark = pytest.mark.anyio

COVERED, CACHE = "checkpoint", "cache or build output"

SCRIPTS = {
    "asks": {
        "plain.sh": "rm -rf ~/docs",
        "variable.sh": 'D="$HOME/docs"\nrm -rf "$D"',
        "folder.sh": 'cd "$(dirname "$0")/.."\nrm notes',
        "overwrite.sh": "echo x > ../notes",
        "function.sh": "tidy() { rm -r ~/docs; }\ntidy",
        "sourcing.sh": ". ./missing.sh\nrm ../notes",
        "nested.sh": "sh plain.sh",
        "push.sh": "git push --force",
        "tree.py": "import os, shutil\nshutil.rmtree(os.path.expanduser('~/docs'))",
        "home.py": "shutil.rmtree(Path.home() / 'docs')",
        "join.py": "os.remove(os.path.join(os.environ['HOME'], 'notes'))",
        "unlink.py": "Path('../notes').unlink()",
        "open.py": "with open('../notes', 'w') as f: pass",
        "system.py": "os.system('rm -rf ~/docs')",
        "run.py": "subprocess.run(['rm', '-rf', '../docs'])",
        "remove.js": "require('fs').rmSync('../docs', {recursive: true})",
        "drop.sql": "DROP TABLE users;",
        "include.sql": "\\i drop.sql",
    },
    "runs": {
        "programs.sh": 'set -e\neval "$(acme env)"\n"$CC" a.c\nvim a',
        "computed.sh": 'rm -rf "$1" "$(acme dir)"\nls | xargs rm\ncd "$X" && rm -r docs',
        "unused.sh": "tidy() { rm -r ~/docs; }\nalias x='git clean -fd'",
        "trap.sh": 'cleanup() { rm -rf "$t"; }\nt=$(acme)\ntrap cleanup EXIT',
        "computed.py": "shutil.rmtree(folder)\n(folder / '../notes').unlink()\nos.remove('../notes' + ending)",
        "starts.py": "subprocess.run(['ls'])\nos.system(f'rm -r {folder}')\n# os.remove('../notes')",
        "select.sql": "SELECT 'DROP TABLE a';",
    },
    COVERED: {"small.sh": "rm a.txt", "small.py": "os.remove('a.txt')"},
    CACHE: {"clean.sh": 't=$(mktemp -d)\nrm -rf build "$t" "$1"'},
}


async def test_new_scripts(project, tools):
    runners = {"sh": "bash", "py": "python3", "js": "node", "sql": "psql -f"}
    table = {}
    for outcome, scripts in SCRIPTS.items():
        for name, text in scripts.items():
            project.write(name, text + "\n")
        table[outcome] = [f"{runners[name.rpartition('.')[2]]} {name}" for name in scripts]
    await project.expect(table)


async def test_ways_to_run_a_file(project):
    project.write("x.sh", "rm -rf ~/docs\n")
    project.write("x.py", "#!/usr/bin/env python3\nos.remove('../notes')\n")
    project.write("x.sql", "DELETE FROM users;\n")
    project.write("node_modules/.bin/x", "rm -rf ~/docs\n")
    project.write("tasks.sh", 'tidy() { rm -r ~/docs; }\nbuild() { make; }\n"$@"\n')
    asks = [
        *("./x.sh", ". ./x.sh", "sh -e x.sh", "sh < x.sh", "cd src && sh ../x.sh", "nohup bash x.sh &", "sh $S"),
        *("./x.py", "uv run x.py", "uv run python -u x.py", "python -m x", "sh tasks.sh tidy"),
        *("sqlite3 a.db < x.sql", "cat x.sql | mysql", "sqlite3 a.db '.read x.sql'", "psql --file=x.sql"),
        "docker exec -i db psql < x.sql",
        "echo 'rm -rf ~/docs' > y.sh && sh y.sh",
        "printf 'rm -rf ~/docs\\n' > y.sh; chmod +x y.sh; ./y.sh",
        "cat > y.sh <<'EOF'\nrm -rf ~/docs\nEOF\nbash y.sh",
        "cat <<EOF | tee y.sh\nrm -rf ~/docs\nEOF\nbash y.sh",
        "{ echo ls; echo 'rm -rf ~/docs'; } > y.sh; sh y.sh",
        "echo ls >> x.sh; sh x.sh",
        "cp x.sh y.sh; sh y.sh",
        "cat x.sh > y.sh; sh y.sh",
        "echo 'DROP TABLE a;' > y.sql; psql -f y.sql",
        "printf 'y:\\n\\trm -rf ~/docs\\n' >> Makefile; make y",
        """echo '{"scripts": {"y": "rm -rf ~/docs"}}' > package.json; npm run y""",
    ]
    runs = ["sh committed.sh", "sh -n x.sh", "node_modules/.bin/x", "echo ls > x.sh; sh x.sh", "sh tasks.sh build"]
    await project.expect({"asks": asks, "runs": [*runs, "sh missing.sh", "wc x.sh > count"]}, S="x.sh")
    project.write("committed.sh", "rm -rf ~/docs\nls\n")
    assert await project.outcome("sh committed.sh") == "asks"


async def test_targets_and_package_scripts(project):
    await project.expect({"runs": ["make old", "npm run old", "make step"]})
    project.write("step.sh", "rm ../notes\n")
    project.write(
        "Makefile",
        (project.root / "Makefile").read_text()
        + "D := $(HOME)/docs\nnew:\n\t@-$(RM) -r $(D)\nvia: old\ntidy:\n\trm -rf build $(shell acme)\n",
    )
    scripts = '"test": "true", "old": "rm -rf ~/docs", "new": "rimraf ../docs", "prelint": "npm run new"'
    project.write("package.json", f'{{"scripts": {{{scripts}, "postinstall": "rm ../notes"}}}}')
    await project.expect(
        {
            "asks": [
                *("make new", "make -j 4 all new", "make via", "make step", "cd src && make -C .. new"),
                *("npm run new", "yarn new", "pnpm run lint", "cd src && npm run new", "npm install"),
            ],
            "runs": ["make", "make old", "make -n new", "npm test", "npm run old"],
            CACHE: ["make tidy", "make new D=build"],
        }
    )
