"""Argument schemas in the flat subset that every client accepts."""

from typing import Any

from pydantic import BaseModel

_KEPT = ("type", "description", "enum", "required")


def flat_schema(model: type[BaseModel]) -> dict[str, Any]:
    """No references, unions or constants. Bounds and defaults are left to validation, to save tokens."""
    schema = model.model_json_schema()
    flat = _flatten(schema, schema.get("$defs", {}))
    flat.pop("description", None)
    required = flat.get("required", ())
    flat["properties"] = dict(sorted(flat["properties"].items(), key=lambda item: item[0] not in required))
    return flat


def _flatten(node: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    own = {key: node[key] for key in _KEPT if key in node}
    if "$ref" in node:
        # A model's docstring is for programmers; only a field's description is for callers.
        target = {**definitions[node["$ref"].rpartition("/")[2]]}
        target.pop("description", None)
        return _flatten(target, definitions) | own
    if "anyOf" in node:
        (only,) = (option for option in node["anyOf"] if option.get("type") != "null")
        return _flatten(only, definitions) | own
    if "const" in node:
        own["enum"] = [node["const"]]
    if node.get("type") == "object":
        own["properties"] = {name: _flatten(each, definitions) for name, each in node.get("properties", {}).items()}
    if node.get("type") == "array":
        own["items"] = _flatten(node["items"], definitions)
    return own
