import json
import os
import re
from pathlib import Path

import pytest
import yaml

from helpers import write_files
from scaffolding import init, new, operator, refusal, snapshot
from watchkeeper.kube.yaml.documents import read_objects
from watchkeeper.project.project import Project
from watchkeeper.support import programs
from watchkeeper.tools.shipping.release import operator_container

CSV = "bundle/manifests/app-operator.clusterserviceversion.yaml"
OLM_CERTIFICATES = "/tmp/k8s-webhook-server/serving-certs"
CONSOLE_KINDS = [
    "ConsoleCLIDownload",
    "ConsoleLink",
    "ConsolePlugin",
    "ConsoleQuickStart",
    "ConsoleYAMLSample",
]
CONSOLE = {
    f"{kind}.yaml": {"apiVersion": "console.openshift.io/v1", "kind": kind, "metadata": {"name": "app"}}
    for kind in CONSOLE_KINDS
}


def supported(spec):
    return {mode["type"] for mode in spec["installModes"] if mode["supported"]}


def test_a_bundle_has_the_projects_crds_samples_permissions_and_deployment(tmp_path):
    project = new(tmp_path)
    operator(project, "generate bundle --version=1.2.0 --image=app:1.2 --channels=stable,beta")
    [csv], [role] = read_objects(project / CSV), read_objects(project / "deploy/role.yaml")
    annotations, spec = csv["metadata"]["annotations"], csv["spec"]
    assert (csv["metadata"]["name"], annotations["capabilities"]) == ("app-operator.v1.2.0", "Basic Install")
    assert json.loads(annotations["alm-examples"]) == Project(project).samples()
    assert [owned["name"] for owned in spec["customresourcedefinitions"]["owned"]] == [
        "apps.cache.example.com"
    ]
    assert spec["install"]["spec"]["permissions"] == [
        {"serviceAccountName": "app-operator", "rules": role["rules"]}
    ]
    [container] = spec["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"]["containers"]
    assert container["image"] == "app:1.2"
    assert "olm.targetNamespaces" in container["env"][0]["valueFrom"]["fieldRef"]["fieldPath"]
    assert len(supported(spec)) == 4
    assert len(list(project.glob("bundle/manifests/*"))) == 2
    labels = yaml.safe_load((project / "bundle/metadata/annotations.yaml").read_text())["annotations"]
    assert labels["operators.operatorframework.io.bundle.channels.v1"] == "stable,beta"
    assert all(
        f'LABEL {key}="{value}"' in (project / "bundle.Dockerfile").read_text()
        for key, value in labels.items()
    )


@pytest.mark.parametrize("certificates", ["", "--cert-manager"])
def test_olm_takes_over_the_webhooks_and_their_certificates(tmp_path, certificates):
    project = init(tmp_path, "--plugins=helm --kind=App")
    operator(
        project, f"create webhook --version=v1alpha1 --kind=App --defaulting --conversion {certificates}"
    )
    operator(project, "generate bundle")
    [csv] = read_objects(project / CSV)
    assert {hook["type"]: hook["webhookPath"] for hook in csv["spec"]["webhookdefinitions"]} == {
        "MutatingAdmissionWebhook": "/mutate-charts-example-com-v1alpha1-app",
        "ConversionWebhook": "/convert",
    }
    assert supported(csv["spec"]) == {"AllNamespaces"}
    [deployment] = csv["spec"]["install"]["spec"]["deployments"]
    assert "cert" not in json.dumps(deployment).replace(f"--webhook-cert-path={OLM_CERTIFICATES}", "")
    assert OLM_CERTIFICATES in json.dumps(deployment)
    kinds = {obj["kind"] for path in project.glob("bundle/manifests/*") for obj in read_objects(path)}
    assert kinds == {"ClusterServiceVersion", "CustomResourceDefinition", "ClusterRole", "Service"}


def test_the_next_bundle_keeps_edits_and_replaces_the_last(tmp_path):
    project = new(tmp_path)
    operator(project, "generate bundle --version=0.9.0 --capabilities='full lifecycle' --channels=stable")
    (project / CSV).write_text((project / CSV).read_text().replace("Manages App resources.", "Mine."))
    operator(project, "generate bundle --version=0.10.0")
    [csv] = read_objects(project / CSV)
    assert (csv["spec"]["description"], csv["spec"]["replaces"]) == ("Mine.", "app-operator.v0.9.0")
    assert csv["metadata"]["annotations"]["capabilities"] == "Full Lifecycle"
    before = snapshot(project)
    operator(project, "generate bundle")
    assert snapshot(project) == before
    assert "not a semantic version" in refusal(project, "generate bundle --version=1.0")
    assert "not among stable" in refusal(project, "generate bundle --default-channel=beta")
    assert "not older" in refusal(project, "generate bundle --replaces=0.10.0")
    assert "can't name a bundle" in refusal(project, "generate bundle --replaces=latest")
    assert "can't name a bundle" in refusal(project, "generate bundle --package=App")
    for given, replaces in [("v0.8.0", "app-operator.v0.8.0"), ("old.v2.0.0", "old.v2.0.0"), ("", None)]:
        operator(project, f"generate bundle --replaces={given}")
        operator(project, "generate bundle")
        assert spec_of(project).get("replaces") == replaces


def spec_of(project):
    return read_objects(project / CSV)[0]["spec"]


def add_images(project):
    with (
        Project(project).changing() as edited,
        edited.editing(edited.layout.deployment, "Deployment") as file,
    ):
        pod = ["spec", "template", "spec"]
        file.put([*pod, "initContainers"], [{"name": "cache", "image": "busybox:1"}])
        secret = {"secretKeyRef": {"name": "images", "key": "hidden"}}
        variables = [
            {"name": "RELATED_IMAGE_CACHE", "value": "memcached:1"},
            {"name": "RELATED_IMAGE_CACHE_AGAIN", "value": "memcached:1"},
            {"name": "RELATED_IMAGE_WEB_UI", "value": "nginx:1"},
            {"name": "RELATED_IMAGE_HIDDEN", "valueFrom": secret},
        ]
        file.append([*pod, "containers", 0, "env"], variables)


def test_related_images_follow_the_pod_and_keep_those_that_were_added(tmp_path):
    add_images(project := new(tmp_path))
    assert "related image hidden is left out" in operator(project, "generate bundle --image=app:1")
    mine = "  relatedImages:\n    - {name: mine, image: 'mine:1'}\n"
    (project / CSV).write_text((project / CSV).read_text().replace("  relatedImages:\n", mine))

    operator(project, "generate bundle --image=app:2")

    assert [(each["name"], each["image"]) for each in spec_of(project)["relatedImages"]] == [
        ("manager", "app:2"),
        ("cache", "busybox:1"),
        ("cache-2", "memcached:1"),
        ("web-ui", "nginx:1"),
        ("mine", "mine:1"),
    ]


def test_config_manifests_gives_the_patched_base_and_the_console_kinds(tmp_path):
    project = init(tmp_path, "--plugins=ansible --group=cache --version=v1 --kind=App")
    head = {"apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion"}
    base = head | {"metadata": {"name": "app-operator.v0.0.0"}, "spec": {"version": "0.0.0"}}
    owned = {
        "name": "apps.cache.example.com",
        "version": "v1",
        "specDescriptors": [{"path": "a", "type": "b"}],
    }
    base["spec"] |= {"icon": [{"base64data": None}], "customresourcedefinitions": {"owned": [owned]}}
    patch = {"target": {"kind": head["kind"]}, "patch": "- {op: add, path: /spec/maturity, value: stable}"}
    files = {"bases/app-operator.clusterserviceversion.yaml": base, **CONSOLE}
    files["kustomization.yaml"] = {"resources": [*files, "../default", "../samples"], "patches": [patch]}
    write_files(project / "config/manifests", files)

    operator(project, "generate bundle --version=1.0.0 --image=app:1")
    output = operator(
        project, "generate bundle --version=1.1.0 --image=app:2 --channels=a,b --default-channel=b"
    )

    assert "Note" not in output
    assert (spec_of(project)["maturity"], spec_of(project)["replaces"]) == ("stable", "app-operator.v1.0.0")
    [owned] = spec_of(project)["customresourcedefinitions"]["owned"]
    assert (owned["specDescriptors"], spec_of(project)["icon"]) == ([{"path": "a"}], [])
    kinds = [obj["kind"] for path in project.glob("bundle/manifests/*console*") for obj in read_objects(path)]
    assert sorted(kinds) == CONSOLE_KINDS
    for path in ("bundle/metadata/annotations.yaml", "bundle.Dockerfile"):
        assert re.search(r'channel.default.v1(: b|="b")\n', (project / path).read_text())


def test_a_bundle_gets_what_openshift_asks_for_and_names_the_rest(tmp_path):
    project = new(tmp_path)
    for name, old, text in [
        ("role", "apps/finalizers", "apps/scale"),
        ("operator", "seccompProfile:\n          type: RuntimeDefault", "runAsUser: 1001"),
    ]:
        path = project / f"deploy/{name}.yaml"
        path.write_text(path.read_text().replace(old, text))

    assert "change the Deployment: remove runAsUser." in operator(project, "generate bundle")

    install = spec_of(project)["install"]["spec"]
    assert install["permissions"][0]["rules"][-1]["resources"] == ["apps/finalizers"]
    container = operator_container(install["deployments"][0])
    assert container["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}


@pytest.mark.skipif("OLM_CRDS" not in os.environ, reason="set OLM_CRDS to crds/ of operator-framework/api")
def test_olms_own_schema_takes_the_bundles(tmp_path, sandbox, cluster):
    schema = Path(os.environ["OLM_CRDS"], "operators.coreos.com_clusterserviceversions.yaml")
    sandbox.install_crds(read_objects(schema))
    kubectl = (
        programs.find("kubectl"),
        f"--kubeconfig={sandbox.kubeconfig}",
        f"--namespace={cluster.namespace}",
    )

    def refusal_of(path):
        return programs.run(*kubectl, "create", "--dry-run=server", "--validate=strict", "-f", path).stderr

    for layout, start in (
        ("plain", new),
        ("kustomize", lambda folder: init(folder, "--plugins=helm --kind=App")),
    ):
        (tmp_path / layout).mkdir()
        add_images(project := start(tmp_path / layout))
        version = Project(project).watches()[0].gvk.version
        webhooks = "--defaulting --programmatic-validation --conversion"
        operator(project, f"create webhook --version={version} --kind=App {webhooks}")
        operator(project, "generate bundle --version=1.1.0 --replaces=1.0.0")
        assert refusal_of(project / CSV) == ""
    (project / CSV).write_text((project / CSV).read_text().replace("relatedImages:", "relatedImage:"))
    assert 'unknown field "spec.relatedImage"' in refusal_of(project / CSV)
