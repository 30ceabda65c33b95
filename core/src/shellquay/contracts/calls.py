"""Tools, and the calls that reach them."""

from __future__ import annotations

import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, get_args

from pydantic import ConfigDict, SecretStr, ValidationError, model_validator

from shellquay.contracts.sections import SectionedModel
from shellquay.errors import QuayError
from shellquay.text import explain

ArgumentsT = TypeVar("ArgumentsT", bound="Arguments")
Result = dict[str, Any]


class Arguments(SectionedModel):
    """The base of every tool's arguments, nested ones too. Field descriptions go into the schema."""

    model_config = ConfigDict(allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _decode_client_values(cls, given: Any) -> Any:
        """Null means absent, and any value but a string may arrive as JSON text."""
        if not isinstance(given, dict):
            return given
        values = {}
        for name, value in given.items():
            declared = cls.__pydantic_fields__.get(name)
            encoded = isinstance(value, str) and value.lstrip().startswith(("[", "{", "null"))
            if encoded and declared and not _takes_text(declared.annotation):
                with suppress(ValueError, RecursionError):
                    value = json.loads(value)
            if value is not None:
                values[name] = value
        return values

    def section(self, model: type[ArgumentsT]) -> ArgumentsT:
        """The arguments that one model declares, such as a plugin's, as an instance of that model.

        If the tool doesn't take them, the model's defaults are returned.
        """
        try:
            found = self._find(model)
        except ValidationError as error:
            raise QuayError("invalid_arguments", explain(error, "argument", model.model_fields)) from None
        return model() if found is None else found

    def secret_values(self) -> list[str]:
        """The values of the `SecretStr` arguments, in all sections."""
        values = (value for section in self.sections() for _, value in section)
        return [value.get_secret_value() for value in values if isinstance(value, SecretStr)]


def _takes_text(annotation: Any) -> bool:
    options = get_args(annotation) if type(None) in get_args(annotation) else (annotation,)
    return any(option is str or getattr(option, "__name__", "") == "SecretStr" for option in options)


@dataclass(frozen=True)
class Principal:
    """On whose authority a call is made. The default is the person who started the server."""

    id: str = "owner"
    """Sessions, jobs, output and history belong to this id."""
    hosts: frozenset[str] | None = None
    """The only hosts in reach; None for all, unregistered ones too."""
    read_only: bool = False
    """Whether everything that is not `safe` is refused, whatever the host's mode."""
    remote: bool = False
    """A remote principal can't approve its own actions or reach the server's disk by a transfer."""
    check: Callable[[], None] = field(default=lambda: None, compare=False)
    """Raises `QuayError` once the authority has ended. Called again just before each action."""


class Client:
    """The other end of a call. This base has no person behind it and shows no progress."""

    name: str = ""
    can_repeat: bool = True
    """Whether it can make the same call to this process again later."""
    is_person: bool = False
    """Whether a person is making the call in a terminal, where `confirm` takes no answer from an agent's command."""

    async def confirm(self, prompt: str, key: str) -> bool | None:
        """Put a yes-or-no question to the client's user; None if it has no way to ask.

        An answer counts once, and only for the same `key`. On protocols that ask by repeating the
        call, this raises an exception that must be let through, and the tool starts again.
        """
        return None

    async def confirm_and_remember(
        self, prompt: str, key: str, covers: str, offer_key: str
    ) -> tuple[bool | None, bool]:
        """`confirm`, and whether the user also chose to remember a yes.

        `covers` tells them what that would allow. Their choice counts only for the same `offer_key`.
        """
        return await self.confirm(prompt, key), False

    async def progress(self, message: str) -> None:
        """Tell the client what a long call is doing."""


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Arguments = field(default_factory=Arguments)
    principal: Principal = field(default_factory=Principal)
    client: Client = field(default_factory=Client)
    started: float = field(default_factory=time.monotonic, compare=False)
    """When it arrived, on the monotonic clock. Waits count from here, so that they don't add up."""


@dataclass(frozen=True)
class Tool(Generic[ArgumentsT]):
    name: str
    description: str
    arguments: type[ArgumentsT]
    handler: Callable[[Call, ArgumentsT], Awaitable[Result]]
    """Returns the result or raises `QuayError`. Dispatch masks both. Effects go through `pipeline.run`."""
    read_only: bool = False
    destructive: bool = True
    """Whether it can lose data; ignored for a read-only tool."""
    asks: bool = False
    """Whether it can need approval, and so takes the approval backends' arguments."""
    extensions: tuple[type[Arguments], ...] = ()
    """Further models whose fields it takes; read them with `Arguments.section`."""
    offered_to: Callable[[Principal], bool] = lambda principal: True
    """Whether a gateway lists it for this principal. The pipeline still decides each call."""
    alternatives: tuple[type[Arguments], ...] = ()
    """Like `extensions`, but a call uses at most one, so only `Arguments.section` reports invalid values."""
