"""docker and kubectl."""

from shellquay import Rewrite
from shellquay_structured.invocation import Invocation, after_operands, has, operands, values, without
from shellquay_structured.reading import json_document, json_values

_DOCKER_VALUED = """
    -H --host -c --context --config --log-level --tlscacert --tlscert --tlskey -f --filter --format -n --last
"""
_CONTAINERS = [["ps"], ["container", "ls"], ["container", "list"], ["container", "ps"]]
_IMAGES = [["images"], ["image", "ls"], ["image", "list"]]
_KUBECTL_VALUED = """
    -n --namespace --context --cluster --user --kubeconfig -s --server --token --as --as-group
    --request-timeout -o --output -l --selector --field-selector -f --filename -k --kustomize -L
    --label-columns --sort-by --template -v
"""


def docker(command: Invocation, variant: str) -> Rewrite | None:
    arguments = command.arguments(_DOCKER_VALUED)
    words = operands(arguments)
    if has(arguments, "--help --tree"):
        return None
    if "inspect" in words[:2]:
        return None if has(arguments, "-f --format") else Rewrite(command.source, json_document)
    listing = next((each for each in (*_CONTAINERS, *_IMAGES) if words[: len(each)] == each), None)
    if listing is None:
        return None
    if formats := values(arguments, "--format"):
        is_json = formats[-1].replace(" ", "") in ("json", "{{json.}}")
        return Rewrite(command.source, json_values) if is_json else None
    added = ["--no-trunc", "--format", "'{{json .}}'"]
    if listing in _CONTAINERS and not has(arguments, "-s --size"):
        # Or the template makes the engine measure every container's files.
        added.append("--size=false")
    arguments = without(arguments, "-q --quiet --no-trunc")
    at = after_operands(arguments, len(listing))
    return Rewrite(command.with_arguments(*arguments[:at], *added, *arguments[at:]), json_values)


def kubectl(command: Invocation, variant: str) -> Rewrite | None:
    arguments = command.arguments(_KUBECTL_VALUED)
    words, formats = operands(arguments), values(arguments, "-o --output")
    if words[:1] != ["get"] or has(arguments, "-h --help -w --watch --watch-only --raw --template --"):
        return None
    if not set(formats) <= {"wide", "name", "yaml"}:
        return None
    # A table of Secrets shows their names; JSON would fetch their contents.
    kinds = {kind.split("/")[0].split(".")[0].lower() for word in words[1:] for kind in word.split(",")}
    if formats != ["yaml"] and any(kind in ("secret", "secrets") or "$" in kind for kind in kinds):
        return None
    kept = without(arguments, "-o --output --no-headers --show-labels --show-kind -L --label-columns")
    return Rewrite(command.with_arguments(*kept, "-o", "json"), json_document)
