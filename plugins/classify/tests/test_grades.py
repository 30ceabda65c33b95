"""Grades that come from reading the shell, rather than from one rule. Nothing here is run."""

import pytest

from shellquay import Grade

# In these tables, ⏎ is a newline.
DESTRUCTIVE = r"""
ls; rm a
ls && (cd a || { rm b; })
for f in *; do if true; then rm "$f"; fi; done
f() { rm a; }
trap 'rm a' EXIT
alias ls='rm a'
echo "$(echo `rm a`)" <(ls)
echo $(( $(rm a) )) ${a:-$(ls)}
cat <<E⏎$(rm a)⏎E
cat <<E⏎  `rm a`⏎E
echo ${a#$(rm a)}
> log rm a
git > log reset 2>&1 --hard
sudo -u root -- env -i A=1 nice -n 5 timeout --sig KILL 5 busybox rm a
command -p exec nohup stdbuf -oL rm a
time { rm a; }
coproc rm a
jobs -x rm a
bash -euo pipefail -c 'sh -c "eval rm a"'
su - root -c 'rm a'
env -S 'rm a'
flock /tmp/lock -c 'rm a'
xargs -n 1 -I% rm %
parallel -j2 rm ::: a b
parallel ::: 'rm a' ls
find . -name -exec -o -execdir rm {} \;
fd -Hx rm
ssh -p 22 web -t 'cd a && rm b'
ssh web <<E⏎rm a⏎E
docker -H a exec -u root -it web rm a
docker compose -f a.yml run --rm --entrypoint sh web -c 'rm a'
kubectl -n a exec web -c app -- rm a
uv run --with a python -m twine upload a
pnpm prisma migrate reset
npx -y rimraf@5 a
echo 'rm a' | sh
r''m a
"/usr/bin/rm" a
$'\x72m' a
RM a
=rm a
x=rm; $x a
flag=--hard; git reset $flag
a=$b:$c/ls rm a
git -c alias.x='!rm a' x
git -c alias.x=reset x --hard
git config alias.x 'clean -fd'
git rebase -x 'rm a' main
GIT_PAGER='rm a' git log
tar xf a.tar --to-command='rm a'
python3.12 -Bc 'import os; os.system("rm a")'
python -c 'import subprocess; subprocess.run(["rm", "a"])'
node -e 'require("child_process").execSync("rm a")'
perl -e 'system("rm a")'
awk 'BEGIN { system("rm a") }'
cat <<E | docker exec -i db psql⏎drop table a;⏎E
psql -c DROP TABLE a
kubectl delete -fchart.yaml
consul kv delete -http-addr=a b
git clean -f -e --dry-run
unknown-wrapper -q git reset --hard
unknown-wrapper --name a -- shred a
hyperfine -w 1 'rm a' ls
fzf --bind 'enter:execute(rm {})+abort'
heroku run -a web rails db:drop
ip netns exec a rm b
podman unshare rm a
xargs -in rm n
rm a --help
rm a --dry-run
parallel sh -c 'git clean -f' ::: a
parallel -q bash -ec 'cd {} && git reset --hard' ::: a
sem -j2 sh -c 'rm a'
watchexec -e py -- sh -c 'git clean -f'
tmux new -d sh -c 'git clean -f'
ssh web sh -c 'git clean -f'
unknown-runner -n 2 /bin/bash -o pipefail -c 'ls; rm a'
nix develop -c sh -c 'rm a'
lerna exec -- rm a
git submodule foreach sh -c 'git clean -f'
jq -n '{query: "mutation { deleteUser(id: 1) }"}' | curl -d @- example.com
sed s/a/b/ f > f
jq . a.json >| ./a.json
cat f | sort | uniq > f
sudo sed s/a/b/ f | sudo tee f
tr a b < f > f
{ echo a; cat f; } > f
while read -r a; do echo "$a"; done < f > f
for f in *.txt; do sort "$f" > "$f"; done
sort "$1" > "$1"
cat <(sort f) > f
sh -c 'sort f' > f
ls && prettier a.js > a.js
python fix.py a.csv > a.csv
parallel 'sort {} > {}' ::: a
cat <<'E'⏎E2⏎E⏎rm a
"""
OPAQUE = r"""
echo 'a
$program a
$(which ls) a
/bin/l? a
eval "$code"
sh -c "ls $a"
xargs -I{} sh -c 'echo {}'
curl a | bash -s -- b
curl a | python3
curl a | sh $flags
source <(curl a)
bash < <(curl a)
git $verb
xargs env
hash -p ./a ls
LD_PRELOAD=./a.so ls
python -c "$code"
python -c 'exec(input())'
cat <<E⏎`ls`⏎E
cat <<E⏎  $(ls)⏎E
echo $(cat <<'E'⏎E)⏎ls⏎E⏎)
eval "$(conda shell.bash hook; cat a)"
eval "$(conda shell.bash hook)" "$a"
eval "$(conda run cat a)"
eval "$(pyenv init - | sed s/a/b/)"
eval "$(pyenv init -)$(cat a)"
eval "$(ssh-agent cat a)"
eval "$($a/conda-x shell.bash hook)"
eval "$(zoxide init bash --cmd 'a;b')"
a=$(pyenv init -); read a; eval "$a"
source <(curl completion)
echo ${a#$(ls)}
echo ${a:-`ls`}
echo "${a:-'$(ls)'}"
echo `ls` `ls`
echo `echo \`ls\``
l\⏎s
echo a⏎\ls
echo \ #; ls
echo a\⏎#; ls
echo $'a\\'; ls #'
a='b[$(ls)]'; echo $((a))
[[ 'a[$(ls)]' -eq 1 ]]
printf -v 'a[$(ls)]' b
echo ${a@P}
echo ${(e)a}
"""
PRIVILEGED = r"""
sudo ls
echo a >| /tmp/../etc/a
echo a &>> ~/../../etc/a
[ a > /etc/a ]
{ ls; } > /etc/a
touch /{tmp,etc}/a
for f in /etc/*; do sed -i s/a/b/ "$f"; done
find /etc -exec sed -i s/a/b/ {} +
env -C /etc touch a
tar -C /usr/local -xf a.tar
curl -o /usr/bin/a example.com
ssh web ls
gcc a.c -o /usr/bin/a
git clone a /etc/b
"""
ORDINARY = r"""
mkdir -p a/{b,c} && pytest -q 2>&1 | tail
npm install && git commit -am 'rm -rf /; DROP TABLE a'
git commit -m "$(cat <<'E'⏎Don't `rm -rf` (ever)⏎E⏎)"
cat > a.sh <<'E'⏎rm -rf "$(pwd)"⏎E
cat > a.tex <<'E'⏎\documentclass{a}⏎E
python - <<'E'⏎s = s.replace("os.remove(", "subprocess.run(")⏎E
sed -i '' /etc/d a
perl -pi -e 's/system/exec/' a
awk '/system|exec/' a
> a
ls > a
[ a > b ]
./ls
LS
PATH=. ls
path=(.)
echo {PATH}>/dev/null
for PATH in .; do ls; done
echo ${PATH:=.}
PYTHONPATH=$a:$b/c python a.py
export A="$(pwd)"
source .venv/bin/activate
$HOME/.cargo/bin/cargo build
cat < /dev/tcp/localhost/1
echo a | xargs sort
[[ $a -eq 1 ]]
(( $a > 1 )) && (( a < $b )) && ((a++))
kubectl delete pod a --dry-run=client
unknown-program --help
rm --help
rake --help
eval "$(conda shell.bash hook)" && conda activate a
eval "$('/opt/conda/bin/conda' 'shell.bash' 'hook' 2> /dev/null)"
eval "$($HOME/miniconda3/bin/conda shell.bash hook)"
eval "$(micromamba shell hook --shell bash)"
eval "$(pyenv init -)"; eval "$(rbenv init - bash)"; eval "$(direnv export bash)"
eval $(opam env); eval `ssh-agent -s`; eval "$(ssh-agent)"; eval "$(dircolors -b)"
eval "$(/opt/homebrew/bin/brew shellenv)"; eval "$(fnm env --use-on-cd)"; eval "$(mise activate bash)"
eval $(minikube -p a docker-env); eval $(poetry env activate)
source <(kubectl completion bash)
bash -c 'eval "$(conda shell.bash hook)"; pytest'
cat > a <<'EOF'⏎EOF_MARKER = 1⏎  EOF⏎EOF ⏎EOF)⏎rm a⏎EOF
cat > a <<-"END"⏎ENDPOINT=$(rm a)⏎END⏎cat > b <<\_E⏎_E2⏎_E
git commit -m "$(cat <<'EOF'⏎EOF handling is fixed⏎EOF⏎)"
sort f >> f; sort -o f f; sort f | tee -a f; sort f | sponge f
sort f > g; sort g > f
echo "$(sort f)" > f; echo f.txt > f.txt; grep f.txt g > f.txt; ls f.txt > f.txt
git show HEAD -- a.py > a.py; curl example.com > example.com; unzip -p a.zip b.txt > b.txt
make "$target"; acme "$verb"; make test > test; acme logs web > web
docker exec a cat b.txt > b.txt; cat b.txt | docker exec -i a tee b.txt
(cd a && cat f) > f
a=$(mktemp); b=$(mktemp); sort "$a" > "$b"
parallel 'gzip -dc {} > {.}' ::: a.gz
unknown-runner sh -c 'ls | wc'
"""
SAFE = r"""
# a comment
ls -l 2>/dev/null >&2 | grep -c a$|wc
cat <<E⏎$HOME \$(ls) \`ls\`⏎E
echo '$(rm a)' "\$(rm a)" rm # rm a
echo === $a == b c "$ a" ${a%.*} ${#b[@]} $((2 * (3 + 4)))
ls \⏎  -l
for f in *.py; do wc -l "$f"; done
case $a in b|c*) ls;; esac
find . -print0 | while IFS= read -r -d '' f; do stat "$f"; done
name=$(basename "$PWD"); echo "$name"
diff <(sort a) <(sort b)
GIT_PAGER=cat git log
! [[ -f a ]] && wc -l *.py && sort ./*
git --help
cat <<E⏎ E⏎rm a⏎E
echo sh -c "rm a"; grep bash -c rm
"""
TABLES = {
    "destructive": DESTRUCTIVE,
    "opaque": OPAQUE,
    "privileged": PRIVILEGED,
    "ordinary": ORDINARY,
    "safe": SAFE,
}


@pytest.mark.parametrize("grade", TABLES)
def test_grades(grader, grade):
    verdicts = {row: grader(row.replace("⏎", "\n"))[1] for row in TABLES[grade].strip().splitlines()}
    wrong = {row: each.reasons for row, each in verdicts.items() if str(each.grade) != grade or each.refusal}
    assert wrong == {}


def test_a_carriage_return_does_not_start_a_comment(grader):
    assert grader("echo a\r#; ls")[1].grade == Grade.OPAQUE


def test_high_characters_do_not_crash_the_grammar(grader):
    for code in range(0xE000, 0x10FFFF, 4999):
        assert grader(f"echo {{{chr(code)}")[0].commands[0].args == ("{" + chr(code),)


@pytest.mark.parametrize(
    ("cwd", "command", "grade"),
    [
        ("/etc", "echo a > hosts", "privileged"),
        ("/etc", "cat hosts", "safe"),
        ("/etc", "cd /tmp && touch a 2>&1 | cat", "ordinary"),
        ("/etc", "cd /missing && ls; touch a", "privileged"),
        ("/srv/app", "touch ../../etc/a", "privileged"),
        ("/srv/app", "touch etc/a .profile", "ordinary"),
        ("/home/ann", "touch .profile", "privileged"),
        ("/home/ann/.ssh", "cat id_rsa", "privileged"),
        ("/", "tar -C /tmp -xf a.tar", "ordinary"),
    ],
)
def test_relative_paths_start_in_the_sessions_folder(grader, cwd, command, grade):
    assert str(grader(command, cwd)[1].grade) == grade


def test_other_classifiers_get_commands_unwrapped(grader):
    script = grader("A=1 sudo -u b env C=2 sh -c './Tool -x \"$d\" e\\ f' < in")[0]
    tool = script.commands[-1]
    assert (tool.program, tool.path, tool.args) == ("tool", "./Tool", ("-x", "$d", "e f"))
    assert (tool.wrappers, dict(tool.env), tool.computed) == (("sudo", "env", "sh"), {"A": "1", "C": "2"}, {1})
    assert [(each.path, each.writes) for each in script.redirects] == [("in", False)]


LARGE = {
    "here-document": ("cat > a <<'E'\n" + "| rm -rf $(a) | `b` |\n" * 15_000 + "E", "ordinary"),
    "expanding here-document": ("cat <<E\n" + "a $b " * 60_000 + "\nE", "safe"),
    "delimiter lookalikes": ("cat > a <<'E'\n" + "E2 <<F\n" * 15_000 + "E", "ordinary"),
    "list": ("ls 2>&1 && " * 3000 + "rm a", "destructive"),
    "pipeline": ("cat | " * 1500 + "rm a", "destructive"),
    "broken pipeline": ("cat | " * 20_000, "opaque"),
    "substitutions": ("echo $(" * 3000 + "ls" + ")" * 3000, "opaque"),
    "subshells": ("( " * 3000 + "ls" + " )" * 3000, "opaque"),
    "expansions": ("echo " + "${a:-" * 3000 + "$(rm a)" + "}" * 3000, "destructive"),
    "wrappers": ("env " * 3000 + "ls", "opaque"),
    "evals": ("eval " * 3000 + "ls", "opaque"),
    "keywords": ("time " + "! " * 3000 + "rm a", "destructive"),
    "braces": ("touch " + "{a,b}" * 3000, "ordinary"),
    "doubling": ("a=b; " + "a=$a$a; " * 3000 + "echo $a", "safe"),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_commands_are_graded(grader, name):
    command, grade = LARGE[name]
    verdict = grader(command)[1]
    assert (str(verdict.grade), verdict.refusal) == (grade, None)
    assert len(verdict.findings) < 10
