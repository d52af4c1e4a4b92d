"""Workloads for tests of the simulated node."""


def container(name="main", image="example/app:1", **fields):
    return {"name": name, "image": image, **fields}


def pod(name, *containers, **spec):
    spec = {"containers": list(containers) or [container()], **spec}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": spec,
    }


def controlled(kind, of, **spec):
    """A workload of this kind, whose pods are like the one given."""
    labels = of["metadata"]["labels"]
    spec["template"] = {"metadata": {"labels": labels}, "spec": of["spec"]}
    if kind != "Job":
        spec["selector"] = {"matchLabels": labels}
    head = {"apiVersion": "batch/v1" if kind == "Job" else "apps/v1", "kind": kind}
    return head | {"metadata": {"name": of["metadata"]["name"]}, "spec": spec}


def claim(name, size="1Gi", **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, **spec}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}


def service(name, **spec):
    spec = {"selector": {"app": name}, "ports": [{"port": 80}], **spec}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}
