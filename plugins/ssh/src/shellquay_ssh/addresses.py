"""Parses and formats `user@host:port`. Names can end up in a ProxyCommand, so special characters are refused."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Address:
    host: str
    user: str | None = None
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Raises `ValueError`."""
        user, at, host = text.removeprefix("ssh://").rpartition("@")
        port = None
        if match := re.fullmatch(r"\[(.*)\](?::(.*))?", host) or re.fullmatch(r"([^:]*):([^:]*)", host):
            host, port = match.groups()
        if port is not None and not (re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65536):
            raise ValueError("a port is a number from 1 to 65535")
        return cls(check_hostname(host), check_user(user) if at else None, int(port) if port else None)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host and self.port else self.host
        return (f"{self.user}@" if self.user else "") + host + (f":{self.port}" if self.port else "")


def check_hostname(text: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,252}|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]{0,43}(%[\w.]+)?", text):
        raise ValueError("a host name is a DNS name or an IP address, with no user or port in it")
    return text


def check_user(text: str) -> str:
    if not re.fullmatch(r"\w(?:[\w.@+-]|\\(?=\w)){0,255}", text):
        raise ValueError("a user name has only letters, digits and . _ - + @, and \\ before a letter or digit")
    return text


def check_fingerprint(text: str) -> str:
    if not (match := re.fullmatch(r"(?:SHA256:)?([A-Za-z0-9+/]{43})=?", text.strip())):
        raise ValueError("a fingerprint is SHA256: and 43 characters, as `ssh-keygen -l` prints it")
    return f"SHA256:{match[1]}"
