"""What differs between two versions of an object, leaving out what the cluster itself keeps up."""

import functools
import hashlib
from collections.abc import Collection, Iterator

from watchkeeper.controller.annotations import RECORD_FIELD, RECORDS
from watchkeeper.kube import codec
from watchkeeper.kube.objects import LAST_APPLIED, Obj, annotations, labels, without
from watchkeeper.kube.patches.pointers import Fields, without_fields
from watchkeeper.proxy.ownership import OWNED_BY

FieldPath = tuple[str, ...]
Fingerprint = dict[FieldPath, int]
STATUS: FieldPath = ("status",)

_IGNORED_ANNOTATIONS = (
    "autoscaling.alpha.kubernetes.io/",
    "cni.projectcalico.org/",
    "control-plane.alpha.kubernetes.io/",
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "endpoints.kubernetes.io/",
    LAST_APPLIED,
    "pv.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/",
    OWNED_BY,
    *RECORDS,
)
_FILLED_IN_BY_THE_CLUSTER: dict[str, Collection[FieldPath]] = {
    "PersistentVolumeClaim": {("spec", "volumeName"), ("spec", "storageClassName")},
    "PersistentVolume": {("spec", "claimRef")},
    "Pod": {("spec", "nodeName")},
    "ServiceAccount": {("secrets",)},
}


def fingerprint(obj: Obj) -> Fingerprint:
    """Hash each field two levels down. That is enough to name a change, and keeps no Secret in memory."""
    ignored = _FILLED_IN_BY_THE_CLUSTER.get(obj.get("kind", ""), ())
    return {_shared(field[0]): digest(field) for field in _fields(obj) if field[0] not in ignored}


def digest(value: object) -> int:
    """Unlike `hash`, this is the same in every process, so it can go into the record."""
    return int.from_bytes(hashlib.blake2b(codec.snapshot(value), digest_size=7).digest())


@functools.lru_cache(maxsize=1024)
def _shared(path: FieldPath) -> FieldPath:
    """Thousands of objects have the same fields, whose names then take memory only once."""
    return path


def fingerprint_without(obj: Obj, ignored: Fields) -> Fingerprint:
    """Leave out what `driftDetection` ignores. That is never the status, nor that the object is going."""
    rest = without_fields(obj, ignored) or {"metadata": {}}
    rest["metadata"] = rest["metadata"] | {"deletionTimestamp": obj["metadata"].get("deletionTimestamp")}
    return fingerprint(without(rest, "status") | {key: obj[key] for key in STATUS if key in obj})


def changed_fields(old: Fingerprint, new: Fingerprint) -> list[FieldPath]:
    return sorted({path for path, _ in old.items() ^ new.items()})


def manager_of(managed_fields: list[Obj], paths: list[FieldPath]) -> str:
    """Name the field manager that last set one of these fields. A removed field has none."""

    def manages(entry: Obj, path: FieldPath) -> bool:
        node = entry.get("fieldsV1")
        for part in path:
            node = node.get(f"f:{part}") if isinstance(node, dict) else None
        return node is not None

    candidates = [entry for entry in managed_fields if any(manages(entry, path) for path in paths)]
    latest = max(reversed(candidates), key=lambda entry: entry.get("time", ""), default={})
    return str(latest.get("manager", ""))


def field_names(paths: list[FieldPath], most: int = 5) -> tuple[str, ...]:
    return tuple(".".join(path) for path in paths[:most])


def _fields(obj: Obj) -> Iterator[tuple[FieldPath, object]]:
    for key, value in labels(obj).items():
        yield ("metadata", "labels", key), value
    for key, value in annotations(obj).items():
        if not key.startswith(_IGNORED_ANNOTATIONS):
            yield ("metadata", "annotations", key), value
    if deleted_at := obj["metadata"].get("deletionTimestamp"):
        yield ("metadata", "deletionTimestamp"), deleted_at
    for section, content in obj.items():
        if section in ("apiVersion", "kind", "metadata"):
            continue
        if isinstance(content, dict) and section == "status":
            # The record is left out, or two resources could wake each other for ever.
            yield STATUS, without(content, RECORD_FIELD)
        elif isinstance(content, dict):
            yield from (((section, key), value) for key, value in content.items())
        else:
            yield (section,), content
