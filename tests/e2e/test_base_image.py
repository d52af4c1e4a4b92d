"""The base image, as projects build on it."""

import json

import pytest

from helpers import REPOSITORY, Kind, write_files, write_project
from watchkeeper.project.project import Project
from watchkeeper.support import programs
from watchkeeper.testing import eventually
from watchkeeper.tools.shipping.images import BASE_IMAGE

PATIENCE = 180


def test_an_operator_sdk_project_builds_once_its_from_line_is_changed(toolbox, tmp_path):
    files = {
        "Dockerfile": f"""
            FROM {BASE_IMAGE}
            COPY requirements.yml ${{HOME}}/requirements.yml
            RUN ansible-galaxy collection install --offline -r ${{HOME}}/requirements.yml \\
             && chmod -R ug+rwx ${{HOME}}/.ansible
            COPY roles/ ${{HOME}}/roles/
            ENV HOME=/opt/helm
            COPY watches.yaml ${{HOME}}/watches.yaml
            COPY helm-charts ${{HOME}}/helm-charts
            WORKDIR ${{HOME}}
            RUN /usr/local/bin/helm-operator validate && pip --version
        """,
        "requirements.yml": {"collections": ["kubernetes.core", "operator_sdk.util"]},
        "roles/old/tasks/main.yml": [{"community.kubernetes.k8s_info": {"kind": "Pod"}}],
        "helm-charts/old/Chart.yaml": {"apiVersion": "v2", "name": "old", "version": "1.0.0"},
    }
    watches = [Kind().watch(role="/opt/ansible/roles/old"), Kind().watch(chart="/opt/helm/helm-charts/old")]
    toolbox.build(write_project(tmp_path, watches, files), "watchkeeper-e2e-migrated:1")


def test_a_python_scaffold_installs_its_requirements(toolbox, tmp_path):
    toolbox.operator("new", "app", "--api-version=v1", "--kind=Secret", cwd=tmp_path)
    for path, line in (
        ("requirements.txt", "inflection==0.5.1"),
        ("controllers/secret.py", "import inflection"),
        ("build/Dockerfile", "USER 1000680000\nRUN operator validate"),
    ):
        with (tmp_path / "app" / path).open("a") as file:
            print(line, file=file)
    toolbox.build(tmp_path / "app", "watchkeeper-e2e-requirements:1")


def test_the_base_image_is_under_450_mb(toolbox, tmp_path):
    toolbox.build(write_files(tmp_path, {"Dockerfile": f"FROM {BASE_IMAGE}"}), "watchkeeper-e2e-bare:1")
    if toolbox.builder == "buildah":
        manifest = json.loads(toolbox.run("buildah", "inspect", "--type=image", BASE_IMAGE))["Manifest"]
        size = sum(layer["size"] for layer in json.loads(manifest)["layers"])
    else:
        size = int(toolbox.run(toolbox.builder, "image", "inspect", "--format={{.Size}}", BASE_IMAGE))
    assert 100e6 < size < 450e6


@pytest.mark.usefixtures("own_node")
def test_plain_kubectl_runs_the_repositorys_examples(toolbox, node, session_cluster):
    def kubectl(*arguments):
        return toolbox.run(programs.find("kubectl"), *arguments, cwd=REPOSITORY)

    image = f"{node.registry}/examples:1"
    toolbox.build(REPOSITORY, image)
    toolbox.push(image)
    kubectl("apply", *(f"--filename={path}" for path in REPOSITORY.glob("deploy/crds/*_crd.yaml")))
    kubectl("apply", "--filename=deploy")
    [deployment] = session_cluster.list("Deployment")
    name = f"deployment/{deployment['metadata']['name']}"
    kubectl("set", "image", name, f"manager={image}")
    kubectl("rollout", "status", name, f"--timeout={PATIENCE}s")
    try:
        samples = Project(REPOSITORY).samples()
        eventually(lambda: [session_cluster.apply(each) for each in samples])  # Until the webhooks answer.
        for sample in samples:
            session_cluster.wait_ready(sample, timeout=PATIENCE)
        assert session_cluster.list("apps.example.com/v1alpha1/Myapp")  # Through the conversion webhook.
    finally:
        print(kubectl("logs", name, "--tail=60"))
        toolbox.operator("undeploy", "--force", cwd=REPOSITORY)
