"""Releases that pass between helm-operator and us. Its part is played by hand, as 1.38 was seen to."""

import json

import pytest

from charts import PREFIX, chart_files, cluster_role, deployment, on_one_helm, revisions, text
from helpers import Kind, write_files, write_project
from watchkeeper.testing import condition

pytestmark = on_one_helm
APP = Kind("App")
FINALIZER = f"{PREFIX}uninstall-release"


@pytest.fixture
def project(tmp_path):
    watch = APP.watch(chart="chart", overrideValues={"data.debug": "false"})
    return write_project(tmp_path, [watch], chart_files(), [APP])


def deploy_as_upstream(cluster, helm, app, chart):
    """It keeps one revision, which it owns and writes as the field manager helm-operator."""
    values = write_files(chart.parent, {"values.json": json.dumps(app["spec"])}) / "values.json"
    options = f"--values={values}", "--set-string=data.debug=false"
    helm.by_hand(cluster, "upgrade", "--install", "sample", chart, *options)
    *older, newest = (
        cluster.get("Secret", f"sh.helm.release.v1.sample.v{n}") for n in sorted(revisions(cluster))
    )
    for secret in older:
        cluster.delete(secret)
    owner = {"apiVersion": APP.api_version, "kind": "App", "name": "sample", "uid": app["metadata"]["uid"]}
    marks = {
        "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
        "managedFields": [
            each | {"manager": "helm-operator"} for each in newest["metadata"]["managedFields"]
        ],
    }
    cluster.patch(newest, {"metadata": marks})
    conditions = [{"type": "Deployed", "status": "True", "reason": "UpgradeSuccessful"}]
    cluster.set_status(app, {"conditions": conditions})


def test_a_release_stays_as_upstream_needs_it_and_its_upgrades_are_not_repeated(
    cluster, helm, project, start_operator
):
    role = cluster.namespace
    size = text("ConfigMap", "size", data={"size": "{{ .Values.size }}"})
    spec = {"size": 1000990000, "objects": [deployment("web"), cluster_role(role), size]}
    operator = start_operator(project, env=helm.env)
    app = cluster.wait_ready(cluster.create(APP.new(spec=spec)))
    app = cluster.wait_ready(cluster.patch(app, {"spec": {"data": {"colour": "red"}}}))
    operator.stop()

    # Upstream looks under the resource's name, and upgrades unless its dry run gives the very same text.
    assert app["metadata"]["finalizers"] == [FINALIZER]
    assert revisions(cluster) == {1: "superseded", 2: "deployed"}
    write_files(project, {"values.json": json.dumps(app["spec"])})
    options = f"--values={project}/values.json", "--set=size=1000990000", "--set-string=data.debug=false"
    dry_run = helm.by_hand(cluster, "upgrade", "sample", project / "chart", "--dry-run", "-ojson", *options)
    stored = helm.by_hand(cluster, "status", "sample", "-ojson")
    assert json.loads(stored)["manifest"] == json.loads(dry_run)["manifest"]

    # Its upgrade copies our labels to a revision that they don't describe.
    app = cluster.patch(app, {"spec": {"size": 5, "data": {"colour": "green"}}})
    deploy_as_upstream(cluster, helm, app, project / "chart")
    web = cluster.get("Deployment", "web")
    operator.start()
    cluster.wait_ready(app)
    assert revisions(cluster) == {3: "deployed"}
    assert cluster.get(web)["metadata"]["uid"] == web["metadata"]["uid"]
    assert cluster.get(web)["spec"] == web["spec"]

    # So they also say that all is well, when upstream's image had another chart.
    operator.stop()
    older = write_files(project, chart_files("older", {"templates/extra.yaml": text("ConfigMap", "extra")}))
    deploy_as_upstream(cluster, helm, app, older / "older")
    assert cluster.find("ConfigMap", "extra")
    operator.start()
    assert condition(cluster.wait_ready(app), "Deployed")["status"] == "True"
    assert revisions(cluster) == {4: "superseded", 5: "deployed"}
    assert cluster.find("ConfigMap", "extra") is None

    cluster.delete(app)
    cluster.wait_gone(app)
    assert cluster.find("ClusterRole", role) is None


def test_a_deletion_that_upstream_began_is_finished(sandbox, cluster, helm, project, start_operator):
    """Upstream puts no owner on what is outside the namespace. It names that object on the resource."""
    sandbox.install_project(project)
    role = cluster.namespace
    notes = {
        "operator-sdk/primary-resource": f"/{role}",
        "operator-sdk/primary-resource-type": "ClusterRole.rbac.authorization.k8s.io",
    }
    spec = {"objects": [cluster_role(role), text("ConfigMap", "kept", {"helm.sh/resource-policy": "keep"})]}
    app = cluster.create(APP.new(spec=spec, finalizers=[FINALIZER], annotations=notes))
    deploy_as_upstream(cluster, helm, app, project / "chart")
    cluster.delete(app)

    start_operator(project, env=helm.env)
    cluster.wait_gone(app)
    assert revisions(cluster) == {}
    assert cluster.find("ClusterRole", role) is None
    assert cluster.find("ConfigMap", "kept")
