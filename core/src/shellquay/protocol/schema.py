"""Argument schemas in the flat subset that every client accepts."""

from functools import cache
from typing import Any

from pydantic import BaseModel

from shellquay.contracts.sections import ModelGroup

_KEPT = ("type", "description", "enum", "required")


def flat_schema(group: ModelGroup[Any]) -> dict[str, Any]:
    """No references, unions or constants. Bounds and defaults are left to validation, to save tokens."""
    declarations: dict[str, list[dict[str, Any]]] = {}
    required: dict[str, None] = {}
    for model in (group.main, *group.sections, *group.alternatives):
        flat = _flat_model(model)  # type: ignore[arg-type]  # mypy takes a model class for unhashable.
        for name, declaration in flat["properties"].items():
            declarations.setdefault(name, []).append(declaration)
        if model not in group.alternatives:
            required |= dict.fromkeys(flat.get("required", ()))
    properties = {name: _merge(declarations[name]) for name in [*required, *declarations]}
    return {"type": "object", **({"required": list(required)} if required else {}), "properties": properties}


@cache
def _flat_model(model: type[BaseModel]) -> dict[str, Any]:
    """Several tools share models, and pydantic makes a schema anew each time."""
    schema = model.model_json_schema()
    return _flatten(schema, schema.get("$defs", {}))


def _merge(declarations: list[dict[str, Any]]) -> dict[str, Any]:
    """One property for an argument that several models declare."""
    shapes = [{key: value for key, value in each.items() if key != "description"} for each in declarations]
    # A string fits every type: numbers and booleans are converted, and lists and objects are read as JSON text.
    shape = shapes[0] if all(each == shapes[0] for each in shapes) else {"type": "string"}
    descriptions = dict.fromkeys(each["description"] for each in declarations if "description" in each)
    return shape | {"description": "; ".join(descriptions)} if descriptions else shape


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
