"""Programs that run the command in their arguments, and where that command starts."""

from typing import NamedTuple


class Wrapper(NamedTuple):
    valued: str = ""
    """Options that take a value."""
    skip: int = 0
    """Operands before the command, such as a duration or a host."""
    options_after_operands: bool = False
    """Whether options can also follow those operands."""
    verbs: str = ""
    """The subcommands that run a command, if only some do."""
    script: str = ""
    """Options whose value is shell text."""
    no_command: str = ""
    """Options with which nothing runs."""
    joins: bool = False
    """Whether a shell gets the command's words, joined by spaces."""
    shell: str = ""
    """Options with which a shell starts when no command is given; `*` for always."""
    terminal: str = ""
    """Options with which the command gets a terminal; `*` for always."""
    after_dashes: bool = False
    """Whether the command follows `--`."""


_CONTAINER_OPTIONS = (
    "-a -c -e -h -l -m -p -u -v -w --add-host --annotation --attach --cap-add --cap-drop --cgroupns "
    "--cgroup-parent --cidfile --cpus --cpu-shares --cpuset-cpus --detach-keys --device --dns --entrypoint "
    "--env --env-file --expose --gpus --group-add --health-cmd --health-interval --health-retries "
    "--health-timeout --hostname --index --ip --ipc --label --link --log-driver --log-opt --memory "
    "--memory-swap --mount --name --net --network --network-alias --pid --pids-limit --platform --pod "
    "--publish --pull --restart --runtime --security-opt --shm-size --stop-signal --stop-timeout --sysctl "
    "--tmpfs --ulimit --user --userns --uts --volume --volumes-from --workdir"
)
_KUBECTL_OPTIONS = "-c -n --container --context --kubeconfig --namespace --pod-running-timeout"
_SUDO_OPTIONS = (
    "-C -D -g -h -p -R -r -t -T -U -u --chdir --chroot --close-from --command-timeout --group --host "
    "--other-user --prompt --role --type --user"
)
_PYTHON_RUN_OPTIONS = (
    "-n -p -e --name --prefix --python --with --with-requirements --project --directory --package --extra "
    "--group --env-file --from --spec --index --cwd --environment"
)

_BY_NAMES = {
    "sudo sudo-rs run0": Wrapper(_SUDO_OPTIONS, no_command="-e -l -v -V --edit --list", shell="-i -s --login --shell"),
    "doas pkexec": Wrapper("-u -C --user", shell="-s"),
    "gosu su-exec setuidgid chpst": Wrapper(skip=1),
    "runuser": Wrapper("-u -g -G -s --user --group --shell", script="-c --command"),
    "chroot": Wrapper("--userspec --groups", skip=1, shell="*"),
    "nsenter": Wrapper("-t -S -G --target --setuid --setgid", shell="*"),
    "unshare setpriv prlimit": Wrapper("-S -G -R -w --root --wd --reuid --regid --groups --map-user"),
    "systemd-run": Wrapper("-u -p -E -M -H --unit --property --setenv --uid --gid --slice --description"),
    "env": Wrapper("-u -C -a -P --unset --chdir --argv0", script="-S --split-string"),
    "command": Wrapper(no_command="-v -V"),
    "jobs": Wrapper(no_command="-l -n -p -r -s"),
    "exec": Wrapper("-a"),
    "time": Wrapper("-f -o --format --output"),
    "timeout": Wrapper("-k -s --kill-after --signal", skip=1),
    "nice": Wrapper("-n --adjustment"),
    "ionice": Wrapper("-c -n --class --classdata", no_command="-p -P -u"),
    "chrt taskset": Wrapper(skip=1, no_command="-p"),
    "repeat faketime setarch": Wrapper(skip=1),
    "stdbuf": Wrapper("-i -o -e --input --output --error"),
    "flock": Wrapper(
        "-w -E --timeout --wait --conflict-exit-code", skip=1, options_after_operands=True, script="-c --command"
    ),
    "strace ltrace": Wrapper("-a -b -e -E -I -o -O -p -P -s -S -u -X --output"),
    "busybox toybox builtin coproc noglob nocorrect - nohup setsid unbuffer chronic ifne fakeroot eatmydata "
    "valgrind firejail torsocks tini dumb-init cross-env numactl catchsegv": Wrapper(),
    "arch": Wrapper("-arch -d -e"),
    "sandbox-exec": Wrapper("-f -n -p -D"),
    "watchexec": Wrapper("-e -f -i -w --exts --filter --ignore --watch", joins=True),
    "caffeinate": Wrapper("-t -w"),
    "proxychains proxychains4": Wrapper("-f"),
    "sshpass": Wrapper("-p -f -d -P"),
    "xvfb-run": Wrapper("-e -f -n -p -s -w --server-args --server-num"),
    "entr": Wrapper(script="-s"),
    "eval": Wrapper(joins=True),
    "watch": Wrapper("-n -q --interval --equexit", joins=True),
    "sg": Wrapper(skip=1, options_after_operands=True, script="-c", joins=True),
    "script": Wrapper("-B -I -O -T -E -m -o", skip=1, options_after_operands=True, script="-c --command", terminal="*"),
    "screen": Wrapper("-S -c -e -h -p -t -T -Logfile", no_command="-X -r -x -ls -list", terminal="*"),
    "tmux": Wrapper(
        "-s -n -c -t -x -y -e -l -F",
        verbs="new new-session new-window neww split-window splitw run run-shell respawn-pane",
        joins=True,
        terminal="*",
    ),
    "ssh autossh mosh": Wrapper(
        "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w",
        skip=1,
        options_after_operands=True,
        no_command="-N -G -O -V -W -Q",
        joins=True,
        shell="*",
    ),
    "docker podman nerdctl docker-compose podman-compose": Wrapper(
        _CONTAINER_OPTIONS, skip=1, verbs="exec run", terminal="-d --detach"
    ),
    "kubectl oc k": Wrapper(_KUBECTL_OPTIONS, skip=1, options_after_operands=True, verbs="exec rsh"),
    "lxc incus aws-vault doppler op infisical mise dotenv dotenvx chamber sops railway lerna nx": Wrapper(
        verbs="exec run x", after_dashes=True
    ),
    "heroku": Wrapper("-a -r -s -e --app --remote --size --env", verbs="run run:detached", joins=True, terminal="*"),
    "ip": Wrapper(skip=1, verbs="exec"),
    "direnv": Wrapper(skip=1, verbs="exec"),
    "npx bunx pnpx": Wrapper("-p --package", script="-c --call"),
    "npm pnpm yarn": Wrapper("-w --package --workspace", verbs="exec dlx x", script="--call"),
    "uv poetry pipenv pdm hatch rye pipx conda mamba micromamba pixi": Wrapper(_PYTHON_RUN_OPTIONS, verbs="run"),
    "uvx": Wrapper(_PYTHON_RUN_OPTIONS),
    "bundle rbenv pyenv asdf": Wrapper(verbs="exec"),
}
WRAPPERS = {name: wrapper for names, wrapper in _BY_NAMES.items() for name in names.split()}

SCRIPT_OPTIONS = {
    "tar": "-I -F --to-command --use-compress-program --info-script --new-volume-script --rsh-command",
    "rsync": "-e --rsh --rsync-path",
    "sort": "--compress-program",
    "split": "--filter",
    "rg": "--pre",
    "man": "-P --pager",
    "zip": "-TT --unzip-command",
    "nix-shell": "--run --command",
    "repo": "-c --command",
    "nodemon": "-x --exec",
    "vagrant": "-c --command",
    "fly": "-C --command",
    "flyctl": "-C --command",
    "gcloud": "--command",
    "nc": "-c -e",
    "ncat": "-c -e --sh-exec --exec",
}
"""Programs that are not wrappers, but have options whose value is shell text."""
