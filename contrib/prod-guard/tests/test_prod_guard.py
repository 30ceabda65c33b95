import pytest

import shellquay_prod_guard
from shellquay.testing import grade_table


@grade_table(
    {
        "kubectl get pods": "safe",
        "kubectl -n staging get pods": "safe",
        "kubectl get pod prod-like-name": "safe",
        "echo kubectl -n prod": "safe",
        "kubectl -n prod get pods": "privileged",
        "kubectl get pods -nprod": "privileged",
        "kubectl get pods --namespace=shop-production": "privileged",
        "kubectl --context EU-PROD logs web": "privileged",
        "kubectl config use-context prod": "privileged",
        'kubectl -n "$namespace" get pods': "privileged",
        "helm list --kube-context prod": "privileged",
        "HELM_NAMESPACE=prod helm list": "privileged",
        "timeout 5 sh -c 'ls; /usr/bin/kubectl -n prod get pods'": "privileged",
        "kubectl -n prod delete pod web": "destructive",
    }
)
def test_grades(quay, command, grade):
    quay.configure("local", "classify", shellquay_prod_guard)
    assert str(quay.verdict(command).grade) == grade


def test_a_host_can_have_its_own_names(quay):
    hosts = {"eu": {"transport": "local", "production_names": ["live"]}}
    quay.configure("local", "classify", shellquay_prod_guard, hosts=hosts)
    assert quay.verdict("kubectl -n live get pods", "eu").reasons == ["it targets production (live)"]
    assert str(quay.verdict("kubectl -n prod get pods", "eu").grade) == "safe"
    assert str(quay.verdict("kubectl -n live get pods").grade) == "safe"


@pytest.mark.anyio
async def test_a_person_is_asked(quay):
    quay.configure("local", "classify", "approve", shellquay_prod_guard)
    async with quay.client(answer=False) as client:
        result = await client.call("exec", command="kubectl -n prod get pods")
    assert result["error"] == "command_denied"
    assert "it targets production (prod)" in client.prompts[0]
