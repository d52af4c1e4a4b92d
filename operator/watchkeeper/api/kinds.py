"""The ways to name a kind: "Deployment", "apps/v1/Deployment", V1Deployment, or a resource class."""

import re
from typing import Any

from pydantic import BaseModel

from watchkeeper.api.resource import Resource
from watchkeeper.kube.objects import GVK

Kind = str | type[BaseModel] | type[Resource[Any, Any]]

_BUILT_IN = {
    "v1": (
        "Binding ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume PersistentVolumeClaim "
        "Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount"
    ),
    "admissionregistration.k8s.io/v1": (
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration "
        "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration"
    ),
    "apiextensions.k8s.io/v1": "CustomResourceDefinition",
    "apiregistration.k8s.io/v1": "APIService",
    "apps/v1": "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
    "authentication.k8s.io/v1": "SelfSubjectReview TokenReview",
    "authorization.k8s.io/v1": (
        "LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview"
    ),
    "autoscaling/v2": "HorizontalPodAutoscaler",
    "batch/v1": "CronJob Job",
    "certificates.k8s.io/v1": "CertificateSigningRequest ClusterTrustBundle",
    "coordination.k8s.io/v1": "Lease",
    "discovery.k8s.io/v1": "EndpointSlice",
    "flowcontrol.apiserver.k8s.io/v1": "FlowSchema PriorityLevelConfiguration",
    "networking.k8s.io/v1": "IPAddress Ingress IngressClass NetworkPolicy ServiceCIDR",
    "node.k8s.io/v1": "RuntimeClass",
    "policy/v1": "PodDisruptionBudget",
    "rbac.authorization.k8s.io/v1": "ClusterRole ClusterRoleBinding Role RoleBinding",
    "resource.k8s.io/v1": "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice",
    "scheduling.k8s.io/v1": "PriorityClass",
    "storage.k8s.io/v1": (
        "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment VolumeAttributesClass"
    ),
}
_BY_NAME = {kind: GVK.parse(version, kind) for version, kinds in _BUILT_IN.items() for kind in kinds.split()}
# A name has its group in front only if two groups have the kind, as in CoreV1Event and EventsV1Event.
_MODEL_NAME = re.compile(r"(?P<group>[A-Za-z]*?)V(?P<version>\d+(?:(?:alpha|beta)\d+)?)(?P<kind>[A-Z]\w*)")


def gvk_of(kind: Kind) -> GVK:
    if isinstance(kind, str):
        api_version, _, name = kind.rpartition("/")
        if api_version and name[:1].isupper():
            return GVK.parse(api_version, name)
        if kind in _BY_NAME:
            return _BY_NAME[kind]
        raise ValueError(
            f"{kind!r} is not one of Kubernetes' own kinds, such as 'Deployment'; "
            "name any other in full, as in 'cert-manager.io/v1/Certificate'"
        )
    if not isinstance(kind, type):
        raise TypeError(f"a kind is a name such as 'Deployment' or a class, not {type(kind).__name__}")
    if issubclass(kind, Resource):
        definition = kind.__definition__
        if definition.api_version is None:
            raise ValueError(f"{kind.__name__} doesn't say its API version; add api_version= to the class")
        return GVK.parse(definition.api_version, definition.kind or kind.__name__)
    for base in kind.__mro__:
        if (parts := _MODEL_NAME.fullmatch(base.__name__)) and parts["kind"] in _BY_NAME:
            group = "events.k8s.io" if parts["group"] == "Events" else _BY_NAME[parts["kind"]].group
            return GVK(group, f"v{parts['version']}", parts["kind"])
    raise ValueError(f"cannot tell the kind of {kind.__name__}; name it in full, as in 'apps/v1/Deployment'")
