import json
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from helpers import Kind, config_map, write_files
from scripted_operator import secret
from watchkeeper.sandbox.processes import Workspace
from watchkeeper.support import programs
from watchkeeper.support.errors import UserError
from watchkeeper.testing import ApiError, Cluster, eventually


def test_children_of_a_brand_new_kind_are_collected_at_once(sandbox, cluster):
    cluster.wait_for("ServiceAccount", "default")  # The controllers run, and have read discovery.
    kind = Kind()
    sandbox.install_crds([kind.crd()])
    owner = cluster.create(kind.new())
    reference = {"apiVersion": kind.api_version, "kind": kind.kind, "name": "sample"}
    child = cluster.create(
        config_map("child", ownerReferences=[reference | {"uid": owner["metadata"]["uid"]}])
    )
    cluster.delete(owner)
    cluster.wait_gone(child, timeout=20)  # Left alone, the collector looks for new kinds every 30 s.


def test_a_watch_that_names_no_version_starts_with_what_is_there(sandbox, cluster):
    cluster.create(secret("quiet"))
    cluster.create(config_map("later"))  # etcd is now ahead of the API server's cache of Secrets.
    path = f"/api/v1/namespaces/{cluster.namespace}/secrets?watch=true&timeoutSeconds=1"
    kubectl = [programs.find("kubectl"), "--kubeconfig", sandbox.kubeconfig]
    event = json.loads(subprocess.check_output([*kubectl, "get", "--raw", path]))
    assert (event["type"], event["object"]["metadata"].get("name")) == ("ADDED", "quiet")


def test_a_service_account_has_only_what_rbac_grants(sandbox, cluster):
    cluster.create("""
        apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: reader}
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
        subjects: [{kind: ServiceAccount, name: reader}]
    """)
    cluster.create(config_map("visible"))
    with Cluster(sandbox.service_account_kubeconfig(cluster.namespace, "reader")) as reader:
        reader.wait_for("ConfigMap", "visible")
        with pytest.raises(ApiError, match=f"system:serviceaccount:{cluster.namespace}:reader"):
            reader.list("Secret")


def test_users_are_known_by_token_and_by_certificate(sandbox):
    by_token = sandbox.write_kubeconfig({"token": sandbox.tokens["guest"]})
    for name, kubeconfig in (("guest", by_token), ("ada", sandbox.user_kubeconfig("ada"))):
        with Cluster(kubeconfig) as user, pytest.raises(ApiError, match=f'User "{name}" cannot list'):
            user.list("v1/Secret")


def test_an_old_project_is_installed_with_its_samples(sandbox, cluster, tmp_path):
    kind = Kind()
    files = {
        "deploy/crds/crd.yaml": f"""
            apiVersion: apiextensions.k8s.io/v1beta1
            kind: CustomResourceDefinition
            metadata: {{name: widgets.{kind.group}}}
            spec:
              group: {kind.group}
              names: {{kind: Widget, plural: widgets}}
              version: v1
              subresources: {{status: {{}}}}
              additionalPrinterColumns: [{{name: Size, type: integer, JSONPath: .spec.size}}]
              validation:
                openAPIV3Schema:
                  properties:
                    spec:
                      properties: {{size: {{type: integer}}, tags: {{type: array}}, anything: {{}}}}
        """,
        "config/samples/kustomization.yaml": "resources: [sample.yaml]",
        "config/samples/sample.yaml": f"""
            apiVersion: {kind.api_version}
            kind: Widget
            metadata: {{name: sample, namespace: elsewhere}}
            spec: {{size: 1, unknown: 2024-01-01}}
        """,
    }
    sandbox.install_project(write_files(tmp_path, files))
    sandbox.apply_samples(tmp_path, cluster.namespace)
    sample = cluster.get(kind.gvk, "sample")
    assert sample["spec"] == {"size": 1, "unknown": "2024-01-01"}
    assert cluster.set_status(sample, {"free": "form"})["status"] == {"free": "form"}
    with pytest.raises(ApiError, match=r"spec\.size"):
        cluster.create(kind.new("bad", {"size": "one"}))


def test_a_crd_that_converts_through_a_service_is_usable(sandbox, cluster):
    kind = Kind()
    crd = kind.crd()
    versions = crd["spec"]["versions"]
    versions.append(versions[0] | {"name": "v2", "storage": False})
    service = {"service": {"namespace": "system", "name": "webhook"}}
    webhook = {"clientConfig": service, "conversionReviewVersions": ["v1"]}
    crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    sandbox.install_crds([crd])
    cluster.create(kind.new(spec={"size": 1}))
    assert cluster.get(f"{kind.group}/v2/Widget", "sample")["spec"] == {"size": 1}


def test_a_refused_crd_is_an_error_with_the_reason(sandbox):
    with pytest.raises(UserError, match=r"cannot apply CustomResourceDefinition widgets.*type"):
        sandbox.install_crds([Kind().crd(schema={"type": "thing"})])


def test_what_a_test_created_is_deleted_after_it(session_cluster):
    with session_cluster.isolated() as view:
        made = [view.create(config_map("created")), view.apply(config_map("applied"))]
    assert [session_cluster.find(obj) for obj in made] == [None, None]


@pytest.mark.slow
def test_data_and_controllers_survive_restarts_and_compaction(sandbox, cluster):
    cluster.create(config_map("kept"))
    before = sandbox.pids
    sandbox.compact_etcd()
    sandbox.restart_etcd()
    sandbox.restart_api_server()
    assert all(sandbox.pids[name] != before[name] for name in ("etcd", "kube-apiserver"))
    cluster.wait_for("ConfigMap", "kept")
    cluster.new_namespace().wait_for("ServiceAccount", "default")


@pytest.mark.parametrize("sent", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.slow)])
def test_nothing_outlives_the_owner(sent):
    script = """if True:
        import signal
        from watchkeeper.sandbox import Sandbox
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with Sandbox() as sandbox:
            print(sandbox.kubeconfig.parent, flush=True)
            signal.pause()
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as owner:
        folder = Path(owner.stdout.readline().strip())
        children = psutil.Process(owner.pid).children()
        owner.send_signal(sent)
    assert len(children) == 5
    eventually(
        lambda: all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in children)
    )
    assert not folder.exists()


def test_an_abandoned_folder_is_removed_and_one_in_use_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with closing(Workspace()) as in_use:
        abandoned = Path(shutil.copytree(in_use.folder, f"{in_use.folder}-copy"))
        Workspace().close()
        assert (in_use.folder.exists(), abandoned.exists()) == (True, False)


def test_yaml_is_applied_without_its_empty_keys(sandbox, cluster):
    kind = Kind()
    sandbox.install_crds([kind.crd({"type": "object", "properties": {"spec": {"type": "object"}}})])
    text = f"{{apiVersion: {kind.api_version}, kind: {kind.kind}, metadata: {{name: a}}, spec: }}"
    assert "spec" not in cluster.apply(text)
