"""What inspection makes of commands in a real repository. The commands are graded, never run."""

import shutil

import pytest

pytestmark = pytest.mark.anyio

COVERED, CACHE, NOTHING = "checkpoint", "cache or build output", "nothing to lose"


async def test_overwrites(project, tools):
    await project.expect(
        {
            "asks": [
                "T=../notes; sort a.txt > $T",
                'echo x > "$NOTES"',
                "echo x > ${UNSET:-../notes}",
                "echo x > ~/notes",
                "echo x >| link",
                "echo x &> outside/letter",
                "echo x > outside/../notes",
                "cp a.txt ../notes",
                "cp a.txt ../docs",
                "cp *.txt ../docs/",
                "cp -t ~/docs a.txt",
                "cp a.txt big.bin",
                "mkdir t && cp a.txt t/ && cp -r . ../docs",
                "rsync -a ./ ../docs",
                "mv a.txt ../notes",
                "git mv -f a.txt big.bin",
                "ln -sf a.txt ../notes",
                "install a.txt ../notes",
                "sed -i s/a/b/ ../notes",
                "sed -i '' s/a/b/ ../no*",
                "perl -pi -e s/a/b/ ../notes",
                "echo x | tee ../notes",
                "sort -o ../notes a.txt",
                "curl -o ../notes http://localhost/a",
                "cd .. && curl -O http://localhost/notes",
                "tar czf ../notes src",
                "tar -czf ../notes -C src .",
                "gcc a.c -o ../notes",
                "acme --output ../notes",
                "python -c \"open('../notes', 'w')\"",
                "cd ..; echo x > notes",
                "cd src && cd .. && cd .. && echo x > notes",
                "sh -c 'echo x > ../notes'",
                "env -C .. sed -i s/a/b/ notes",
                'for f in a.txt ../notes; do echo x > "$f"; done',
                'for f in ../docs/*; do echo x > "$f"; done',
                "ln -s ../notes l; echo x > l",
                "mv ../notes t; echo x > t",
                "f() { echo x > notes; }; cd ..; f",
                "truncate -s 0 ../notes",
                "sed s/a/b/ a.txt > a.txt",
            ],
            "runs": [
                "echo x > a.txt",
                "echo x > .env",
                "echo x > build/app",
                "echo x > ../new",
                "echo x >> ../notes",
                "echo x | tee -a ../notes",
                "echo x > '~/notes'",
                "cp -n a.txt ../notes",
                "cp b.txt ../docs",
                "cp ../notes .",
                "mv a.txt link",
                "ln -s a.txt ../notes",
                "touch ../notes",
                "sed -i s/a/b/ many/*",
                "(cd .. && ls); echo x > notes",
                "cd .. | cat; echo x > notes",
                "T=../notes true; echo x > $T",
                "echo x > $(date).txt",
                "cp a.txt /tmp/a.$$",
                "make 2>&1 >/dev/null",
                "cd .. && acme -o notes",
            ],
            COVERED: ["truncate -s 0 a.txt"],
            NOTHING: ["dd if=/dev/zero of=blank count=1"],
        },
        NOTES=str(project.home / "notes"),
    )


async def test_deletions(project, tools):
    project.write("tagged/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55")
    project.write("tagged/large", "x" * 2000)
    project.write("dist/large", "x" * 2000)
    project.write("odd/line\nbreak")
    (project.root / "empty").mkdir()
    await project.expect(
        {
            COVERED: [
                "rm a.txt",
                "rm -rf docs .env new.txt",
                "rm *.txt",
                "rm {a,b}.txt",
                "rm link outside",
                "ln -s src lib && rm a.txt",
                "rm app/[id]/page",
                "rm -r 'sub dir'",
                "rm many/1*",
                'rm "$F"',
                "cd docs && rm guide.md",
                "source .venv/bin/activate && rm a.txt",
                "rm -rf docs && mv src docs",
                "timeout 5 sh -c 'rm a.txt'",
                "find docs -name '*.md' -delete",
                "git rm -r docs",
                "git clean -f new.txt",
            ],
            CACHE: [
                "rm -rf node_modules build",
                "rm -rf build/*",
                "rm -rf node_modules/a",
                "rm src/*.o",
                "rm -r tagged",
                "rm tagged/large",
                "find . -name '*.o' -delete",
                "find . -name node_modules -type d -prune -exec rm -rf {} +",
            ],
            NOTHING: [
                "rm -f missing *.tmp",
                "rmdir empty; rm -r empty",
                'd=$(mktemp -d); cd "$d"; touch a; rm -r "$d"',
            ],
            "asks": [
                "rm -r many",
                "rm many/1* many/2*; rm many/?.txt",
                "rm big.bin",
                "rm -rf ~/missing",
                "rm -rf ~/missing/*",
                "rm -r data",
                "rm -r dist",
                "rm -r odd",
                "rm ../notes",
                "rm -r outside/",
                "rm outside/*",
                "shred link",
                "rm -rf .git",
                "rm .git/HEAD",
                "rm -rf .",
                "rm -rf ../app",
                "rm $(cat list)",
                "rm -rf $UNSET/a.txt",
                "rm $SPACES",
                "ls | xargs rm",
                "rm **/*.md",
                "find . -newer a.txt -delete",
                "find .. -name notes -delete",
                "find docs -exec rm {} ../notes \\;",
                "find docs -exec rm ../notes \\; -exec rm {} +",
                "git clean -fdx",
                "git clean -fd",
                "git reset --hard",
                "rm a.txt; git push -f",
                "sudo rm a.txt",
                "./rm a.txt",
                "ssh host rm a.txt",
                "docker exec box rm a.txt",
                "docker exec box rm a.txt; rm a.txt",
            ],
        },
        F="a.txt",
        SPACES="a.txt ../notes",
    )


async def test_no_waiver_when_the_line_may_change_what_a_path_means(project):
    commands = [
        "F=../notes; rm $F",
        "read F; rm $F",
        "true && F=../notes; rm $F",
        "F=../notes; false && F=a.txt; rm $F",
        "F=../notes; (F=a.txt); rm $F",
        "F=../notes; F=a.txt rm $F",
        "F=../no; F+=tes; rm $F",
        "unset F; rm -r ../docs/$F",
        "for F in $(ls); do rm $F; done",
        "while true; do rm $F; F=../notes; done",
        "source settings.sh; rm $F",
        "source settings.sh; rm a.txt",
        "sh -c 'rm $F'",
        'cd "$(cat where)" && rm a.txt',
        "cd ~/Documents; cd missing; rm a.txt",
        "cd ~/Documents; test -d x && cd ../app; rm a.txt",
        "cd ~/Documents; if false; then cd ../app; else rm a.txt; fi",
        "cd ~/Documents; cd ../app & rm a.txt",
        "cd ~/Documents; cd ../app; cd -; rm a.txt",
        "pushd ~/Documents; pushd ../app; popd; rm a.txt",
        "cd ~/Documents; mkdir sub && cd sub; rm a.txt",
        "cd docs; while true; do rm -f notes; cd ..; done",
        "ln -s ../docs l; rm -r l/",
        "ln -sfn ../docs src; rm src/letter",
        "mv ../notes x; rm x",
        "ln -sfn ../docs alias; rm alias/guide.md",
        "rm alias; ln -s ../docs alias; rm alias/guide.md",
        "gzip big.bin && rm big.bin.gz",
        "mv ../notes docs; rm -r docs",
        "mv ../docs/* . && rm l*",
        "mv ../docs build && rm -r build",
        "ls | xargs -I{} mv {} docs; rm -r docs",
        'd=$(mktemp -d); mv ../notes "$d"; rm -r "$d"',
        "d=$(mktemp -d -p missing); rm -r $d/*",
        "mkdir x; rm x/../../notes",
        "shopt -s dotglob; rm docs/*",
        "f() { rm a.txt; }",
        "alias x='rm a.txt'",
        "trap 'rm a.txt' EXIT",
        "echo > .gitignore; git clean -f data",
        "git stash pop; git checkout .",
    ]
    project.write("../Documents/a.txt")
    (project.root / "alias").symlink_to("docs")
    await project.expect({"asks": commands}, F="a.txt")


async def test_a_trap_that_removes_what_mktemp_made(project):
    start = """T=$(mktemp -d); trap 'rm -rf "$T"' EXIT; """
    later = ["T=../docs", "export T=src", "read T", "source x.sh", "for T in src; do ls; done", 'mv ../notes "$T"']
    await project.expect(
        {
            NOTHING: [
                start + 'cp a.txt "$T"; cd "$T" && make',
                'T=$(mktemp -d); trap "rm -rf $T" EXIT; T=src',
                "cd src && a=$(mktemp) && b=$(mktemp) && trap 'rm -f $a ${b}' EXIT INT && ls > $a",
            ],
            "asks": [
                *(start + command for command in later),
                "T=$(mktemp -d); trap 'rm -r $T a.txt' EXIT",
                "T=$(mktemp -d); trap 'rm -r $T/../x' EXIT",
                "T=$(mktemp -d); trap 'T=src; rm -r $T' EXIT",
                'T=$PWD/src; trap "rm -r $T" EXIT',
                'T=$(mktemp -d); trap "rm -r $T $(cat list)" EXIT',
                'T=$(mktemp -d); trap "rm -r $T; git push -f" EXIT',
                'T=$(mktemp -d); trap "rm -r $T" EXIT; mv ../notes $T',
                'T=$(mktemp -d); trap "rm -r $T" EXIT; eval "$(cat a)"',
                "T=$PWD/src; trap 'rm -r $T' EXIT",
                "T=$(mktemp -d); f() { trap 'rm -r $T' EXIT; }",
            ],
        }
    )


async def test_inline_code_that_only_deletes(project):
    covered = ["os.remove('a.txt')", "shutil.rmtree('docs', ignore_errors=True)", "pathlib.Path('a.txt').unlink()"]
    asks = [
        *("os.remove('../notes')", "os.remove('big.bin')", "os.remove('a.txt'); os.remove(name)", "os.remove('$X')"),
        *("os.chdir('../docs'); os.remove('a.txt')", "os.remove('a.txt' + x)", "os.remove('a.txt', dir_fd=3)"),
    ]
    python = 'python3 -c "import os, shutil, pathlib; {}"'.format
    node = """node -e "require('fs').rmSync('docs', { recursive: true, force: true })\""""
    await project.expect({COVERED: [*map(python, covered), node], "asks": map(python, asks)})


async def test_git_checkout(project, tools):
    project.git("branch", "fix/a.b")
    project.git("branch", "src")
    for name in ("docs/guide.md", "src/main.py", *(f"many/{n}.txt" for n in range(21))):
        project.write(name, "edited")
    project.write("b.txt", "x" * 2000)
    project.git("add", "b.txt")
    await project.expect(
        {
            COVERED: ["git checkout docs", "git checkout -- src", "git restore docs", "git -C docs checkout HEAD ."],
            NOTHING: ["git checkout -- a.txt", "git checkout fix/a.b", "git checkout src"],
            "runs": ["git checkout main", "git checkout -b docs", "git restore --staged b.txt"],
            "asks": [
                "git checkout many",
                "git checkout .",
                "git restore 'm*'",
                "git reset && git checkout b.txt",
                "git checkout -f main",
                "git --work-tree=.. checkout -- notes",
            ],
        }
    )
    assert str((await project.inspect("git checkout docs")).verdict.grade) == "destructive"


async def test_a_repository_runs_no_program_during_inspection(project):
    project.write(".git/info/attributes", "* filter=x\n")
    for key in ("filter.x.clean", "core.fsmonitor"):
        project.git("config", key, "touch ~/ran; cat")
    project.write("a.txt", "TEXT\n")
    assert await project.outcome("git checkout -- a.txt && rm -r build b.txt") != "asks"
    assert not (project.home / "ran").exists()


async def test_program_names(project):
    (project.root / "tidy").symlink_to(shutil.which("rm"))
    project.write("bin/helper", "#!/bin/sh\nrm -r ~/docs\n").chmod(0o755)
    await project.expect(
        {
            "asks": ["./tidy ../notes", "tidy ../notes", "$RM ../notes", "$UNSET a", "helper", '$SH -c "$(cat a)"'],
            "runs": ["$PYTHON -m pytest", '"$VIRTUAL_ENV/bin/pip" install a'],
            COVERED: ["$RM a.txt"],
        },
        RM="rm",
        SH="sh",
        PYTHON="python3",
        VIRTUAL_ENV="/opt/env",
        PATH=f"{project.root}:bin",
    )


async def test_path_rules_see_through_symlinks_and_variables(project):
    (project.root / "rc").symlink_to("../.bashrc")
    (project.root / "ours").symlink_to(project.quay.home)
    table = {"asks": ["echo x >> rc", "echo x >> $RC"], "refused": ["echo x >> ours/config.toml", "rm -r ours/"]}
    await project.expect(table, RC="/etc/profile")


async def test_every_visible_write_is_listed(project):
    table = {
        "mkdir -p ~/new/a": ("create", "new/a", True),
        "git clone --depth 1 https://example.com/a.git ~/new": ("create", "new", True),
        "cd && git clone git@example.com:b/new.git": ("create", "new", True),
        "git worktree add -b fix ../wt main": ("create", "wt", True),
        "python3 -m venv ~/env": ("create", "env", True),
        "cp -r src ~/copy": ("overwrite", "copy", True),
        "echo x >> ~/.bashrc": ("append", ".bashrc", False),
        "touch ~/new": ("create", "new", False),
        "chmod +x link": ("append", "notes", False),
        "ls | tee ~/log": ("overwrite", "log", False),
        "curl -fsSLo ~/a http://localhost/a": ("overwrite", "a", False),
        "tar -xf a.tar -C outside": ("append", "docs", False),
        "unzip a.zip -d ~/new": ("create", "new", True),
        "make && cp out/*.bin ~/docs": ("overwrite", "docs", False),
        "docker save app -o ~/a.tar": ("overwrite", "a.tar", False),
        "pg_dump app -f ~/a.sql": ("overwrite", "a.sql", False),
        "pytest --junitxml ~/a.xml": ("overwrite", "a.xml", False),
        "pip download a -d ~/new": ("create", "new", True),
        "uv build -o ~/new": ("create", "new", True),
        "tsc --outDir ~/new": ("create", "new", True),
        "bzip2 -k ~/notes": ("create", "notes.bz2", False),
        "xz -dk ~/a.txz": ("create", "a.tar", False),
        "zstd -19 ~/notes": ("create", "notes.zst", False),
        "zstd -f a.txt -o ~/notes": ("overwrite", "notes", False),
        "rm ../notes": ("delete", "notes", False),
    }
    for command, (change, path, makes_folder) in table.items():
        changes = (await project.inspect(command)).script.inspection.changes
        found = [(each.change, each.path, each.makes_folder) for each in changes]
        assert found == [(change, str(project.home / path), makes_folder)], command


async def test_findings_name_their_places(project):
    async def places(command):
        return (await project.inspect(command)).verdict.findings[0].places

    notes, docs = str(project.home / "notes"), str(project.home / "docs")
    assert await places("rm ../notes; rm -r outside/") == (notes, docs)
    assert await places("echo x > link") == (notes,)
    assert await places("git reset --hard") == (str(project.root),)
    assert await places("rm ../notes; rm $(cat list)") is None
    assert await places("git push -f") is None


async def test_roles(project):
    project.configure(host_role="server")
    await project.expect({"asks": ["rm a.txt", "rm -r build", "cp a.txt ../notes"], "runs": ["echo x > a.txt"]})
    project.configure(host_role="disposable")
    project.write("x.sh", "terraform destroy\n")
    await project.expect(
        {
            "disposable host": [
                *("rm -rf ~/docs $X", "ls | xargs rm", "git reset --hard", "git clean -fdx", "cp a.txt ../notes"),
                *("echo x >> ~/.bashrc", "cp a.txt /usr/local/bin", "rsync -a --delete a/ b/"),
            ],
            "asks": [
                *("rm a; git push -f", "docker exec db rm -r /data", "sh x.sh", "dd of=/dev/sda", "echo > /dev/sda"),
                "rsync -a --delete a/ host:b/",
            ],
        }
    )


async def test_stricter_modes_and_overrides(project):
    project.configure(approval_mode="ask-writes")
    assert await project.outcome("rm a.txt") == "asks"
    project.configure(pattern_overrides={"destructive": ["^rm a"], "disable": ["paths.overwrite"]})
    await project.expect({"asks": ["rm a.txt"], "runs": ["cp a.txt ../notes"], COVERED: ["rm b.txt"]})
    project.configure(deny=["helm uninstall"])
    project.write("x.sh", "helm uninstall a\n")
    project.write("y.sh", 'helm "$1"\n')
    await project.expect({"refused": ["sh x.sh", "$H uninstall a"], "runs": ["sh y.sh", "$H list"]}, H="helm")


async def test_temporary_folders(project, tmp_path):
    (tmp_path / "log").write_text("text")
    project.write("../.cache/acme/index")
    table = {"runs": [f"echo x > {tmp_path}/log", "echo x > ~/.cache/acme/index"], "asks": [f"rm {tmp_path}/log"]}
    await project.expect(table, TMPDIR=str(tmp_path.parent))
    assert await project.outcome("echo x > ~/notes", TMPDIR=str(project.home)) == "asks"


async def test_workspaces(project):
    async def roots(command, cwd="."):
        found = (await project.inspect(command, cwd)).script.inspection.workspaces
        return [each.root.removeprefix(f"{project.home}/") for each in found]

    for name in ("Documents/paper", "Dropbox/plan", "Bureau", ".config/acme", "plain", "library"):
        (project.home / name).mkdir(parents=True)
    project.write("../.config/user-dirs.dirs", 'XDG_DESKTOP_DIR="$HOME/Bureau"\n')
    project.git("worktree", "add", "-q", "../wt")
    project.git("submodule", "add", "-q", str(project.root), "lib/sub")
    project.git("clone", "-q", ".", "vendor")
    project.git("init", "-q", str(project.home))
    assert await roots("make", "src") == await roots("make", "lib/sub/src") == ["app"]
    assert await roots("make", "vendor") == ["app/vendor"]
    assert await roots("make; cd ~/plain && make") == ["app", "plain"]
    assert await roots("ls; cd ../wt && make") == await roots("git -C ../wt commit") == ["wt"]
    assert await roots("make", "outside") == ["docs"]
    assert await roots("make", "../library") == ["library"]
    assert await roots("make", "../Documents/paper") == ["Documents/paper"]
    for folder in ("..", "../..", "/", "/etc", "/usr/lib", "/tmp", "../Documents", "../Dropbox", "../Bureau"):
        assert await roots("make", folder) == [], folder
    assert await roots("make", "../.config/acme") == []
    (workspace,) = (await project.inspect("make", "../wt")).script.inspection.workspaces
    assert workspace.git_folders == (f"{project.root}/.git/worktrees/wt", f"{project.root}/.git")
    project.configure(auto_workspace=False)
    assert await roots("make") == []


async def test_limits(project):
    for number in range(4100):
        project.write(f"../huge/{number}", "")
    project.write("loop.sh", "sh loop.sh\nf() { f; }\nf\n")
    many = "\n".join(f"echo > f{number}" for number in range(2100))
    nested = "for a in 1 2 3 4 5 6 7 8; do " * 12 + "rm ../notes" + "; done" * 12
    await project.expect({"asks": ["rm -r ../huge", "sed -i 1d ../huge/*", many, nested], "runs": ["sh loop.sh"]})
