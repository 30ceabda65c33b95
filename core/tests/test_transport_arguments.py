"""Transports whose `session_create` arguments have the same names."""

import pytest
from pydantic import Field, SecretStr

from shellquay import Arguments, QuayError, Settings, hookimpl
from shellquay.transports import Target, Transport

pytestmark = pytest.mark.anyio


class Keys(Settings):
    received: str = ""


class Reporting(Transport):
    """Fails to connect, with a message that shows which arguments it got."""

    host_settings = Keys

    @hookimpl
    def shellquay_transports(self):
        return [self]

    def address(self, host):
        return host.name

    async def resolve(self, name, arguments, registered, chosen):
        if not (chosen or (name or "").startswith(f"{self.name}:")):
            return None
        given = arguments.section(self.arguments)
        values = {key: getattr(given, key) for key in sorted(given.model_fields_set)}
        if "token" in values:
            values["token"] = values["token"].get_secret_value()
        return Target(name or self.name, {"received": str(values)})

    async def connect(self, host, gate):
        raise QuayError("connection_failed", f"{self.name} got {host.settings.section(Keys).received}")

    async def open(self, host, argv, receiver):
        raise AssertionError("It never connects.")


class BoxArguments(Arguments):
    user: str | None = Field(default=None, description="Box user name")
    container: str | None = None
    engine: str | None = None


class PodArguments(Arguments):
    user: int | None = Field(default=None, description="Pod user id")
    container: str | None = Field(default=None, description="Container in the pod")
    namespace: str | None = None
    token: SecretStr | None = None


class Box(Reporting):
    name = "box"
    arguments = BoxArguments


class Pod(Reporting):
    name = "pod"
    arguments = PodArguments


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"transport": "pod", "user": "7", "container": "c"}, "pod got {'container': 'c', 'user': 7}"),
        ({"transport": "box", "user": "root", "namespace": None}, "box got {'user': 'root'}"),
        ({"host": "api", "user": 7}, "pod got {'user': 7}"),
        ({"host": "pod:x", "user": 7}, "pod got {'user': 7}"),
        ({"host": "pod:x", "container": "c"}, "pod got {'container': 'c'}"),
        ({"host": "box:x", "user": "7"}, "box got {'user': '7'}"),
        ({"user": "7", "engine": "e"}, "box got {'engine': 'e', 'user': '7'}"),
        ({"user": "7", "namespace": "n"}, "pod got {'namespace': 'n', 'user': 7}"),
        ({"token": "correct-horse-battery"}, "pod got {'token': '[quay-redacted:"),
        ({"user": "7", "container": "c"}, "The box and pod transports each take container, user. Choose one"),
        ({"host": "other", "user": "7"}, "The box and pod transports each take user."),
        ({"engine": "e", "namespace": "n"}, "The arguments mix the box and pod transports"),
        ({"transport": "pod", "engine": "e"}, "The pod transport doesn't take engine."),
        ({"host": "api", "engine": "e"}, "Host api uses the pod transport, which doesn't take engine."),
        ({"host": "local", "user": "7"}, "Host local uses the local transport, which doesn't take user."),
        ({"host": "api", "user": "root"}, "user: Input should be a valid integer"),
        ({"namespace": "n", "user": "root"}, "user: Input should be a valid integer"),
        ({"namspace": "n"}, "unknown argument namspace. Did you mean namespace?"),
    ],
)
async def test_the_host_the_transport_or_the_arguments_decide(quay, arguments, message):
    quay.configure("local", "redact", Box(), Pod(), hosts={"api": {"transport": "pod"}})
    async with quay.client() as client:
        assert message in (await client.call("session_create", **arguments))["message"]


async def test_the_schema_stays_flat_beside_the_bundled_transports(quay):
    quay.configure("ssh", "docker", Pod())
    async with quay.client() as client:
        (tool,) = [each for each in (await client.mcp.list_tools()).tools if each.name == "session_create"]
    properties = tool.input_schema["properties"]
    assert properties["user"] == {"type": "string", "description": "SSH user; Pod user id"}
    assert properties["container"]["description"].endswith("; Container in the pod")
    assert properties["port"]["type"] == "integer"
