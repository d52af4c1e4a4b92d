"""Content under a sandbox finds no other cluster, and the sandbox reaches no other host."""

import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from commands import run_command
from helpers import Kind, config_map, write_files, write_project
from loopback_servers import AUTHORITY, ApiServer, encoded, in_namespaces, kubeconfig
from watchkeeper.support import programs
from watchkeeper.testing import ApiError, Cluster, Sandbox, eventually

KIND = Kind("Seeker")
HANDLER = """
    import os, subprocess
    from pathlib import Path
    from kubernetes import client, config

    config.load_kube_config()
    made_at_import = client.CoreV1Api()

    def seek(resource, _client):
        made_at_import.get_api_resources()
        for name in (None, "~/.kube/config"):
            client.CoreV1Api(config.new_client_from_config(name)).get_api_resources()
        unset = {name: value for name, value in os.environ.items() if name != "KUBECONFIG"}
        subprocess.run([os.environ["KUBECTL"], "get", "--raw=/api"], env=unset, check=True)
        assert not {"KUBERNETES_SERVICE_HOST", "K8S_AUTH_HOST", "HELM_KUBEAPISERVER"} & set(os.environ)
        assert Path("~/notes").expanduser().read_text() == "the rest of home is there"
    """


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A project whose handler looks for a cluster, on a machine where everything points to a real one."""
    monkeypatch.setenv("WATCHKEEPER_CACHE_DIR", str(programs.cache_folder()))
    with ApiServer("real") as real:
        files = {".kube/config": kubeconfig(real.url), "notes": "the rest of home is there"}
        home = write_files(tmp_path / "home", files)
        variables = {"HOME": home, "KUBECONFIG": home / ".kube/config", "KUBECTL": programs.find("kubectl")}
        variables |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": real.port}
        variables |= dict.fromkeys(("K8S_AUTH_HOST", "HELM_KUBEAPISERVER"), real.url)
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        files = {"seeking.py": HANDLER, "deploy/crds/sample_cr.yaml": KIND.new()}
        yield write_project(tmp_path / "project", [KIND.watch(handler="seeking:seek")], files, [KIND])
        assert real.calls == []
    assert sorted(path.name for path in home.rglob("*")) == [".kube", "config", "notes"]


def test_the_fixtures_operator_finds_only_the_sandbox(start_operator, cluster, project):
    start_operator(project)
    cluster.wait_ready(cluster.create(KIND.new()), timeout=30)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["test", "rbac"])
def test_an_authoring_command_finds_only_the_sandbox(project, command):
    done = run_command(project, command, "--timeout=20s")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_up_local_finds_only_the_sandbox(project, tmp_path):
    log = tmp_path / "log"
    command = [sys.executable, "-P", "-m", "watchkeeper", "up", "local", "--sandbox", "--samples"]
    with log.open("w") as output, subprocess.Popen(command, cwd=project, stderr=output) as process:
        try:
            eventually(lambda: "is Ready" in log.read_text() or "failed" in log.read_text() or process.poll())
        finally:
            process.terminate()
    assert "Every sample is Ready" in log.read_text()


def reach_out():
    """Return what the API server says of each call that it is made to place, and whether any arrived."""
    address = "10.96.0.50"
    subprocess.run(["ip", "address", "add", f"{address}/32", "dev", "lo"], check=True)
    service = {"namespace": "default", "name": "outside", "port": 8443}
    head, said = {"apiVersion": "v1", "metadata": {"name": "outside"}}, {}
    with (
        socket.create_server((address, 8443)) as outside,
        ApiServer("inside", hosts=["inside.default.svc"]) as inside,
        Sandbox(workloads=False) as sandbox,
        Cluster(sandbox.kubeconfig) as cluster,
    ):
        cluster.create(head | {"kind": "Service", "spec": {"clusterIP": address, "ports": [{"port": 8443}]}})
        alias = {"type": "ExternalName", "externalName": "localhost"}
        cluster.create(head | {"kind": "Service", "metadata": {"name": "inside"}, "spec": alias})
        targets = {
            "service": {"service": service},
            "url": {"url": f"https://{address}:8443"},
            "loopback": {"service": service | {"name": "inside", "port": inside.port}},
        }
        for name, target in targets.items():
            cluster.create(webhook(name, target))
            said[name] = eventually(lambda name=name: refusal(cluster, config_map("a", labels={"to": name})))

        alias = {"type": "ExternalName", "externalName": address}
        cluster.create(head | {"kind": "Service", "metadata": {"name": "api"}, "spec": alias})
        spec = {"group": "far.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
        spec |= {"service": service | {"name": "api"}, "insecureSkipTLSVerify": True}
        head = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService"}
        api = cluster.create(head | {"metadata": {"name": "v1.far.test"}, "spec": spec})
        said["api"] = eventually(lambda: cluster.get(api)["status"]["conditions"][0]["message"])
        said["kinds are still found"] = bool(cluster.list("Namespace"))

        outside.setblocking(False)
        said["arrived"] = ["inside"] if inside.calls else []
        with suppress(BlockingIOError):
            outside.accept()
            said["arrived"].append("outside")
    return said


def webhook(name, target):
    hook = {
        "name": f"{name}.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 2,
        "objectSelector": {"matchLabels": {"to": name}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["*"], "operations": ["CREATE"]}],
        "clientConfig": target | {"caBundle": encoded(AUTHORITY.certificate)},
    }
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    return head | {"metadata": {"name": name}, "webhooks": [hook]}


def refusal(cluster, obj):
    try:
        cluster.create(obj, dry_run=True)
    except ApiError as error:
        return str(error)
    return None


@pytest.mark.slow
def test_the_sandbox_dials_only_loopback(sandbox):
    """The fixture fetches the programs, which can't be done from the namespace."""
    said = in_namespaces(reach_out)
    assert said["arrived"] == ["inside"]
    assert all("the sandbox dials only loopback" in said[name] for name in ("service", "url", "api")), said
    assert said["kinds are still found"]
