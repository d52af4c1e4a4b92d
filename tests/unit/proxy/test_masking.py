import base64
import json

import pytest
import yaml

from watchkeeper.kube.transport import Request
from watchkeeper.proxy.masking import Masker
from watchkeeper.proxy.target import parse_target

VALUES = [
    "plain-password",
    "qu\"ote\\and'<tick>",
    "p\u00e4ssw\u00f6rter",
    "trailing-newline\n",
    "first-line\nsecond-line",
]
PRINTERS = [
    str,
    repr,
    json.dumps,
    lambda value: json.dumps(json.dumps({"a": value})),
    lambda value: repr(value.encode()),
    lambda value: yaml.safe_dump({"a": {"b": value}}, default_style="|", allow_unicode=True),
    lambda value: base64.b64encode(value.encode()).decode(),
]


@pytest.mark.parametrize("printer", PRINTERS)
@pytest.mark.parametrize("value", VALUES)
def test_a_value_is_masked_however_it_is_printed(value, printer):
    mask = Masker()
    mask.learn({"data": {"key": base64.b64encode(value.encode()).decode()}})
    masked = mask(f"before {printer(value)} after")
    assert masked.startswith("before ") and masked.endswith(" after") and "********" in masked
    assert not any(part in masked for part in ("pass", "ote", "ssw", "line"))


def test_a_value_inside_another_leaves_no_piece_of_the_longer():
    mask = Masker()
    mask.learn(
        [
            {"op": "add", "path": "/stringData/a", "value": "password"},
            {"stringData": {"b": "password-and-more"}},
        ]
    )
    assert mask.deep({"a": ["password-and-more", "password", 1]}) == {"a": ["********", "********", 1]}


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("GET /apis/apps/v1", None),
        ("GET /api/v1/namespaces", ("list", "namespaces", "", "")),
        ("PUT /api/v1/namespaces/a/finalize", ("update", "namespaces/finalize", "", "a")),
        ("GET /api/v1/namespaces/a/pods?watch=1", ("watch", "pods", "a", "")),
        ("GET /api/v1/watch/namespaces/a/pods/b", ("watch", "pods", "a", "b")),
        ("DELETE /apis/apps/v1/namespaces/a/deployments", ("deletecollection", "deployments", "a", "")),
        ("GET /api/v1/namespaces/a/services/b:80/proxy/x/y", ("get", "services/proxy", "a", "b:80")),
        ("PATCH /apis/rbac.authorization.k8s.io/v1/clusterroles/a%3Ab", ("patch", "clusterroles", "", "a:b")),
    ],
)
def test_what_a_path_asks_for(call, expected):
    method, address = call.split()
    target = parse_target(Request(method, *address.split("?")))
    assert (target and (target.verb, target.resource, target.namespace, target.name)) == expected
