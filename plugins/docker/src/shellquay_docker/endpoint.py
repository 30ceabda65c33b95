"""Finding the engine, in the order that the `docker` command does. Nothing here connects to it."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shellquay import QuayError

SYSTEM_SOCKET = Path("/var/run/docker.sock")
SYSTEM_PODMAN_SOCKET = Path("/run/podman/podman.sock")
RUNTIME_FOLDERS = Path("/run/user")
WINDOWS_PIPE = "npipe:////./pipe/docker_engine"


@dataclass(frozen=True)
class Endpoint:
    url: str
    origin: str
    """What named it, for messages."""
    setting: str | None = None
    """The `engine` key that names it again. None for one that is found without being named."""
    certificates: Path | None = None
    """The folder with ca.pem, cert.pem and key.pem. None without TLS."""
    verify: bool = True

    def __str__(self) -> str:
        return f"{self.url} ({self.origin})"


def find_endpoint(setting: str | None = None) -> Endpoint:
    """`setting` is a host's `engine` key: a URL, or the name of a context."""
    if setting and "://" in setting:
        return _from_url(setting, "the host's engine setting")
    if not setting and (url := os.environ.get("DOCKER_HOST")):
        return _from_url(url if "://" in url else f"tcp://{url}", "from DOCKER_HOST")
    context = setting or os.environ.get("DOCKER_CONTEXT") or _current_context()
    return _from_context(context) if context and context != "default" else _usual_socket()


def _from_url(url: str, origin: str) -> Endpoint:
    verify = bool(os.environ.get("DOCKER_TLS_VERIFY"))
    if not (url.startswith("tcp://") and (verify or os.environ.get("DOCKER_TLS"))):
        return Endpoint(_checked(url, origin), origin, url)
    return Endpoint(url, origin, url, Path(os.environ.get("DOCKER_CERT_PATH") or _client_folder()), verify)


def _from_context(name: str) -> Endpoint:
    key = hashlib.sha256(name.encode()).hexdigest()
    contexts = _client_folder() / "contexts"
    try:
        endpoint = _read(contexts / "meta" / key / "meta.json")["Endpoints"]["docker"]
        url, verify = str(endpoint["Host"]), not endpoint.get("SkipTLSVerify")
    except (KeyError, TypeError):
        message = f"There is no Docker context {name!r} in {contexts}. `docker context ls` shows them."
        raise QuayError("config_invalid", message) from None
    origin, certificates = f"context {name}", contexts / "tls" / key / "docker"
    secured = url.startswith("tcp://") and (certificates.is_dir() or not verify)
    return Endpoint(_checked(url, origin), origin, name, certificates if secured else None, verify)


def _checked(url: str, origin: str) -> str:
    if url.startswith(("unix://", "tcp://", "npipe://")):
        return url
    # aiodocker has an ssh:// client, but it sends the server's whole environment to the other machine.
    raise QuayError(
        "config_invalid",
        f"A Docker engine's address must start with unix://, tcp:// or npipe://, and this one ({origin}) "
        f"starts with {url.partition('://')[0]}://. For one behind SSH, forward its socket with ssh -L.",
    )


def _current_context() -> str:
    return str(_read(_client_folder() / "config.json").get("currentContext") or "")


def _usual_socket() -> Endpoint:
    if os.name == "nt":
        return Endpoint(WINDOWS_PIPE, "the usual pipe")
    # MCP clients often start a server without XDG_RUNTIME_DIR.
    runtime = Path(os.environ.get("XDG_RUNTIME_DIR") or RUNTIME_FOLDERS / str(os.getuid()))
    places = [
        SYSTEM_SOCKET,
        runtime / "docker.sock",
        Path.home() / ".docker/run/docker.sock",
        Path.home() / ".docker/desktop/docker.sock",
        runtime / "podman/podman.sock",
        SYSTEM_PODMAN_SOCKET,
    ]
    present = [place for place in places if os.path.exists(place)]
    if not present:
        message = (
            f"No Docker engine was found: DOCKER_HOST is not set, no context is chosen, and there is no "
            f"socket at {', '.join(map(str, places))}. Start Docker or Podman, or set DOCKER_HOST."
        )
        raise QuayError("connection_failed", message)
    usable = [place for place in present if os.access(place, os.W_OK)]
    return Endpoint(f"unix://{(usable or present)[0]}", "a usual socket")


def _client_folder() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_text(encoding="utf-8-sig").strip() or "{}"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError) as error:
        message = f"Can't tell which Docker engine to use, because {file} can't be read: {error}"
        raise QuayError("config_invalid", message) from error
