"""Records a Kubernetes Event."""

from datetime import UTC, datetime

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.operator_sdk.util.plugins.module_utils import cluster
from kubernetes.dynamic.exceptions import NotFoundError

DOCUMENTATION = """
module: k8s_event
short_description: Record a Kubernetes Event
description: Creates an Event or updates the one of that name. The same reason again raises its count.
options:
  name: {description: The Event's name., required: true}
  namespace: {description: Its namespace., required: true}
  message: {description: What happened., required: true}
  reason: {description: The same in one CamelCase word., required: true}
  type: {description: How grave it is., choices: [Normal, Warning]}
  involvedObject: {description: "The subject's apiVersion, kind, name and namespace.", type: dict}
  reportingComponent: {description: The controller that reports it.}
  source: {description: The same in the older field `component`., type: dict}
  appendTimestamp: {description: "Add the time to the name, to get a new Event each time.", type: bool}
  state: {description: Has no effect., default: present, choices: [present, absent]}
  merge_type: {description: Has no effect., type: list, elements: str}
extends_documentation_fragment: kubernetes.core.k8s_auth_options
"""

REQUIRED = {"required": True}
SUBJECT = {"apiVersion": REQUIRED, "kind": REQUIRED, "name": REQUIRED, "namespace": REQUIRED}
ARGUMENTS = {
    "name": REQUIRED,
    "namespace": REQUIRED,
    "message": REQUIRED,
    "reason": REQUIRED,
    "type": {"choices": ["Normal", "Warning"]},
    "involvedObject": {"type": "dict", "options": SUBJECT},
    "reportingComponent": {},
    "source": {"type": "dict", "options": {"component": REQUIRED}},
    "appendTimestamp": {"type": "bool"},
    "state": {"default": "present", "choices": ["present", "absent"]},
    "merge_type": {"type": "list", "elements": "str", "choices": ["json", "merge", "strategic-merge"]},
}


def find(resource, name, namespace):
    try:
        return resource.get(name=name, namespace=namespace, serializer=cluster.plain)
    except NotFoundError:
        return None


def reference(client, params):
    """`kubectl describe` finds an object's Events by its UID."""
    subject = params["involvedObject"]
    if not subject:
        return {"namespace": params["namespace"]}  # The API server requires the namespace.
    resource = cluster.find_resource(client, subject["kind"], subject["apiVersion"])
    live = resource and find(resource, subject["name"], subject["namespace"])
    return subject | {key: live["metadata"][key] for key in ("uid", "resourceVersion")} if live else subject


def record(client, params):
    now = datetime.now(UTC)
    name = params["name"] + (f".{now:%Y%m%d%H%M%S%f}" if params["appendTimestamp"] else "")
    events = cluster.find_resource(client, "Event", "v1")
    old = None if params["appendTimestamp"] else find(events, name, params["namespace"])
    repeated = old if old and old.get("reason") == params["reason"] else {}
    timestamp = f"{now:%Y-%m-%dT%H:%M:%SZ}"
    event = {key: params[key] for key in ("message", "reason", "type", "reportingComponent", "source")} | {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": params["namespace"]},
        "involvedObject": reference(client, params),
        "count": repeated.get("count", 0) + 1,
        "firstTimestamp": repeated.get("firstTimestamp") or timestamp,
        "lastTimestamp": timestamp,
    }
    if old is None:
        return events.create(body=event, serializer=cluster.plain), True
    event["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"]
    return events.patch(body=event, content_type=cluster.MERGE_PATCH, serializer=cluster.plain), True


def main():
    module = AnsibleModule(argument_spec=cluster.with_auth(ARGUMENTS))
    client = cluster.connect(module)
    cluster.finish(module, "record the Event", lambda: record(client, module.params))


if __name__ == "__main__":
    main()
