"""`operator create webhook`, and the files that follow watches.yaml's webhooks."""

import pytest

from scaffolding import init, new, operator, refusal, snapshot, verbs
from watchkeeper.kube.yaml.documents import read_objects
from watchkeeper.project.project import Project
from watchkeeper.project.watches.loader import load_watches

CREATE = "create webhook --group=cache --version=v1 --kind=App"
ALL = f"{CREATE} --defaulting --programmatic-validation --conversion"


def pod(project):
    [deployment] = read_objects(project / "deploy/operator.yaml")
    return deployment["spec"]["template"]["spec"]


def test_webhooks_join_the_kinds_entry_and_the_deployment_keeps_its_comments(tmp_path):
    project = new(tmp_path)
    path = project / "deploy/operator.yaml"
    path.write_text(path.read_text().replace("- --leader-elect\n", "- --leader-elect  # Mine.\n"))
    operator(project, f"{CREATE} --defaulting")
    operator(project, f"{CREATE} --programmatic-validation --type=python")
    [watch] = load_watches(project / "watches.yaml").watches
    assert [(hook.type, type(hook.content).__name__) for hook in watch.webhooks] == [
        ("mutating", "Playbook"),
        ("validating", "Handler"),
    ]
    assert len(read_objects(project / "deploy/webhooks.yaml")) == 3
    assert "--webhook-managed-certs=app-operator" in pod(project)["containers"][0]["args"]
    assert "# Mine." in path.read_text()
    assert {"playbooks/", "controllers/"} <= set((project / "build/Dockerfile").read_text().split())
    operator(project, "generate manifests --check")


@pytest.mark.parametrize("start", [new, lambda parent: init(parent, "--group=cache --version=v1 --kind=App")])
def test_switching_to_cert_manager_and_back_leaves_no_trace(tmp_path, start):
    project = start(tmp_path)
    operator(project, ALL)
    before = snapshot(project)
    operator(project, "generate manifests --cert-manager")
    assert "cert-manager.io/inject-ca-from" in Project(project).crds()[0]["metadata"]["annotations"]
    assert not verbs(next(project.rglob("role.yaml")), "ClusterRole", "customresourcedefinitions")
    operator(project, "generate manifests --check")
    operator(project, "generate manifests --cert-manager=false")
    assert snapshot(project) == before


def test_what_the_webhooks_needed_goes_with_them(tmp_path):
    project = new(tmp_path)
    watches, crds = (project / "watches.yaml").read_text(), Project(project).crds()
    arguments = pod(project)["containers"][0]["args"]
    operator(project, ALL)
    (project / "watches.yaml").write_text(watches)
    operator(project, "generate manifests")
    assert not (project / "deploy/webhooks.yaml").exists()
    assert (Project(project).crds(), pod(project)["containers"][0]["args"]) == (crds, arguments)
    assert not verbs(project / "deploy/role.yaml", "Role", "secrets")


def test_a_kind_of_kubernetes_gets_an_entry_of_its_own(tmp_path):
    project = new(tmp_path)
    operator(project, "create webhook --group=core --version=v1 --kind=Pod --defaulting")
    _, pods = load_watches(project / "watches.yaml").watches
    assert (pods.gvk, pods.content, len(pods.webhooks)) == (("", "v1", "Pod"), None, 1)


def test_refusals(tmp_path):
    project = new(tmp_path)
    assert "at least one of" in refusal(project, CREATE)
    assert "helm can't answer a webhook" in refusal(project, f"{ALL} --type=helm")
    assert "has App (cache.example.com/v1)" in refusal(project, ALL.replace("App", "Other"))
    assert "no CRD" in refusal(
        project, "create webhook --group=apps --version=v1 --kind=Deployment --conversion"
    )
    (project / "deploy/webhooks.yaml").write_text("# Mine.")
    assert "is in the way" in refusal(project, ALL)
    (project / "deploy/webhooks.yaml").unlink()
    operator(project, f"{CREATE} --conversion")
    assert "conversion webhook already" in refusal(project, ALL)
    operator(project, f"{ALL} --force")
    assert len(load_watches(project / "watches.yaml").watches[0].webhooks) == 3
