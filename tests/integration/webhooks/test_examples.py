"""The three examples of the root watches.yaml, through the API server."""

import shutil

import pytest
import yaml

from helpers import REPOSITORY, write_files
from watchkeeper.kube.objects import GVK
from watchkeeper.sandbox import Sandbox
from watchkeeper.testing import Cluster, Operator, eventually
from webhook_helpers import refusal

MOUNT = {"name": "injected-credentials", "mountPath": "/var/run/credentials"}
OLD_MYAPP = GVK("apps.example.com", "v1alpha1", "Myapp")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A control plane of its own: these webhooks would act on other tests' Myapps."""
    folder = tmp_path_factory.mktemp("examples")
    for name in ("controllers", "playbooks"):
        shutil.copytree(REPOSITORY / name, folder / name)
    watches = [
        each for each in yaml.safe_load((REPOSITORY / "watches.yaml").read_text()) if "webhooks" in each
    ]
    crd = "deploy/crds/apps.example.com_myapps_crd.yaml"
    write_files(folder, {"watches.yaml": watches, crd: (REPOSITORY / crd).read_bytes()})
    with (
        Sandbox(workloads=False) as sandbox,
        Operator(folder, sandbox, command=("up", "local"), args=["--register-conversion"]),
        Cluster(sandbox.kubeconfig) as cluster,
    ):
        yield cluster


def labelled_namespace(root, label):
    view = root.new_namespace()
    root.patch(root.get("Namespace", view.namespace), {"metadata": {"labels": {label: "true"}}})
    return view


def pod(name, secret="db", **spec):
    metadata = {"name": name, "annotations": {"example.com/credentials": secret} if secret else {}}
    spec = {"automountServiceAccountToken": False, "containers": [{"name": "app", "image": "app"}], **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def myapp(name, api_version="apps.example.com/v1", **spec):
    return {"apiVersion": api_version, "kind": "Myapp", "metadata": {"name": name}, "spec": spec}


@pytest.fixture(scope="module")
def chosen(root):
    view = labelled_namespace(root, "example.com/inject-credentials")
    eventually(lambda: view.create(pod("probe"), dry_run=True)["spec"]["volumes"])
    return view


def test_a_bare_pod_gets_its_credentials(chosen):
    spec = chosen.create(pod("bare"))["spec"]
    assert spec["volumes"] == [{"name": MOUNT["name"], "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}]
    [init], [app] = spec["initContainers"], spec["containers"]
    assert init["env"][0]["valueFrom"]["secretKeyRef"]["name"] == "db"
    assert init["volumeMounts"] == app["volumeMounts"] == [MOUNT]


def test_a_pod_keeps_what_it_has_and_a_second_call_changes_nothing(chosen):
    data = {"name": "data", "mountPath": "/data"}
    containers = [
        {"name": "app", "image": "app", "args": ["{{ 6 * 7 }}"], "volumeMounts": [data]},
        {"name": "proxy", "image": "proxy"},
    ]
    own = {"volumes": [{"name": "data", "emptyDir": {}}], "initContainers": [{"name": "own", "image": "own"}]}
    spec = chosen.create(pod("full", containers=containers, **own))["spec"]
    assert [volume["name"] for volume in spec["volumes"]] == ["data", MOUNT["name"]]
    assert [(each["name"], each["volumeMounts"]) for each in spec["initContainers"] + spec["containers"]] == [
        ("fetch-credentials", [MOUNT]),
        ("own", [MOUNT]),
        ("app", [data, MOUNT]),
        ("proxy", [MOUNT]),
    ]
    assert spec["containers"][0]["args"] == ["{{ 6 * 7 }}"]
    assert chosen.create(pod("again", **spec))["spec"] == spec


def test_other_pods_are_left_alone(root, chosen):
    assert "volumes" not in chosen.create(pod("plain", secret=None))["spec"]
    assert "volumes" not in root.create(pod("elsewhere"))["spec"]


def test_a_protected_namespace_stays_until_its_label_goes(root):
    name = labelled_namespace(root, "example.com/protected").namespace
    assert f"denied the request: the Namespace {name} is protected" in refusal(root.delete, "Namespace", name)
    root.patch(root.get("Namespace", name), {"metadata": {"labels": {"example.com/protected": None}}})
    assert root.delete("Namespace", name)


def test_myapp_is_defaulted_and_validated(root):
    production = root.new_namespace("prod")
    assert root.create(myapp("here", image="a"))["spec"]["environment"] == "development"
    assert "other than `latest`" in refusal(production.create, myapp("loose", image="registry:5000/a"))

    app = production.create(myapp("pinned", image="a:1"))
    assert app["spec"] == {"image": "a:1", "replicas": 1, "environment": "production"}
    assert "immutable" in refusal(production.patch, app, {"spec": {"environment": "development"}})
    assert production.patch(app, {"spec": {"environment": None}})["spec"] == app["spec"]


def test_myapp_survives_the_round_trip(root):
    spec = {"container": {"image": "a:1"}, "size": 3, "environment": "test"}
    root.create(myapp("old", OLD_MYAPP.api_version, **spec))
    hub = root.wait_ready(myapp("old"))
    assert hub["spec"] == {"image": "a:1", "replicas": 3, "environment": "test"}

    [old] = root.list(OLD_MYAPP, fields="metadata.name=old")
    assert old["spec"] == spec
    assert old["status"]["conditions"]
    assert root.patch(old, {"spec": {"size": 0}})["spec"] == spec | {"size": 0}
    assert root.get(hub)["spec"] == hub["spec"] | {"replicas": 0}
    assert "immutable" in refusal(root.patch, old, {"spec": {"environment": "other"}})
