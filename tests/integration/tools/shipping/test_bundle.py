import json

import pytest
import yaml

from scaffolding import init, new, operator, refusal, snapshot
from watchkeeper.kube.yaml.documents import read_objects
from watchkeeper.project.project import Project

CSV = "bundle/manifests/app-operator.clusterserviceversion.yaml"
OLM_CERTIFICATES = "/tmp/k8s-webhook-server/serving-certs"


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
