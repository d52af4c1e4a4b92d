"""The Memcached and Gitea examples, and the demo that runs them."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
import yaml

from helpers import REPOSITORY, write_project
from watchkeeper.project.project import Project
from watchkeeper.testing import condition, eventually

SAMPLES = {sample["kind"]: sample for sample in Project(REPOSITORY).samples()}
KINDS = ("Memcached", "Gitea")
CHILDREN = ("Deployment", "Service", "ConfigMap", "Secret", "PersistentVolumeClaim")


@pytest.fixture(scope="module")
def operator(start_module_operator, tmp_path_factory):
    """The root project, less its other examples."""
    entries = yaml.safe_load((REPOSITORY / "watches.yaml").read_text())
    crds = [crd for crd in Project(REPOSITORY).crds() if crd["spec"]["names"]["kind"] in KINDS]
    watches = [entry for entry in entries if entry["kind"] in KINDS]
    files = {f"deploy/crds/{crd['metadata']['name']}.yaml": crd for crd in crds}
    project = write_project(tmp_path_factory.mktemp("examples"), watches, files)
    for folder in ("roles", "playbooks"):
        shutil.copytree(REPOSITORY / folder, project / folder)
    return start_module_operator(project, env={"ANSIBLE_GATHERING": "explicit"})


def assert_a_second_run_changes_nothing(cluster, resource):
    def contents():
        found = (obj for kind in CHILDREN for obj in cluster.list(kind, labels="app.kubernetes.io/name"))
        return {obj["metadata"]["uid"]: (obj.get("spec"), obj.get("data")) for obj in found}

    def recap(live):
        return condition(live, "Running").get("ansibleResult")

    before, first = contents(), recap(cluster.get(resource))
    cluster.patch(resource, {"metadata": {"annotations": {"watchkeeper.dev/reconcile-at": "again"}}})
    second = eventually(lambda: (found := recap(cluster.get(resource))) != first and found)
    assert second["changed"] == 0 < second["ok"]
    assert contents() == before


def test_memcached_follows_its_spec(operator, cluster):
    resource = cluster.wait_ready(cluster.create(SAMPLES["Memcached"]))
    assert cluster.get("Deployment", "example-memcached")["spec"]["replicas"] == 3
    assert cluster.get("Service", "example-memcached")["spec"]["clusterIP"] == "None"
    assert_a_second_run_changes_nothing(cluster, resource)

    cluster.wait_ready(cluster.patch(resource, {"spec": {"size": 0, "memoryMegabytes": 128}}))
    spec = cluster.get("Deployment", "example-memcached")["spec"]
    assert spec["replicas"] == 0
    assert "--memory-limit=128" in spec["template"]["spec"]["containers"][0]["command"]
    cluster.delete(resource)
    cluster.wait_gone("Deployment", "example-memcached")


def test_gitea_keeps_its_password_and_volume_for_the_next_of_its_name(operator, cluster):
    def kept():
        secret, volume = (cluster.get(kind, "example-gitea") for kind in ("Secret", "PersistentVolumeClaim"))
        assert "deletionTimestamp" not in volume["metadata"]
        return secret["data"], volume["metadata"]["uid"]

    def pod():
        return cluster.get("Deployment", "example-gitea")["spec"]["template"]

    resource = cluster.wait_ready(cluster.create(SAMPLES["Gitea"]))
    assert resource["status"]["url"] == f"http://example-gitea.{cluster.namespace}.svc:3000/"
    assert_a_second_run_changes_nothing(cluster, resource)

    data, old_pod, url = kept(), pod(), 'https://git.example.com/"{{6*7}}"/'
    assert cluster.wait_ready(cluster.patch(resource, {"spec": {"rootURL": url}}))["status"]["url"] == url
    assert cluster.get("ConfigMap", "example-gitea")["data"]["GITEA__server__ROOT_URL"] == url
    assert pod() != old_pod

    cluster.delete(resource)
    cluster.wait_gone(resource)
    assert not cluster.list("Deployment")
    cluster.wait_gone("ConfigMap", "example-gitea")
    assert "DataKept" in [event["reason"] for event in cluster.list("Event")]

    cluster.wait_ready(cluster.create(SAMPLES["Gitea"]))
    assert kept() == data
    cluster.delete(resource)
    cluster.wait_gone(resource)


@pytest.mark.parametrize(
    "ending", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)], ids=["ctrl-c", "kill"]
)
def test_the_demo_shows_its_work_and_leaves_no_process(tmp_path, ending):
    log = tmp_path / "log"
    command = [sys.executable, "-P", "-m", "watchkeeper", "up", "local", "--sandbox", "--samples"]
    with log.open("w") as output:
        demo = subprocess.Popen(command, cwd=REPOSITORY, stdout=output, stderr=output, start_new_session=True)
    try:
        eventually(lambda: "Every sample is Ready" in log.read_text() or demo.poll() is not None, timeout=180)
        for line in ("changed  Run Memcached", "Created Secret default/example-gitea", "export KUBECONFIG="):
            assert line in log.read_text()
        for name in (
            "Memcached default/example",
            "Gitea default/example",
            "Nginx default/example",
            "Myapp default/example-myapp",
        ):
            eventually(lambda name=name: f"{name} is Healthy" in log.read_text())
        started = psutil.Process(demo.pid).children(recursive=True)
        assert "etcd" in {process.name() for process in started}

        # A terminal signals the whole foreground group.
        (os.killpg if ending == signal.SIGINT else os.kill)(demo.pid, ending)
        assert demo.wait(60) == (0 if ending == signal.SIGINT else -ending)
        eventually(lambda: not any(map(is_alive, started)))
        assert "Traceback" not in log.read_text()
    finally:
        demo.kill()
        demo.wait()


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
