"""What ~/.ssh/config says about a host."""

import codecs
import getpass
import locale
from pathlib import Path
from typing import Any, ClassVar

from asyncssh.config import SSHClientConfig

from shellquay import QuayError

# All else is ignored, above all what forwards, runs or sends something, or turns a check off.
_HONOURED = {
    *("host", "match", "include", "tag", "refuseconnection"),
    *("hostname", "port", "user", "addressfamily", "bindaddress", "proxyjump"),
    *("identityfile", "identitiesonly", "identityagent", "certificatefile"),
    *("hostkeyalias", "hostkeyalgorithms", "userknownhostsfile", "globalknownhostsfile"),
    *("ciphers", "kexalgorithms", "macs", "pubkeyacceptedalgorithms", "casignaturealgorithms"),
}
_HANDLERS = {keyword: each for keyword, each in SSHClientConfig._handlers.items() if keyword in _HONOURED}
# As in OpenSSH, this stays one line for a shell. asyncssh would split it into words.
_HANDLERS["proxycommand"] = ("ProxyCommand", SSHClientConfig._set_string)
# A byte-order mark, as it looks in the encoding that asyncssh reads files in.
_MARK = codecs.BOM_UTF8.decode(locale.getpreferredencoding(False), "ignore").lower()


class SshConfig(SSHClientConfig):
    # After a byte-order mark, a first `Host` line would be skipped, and its block applied to every host.
    _handlers: ClassVar = _HANDLERS | {_MARK + keyword: each for keyword, each in _HANDLERS.items()}  # type: ignore[misc]

    def __init__(self, *arguments: Any) -> None:
        *inherited, hostname = arguments
        super().__init__(*inherited)
        if hostname:
            self._options["Hostname"] = hostname

    def text(self, option: str) -> str | None:
        value = self.get(option)
        return None if value is None else str(value)

    def paths_in(self, option: str) -> list[Path]:
        values = self.get(option)
        return [Path(each).expanduser() for each in values] if isinstance(values, list) else []

    def proxy(self) -> tuple[str | None, str | None]:
        """ProxyJump and ProxyCommand. Only the one that is given first counts."""
        first = next((option for option in self._options if option in ("ProxyJump", "ProxyCommand")), "")
        return (self.text(first), None) if first == "ProxyJump" else (None, self.text(first))


def look_up(name: str, user: str | None = None, port: int | None = None, hostname: str | None = None) -> SshConfig:
    """The options for `name`, under those that are given. It can run `Match exec`: call it in a thread."""
    file = Path.home() / ".ssh/config"
    files = [file] if file.is_file() else []
    given = (getpass.getuser(), user or (), name, port or (), (), (), hostname)
    try:
        config = SshConfig.load(None, files, False, False, False, *given)
        if config.has_match_final():
            config = SshConfig.load(config, files, True, False, True, *given)
    except (OSError, ValueError) as error:
        raise QuayError("config_invalid", f"Can't use {file} for {name}: {error}") from error
    assert isinstance(config, SshConfig)
    return config


def is_alias(name: str) -> bool:
    """Whether the file says more about `name` than about any host at all."""
    return look_up(name).get_options(reload=True) != look_up("no-such-host").get_options(reload=True)
