"""The keys of config.toml and the arguments of `session_create` that this plugin owns."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, InstanceOf, SecretStr

from shellquay import Arguments, Config, KeyRule, Settings
from shellquay_ssh.addresses import check_fingerprint, check_hostname, check_user

Port = Annotated[int, Field(ge=1, le=65535)]
User = Annotated[str, AfterValidator(check_user)]
Hostname = Annotated[str, AfterValidator(check_hostname)]
Fingerprint = Annotated[str, AfterValidator(check_fingerprint)]


class SshSettings(Settings):
    key_dir: Annotated[str, KeyRule.FIXED] = Field(default="~/.ssh", min_length=1)
    known_hosts: str = Field(default="known_hosts", min_length=1)


class SshArguments(Arguments):
    user: User | None = Field(default=None, description="SSH user")
    port: Port | None = None
    key_path: str | None = Field(default=None, description="SSH private key, by default inside ~/.ssh")
    password: SecretStr | None = Field(default=None, description="SSH password")
    fingerprint: Fingerprint | None = Field(default=None, description="SSH host key to expect: SHA256:...")


class SshHost(Settings):
    hostname: Hostname
    port: Port | None = None
    # Some gateways encode the target in the user name, so the operator may use more characters than a caller.
    user: str | None = Field(default=None, pattern=r"^[^-\x00-\x1f][^\x00-\x1f]*$")
    key_path: str | None = Field(default=None, min_length=1)
    fingerprint: Fingerprint | None = None
    ssh_alias: Hostname | None = None
    proxy_jump: str | None = None
    connect_timeout_sec: float = Field(default=15, gt=0)
    keepalive_sec: float = Field(default=5, gt=0)
    native_commands: bool = False
    from_caller: InstanceOf[SshArguments] | None = Field(default=None, repr=False)
    """The arguments that a caller added. TOML can't express an instance, so config.toml can't hold a password."""

    @property
    def password(self) -> str | None:
        secret = self.from_caller and self.from_caller.password
        return secret.get_secret_value() if secret else None

    def identity(self) -> tuple[Any, ...]:
        """Hosts with the same identity share their connections."""
        return tuple(getattr(self, key) for key in _KEYS)


_KEYS = tuple(SshHost.model_fields)


def setting_path(config: Config, text: str) -> Path:
    """Resolve a path from config.toml. A relative one starts in that file's folder."""
    return config.home / os.path.expanduser(text)
