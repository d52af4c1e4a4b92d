"""Unusual answers that real servers give must pass. integration/production has those that must not."""

import json

import pytest

from watchkeeper.kube.answers import check
from watchkeeper.kube.errors import BadAnswer
from watchkeeper.kube.transport import Request, Response

NAMED = {"metadata": {"name": "a"}}


@pytest.mark.parametrize(
    ("call", "status", "api_version", "kind", "rest"),
    [
        ("GET /apis/a.io/v1/widgets", 200, "a.io/v1", "Drawer", {"metadata": {}, "items": None}),
        ("GET /apis/a.io/v1/namespaces/n/statuses/a", 200, "a.io/v1", "Status", NAMED),
        ("GET /api/v1/namespaces/a/status", 200, "v1", "Namespace", NAMED),
        ("GET /api/v1/pods", 200, "meta.k8s.io/v1", "Table", {"metadata": {}, "rows": None}),
        ("PUT /apis/apps/v1/namespaces/n/deployments/a/scale", 200, "autoscaling/v1", "Scale", NAMED),
        ("POST /api/v1/namespaces/n/bindings", 201, "v1", "Status", {"status": "Success"}),
        ("GET /apis/user.openshift.io/v1/users/~", 200, "user.openshift.io/v1", "User", NAMED),
        ("POST /apis/a.io/v1/reviews", 201, "a.io/v1", "Verdict", {"allowed": True}),
    ],
)
def test_an_unusual_answer_passes_where_an_empty_object_does_not(call, status, api_version, kind, rest):
    request = Request(*call.split())
    check(request, Response(status, json.dumps({"apiVersion": api_version, "kind": kind} | rest).encode()))
    with pytest.raises(BadAnswer):
        check(request, Response(status, b"{}"))
