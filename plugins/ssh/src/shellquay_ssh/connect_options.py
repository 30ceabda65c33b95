"""Turns a hop's ssh_config options into asyncssh's. What is not named here never reaches asyncssh."""

import shlex
import socket
from fnmatch import fnmatchcase
from functools import lru_cache

import psutil
from asyncssh import SSHClientConnectionOptions

from shellquay_ssh.config_readers import asyncssh_options, temporary_config
from shellquay_ssh.sshconfig import SshConfig

_PASSED_ON = (
    *("AddressFamily", "TCPKeepAlive", "RequiredRSASize"),
    *("KexAlgorithms", "MACs", "PubkeyAcceptedAlgorithms", "CASignatureAlgorithms"),
    *("PubkeyAuthentication", "PasswordAuthentication", "KbdInteractiveAuthentication", "PreferredAuthentications"),
)
FASTEST_CIPHERS = ("aes128-gcm@openssh.com", "aes256-gcm@openssh.com")
_KEY_ALGORITHMS = (
    *("ssh-ed25519", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521"),
    *("rsa-sha2-512", "rsa-sha2-256"),
)
CERTIFICATE_SUFFIX = "-cert-v01@openssh.com"


def connect_options(options: SshConfig, direct: bool) -> SSHClientConnectionOptions:
    """Raises `QuayError` for an option that can't be honoured. `direct` says that no proxy is used."""
    if options.text("KnownHostsCommand"):
        raise options.invalid(
            "KnownHostsCommand is not supported, and can't be skipped because it may revoke keys. "
            "The operator can set it to none for this host"
        )
    if options.enabled("ProxyUseFdpass") and options.text("ProxyCommand"):
        raise options.invalid("ProxyUseFdpass is not supported")
    values = {"Ciphers": _ciphers(options), "BindAddress": _bind_address(options) if direct else None}
    values |= {option: next(iter(options.all(option)), None) for option in _PASSED_ON}
    if methods := values["PreferredAuthentications"]:
        values["PreferredAuthentications"] = shlex.quote(methods)
    if options.text("NumberOfPasswordPrompts") == "0":
        values |= {"PasswordAuthentication": "no", "KbdInteractiveAuthentication": "no"}
    size, seconds = (options.text("RekeyLimit") or "0 0").split()
    values["RekeyLimit"] = ("default" if size == "0" else size) + ("" if seconds == "0" else f" {seconds}")
    try:
        loaded = _load(tuple(f"{option} {value}" for option, value in values.items() if value))
    except (OSError, ValueError) as error:
        raise options.invalid(str(error)) from error
    if not loaded.kex_algs:
        raise options.invalid(
            f"none of its KexAlgorithms is supported ({values['KexAlgorithms']}). "
            "The operator can add another, such as curve25519-sha256"
        )
    return loaded


def host_key_algorithms(options: SshConfig) -> list[str]:
    """Return those that HostKeyAlgorithms allows, for certificates and for plain keys."""
    defaults = [*(each + CERTIFICATE_SUFFIX for each in _KEY_ALGORITHMS), *_KEY_ALGORITHMS]
    setting = options.text("HostKeyAlgorithms") or "+"
    supported = [*defaults, f"ssh-rsa{CERTIFICATE_SUFFIX}", "ssh-rsa", "ssh-dss"]
    named = [each for pattern in setting.lstrip("+-^").split(",") for each in supported if fnmatchcase(each, pattern)]
    changed = {"+": defaults + named, "^": named + defaults, "-": [each for each in defaults if each not in named]}
    return list(dict.fromkeys(changed.get(setting[0], named)))


def allows_user_certificates(options: SshConfig) -> bool:
    """asyncssh takes a list of plain algorithms to allow their certificates too, and OpenSSH doesn't."""
    setting = options.text("PubkeyAcceptedAlgorithms") or "+"
    return setting[0] in "+-^" or "*" in setting or CERTIFICATE_SUFFIX in setting


def allows_login(options: SshConfig, password: bool) -> bool:
    """Return whether the options allow logging in with a password, or else with a key."""
    methods = (
        {"password": "Password", "keyboard-interactive": "KbdInteractive"} if password else {"publickey": "Pubkey"}
    )
    preferred = (options.text("PreferredAuthentications") or ",".join(methods)).split(",")
    return not (password and options.text("NumberOfPasswordPrompts") == "0") and any(
        method in preferred and options.text(f"{prefix}Authentication") not in ("no", "false")
        for method, prefix in methods.items()
    )


@lru_cache(maxsize=32)
def _load(lines: tuple[str, ...]) -> SSHClientConnectionOptions:
    # Only from a file does asyncssh take RequiredRSASize, and skip the algorithms that it lacks.
    with temporary_config(list(lines)) as file:
        return asyncssh_options([file])


def _ciphers(options: SshConfig) -> str:
    setting = options.text("Ciphers") or f"^{','.join(FASTEST_CIPHERS)}"
    if not setting.startswith("chacha20"):
        return setting
    # That is OpenSSH's default order, but AES-GCM takes much less CPU time here.
    return ",".join(sorted(setting.split(","), key=lambda cipher: cipher not in FASTEST_CIPHERS))


def _bind_address(options: SshConfig) -> str | None:
    address, interface = options.text("BindAddress"), options.text("BindInterface")
    if address or not interface:
        return address
    family = socket.AF_INET6 if options.text("AddressFamily") == "inet6" or ":" in options.hostname else socket.AF_INET
    addresses = [each.address for each in psutil.net_if_addrs().get(interface, []) if each.family == family]
    if not addresses:
        raise options.invalid(f"BindInterface {interface} has no address to connect from")
    return str(min(addresses, key=lambda each: each.startswith("fe80:")))
