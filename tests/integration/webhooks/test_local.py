"""`up local` registers its webhooks while it runs."""

import pytest

from watchkeeper.kube.objects import CRD
from watchkeeper.support.errors import UserError
from watchkeeper.testing import eventually
from watchkeeper.webhooks.configurations import CONFIGURATION_KINDS
from webhook_helpers import Server

UP = ("up", "local")


@pytest.fixture
def registered(project, cluster):
    def find():
        return [
            each
            for gvk in CONFIGURATION_KINDS.values()
            for each in cluster.list(gvk)
            if each["metadata"]["name"].startswith(f"watchkeeper-local-{project.folder.name}-")
        ]

    yield find
    for each in find():
        cluster.delete(each)


def conversion(project, cluster):
    return cluster.get(CRD, project.crd["metadata"]["name"])["spec"]["conversion"]


def test_a_killed_run_blocks_nothing_and_is_replaced(project, cluster, start_operator, registered):
    operator = start_operator(project.folder, command=UP, args=["--register-conversion"])
    eventually(lambda: project.answers(cluster))
    assert [hook["failurePolicy"] for each in registered() for hook in each["webhooks"]] == ["Ignore"] * 2

    operator.kill()
    cluster.create(project.kind.new("bad"), dry_run=True)
    operator.start()
    eventually(lambda: project.answers(cluster))
    assert len(registered()) == 2

    assert operator.stop() == 0
    assert registered() == []
    assert conversion(project, cluster) == {"strategy": "None"}


@pytest.mark.slow
def test_a_namesake_that_someone_else_made_is_not_deleted(project, cluster, start_operator, registered):
    operator = start_operator(project.folder, command=UP)
    operator.kill()
    theirs = registered()[0]
    cluster.patch(theirs, {"webhooks": [theirs["webhooks"][0] | {"name": "policy.example.com"}]})
    operator.start()
    assert cluster.get(theirs)["metadata"]["uid"] == theirs["metadata"]["uid"]
    assert "was not made by `operator up local`" in operator.logs


def test_admission_is_in_force_when_ready_and_conversion_must_be_asked_for(
    project, cluster, start_operator, registered
):
    operator = start_operator(project.folder, command=UP)
    assert cluster.create(project.kind.new(), dry_run=True)["spec"]["marked"]
    assert conversion(project, cluster) == {"strategy": "None"}
    assert "--register-conversion" in operator.logs


def test_nothing_is_registered_if_the_api_server_cannot_call_back(
    project, cluster, start_operator, registered, tmp_path
):
    Server().write_certificate(tmp_path)
    (tmp_path / "ca.crt").write_bytes(Server().authority.certificate)  # So the call back fails.
    args = [f"--webhook-cert-path={tmp_path}", "--register-conversion"]
    operator = start_operator(project.folder, command=UP, args=args)
    assert "No webhook is registered: the API server cannot call back" in operator.logs
    assert registered() == []
    assert conversion(project, cluster) == {"strategy": "None"}


def test_with_only_webhooks_and_no_certificate_run_says_what_to_do(project, start_operator):
    with pytest.raises(UserError, match=r"no certificate at .*k8s-webhook-server.*--webhook-managed-certs"):
        start_operator(project.folder, args=Server().flags)
