"""The plural and the scope of a kind, with no cluster to ask."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from watchkeeper.kube import built_in
from watchkeeper.kube.objects import GVK, Obj

DNS_1123_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")  # What a namespace may be called.
DNS_1035_LABEL = re.compile(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?")  # What a plural or a Service may be called.

# Kubernetes' own current kinds by name. A bare `Event` is that of the core group.
BY_NAME = {
    kind: GVK(group, version, kind)
    for group, version, kind, _ in reversed(built_in.KINDS)
    if "beta" not in version
}
_CLUSTER_SCOPED = {(group, kind) for group, _, kind, namespaced in built_in.KINDS if not namespaced}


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
    return next((group for group in built_in.GROUPS if name in (group, group.partition(".")[0])), None)


class Kinds:
    """Knows the given CRDs and Kubernetes' own kinds, and guesses any other from its name."""

    def __init__(self, crds: Iterable[Obj] = ()) -> None:
        self._specs = {(crd["spec"]["group"], crd["spec"]["names"]["kind"]): crd["spec"] for crd in crds}

    def __getitem__(self, gvk: GVK) -> Kind:
        if spec := self._specs.get((gvk.group, gvk.kind)):
            return Kind(gvk, spec["names"]["plural"], spec.get("scope") != "Cluster")
        looks_cluster_scoped = gvk.kind.startswith("Cluster") and gvk.group not in built_in.GROUPS
        is_cluster_scoped = looks_cluster_scoped or (gvk.group, gvk.kind) in _CLUSTER_SCOPED
        return Kind(gvk, plural_of(gvk.kind), not is_cluster_scoped)
