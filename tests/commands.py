"""Running `operator plan`, `test` and `rbac` as a person does."""

import json
import os
import subprocess
import sys


def run_command(project, *arguments, env=None, stdin=None):
    """In a process of its own, since these commands set up logging and signals."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", "watchkeeper", *map(str, arguments)],
        cwd=project,
        env=os.environ | (env or {}),
        input=stdin,
        capture_output=True,
        text=True,
        check=False,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def json_of(done, status=0):
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def k8s_task(name, definition, **options):
    """A task that writes an object, in the resource's namespace unless it names another."""
    metadata = {"namespace": "{{ ansible_operator_meta.namespace }}"} | definition["metadata"]
    arguments = {"definition": definition | {"metadata": metadata}, **options.pop("arguments", {})}
    return {"name": name, "kubernetes.core.k8s": arguments, **options}


def workload(name, **container):
    pod = {"containers": [{"name": "main", "image": "example/app:1", **container}]}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def secret(name, **texts):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": texts}
