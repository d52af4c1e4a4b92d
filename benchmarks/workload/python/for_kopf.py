"""The same operator for kopf, with the official client, as in kopf's tutorial.

Every Watchkeeper operator reports Ready and records an Event. So does this one, unless BARE is set.
"""

import os

import kopf
from kubernetes import client, config

IS_BARE = bool(os.environ.get("BARE"))

config.load_kube_config()
api = client.CoreV1Api()


@kopf.on.resume("notes")
@kopf.on.create("notes")
@kopf.on.update("notes")
def reconcile(name, namespace, body, spec, meta, patch, **_):
    head = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
    child = head | {"data": {"text": spec["text"]}}
    kopf.adopt(child)
    api.patch_namespaced_config_map(
        name, namespace, child, field_manager="kopf", force=True, _content_type="application/apply-patch+yaml"
    )
    patch.status["configMap"] = name
    if not IS_BARE:
        ready = {"type": "Ready", "status": "True", "observedGeneration": meta["generation"]}
        patch.status["conditions"] = [ready]
        kopf.info(body, reason="RunSucceeded", message="The run succeeded")
