"""A fleet of resources whose content can be shipped anew, for the tests of rollouts."""

from collections import Counter

from helpers import write_project
from watchkeeper.testing import condition

HANDLER = """
import logging, os

log = logging.getLogger("fleet")


async def apply(resource, client):
    image, labels = resource.spec.get("image") or os.environ["RELATED_IMAGE_APP"], {"app": resource.name}
    log.info("%s %s", resource.name, os.environ["RELATED_IMAGE_APP"])
    if image.endswith(":raises"):
        raise ValueError("a bad template")
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": image}]}}
    spec = {"replicas": resource.spec.get("replicas", 1), "selector": {"matchLabels": labels}}
    head = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": resource.name}}
    await client.apply(head | {"spec": spec | {"template": pod}})
"""
PODS = [{"match": {"image": "*:broken"}, "state": "ImagePullBackOff"}]


def fleet_project(folder, kind, **rollout):
    watch = kind.watch(handler="tenant:apply", runOnStart="changed", rollout=rollout)
    return write_project(folder, [watch], {"tenant.py": HANDLER, "tests/pods.yaml": PODS}, [kind])


def touched(*operators):
    """Return the resources that these operators have run, in the order of their first runs."""
    lines = [record for each in operators for record in each.records if record["logger"] == "fleet"]
    return list(
        dict.fromkeys(record["msg"].split()[0] for record in sorted(lines, key=lambda each: each["ts"]))
    )


def reasons(cluster, kind, type_="UpToDate"):
    return Counter((condition(each, type_) or {}).get("reason") for each in cluster.list(kind.gvk))


def images(cluster):
    pods = {each["metadata"]["name"]: each["spec"]["template"]["spec"] for each in cluster.list("Deployment")}
    return {name: pod["containers"][0]["image"] for name, pod in pods.items()}
