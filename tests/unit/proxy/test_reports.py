import json

import pytest

from watchkeeper.kube.transport import APPLY_PATCH, JSON, JSON_PATCH, MERGE_PATCH, Request
from watchkeeper.proxy.masking import Masker
from watchkeeper.proxy.reports import masked_report
from watchkeeper.proxy.target import parse_target

STATUS = "/apis/example.com/v1/namespaces/a/widgets/b/status"


@pytest.mark.parametrize(
    ("path", "media_type", "body"),
    [
        (
            STATUS,
            MERGE_PATCH,
            '{"status": {"conditions": [{"reason": "KEPT", "message": "HIDDEN"}], "a": "KEPT"}}',
        ),
        (
            STATUS,
            JSON,
            '{"spec": {"conditions": [{"a": "KEPT"}]}, "status": {"conditions": [{"a": ["HIDDEN"]}]}}',
        ),
        (STATUS, APPLY_PATCH, '{"status": {"conditions": [{"message": "HIDDEN"}]}}'),
        (
            STATUS,
            JSON_PATCH,
            '[{"op": "add", "path": "/status/conditions/-", "value": {"message": "HIDDEN"}}]',
        ),
        (
            STATUS,
            JSON_PATCH,
            '[{"path": "/status/conditions/0/message", "value": "HIDDEN"}, {"op": "remove"}, 1]',
        ),
        ("/api/v1/namespaces/a/events", JSON, '{"metadata": {"name": "KEPT"}, "message": "HIDDEN"}'),
        ("/apis/events.k8s.io/v1/namespaces/a/events/b", MERGE_PATCH, '{"note": "HIDDEN"}'),
        ("/apis/example.com/v1/namespaces/a/events", JSON, '{"message": "KEPT"}'),
        ("/api/v1/namespaces/a/configmaps", JSON, '{"data": {"conditions": "KEPT"}}'),
    ],
)
def test_only_the_text_of_conditions_and_events_is_masked(path, media_type, body):
    mask = Masker()
    mask.add("swordfish")
    body = body.replace("KEPT", "swordfish")
    request = Request("PATCH", path, "", body.replace("HIDDEN", "swordfish").encode(), media_type)
    sent = masked_report(request, parse_target(request), mask)
    assert json.loads(sent.body) == json.loads(body.replace("HIDDEN", "********"))
