"""An operator whose role may not watch what its chart makes."""

from charts import chart_files
from helpers import Kind, write_project
from watchkeeper.testing import eventually

APP = Kind("App")
RBAC = "rbac.authorization.k8s.io"


def test_drift_is_repaired_though_the_watch_is_refused(cluster, sandbox, start_operator, tmp_path):
    rules = [
        {"apiGroups": [APP.group], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["secrets", "events"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "create", "patch", "delete"]},
    ]
    head = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": "operator"}}
    cluster.create(head | {"kind": "Role", "rules": rules})
    grant = {
        "roleRef": {"kind": "Role", "name": "operator"},
        "subjects": [{"kind": "User", "name": "operator"}],
    }
    cluster.create(head | {"kind": "RoleBinding"} | grant)
    watch = APP.watch(chart="chart", reconcilePeriod="1s", overrideValues={"data.key": "private"})
    project = write_project(tmp_path, [watch], chart_files(), [APP])
    kubeconfig = sandbox.user_kubeconfig("operator")
    operator = start_operator(project, kubeconfig=kubeconfig, args=["--suppress-override-values"])

    app = cluster.wait_ready(cluster.create(APP.new()))
    eventually(lambda: "Cannot watch ConfigMap" in operator.logs)
    live = cluster.patch(cluster.get("ConfigMap", "sample"), {"data": {"key": "edited"}})
    eventually(lambda: cluster.get(live)["data"]["key"] == "private")
    [event] = eventually(
        lambda: [each for each in cluster.events(app) if each["reason"] == "OverrideValuesInUse"]
    )
    assert 'overridden to "****"' in event["message"]
    cluster.delete(app)
    cluster.wait_gone(app)
