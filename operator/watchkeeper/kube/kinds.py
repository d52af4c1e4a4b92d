"""The plural and the scope of a kind, with no cluster to ask."""

from collections.abc import Iterable
from typing import NamedTuple

from watchkeeper.kube.objects import GVK, Obj

# The groups that every cluster serves, each with its kinds that have no namespace.
_BUILT_IN = {
    "": "Namespace Node PersistentVolume ComponentStatus",
    "admissionregistration.k8s.io": (
        "MutatingWebhookConfiguration ValidatingWebhookConfiguration MutatingAdmissionPolicy "
        "MutatingAdmissionPolicyBinding ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding"
    ),
    "apiextensions.k8s.io": "CustomResourceDefinition",
    "apiregistration.k8s.io": "APIService",
    "apps": "",
    "autoscaling": "",
    "batch": "",
    "certificates.k8s.io": "CertificateSigningRequest ClusterTrustBundle",
    "coordination.k8s.io": "",
    "discovery.k8s.io": "",
    "events.k8s.io": "",
    "flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
    "networking.k8s.io": "IngressClass IPAddress ServiceCIDR",
    "node.k8s.io": "RuntimeClass",
    "policy": "PodSecurityPolicy",
    "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding",
    "resource.k8s.io": "DeviceClass ResourceSlice",
    "scheduling.k8s.io": "PriorityClass",
    "storage.k8s.io": "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
}


class Kind(NamedTuple):
    gvk: GVK
    plural: str
    namespaced: bool = True


def plural_of(kind: str) -> str:
    word = kind.lower()
    if word.endswith(("ss", "us", "x", "z", "ch", "sh")):
        return word + "es"
    if word.endswith("y") and word[-2:-1] not in "aeiou":
        return word[:-1] + "ies"
    return word if word.endswith("s") else word + "s"


def built_in_group(name: str) -> str | None:
    """Return the group that a short name such as `core`, `apps` or `networking` stands for."""
    if name == "core":
        return ""
    return next((group for group in _BUILT_IN if name in (group, group.partition(".")[0])), None)


class Kinds:
    """Knows the given CRDs and Kubernetes' own kinds, and guesses any other from its name."""

    def __init__(self, crds: Iterable[Obj] = ()) -> None:
        self._specs = {(crd["spec"]["group"], crd["spec"]["names"]["kind"]): crd["spec"] for crd in crds}

    def __getitem__(self, gvk: GVK) -> Kind:
        if spec := self._specs.get((gvk.group, gvk.kind)):
            return Kind(gvk, spec["names"]["plural"], spec.get("scope") != "Cluster")
        if gvk.group in _BUILT_IN:
            return Kind(gvk, plural_of(gvk.kind), gvk.kind not in _BUILT_IN[gvk.group].split())
        return Kind(gvk, plural_of(gvk.kind), not gvk.kind.startswith("Cluster"))

    def is_known(self, gvk: GVK) -> bool:
        return gvk.group in _BUILT_IN or (gvk.group, gvk.kind) in self._specs
