"""Keeping confined commands away from the daemons that the person's own terminal uses.

A daemon that a confined command starts stays confined, so it could serve neither the person nor another workspace.
"""

import hashlib
import os
import shlex
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from shellquay import Host, QuayError, Script, run_script
from shellquay_confine.writable import WritablePlaces

_WRAPPERS = f"{Path(__file__).with_name('bin')}:"
_GRADLE_OPTION = " -Dorg.gradle.daemon.registry.base="
# `{}` is a folder that is private to one workspace.
_MULTIPLEXERS = {"TMUX_TMPDIR": "{}", "SCREENDIR": "{}/screen", "TMUX": "", "STY": ""}
_BUILD_SERVERS = {
    "SCCACHE_SERVER_UDS": "{}/sccache",
    "TEST_TMPDIR": "{}",  # Bazel's output root, which holds its server
    "MVND_DAEMON_STORAGE": "{}/mvnd",
    "MSBUILDDISABLENODEREUSE": "1",
    "UseSharedCompilation": "false",
}
_USES_GPG = frozenset(
    ["am", "cherry-pick", "commit", "merge", "pull", "rebase", "revert", "tag", "verify-commit", "verify-tag"]
)
_START_GPG = """\
exec >/dev/null 2>&1
gpgconf --homedir "$1" --launch gpg-agent
[ ! -d "$1/public-keys.d" ] || gpgconf --homedir "$1" --launch keyboxd
gpg --homedir "$1" --batch --check-trustdb
"""


def private_folder(places: WritablePlaces, workspace: str) -> str:
    """Its name is short, because it holds sockets."""
    digest = hashlib.sha256(os.fsencode(workspace)).hexdigest()[:8]
    return f"{places.home}/.cache/shellquay/{digest}"


@lru_cache(maxsize=64)
def shell_setup(places: WritablePlaces, workspace: str, *, multiplexers: bool, build_servers: bool = False) -> str:
    """Shell text that chooses the private daemons or the usual ones.

    It runs after a session's state was restored, so it undoes an earlier choice and keeps the session's own values.
    """
    folder = private_folder(places, workspace)
    private = shlex.quote(os.path.dirname(folder))
    lines = [_without("PATH", _WRAPPERS)]
    # The quotes let Gradle's start script take a folder with spaces.
    lines.append(
        f'case ${{GRADLE_OPTS-}} in *"{_GRADLE_OPTION}"*) __sq_x=${{GRADLE_OPTS#*"{_GRADLE_OPTION}"\\"*\\"}};'
        f'GRADLE_OPTS=${{GRADLE_OPTS%%"{_GRADLE_OPTION}"*}}$__sq_x; [ -n "$GRADLE_OPTS" ] || unset GRADLE_OPTS;; esac'
    )
    for variables, wanted in ((_MULTIPLEXERS, multiplexers), (_BUILD_SERVERS, build_servers)):
        for name, template in variables.items():
            usual, ours = places.variables.get(name, ""), template.replace("{}", folder)
            earlier = f"{private}/*" if "{}" in template else shlex.quote(ours)
            value = ours if wanted else usual
            change = f"export {name}={shlex.quote(value)}" if value else f"unset {name}"
            lines.append(f"case ${{{name}-}} in {shlex.quote(usual)}|{earlier}) {change};; esac")
    if build_servers:
        option = shlex.quote(f'{_GRADLE_OPTION}"{folder}/gradle"')
        lines.append(f'export PATH={shlex.quote(_WRAPPERS)}"${{PATH-}}" GRADLE_OPTS="${{GRADLE_OPTS-}}"{option}')
    return "\n".join(lines)


async def start_gpg_agent(host: Host, places: WritablePlaces, script: Script) -> None:
    """The agent must be the person's own, since it holds their passphrases. So it is started outside confinement."""
    may_sign = any(
        command.program == "gpg" or (command.program == "git" and not _USES_GPG.isdisjoint(command.args))
        for command in script.commands
    )
    if may_sign and (folder := places.path("$GNUPGHOME")) and os.path.isdir(f"{folder}/private-keys-v1.d"):
        with suppress(QuayError):
            await run_script(host, _START_GPG, [folder], timeout_sec=5)


def _without(name: str, text: str) -> str:
    part = shlex.quote(text)
    return f"case ${{{name}-}} in *{part}*) {name}=${{{name}%%{part}*}}${{{name}#*{part}}};; esac"
