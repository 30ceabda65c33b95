"""The values of Kubernetes Secrets."""

import base64
import json
import textwrap

import pytest

from support.redaction import b64, random_text, redact, rng


def test_kubernetes_secrets():
    secret = "apiVersion: v1\ndata:\n  db: §\n  url: §\nkind: Secret\nmetadata:\n  name: app\ntype: Opaque\n"
    written = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: app\nstringData:\n  db: §\n  conf: |\n    §\n"
    settings = "apiVersion: v1\ndata:\n  mode: fast\nkind: ConfigMap\nmetadata:\n  name: app\n"
    documents = [settings, secret, settings, written, secret, settings]
    items = "items:\n" + "".join("-" + textwrap.indent(each, "  ")[1:] for each in documents) + "kind: List\n"
    objects = [
        {"apiVersion": "v1", "data": {"mode": "fast"}, "kind": "ConfigMap"},
        {"apiVersion": "v1", "data": {"db": "§", "url": "§"}, "kind": "Secret", "metadata": {"name": "app"}},
        {"apiVersion": "v1", "data": {"mode": "fast"}, "kind": "ConfigMap"},
        {"kind": "Secret", "metadata": {"name": "app"}, "stringData": {"db": "§"}},
    ]
    compact = json.dumps(objects, ensure_ascii=False, separators=(",", ":"))
    pretty = json.dumps(objects, ensure_ascii=False, indent=4)
    for text in [secret, "---\n".join(documents), items, compact, pretty, json.dumps(compact, ensure_ascii=False)]:
        assert redact(text.replace("§", b64(random_text(10)))) == text


@pytest.mark.parametrize(
    "text",
    [
        "apiVersion: v1\ndata:\n  db: §\n  url: §\n",
        "items:\n- apiVersion: v1\n  data:\n    db: §\n",
        "  db: §\n  url: §\nkind: Secret\nmetadata:\n",
        "stringData:\n  db: ¤\n",
        "type: Opaque\ndata:\n  db: ¤\n",
        "data:\n  db: ¤\nmetadata:\n  name: a\ntype: kubernetes.io/tls\n",
        '{\n  "apiVersion": "v1",\n  "data": {\n    "db": "§",\n    "url": "§',
        '    "db": "§",\n    "url": "§"\n  },\n  "kind": "Secret",\n',
        '{"data": {"db": "¤"}, "type": "Opaque"}',
    ],
)
def test_a_truncated_kubernetes_secret(text):
    binary = base64.b64encode(b"\xff" + rng.randbytes(11)).decode()
    assert redact(text.replace("§", b64(random_text(10))).replace("¤", binary)) == text.replace("¤", "§")
