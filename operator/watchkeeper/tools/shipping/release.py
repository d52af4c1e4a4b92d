"""A project's manifests, made ready for one namespace and image."""

from dataclasses import dataclass
from typing import Self

from watchkeeper.kube.kinds import DNS_1123_LABEL
from watchkeeper.kube.objects import CRD, Obj, annotations
from watchkeeper.project.layout import KUSTOMIZATIONS
from watchkeeper.project.manifests import INJECT_CA
from watchkeeper.project.project import Project
from watchkeeper.project.roles import BINDING_KINDS, ROLE_KINDS, binds, bound_accounts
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
    written_namespace: str = "default"  # The one that the manifests name.

    @classmethod
    def load(cls, project: Project, namespace: str | None, default_namespace: str) -> Self:
        """Move the objects to `namespace`, else leave them where they say, else use the default."""
        objects = sorted(project.manifests(), key=lambda obj: _ORDER.get(obj["kind"], 0))
        deployment = _operator_deployment(objects)
        written = deployment["metadata"].get("namespace")
        namespace = namespace or written or default_namespace
        if not DNS_1123_LABEL.fullmatch(namespace):
            raise UserError(f"{namespace!r} is not a namespace name; use lower-case letters, digits and '-'")
        release = cls(objects, deployment, namespace, written or "default")
        for obj in objects:
            _move(obj, release.written_namespace, namespace, release._accounts)
        return release

    def move_in(self, obj: Obj) -> None:
        """Move an object from beside the manifests, for which kustomize has not yet set the namespace."""
        for old in (self.written_namespace, "system"):
            _move(obj, old, self.namespace, self._accounts)

    @property
    def account(self) -> str:
        return str(self.deployment["spec"]["template"]["spec"].get("serviceAccountName") or "default")

    @property
    def _accounts(self) -> set[str]:
        return {obj["metadata"]["name"] for obj in self.of_kind("ServiceAccount")} | {self.account}

    def is_operator(self, subject: Obj, binding: Obj) -> bool:
        namespace = subject.get("namespace") or binding["metadata"].get("namespace")
        is_named = subject.get("kind") == "ServiceAccount" and subject.get("name") == self.account
        return is_named and namespace == self.namespace

    def own_bindings(self) -> list[Obj]:
        """Return those that give the operator a role."""
        bindings = (each for each in self.of_kind(*BINDING_KINDS) if isinstance(each.get("roleRef"), dict))
        return [each for each in bindings if any(self.is_operator(one, each) for one in bound_accounts(each))]

    def own_roles(self) -> list[Obj]:
        bound = [self.role_of(each) for each in self.own_bindings()]
        return [role for role in self.of_kind(*ROLE_KINDS) if role in bound]

    def role_of(self, binding: Obj) -> Obj | None:
        """Return the role that is bound, if the manifests have it."""
        for role in self.of_kind(*ROLE_KINDS):
            is_near = role["metadata"].get("namespace") == binding["metadata"].get("namespace")
            if binds(binding, role["kind"], role["metadata"]["name"]) and (is_near or role["kind"] != "Role"):
                return role
        return None

    def of_kind(self, *kinds: str) -> list[Obj]:
        return [obj for obj in self.objects if obj["kind"] in kinds]

    def set_image(self, image: str | None) -> None:
        unset = [each for each in all_containers(self.deployment) if each.get("image") in _PLACEHOLDERS]
        if image:
            for container in unset or [operator_container(self.deployment)]:
                container["image"] = image
        elif unset:
            raise UserError("the Deployment names no image yet; give one with --image")

    def set_image_or_default(self, image: str | None, project: Project) -> None:
        try:
            self.set_image(image)
        except UserError:  # The Deployment has only a placeholder.
            self.set_image(image := f"{project.name}:latest")
            project.files.notes.append(f"The operator's image is {image}; name another with --image.")


def kustomized(project: Project, folder: str) -> list[Obj]:
    """Return what the folder builds, or nothing if it has no kustomization."""
    if any(project.files.exists(f"{folder}/{name}") for name in KUSTOMIZATIONS):
        try:
            return project.kustomized(project.root / folder)
        except UserError as error:
            project.files.notes.append(f"{folder} is left out: {error}")
    return []


def all_containers(deployment: Obj) -> list[Obj]:
    return [*_containers(deployment), *(deployment["spec"]["template"]["spec"].get("initContainers") or ())]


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
    if obj["kind"] in ("ServiceMonitor", "PodMonitor"):
        _move_monitor(obj.get("spec") or {}, old, new)


def _move_monitor(spec: Obj, old: str, new: str) -> None:
    if names := (spec.get("namespaceSelector") or {}).get("matchNames"):
        names[:] = [new if name == old else name for name in names]
    for endpoint in spec.get("endpoints") or spec.get("podMetricsEndpoints") or ():
        if server := (endpoint.get("tlsConfig") or {}).get("serverName"):
            endpoint["tlsConfig"]["serverName"] = server.replace(f".{old}.svc", f".{new}.svc")
