"""A project's manifests, made ready for one namespace and image."""

from dataclasses import dataclass
from typing import Self

from watchkeeper.kube.kinds import DNS_1123_LABEL
from watchkeeper.kube.objects import CRD, Obj, annotations
from watchkeeper.project.manifests import INJECT_CA
from watchkeeper.project.project import Project
from watchkeeper.project.roles import bound_accounts
from watchkeeper.support.errors import UserError

WEBHOOK_KINDS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")

# What a pod needs comes before the Deployment, and webhooks, which need the pod, after it.
_ORDER = {"Namespace": -2, CRD.kind: -1, "Deployment": 1, **dict.fromkeys(WEBHOOK_KINDS, 2)}
_PLACEHOLDERS = ("REPLACE_IMAGE", "controller:latest")


@dataclass(frozen=True)
class Release:
    """`objects` are in the order to apply them in. Cluster-scoped ones get a namespace that is ignored."""

    objects: list[Obj]
    deployment: Obj
    namespace: str

    @classmethod
    def load(cls, project: Project, namespace: str | None, default_namespace: str) -> Self:
        """Move the objects to `namespace`, else leave them where they say, else use the default."""
        objects = sorted(project.manifests(), key=lambda obj: _ORDER.get(obj["kind"], 0))
        deployment = _operator_deployment(objects)
        written = deployment["metadata"].get("namespace")
        namespace = namespace or written or default_namespace
        if not DNS_1123_LABEL.fullmatch(namespace):
            raise UserError(f"{namespace!r} is not a namespace name; use lower-case letters, digits and '-'")
        accounts = {obj["metadata"]["name"] for obj in objects if obj["kind"] == "ServiceAccount"}
        for obj in objects:
            _move(obj, written or "default", namespace, accounts)
        return cls(objects, deployment, namespace)

    def of_kind(self, *kinds: str) -> list[Obj]:
        return [obj for obj in self.objects if obj["kind"] in kinds]

    def set_image(self, image: str | None) -> None:
        containers = _containers(self.deployment)
        unset = [each for each in containers if each.get("image") in _PLACEHOLDERS]
        if image:
            for container in unset or [operator_container(self.deployment)]:
                container["image"] = image
        elif unset:
            raise UserError("the Deployment names no image yet; give one with --image")


def operator_container(deployment: Obj) -> Obj:
    containers = _containers(deployment)
    return next((each for each in containers if each.get("name") in ("manager", "operator")), containers[0])


def webhook_services(obj: Obj) -> list[Obj]:
    return [config["service"] for config in webhook_clients(obj)]


def webhook_clients(obj: Obj) -> list[Obj]:
    """Return each clientConfig that names a Service, in a webhook configuration or a CRD."""
    conversion = (obj["spec"].get("conversion") or {}) if obj["kind"] == CRD.kind else {}
    hooks = obj.get("webhooks") if obj["kind"] in WEBHOOK_KINDS else [conversion.get("webhook") or {}]
    return [each["clientConfig"] for each in hooks or () if (each.get("clientConfig") or {}).get("service")]


def _containers(deployment: Obj) -> list[Obj]:
    try:
        containers: list[Obj] = deployment["spec"]["template"]["spec"]["containers"]
    except (KeyError, TypeError):
        containers = []
    if not containers:
        raise UserError(
            f"the Deployment {deployment['metadata']['name']} has no spec.template.spec.containers"
        )
    return containers


def _operator_deployment(objects: list[Obj]) -> Obj:
    deployments = [obj for obj in objects if obj["kind"] == "Deployment"]
    if len(deployments) > 1:
        deployments = [
            each
            for each in deployments
            if any(c.get("name") == "manager" or c.get("image") in _PLACEHOLDERS for c in _containers(each))
        ]
    if len(deployments) != 1:
        raise UserError(
            "cannot tell which Deployment is the operator; the manifests need exactly one, "
            "or one whose container is named manager"
        )
    return deployments[0]


def _move(obj: Obj, old: str, new: str, accounts: set[str]) -> None:
    """Change every mention of the operator's own namespace. Mentions of others stay."""
    meta = obj["metadata"]
    if obj["kind"] == "Namespace" and meta["name"] == old:
        meta["name"] = new
    subjects = [subject for subject in bound_accounts(obj) if subject.get("name") in accounts]
    for mention in (meta, *subjects, *webhook_services(obj)):
        if mention.get("namespace") in (None, "", old, "REPLACE_NAMESPACE"):
            mention["namespace"] = new
    if (source := annotations(obj).get(INJECT_CA, "")).startswith(f"{old}/"):
        meta["annotations"][INJECT_CA] = new + source.removeprefix(old)
    if obj["kind"] == "Certificate" and (names := obj.get("spec", {}).get("dnsNames")):
        obj["spec"]["dnsNames"] = [name.replace(f".{old}.svc", f".{new}.svc") for name in names]
