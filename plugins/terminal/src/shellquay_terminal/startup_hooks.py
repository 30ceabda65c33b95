"""Starts an interactive shell so that a given folder and variables outlast its start-up files.

Those files often reset PATH or put a version manager first, which would switch a virtualenv off. So each variable is
copied to a spare one, and a hook copies it back after the files have run. The hook holds names, never values.
"""

import re
from collections.abc import Mapping

_SPARE = "_SHELLQUAY_KEPT_"
_SHELL_ALONE = re.compile(
    r"""(?:exec\s+)?(?P<program>(?:[\w./+-]*/)?(?:bash|zsh|fish|sh|dash|ash|ksh)|\$SHELL|"\$SHELL")"""
    r"(?P<options>(?:[ \t]+(?:-[il]+|--login|--interactive))*)"
)
# A login bash ignores --rcfile, so the hook reads the profiles in its place.
_START = r"""
program=$1 login=$2 restore=$3 restore_fish=$4
[ -n "$program" ] || program=${SHELL:-sh}
case ${program##*/} in fish) exec "$program" $login -C "$restore_fish";; esac
_SHELLQUAY_HOOK=$(mktemp -d 2>/dev/null || mktemp -d /dev/shm/XXXXXX) || exec "$program" $login
export _SHELLQUAY_HOOK
hook=$_SHELLQUAY_HOOK/.zshenv
echo 'command rm -rf "$_SHELLQUAY_HOOK"; unset _SHELLQUAY_HOOK' >"$hook"
case ${program##*/}$login in
bash)
  printf '%s\n' '[ ! -r ~/.bashrc ] || . ~/.bashrc' "$restore" >>"$hook"
  set -- --rcfile "$hook";;
bash-l)
  printf '%s\n' '[ ! -r /etc/profile ] || . /etc/profile' \
    'if [ -r ~/.bash_profile ]; then . ~/.bash_profile; elif [ -r ~/.bash_login ]; then . ~/.bash_login' \
    'elif [ -r ~/.profile ]; then . ~/.profile; fi' "$restore" >>"$hook"
  set -- --rcfile "$hook";;
zsh|zsh-l)
  printf '%s\n' 'ZDOTDIR=$_SHELLQUAY_OWN; [ -n "$ZDOTDIR" ] || unset ZDOTDIR; unset _SHELLQUAY_OWN' \
    '_shellquay_restore() {' 'precmd_functions=(${precmd_functions:#_shellquay_restore})' "$restore" '}' \
    '[ ! -r "${ZDOTDIR:-$HOME}/.zshenv" ] || . "${ZDOTDIR:-$HOME}/.zshenv"' \
    'precmd_functions+=(_shellquay_restore)' >>"$hook"
  export _SHELLQUAY_OWN="${ZDOTDIR-}" ZDOTDIR="$_SHELLQUAY_HOOK"
  set -- $login;;
*)
  printf '%s\n' 'ENV=$_SHELLQUAY_OWN; unset _SHELLQUAY_OWN' '[ ! -r "$ENV" ] || . "$ENV"' "$restore" >>"$hook"
  export _SHELLQUAY_OWN="${ENV-}" ENV="$hook"
  set -- $login;;
esac
command -v "$program" >/dev/null || rm -rf "$_SHELLQUAY_HOOK"
exec "$program" "$@"
"""


def shell_argv(command: str, variables: Mapping[str, str | None]) -> list[str] | None:
    """Return the words that start the shell with its hook, or None if `command` is more than an interactive shell."""
    if not (match := _SHELL_ALONE.fullmatch(command.strip())):
        return None
    kept = [name for name, value in variables.items() if value is not None]
    removed = [name for name, value in variables.items() if value is None]
    spares = [_SPARE + name for name in ("PWD", *kept)]
    copy = "".join(f'export {_SPARE}{name}="${name}"\n' for name in ("PWD", *kept))
    enter = f'builtin cd "${_SPARE}PWD" 2>/dev/null || cd "${_SPARE}PWD"'
    restore = [enter, *(f'export {name}="${_SPARE}{name}"' for name in kept), f"unset {' '.join(spares + removed)}"]
    restore_fish = [
        enter,
        *(f'set -gx {name} "${_SPARE}{name}"' for name in kept),
        *(f"set -eg {name}" for name in spares + removed),
    ]
    program = "" if "$" in match["program"] else match["program"]
    login = "-l" if "l" in match["options"] else ""
    return ["sh", "-c", copy + _START, "sh", program, login, "\n".join(restore), "\n".join(restore_fish)]
