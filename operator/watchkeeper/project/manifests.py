"""Builds the operator's own objects, which are the same for every layout and every backend."""

from collections.abc import Sequence

from watchkeeper.kube.crds import PRESERVE_UNKNOWN
from watchkeeper.kube.kinds import Kind
from watchkeeper.kube.objects import CRD, GVK, Obj

RBAC_GROUP = "rbac.authorization.k8s.io"
INJECT_CA = "cert-manager.io/inject-ca-from"
HEALTH_PORT, METRICS_PORT, WEBHOOK_PORT = 6789, 8443, 9443


def pod_labels(project: str) -> dict[str, str]:
    return {"app.kubernetes.io/name": project, "control-plane": "controller-manager"}


def resource(api_version: str, kind: str, name: str, project: str, **fields: object) -> Obj:
    metadata = {"name": name, "labels": {"app.kubernetes.io/name": project}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def service_account(name: str, project: str) -> Obj:
    return resource("v1", "ServiceAccount", name, project)


def role(kind: str, name: str, project: str, rules: list[Obj]) -> Obj:
    return resource(f"{RBAC_GROUP}/v1", kind, name, project, rules=rules)


def binding(role_kind: str, role_name: str, name: str, project: str, account: str) -> Obj:
    subject = {"kind": "ServiceAccount", "name": account}
    if role_kind == "ClusterRole":
        subject["namespace"] = "default"  # The API demands one; kustomize and `operator deploy` replace it.
    reference = {"apiGroup": RBAC_GROUP, "kind": role_kind, "name": role_name}
    fields = {"roleRef": reference, "subjects": [subject]}
    return resource(f"{RBAC_GROUP}/v1", f"{role_kind}Binding", name, project, **fields)


def deployment(
    name: str, project: str, *, image: str, all_namespaces: bool, arguments: Sequence[str] = ()
) -> Obj:
    """Return the operator's Deployment, which runs as the service account of the same name."""
    pod = {
        "serviceAccountName": name,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "terminationGracePeriodSeconds": 40,  # Runs get 30 s to finish.
        "containers": [_container(project, image, all_namespaces, arguments)],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    }
    template = {"metadata": {"labels": pod_labels(project)}, "spec": pod}
    spec = {"replicas": 1, "selector": {"matchLabels": pod_labels(project)}, "template": template}
    return resource("apps/v1", "Deployment", name, project, spec=spec)


def _container(project: str, image: str, all_namespaces: bool, arguments: Sequence[str]) -> Obj:
    return {
        "name": "manager",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "args": [
            "--leader-elect",
            f"--leader-election-id={project}",
            f"--health-probe-bind-address=:{HEALTH_PORT}",
            f"--metrics-bind-address=:{METRICS_PORT}",
            *arguments,
        ],
        "env": [
            {"name": "WATCH_NAMESPACE", "value": ""}
            if all_namespaces
            else from_field("WATCH_NAMESPACE", "metadata.namespace"),
            from_field("POD_NAME", "metadata.name"),
            from_field("POD_NAMESPACE", "metadata.namespace"),
            {"name": "ANSIBLE_GATHERING", "value": "explicit"},
        ],
        "ports": [
            {"name": "health", "containerPort": HEALTH_PORT},
            {"name": "metrics", "containerPort": METRICS_PORT},
        ],
        "startupProbe": _probe("/healthz", periodSeconds=2, failureThreshold=90),
        "livenessProbe": _probe("/healthz", periodSeconds=20),
        "readinessProbe": _probe("/readyz", periodSeconds=5),
        "resources": {
            "requests": {"cpu": "100m", "memory": "256Mi"},
            "limits": {"cpu": "1", "memory": "768Mi"},
        },
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }


def from_field(variable: str, field_path: str) -> Obj:
    return {"name": variable, "valueFrom": {"fieldRef": {"fieldPath": field_path}}}


def _probe(path: str, **timing: int) -> Obj:
    return {"httpGet": {"path": path, "port": "health"}, "timeoutSeconds": 5, **timing}


def free_form(description: str = "") -> Obj:
    return ({"description": description} if description else {}) | {"type": "object", PRESERVE_UNKNOWN: True}


def crd(kind: Kind, versions: list[Obj], **more_names: list[str]) -> Obj:
    group, _, name = kind.gvk
    names = {"kind": name, "listKind": f"{name}List", "plural": kind.plural, "singular": name.lower()}
    scope = "Namespaced" if kind.namespaced else "Cluster"
    return {
        "apiVersion": CRD.api_version,
        "kind": CRD.kind,
        "metadata": {"name": f"{kind.plural}.{group}"},
        "spec": {"group": group, "names": names | more_names, "scope": scope, "versions": versions},
    }


def resource_schema(spec: Obj, status: Obj) -> Obj:
    head = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}}
    return {"type": "object", "properties": head | {"spec": spec, "status": status}}


def first_version(gvk: GVK, spec_schema: Obj | None) -> Obj:
    """Return the version that a scaffolded CRD starts with."""
    spec = spec_schema or free_form(f"The wanted state of the {gvk.kind}.")
    status = free_form(f"The observed state of the {gvk.kind}.")
    return {
        "name": gvk.version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            {"name": "Ready", "type": "string", "jsonPath": '.status.conditions[?(@.type=="Ready")].status'},
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        ],
        "schema": {"openAPIV3Schema": resource_schema(spec, status)},
    }
