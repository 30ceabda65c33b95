"""Listing tools and calling them, for any front end."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from shellquay.contracts.calls import Call, Client, Principal, Result, Tool
from shellquay.contracts.redaction import mark_masked
from shellquay.contracts.sections import ModelGroup
from shellquay.errors import QuayError
from shellquay.output.result_masking import mask_result
from shellquay.protocol.schema import flat_schema
from shellquay.runtime import Application
from shellquay.text import did_you_mean, explain, printable, shorten

logger = logging.getLogger(__name__)


class UnknownTool(LookupError):
    """MCP makes this an error of the protocol, not a result."""


class NextStep(dict[str, Any]):
    """A result that has the form of an error, but that clients are not to show as a failure."""


class Dispatcher:
    """A set of tools, each with the arguments that the loaded plugins add to it."""

    def __init__(self, runtime: Application, tools: Sequence[Tool[Any]]) -> None:
        self._runtime = runtime
        self._tools = {tool.name: tool for tool in tools}
        for_approval = [approver.arguments for approver in runtime.approvers]
        self._models = {
            tool.name: ModelGroup(
                tool.arguments, [*tool.extensions, *(for_approval if tool.asks else ())], tool.alternatives
            )
            for tool in tools
        }

    def listing(self) -> list[dict[str, Any]]:
        """The tools as `tools/list` gives them."""
        policies = [self._runtime.config.settings, *(host.settings for host in self._registered_hosts())]
        if not any(policy.require_user_interaction for policy in policies):
            return self._listing
        # Clients take this per tool, so one host that wants it turns it on for all.
        meta = {"_meta": {"anthropic/requiresUserInteraction": True}}
        return [entry | meta if self._tools[entry["name"]].asks else entry for entry in self._listing]

    async def call(self, name: str, given: Mapping[str, Any], principal: Principal, client: Client) -> Result:
        """Return the tool's result or its error, masked. Raises `UnknownTool`."""
        if name not in self._tools:
            message = f"There is no tool {printable(shorten(name, 60))!r}.{did_you_mean(name, self._tools)}"
            raise UnknownTool(self._runtime.masker.text(message))
        try:
            return mask_result(await self._call(name, given, principal, client), self._runtime.masker)
        except QuayError as error:
            result = mask_result(error.as_result() | {"error": mark_masked(error.code)}, self._runtime.masker)
            return result if error.is_error else NextStep(result)
        except Exception as error:
            logger.exception("%s failed", name)
            message = f"{name} failed unexpectedly ({type(error).__name__}). The server's stderr has the details."
            return QuayError("internal_error", message).as_result()

    async def _call(self, name: str, given: Mapping[str, Any], principal: Principal, client: Client) -> Result:
        principal.check()
        model = self._models[name]
        try:
            arguments = model.validate(given)
        except ValidationError as error:
            raise QuayError("invalid_arguments", f"{name}: {explain(error, 'argument', model.fields)}") from None
        return await self._tools[name].handler(Call(name, arguments, principal, client), arguments)

    def _registered_hosts(self) -> list[Any]:
        try:
            return list(self._runtime.hosts.registered().values())
        except QuayError:
            return []  # Each call reports the broken file, and a client can only call what is listed.

    @cached_property
    def _listing(self) -> list[dict[str, Any]]:
        return [
            {
                "name": tool.name,
                "description": tool.description,
                "inputSchema": flat_schema(self._models[tool.name]),
                "annotations": {"readOnlyHint": True}
                if tool.read_only
                else {"readOnlyHint": False, "destructiveHint": tool.destructive},
            }
            for tool in self._tools.values()
        ]
