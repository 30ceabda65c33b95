"""`shellquay host add` for SSH: confirm the host's key, then test a login."""

import asyncio
import getpass
import os
import sys
from pathlib import Path
from typing import Any

import asyncssh
from pydantic import SecretStr

from shellquay import Config, Host, QuayError, run_script, shorten, write_atomically
from shellquay.transports.registration import Operator, Registration
from shellquay_ssh.accounts import Accounts
from shellquay_ssh.addresses import Address
from shellquay_ssh.connector import UnknownHostKey
from shellquay_ssh.hostkeys import public_text
from shellquay_ssh.route import Route, plan_route
from shellquay_ssh.settings import SshArguments, SshHost
from shellquay_ssh.sshconfig import is_alias, look_up

Keys = dict[str, Any]
_AUTHORIZE = """
set -e; umask 077; cd; mkdir -p .ssh; file=.ssh/authorized_keys; touch "$file"
if grep -v '^[[:space:]]*#' "$file" | grep -qF -e "$1"; then exit; fi
[ -z "$(tail -c 1 "$file")" ] || echo >>"$file"
printf '%s %s\\n' "$1" "$2" >>"$file"
restorecon .ssh "$file" 2>/dev/null || true
"""


async def register(registration: Registration, config: Config, accounts: Accounts) -> Keys:
    keys = _address_keys(registration)
    expected = SshArguments(fingerprint=registration.options.fingerprint)
    draft = registration.draft(keys | {"from_caller": expected}).settings.section(SshHost)
    route, key = await _scan(registration.operator, config, accounts, draft)
    _confirm(registration, route, key)
    keys["fingerprint"] = key.get_fingerprint()
    keys |= await _credential(registration, config, accounts, keys)
    keys = {name: keys[name] for name in SshHost.model_fields if keys.get(name) is not None}
    account = await accounts.log_in(registration.draft(keys))
    note = " It has no POSIX shell, so exec works but sessions don't." if account.login.mode == "native" else ""
    registration.operator.say(f"Logged in to {route.last}.{note}")
    if account.login.problem:
        registration.operator.say(f"Warning: commands won't work there. {account.login.problem}")
    return keys


def _address_keys(registration: Registration) -> Keys:
    """Return the host's address settings. The command line overrides ~/.ssh/config and the host being replaced."""
    options, operator = registration.options, registration.operator
    old = registration.previous.settings.section(SshHost) if registration.previous else None
    keys: Keys = {} if old is None else {key: getattr(old, key) for key in SshHost.model_fields}
    keys = {key: value for key, value in keys.items() if value != SshHost.model_fields[key].default}
    keys.pop("fingerprint", None)
    address = options.address or Address(options.hostname or "")
    alias = options.from_ssh_config
    wizard = not (address.host or alias or old)
    if wizard:
        address = _ask_address(operator)
    if alias and not is_alias(alias):
        raise QuayError("host_not_found", f"~/.ssh/config has no Host entry for {alias}.")
    user, port = options.user or address.user, options.port or address.port
    if name := alias or address.host:
        found = look_up(name, user, port, address.host if alias else None)
        renamed = found.hostname.lower() != name.lower()
        keys["ssh_alias"] = name if alias or renamed else None
        keys["hostname"] = found.hostname if alias or renamed else name
        # A plain address keeps the port and the user of the host that it replaces.
        user = found.user if alias else found.named_user
        port = found.port if alias or found.port != 22 else port
        if alias and len(identities := found.paths_in("IdentityFile")) == 1 and identities[0].exists():
            keys["key_path"] = _relative_to_home(identities[0])
    keys["port"] = port or keys.get("port") or 22
    if wizard and not user:
        user = operator.ask("User", "--user", getpass.getuser())
    keys["user"] = user or keys.get("user") or getpass.getuser()
    keys["proxy_jump"] = options.jump or keys.get("proxy_jump")
    return keys


def _ask_address(operator: Operator) -> Address:
    while True:
        try:
            return Address.parse(operator.ask("Address ([user@]host[:port])", "an address"))
        except ValueError as error:
            operator.say(f"That is not a valid address: {error}.")


async def _scan(
    operator: Operator, config: Config, accounts: Accounts, draft: SshHost
) -> tuple[Route, asyncssh.SSHKey]:
    while True:
        route = await asyncio.to_thread(plan_route, config, draft)
        try:
            return route, await accounts.connector.scan(route)
        except UnknownHostKey as jump:
            operator.say(f"The jump host {jump.hop} shows the key {_describe_key(jump.key)}")
            operator.confirm("Is that its key?")
            jump.hop.policy.remember(jump.key)


def _confirm(registration: Registration, route: Route, key: asyncssh.SSHKey) -> None:
    operator, policy = registration.operator, route.last.policy
    operator.say(f"Reached {route}. Its host key is {_describe_key(key)}")
    old = registration.previous and registration.previous.settings.section(SshHost).fingerprint
    if old:
        change = "unchanged" if old == key.get_fingerprint() else "CHANGED: continue only if you know why"
        operator.say(f"  old fingerprint: {old}")
        operator.say(f"  new fingerprint: {key.get_fingerprint()} ({change})")
    if key in policy.keys:
        operator.say("It matches known_hosts.")
    elif policy.known and policy.keys:
        conflict = f"known_hosts has another key for this host: {', '.join(policy.fingerprints())}."
        if not (policy.expected or registration.previous):
            advice = "If the host was rebuilt, check the new key and give it with --fingerprint."
            raise QuayError("host_key_mismatch", f"{conflict} This can be an attack. {advice}")
        operator.say(conflict)
    if registration.previous:
        operator.confirm(f"Replace {registration.name}, trusting this key?")
    elif not policy.expected:
        operator.say(f"To check it, run this on the host: ssh-keygen -lf /etc/ssh/ssh_host_{_kind(key)}_key.pub")
        operator.confirm("Trust this key?", "--fingerprint or --yes")


def _describe_key(key: asyncssh.SSHKey) -> str:
    return f"{key.get_fingerprint()} ({_kind(key)})"


def _kind(key: asyncssh.SSHKey) -> str:
    return key.get_algorithm().removeprefix("ssh-").partition("-")[0]


async def _credential(registration: Registration, config: Config, accounts: Accounts, keys: Keys) -> Keys:
    options, operator = registration.options, registration.operator
    given = {"key": options.key, "agent": options.agent, "password": options.password_stdin}
    method = next((name for name, value in given.items() if value), None)
    if method is None and (registration.previous or options.from_ssh_config or not operator.present):
        return {}
    while method not in given:
        operator.say("Log in with a password (used once, to install a new key), a key file or your agent?")
        method = operator.ask("password, key or agent", "--password-stdin, --key or --agent", "password").lower()
    if method == "agent":
        return {"key_path": None}
    if method == "key":
        path = options.key or operator.ask("Private key file", "--key", "~/.ssh/id_ed25519")
        return {"key_path": _relative_to_home(Path(os.path.abspath(os.path.expanduser(path))))}
    if options.password_stdin and not sys.stdin.isatty():
        password = sys.stdin.readline().rstrip("\r\n")
    else:
        password = operator.ask_secret(f"Password of {keys['user']}@{keys['hostname']}", "--password-stdin")
    if not password:
        raise QuayError("invalid_arguments", "The password is empty.")
    secret = SshArguments(password=SecretStr(password))
    host = registration.draft(keys | {"key_path": None, "from_caller": secret})
    await accounts.log_in(host)
    file = config.home / "keys" / registration.name
    await _authorize(host, _load_or_create_key(file), f"shellquay-{registration.name}")
    operator.say(f"Added {file}.pub to ~/.ssh/authorized_keys on the host. The password is not kept.")
    return {"key_path": _relative_to_home(file)}


def _load_or_create_key(file: Path) -> asyncssh.SSHKey:
    """Reuse the key of an earlier attempt, so that a retry doesn't add a second line to authorized_keys."""
    try:
        if file.exists():
            return asyncssh.read_private_key(file)
        key = asyncssh.generate_private_key("ssh-ed25519", comment=f"shellquay-{file.name}")
        file.parent.mkdir(mode=0o700, exist_ok=True)
        write_atomically(Path(f"{file}.pub"), key.export_public_key(), 0o644)
        write_atomically(file, key.export_private_key())
    except (OSError, ValueError) as error:
        raise QuayError("config_invalid", f"Can't use {file} as the host's key: {error}") from error
    return key


async def _authorize(host: Host, key: asyncssh.SSHKey, comment: str) -> None:
    if not host.transport.has_posix_shell(host):
        message = f"{host.address} has no POSIX shell to install a key with. Install one by hand and use --key."
        raise QuayError("unsupported_shell", message)
    result = await run_script(host, _AUTHORIZE, [public_text(key), comment])
    if result.exit_code != 0:
        cause = shorten(result.stderr.decode(errors="replace").strip(), 300)
        raise QuayError("auth_failed", f"Can't add the key to ~/.ssh/authorized_keys on the host: {cause}")


def _relative_to_home(path: Path) -> str:
    home = Path.home()
    return f"~/{path.relative_to(home).as_posix()}" if path.is_relative_to(home) else str(path.absolute())
