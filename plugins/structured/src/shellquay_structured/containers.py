"""JSON output for docker and kubectl."""

from shellquay import Rewrite
from shellquay_structured.invocation import (
    Invocation,
    has_option,
    index_after_operands,
    operands,
    option_values,
    without_options,
)
from shellquay_structured.parsing import json_document, json_values

_DOCKER_VALUE_OPTIONS = """
    -H --host -c --context --config --log-level --tlscacert --tlscert --tlskey -f --filter --format -n --last
"""
_CONTAINERS = [["ps"], ["container", "ls"], ["container", "list"], ["container", "ps"]]
_IMAGES = [["images"], ["image", "ls"], ["image", "list"]]
_KUBECTL_VALUE_OPTIONS = """
    -n --namespace --context --cluster --user --kubeconfig -s --server --token --as --as-group
    --request-timeout -o --output -l --selector --field-selector -f --filename -k --kustomize -L
    --label-columns --sort-by --template -v
"""


def docker(command: Invocation, variant: str) -> Rewrite | None:
    arguments = command.arguments(_DOCKER_VALUE_OPTIONS)
    words = operands(arguments)
    if has_option(arguments, "--help --tree"):
        return None
    if "inspect" in words[:2]:
        return None if has_option(arguments, "-f --format") else Rewrite(command.source, json_document)
    listing = next((each for each in (*_CONTAINERS, *_IMAGES) if words[: len(each)] == each), None)
    if listing is None:
        return None
    if formats := option_values(arguments, "--format"):
        is_json = formats[-1].replace(" ", "") in ("json", "{{json.}}")
        return Rewrite(command.source, json_values) if is_json else None
    added = ["--no-trunc", "--format", "'{{json .}}'"]
    if listing in _CONTAINERS and not has_option(arguments, "-s --size"):
        # Without this, the JSON template makes the engine calculate every container's disk usage, which is slow.
        added.append("--size=false")
    arguments = without_options(arguments, "-q --quiet --no-trunc")
    at = index_after_operands(arguments, len(listing))
    return Rewrite(command.with_arguments(*arguments[:at], *added, *arguments[at:]), json_values)


def kubectl(command: Invocation, variant: str) -> Rewrite | None:
    arguments = command.arguments(_KUBECTL_VALUE_OPTIONS)
    words, formats = operands(arguments), option_values(arguments, "-o --output")
    if words[:1] != ["get"] or has_option(arguments, "-h --help -w --watch --watch-only --raw --template --"):
        return None
    if not set(formats) <= {"wide", "name", "yaml"}:
        return None
    # The default table shows only the names of Secrets. Switching to JSON would fetch their contents too.
    kinds = {kind.split("/")[0].split(".")[0].lower() for word in words[1:] for kind in word.split(",")}
    if formats != ["yaml"] and any(kind in ("secret", "secrets") or "$" in kind for kind in kinds):
        return None
    kept = without_options(arguments, "-o --output --no-headers --show-labels --show-kind -L --label-columns")
    return Rewrite(command.with_arguments(*kept, "-o", "json"), json_document)
