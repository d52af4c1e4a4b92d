"""A Python operator that does what each resource's spec says: the cheapest real run to test the core with."""

import json
import textwrap

from helpers import write_project
from watchkeeper.kube.errors import ApiError
from watchkeeper.testing import consistently, eventually

HANDLER = """
import asyncio, logging, os, secrets, time
from pathlib import Path

from watchkeeper import *

log = logging.getLogger("script")


def cm(name, data=None, **metadata):
    metadata["name"] = name
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data or {}}


async def released(path):
    while not Path(path).exists():
        await asyncio.sleep(0.02)


async def run(resource, client, script):
    log.info("start %s %s %s", resource.uid, resource.name, time.time())
    scope = globals() | {"resource": resource, "spec": resource.spec, "client": client}
    exec("async def body():\\n pass\\n " + script.replace("\\n", "\\n "), scope)
    try:
        return await scope["body"]()
    finally:
        log.info("end %s %s %s", resource.uid, resource.name, time.time())


async def apply(resource, client):
    return await run(resource, client, resource.spec.get("script", ""))


async def finalize(resource, client):
    return await run(resource, client, resource.spec.get("finalize", ""))
"""
FINALIZER = {"name": "example.com/clean-up", "handler": "script:finalize"}


def scripted_project(folder, entries, install=True):
    """`entries` maps each kind to its further keys in watches.yaml."""
    watches = [kind.watch(handler="script:apply", **keys) for kind, keys in entries.items()]
    return write_project(folder, watches, {"script.py": HANDLER}, list(entries) if install else [])


def new(kind, script="", name="sample", spec=None, **metadata):
    return kind.new(name, {"script": textwrap.dedent(script), **(spec or {})}, **metadata)


def journal(operator, mark="start"):
    """Return the UID, name and time of each run's start or end."""
    lines = [record["msg"].split() for record in operator.records if record["logger"] == "script"]
    return [(uid, name, float(at)) for word, *rest in lines if word == mark for uid, name, at in [rest]]


def runs(operator, resource, mark="start"):
    return sum(uid == resource["metadata"]["uid"] for uid, _, _ in journal(operator, mark))


def settles_at(operator, resource, count, seconds=0.8):
    """Wait for that many runs, and see that no more follow."""
    __tracebackhide__ = True
    eventually(lambda: runs(operator, resource, "end") >= count)

    def still():
        assert runs(operator, resource) == count

    consistently(still, seconds)


def annotate(cluster, obj, **annotations):
    """Set annotations of ours; underscores stand for dashes."""
    ours = {f"watchkeeper.dev/{key.replace('_', '-')}": value for key, value in annotations.items()}
    return cluster.patch(obj, {"metadata": {"annotations": ours}})


def recorded(resource):
    """Return the part of the record that is in the annotation."""
    return json.loads(resource["metadata"].get("annotations", {}).get("watchkeeper.dev/record", "{}"))


def warnings(operator, containing=""):
    return [r["msg"] for r in operator.records if r["level"] == "warning" and containing in r["msg"]]


def grant(cluster, user, *rules):
    """Allow a user, in the cluster's namespace, each (group, resources, verbs[, names])."""
    keys = ("apiGroups", "resources", "verbs", "resourceNames")
    listed = [{key: value.split(",") for key, value in zip(keys, rule, strict=False)} for rule in rules]
    head = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": user}}
    cluster.apply(head | {"kind": "Role", "rules": listed})
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": user}
    cluster.apply(
        head | {"kind": "RoleBinding", "roleRef": role, "subjects": [{"kind": "User", "name": user}]}
    )


def deployment(name, replicas=1):
    labels = {"app": name}
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "main", "image": "example/app"}]},
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def claim(name, **metadata):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, **metadata},
        "spec": spec,
    }


def volume_for(stored_claim):
    namespace = stored_claim["metadata"]["namespace"]
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}}
    spec["claimRef"] = {key: stored_claim["metadata"][key] for key in ("namespace", "name", "uid")}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": namespace}, "spec": spec}


def secret(name, **values):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values}


def as_backed_up(obj):
    """Return what a backup tool gives back: no UID, owner references or status."""
    kept = ("name", "namespace", "labels", "annotations", "finalizers")
    metadata = {key: value for key, value in obj["metadata"].items() if key in kept}
    return {key: value for key, value in obj.items() if key != "status"} | {"metadata": metadata}


def owner_uids(obj):
    return [reference["uid"] for reference in obj["metadata"].get("ownerReferences", ())]


def messages(cluster, resource, reason):
    return [event["message"] for event in cluster.events(resource) if event["reason"] == reason]


NONE_OF_OURS = "object.metadata.?annotations.orValue({}).all(key, !key.startsWith('watchkeeper.dev/'))"


def enforce(cluster, group, plural, probe, expression=NONE_OF_OURS, operation="UPDATE"):
    """Return the binding of a policy for the cluster's namespace, once it refuses to create `probe`."""
    head = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "metadata": {"name": f"{cluster.namespace}-{plural}"},
    }
    rule = {
        "apiGroups": [group],
        "apiVersions": ["*"],
        "operations": ["CREATE", operation],
        "resources": [plural],
    }
    here = {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}}
    spec = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": expression}],
    }
    cluster.create(head | {"kind": "ValidatingAdmissionPolicy", "spec": spec})
    spec = {"policyName": head["metadata"]["name"], "validationActions": ["Deny"]}
    binding = cluster.create(head | {"kind": "ValidatingAdmissionPolicyBinding", "spec": spec})

    def is_in_force():
        metadata = {"name": "probe", "annotations": {"watchkeeper.dev/x": ""}}
        try:
            cluster.create(probe | {"metadata": metadata}, dry_run=True)
        except ApiError as error:
            return "denied" in str(error)
        return False

    eventually(is_in_force)
    return binding
