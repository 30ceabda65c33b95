"""Recognises the commands that set up a tool in the shell, such as `eval "$(conda shell.bash hook)"`.

Their output is the tool's own setup code, so evaluating it is no riskier than running the tool.
"""

from shellquay import regex

_ARGUMENTS_BY_PROGRAMS = {
    "conda mamba micromamba": r"shell\.\w+ (?:hook|activate|deactivate)|shell (?:-s \w+ )?(?:hook|activate)",
    "pyenv rbenv nodenv goenv jenv plenv phpenv luaenv swiftenv": r"(?:virtualenv-)?init",
    "starship zoxide atuin mcfly oh-my-posh frum": r"init",
    "direnv": r"hook|export",
    "mise rtx": r"activate|env|hook-env",
    "fnm opam docker-machine rye": r"env|config env",
    "brew": r"shellenv",
    "pixi": r"shell-hook",
    "devbox": r"(?:global )?shellenv",
    "nix": r"print-dev-env",
    "poetry pdm": r"v?env activate|--pep582",
    "minikube": r"(?:-p \S+ )?(?:docker|podman)-env",
    "crc": r"(?:oc|podman)-env",
    "luarocks": r"path",
    "spack": r"(?:load|env activate) --sh",
    "aws": r"configure export-credentials",
    "perl": r"(?:-I\S+ )?-Mlocal::lib(?:=\S+)?$",
    "ssh-agent": r"(?:-[sck] ?|-[at] \S+ ?)*$",
    "keychain": r"(?:\S+ )*--eval",
    "dircolors lesspipe lesspipe.sh path_helper register-python-argcomplete dbus-launch": r"(?:-\S+ ?)*\S*$",
    "fzf": r"--bash|--zsh",
    "kubectl oc helm kind k3d minikube flux argocd gh glab docker podman npm pnpm pip pipx poetry uv rustup just "
    "task deno pixi mise": r"completions?|generate-shell-completion",
}
_SUBSTITUTION = regex(r"[$<]\((.*)\)|`(.*)`")
# One simple command. Its words hold nothing that could become shell syntax in the output.
_SIMPLE_COMMAND = regex(r"""((?:[\w./~=:+@ '"-]|\$\w|\$\{\w+\})+?)(?: 2> ?/dev/null)? *""")
_MAX_CHARS = 300


def is_shell_init(args: list[str], text: str) -> bool:
    """Whether the only argument of `eval` or `source` is a substitution that prints a known tool's setup code."""
    # An argument that is not in the source text is only a guess at a variable's value.
    if len(args) != 1 or len(args[0]) > _MAX_CHARS or args[0] not in text:
        return False
    substitution = _SUBSTITUTION.fullmatch(args[0])
    command = substitution and _SIMPLE_COMMAND.fullmatch(substitution[1] or substitution[2] or "")
    if not command:
        return False
    program, _, arguments = " ".join(command[1].replace('"', "").replace("'", "").split()).partition(" ")
    return "=" not in program and any(
        program.rpartition("/")[2] in programs.split() and regex(f"(?:{pattern})(?: |$)").match(arguments)
        for programs, pattern in _ARGUMENTS_BY_PROGRAMS.items()
    )
