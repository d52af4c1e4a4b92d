"""A chart that renders whatever a test asks for, and a Helm that notes each of its starts."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from helpers import write_files
from watchkeeper.support import programs
from watchkeeper.testing import condition, eventually

PREFIX = "helm.sdk.operatorframework.io/"
on_one_helm = pytest.mark.parametrize("helm", [3], ids=["helm3"], indirect=True)

# `data` goes into a ConfigMap named like the release, and each text of `objects` is a template.
CHART = {
    "Chart.yaml": {"apiVersion": "v2", "name": "sample", "version": "1.0.0"},
    "values.yaml": {"data": {"colour": "blue"}},
    "values.schema.json": json.dumps({"properties": {"size": {"type": "integer"}}}),
    "templates/main.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: {{ .Release.Name }}
        data: {{ toJson .Values.data }}
        {{- range .Values.objects }}
        ---
        {{ tpl . $ }}
        {{- end }}
        """,
    "templates/NOTES.txt": "{{ .Values.notes | default `Installed.` }}",
}


def chart_files(folder="chart", extra=None):
    return {f"{folder}/{name}": content for name, content in (CHART | (extra or {})).items()}


def text(kind, name, annotations=None, api_version="v1", **fields):
    """One entry of `objects`."""
    metadata = {"name": name, "annotations": annotations}
    return json.dumps({"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields})


def cluster_role(name, annotations=None):
    return text("ClusterRole", name, annotations, "rbac.authorization.k8s.io/v1")


def service(name, port=80):
    return text("Service", name, spec={"ports": [{"name": "http", "port": port}]})


def deployment(name):
    pod = {"containers": [{"name": "main", "image": "example/app:1", "env": [{"name": "A", "value": "1"}]}]}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template}
    return text("Deployment", name, api_version="apps/v1", spec=spec)


def hook(event):
    return {"helm.sh/hook": event}


def pod_hook(name, event):
    """It runs until the test gives it a phase."""
    spec = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example/app:1"}]}
    return text("Pod", name, hook(event), spec=spec)


def revisions(cluster, name="sample"):
    secrets = cluster.list("Secret", labels=f"owner=helm,name={name}")
    return {
        int(each["metadata"]["labels"]["version"]): each["metadata"]["labels"]["status"] for each in secrets
    }


def failure(cluster, resource, type_):
    return condition(cluster.wait_condition(cluster.wait_condition(resource, "Ready", "False"), type_), type_)


def says(cluster, resource, *words):
    """Return Ready, once it is false with these words."""

    def is_said():
        ready = condition(cluster.get(resource), "Ready") or {}
        assert ready.get("status") == "False", ready
        assert all(word in ready["message"] for word in words), ready
        return ready

    return eventually(is_said, 30)


def run_now(cluster, resource, operator):
    """Return once one more run has ended."""
    marker = os.urandom(4).hex()
    before = len(runs(operator, resource))
    cluster.patch(resource, {"metadata": {"annotations": {"watchkeeper.dev/reconcile-at": marker}}})
    eventually(lambda: any("requested" in cause for cause in runs(operator, resource)[before:]))


def runs(operator, resource):
    """Return the cause of each logged run."""
    place = resource["kind"], resource["metadata"].get("namespace", ""), resource["metadata"]["name"]
    return [
        record["cause"]
        for record in operator.records
        if "cause" in record and (record.get("kind"), record.get("namespace"), record.get("name")) == place
    ]


class Helm:
    def __init__(self, folder, sandbox, major):
        self.program = programs.find("helm", major=major)
        self._folder = Path(folder)
        self._kubeconfig = sandbox.kubeconfig
        self._log = self._folder / "starts"
        script = f"""
            #!/bin/sh
            echo "$$ $*" >> {shlex.quote(str(self._log))}
            exec {shlex.quote(str(self.program))} "$@"
            """
        write_files(folder, {"bin/helm": script, "starts": ""})
        (self._folder / "bin/helm").chmod(0o755)
        self.env = {"PATH": f"{folder}/bin{os.pathsep}{os.environ['PATH']}", "KUBEBUILDER_ASSETS": ""}

    def starts(self, cluster):
        """Return the process id and the command of each helm that the operator started for a namespace."""
        lines = [line.split() for line in self._log.read_text().splitlines()]
        return [(int(words[0]), words[1]) for words in lines if f"--namespace={cluster.namespace}" in words]

    def by_hand(self, cluster, *arguments):
        command = [self.program, f"--kubeconfig={self._kubeconfig}", f"--namespace={cluster.namespace}"]
        env = {"HOME": str(self._folder), "KUBECACHEDIR": os.devnull}
        return subprocess.run([*command, *arguments], env=env, check=True, stdout=subprocess.PIPE).stdout

    def kubectl(self, cluster, *arguments):
        place = [f"--kubeconfig={self._kubeconfig}", f"--namespace={cluster.namespace}"]
        command = [programs.find("kubectl"), *place, *arguments]
        return subprocess.check_output(command, env={"HOME": str(self._folder)}, text=True)
