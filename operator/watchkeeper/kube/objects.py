"""Names for kinds and objects. Objects themselves are plain dicts."""

import base64
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from watchkeeper.kube import built_in

Obj = dict[str, Any]


def is_built_in_group(group: str) -> bool:
    return "." not in group or group in built_in.GROUPS


class GVK(NamedTuple):
    group: str
    version: str
    kind: str

    @classmethod
    def parse(cls, api_version: str, kind: str) -> Self:
        group, _, version = api_version.rpartition("/")
        return cls(group, version, kind)

    @classmethod
    def of(cls, obj: Obj) -> Self:
        return cls.parse(obj["apiVersion"], obj["kind"])

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def is_built_in(self) -> bool:
        return is_built_in_group(self.group)

    def __str__(self) -> str:
        return f"{self.kind} ({self.api_version})"


# With this, the references to a kind's objects share one copy of its names.
_shared_gvk = functools.lru_cache(maxsize=256)(GVK.parse)


class Ref(NamedTuple):
    """Where one object is. The namespace of a cluster-scoped object is empty."""

    gvk: GVK
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Obj) -> Self:
        meta, gvk = obj["metadata"], _shared_gvk(obj["apiVersion"], obj["kind"])
        # Each run makes dozens of these, and the generated constructor would double their cost.
        return tuple.__new__(cls, (gvk, meta.get("namespace") or "", meta["name"]))

    def as_json(self) -> Obj:
        api_version, kind = self.gvk.api_version, self.gvk.kind
        return {"apiVersion": api_version, "kind": kind, "namespace": self.namespace, "name": self.name}

    def __str__(self) -> str:
        return f"{self.gvk.kind} {self.namespace}/{self.name}".replace(" /", " ")


SECRET = GVK("", "v1", "Secret")
CONFIG_MAP = GVK("", "v1", "ConfigMap")
NAMESPACE = GVK("", "v1", "Namespace")
EVENT = GVK("", "v1", "Event")
POD, JOB = GVK("", "v1", "Pod"), GVK("batch", "v1", "Job")
CRD = GVK("apiextensions.k8s.io", "v1", "CustomResourceDefinition")

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def annotations(obj: Obj) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def labels(obj: Obj) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def is_deleting(obj: Obj) -> bool:
    return bool(obj["metadata"].get("deletionTimestamp"))


def version_of(obj: Obj) -> int:
    """Return the resourceVersion as a number that grows with each write, or 0 if it is not one."""
    text = obj["metadata"].get("resourceVersion") or ""
    return int(text) if text.isdecimal() else 0


def condition(obj: Obj, type: str) -> Obj | None:
    """Return one of an object's status conditions."""
    conditions = (obj.get("status") or {}).get("conditions") or ()
    return next((each for each in conditions if each.get("type") == type), None)


def has_condition(obj: Obj, type: str, status: str = "True") -> bool:
    """As for `kubectl wait`, a condition that is about an older generation doesn't count."""
    found, generation = condition(obj, type) or {}, obj["metadata"].get("generation")
    reported = (obj.get("status") or {}).get("observedGeneration", generation)
    return found.get("status") == status and found.get("observedGeneration", reported) == generation


def without(fields: Mapping[str, Any], *keys: str) -> Obj:
    return {key: value for key, value in fields.items() if key not in keys}


def with_metadata(obj: Obj, **fields: object) -> Obj:
    return obj | {"metadata": obj["metadata"] | fields}


def is_secret(obj: Obj) -> bool:
    return (obj.get("apiVersion"), obj.get("kind")) == (SECRET.api_version, SECRET.kind)


def as_secret_data(texts: Obj) -> dict[str, str]:
    return {key: base64.b64encode(str(text).encode()).decode() for key, text in texts.items()}
