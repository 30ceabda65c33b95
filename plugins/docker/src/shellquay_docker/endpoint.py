"""Finds the engine, searching in the same order as the `docker` command. Nothing here connects to it."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from shellquay import QuayError

SYSTEM_SOCKET = Path("/var/run/docker.sock")
SYSTEM_PODMAN_SOCKET = Path("/run/podman/podman.sock")
RUNTIME_FOLDERS = Path("/run/user")
WINDOWS_PIPE = "npipe:////./pipe/docker_engine"


class EngineSettings(NamedTuple):
    """The keys of a host that choose its engine."""

    engine: str | None = None
    tls_verify: bool | None = None
    tls_cert_path: str | None = None

    @property
    def uses_tls(self) -> bool:
        return self.tls_verify is not None or self.tls_cert_path is not None


@dataclass(frozen=True)
class Endpoint:
    url: str
    origin: str
    """Where the address came from, for messages."""
    setting: str | None = None
    """A value for a host's `engine` key that selects this endpoint. None for a default socket."""
    certificates: Path | None = None
    """The folder with ca.pem, cert.pem and key.pem. None without TLS."""
    verify: bool = True

    def __str__(self) -> str:
        return f"{self.url} ({self.origin})"

    def settings(self) -> EngineSettings:
        """Return the keys that select this endpoint in a process that has none of the Docker variables."""
        if self.setting is None or (self.setting != self.url and not os.environ.get("DOCKER_CONFIG")):
            return EngineSettings(self.setting)
        if self.certificates is None:
            return EngineSettings(self.url)
        folder = str(self.certificates.absolute()) if self.certificates.is_dir() else None
        return EngineSettings(self.url, self.verify, folder)


def find_endpoint(
    setting: str | None = None, tls_verify: bool | None = None, tls_cert_path: str | None = None
) -> Endpoint:
    """The arguments are a host's `EngineSettings`. `setting` is a URL, or the name of a context."""
    if setting and (tls_verify is not None or tls_cert_path):
        folder = Path(os.path.expanduser(tls_cert_path)) if tls_cert_path else _config_folder()
        if tls_cert_path and not (folder.is_absolute() and os.path.isdir(folder)):
            raise QuayError("config_invalid", f"tls_cert_path must be the full path of a folder, and {folder} is not.")
        return Endpoint(setting, "the host's engine setting", setting, folder, tls_verify is not False)
    if setting and "://" in setting:
        return _from_url(setting, "the host's engine setting")
    if not setting and (url := os.environ.get("DOCKER_HOST")):
        return _from_url(url if "://" in url else f"tcp://{url}", "from DOCKER_HOST")
    context = setting or os.environ.get("DOCKER_CONTEXT") or _current_context()
    return _from_context(context) if context and context != "default" else _default_socket()


def _from_url(url: str, origin: str) -> Endpoint:
    verify = bool(os.environ.get("DOCKER_TLS_VERIFY"))
    if not (url.startswith("tcp://") and (verify or os.environ.get("DOCKER_TLS"))):
        return Endpoint(_check_scheme(url, origin), origin, url)
    return Endpoint(url, origin, url, Path(os.environ.get("DOCKER_CERT_PATH") or _config_folder()), verify)


def _from_context(name: str) -> Endpoint:
    key = hashlib.sha256(name.encode()).hexdigest()
    contexts = _config_folder() / "contexts"
    try:
        endpoint = _read(contexts / "meta" / key / "meta.json")["Endpoints"]["docker"]
        url, verify = str(endpoint["Host"]), not endpoint.get("SkipTLSVerify")
    except (KeyError, TypeError):
        message = f"There is no Docker context {name!r} in {contexts}. `docker context ls` shows them."
        raise QuayError("config_invalid", message) from None
    origin, certificates = f"context {name}", contexts / "tls" / key / "docker"
    uses_tls = url.startswith("tcp://") and (certificates.is_dir() or not verify)
    return Endpoint(_check_scheme(url, origin), origin, name, certificates if uses_tls else None, verify)


def _check_scheme(url: str, origin: str) -> str:
    if url.startswith(("unix://", "tcp://", "npipe://")):
        return url
    # aiodocker has an ssh:// client, but it sends the server's whole environment to the other machine.
    raise QuayError(
        "config_invalid",
        f"A Docker engine's address must start with unix://, tcp:// or npipe://, and this one ({origin}) "
        f"starts with {url.partition('://')[0]}://. For one behind SSH, forward its socket with ssh -L.",
    )


def _current_context() -> str:
    return str(_read(_config_folder() / "config.json").get("currentContext") or "")


def _default_socket() -> Endpoint:
    if os.name == "nt":
        return Endpoint(WINDOWS_PIPE, "the default pipe")
    # MCP clients often start a server without XDG_RUNTIME_DIR.
    runtime = Path(os.environ.get("XDG_RUNTIME_DIR") or RUNTIME_FOLDERS / str(os.getuid()))
    candidates = [
        SYSTEM_SOCKET,
        runtime / "docker.sock",
        Path.home() / ".docker/run/docker.sock",
        Path.home() / ".docker/desktop/docker.sock",
        runtime / "podman/podman.sock",
        SYSTEM_PODMAN_SOCKET,
    ]
    present = [path for path in candidates if os.path.exists(path)]
    if not present:
        message = (
            f"No Docker engine was found: DOCKER_HOST is not set, no context is chosen, and there is no "
            f"socket at {', '.join(map(str, candidates))}. Start Docker or Podman, or set DOCKER_HOST."
        )
        raise QuayError("connection_failed", message)
    usable = [path for path in present if os.access(path, os.W_OK)]
    return Endpoint(f"unix://{(usable or present)[0]}", "a default socket")


def _config_folder() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_text(encoding="utf-8-sig").strip() or "{}"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError) as error:
        message = f"Can't tell which Docker engine to use, because {file} can't be read: {error}"
        raise QuayError("config_invalid", message) from error
