"""Who owns what a run writes. These rules do no I/O."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from watchkeeper.kube.objects import GVK, Obj, Ref, annotations, without

OWNERSHIP = "watchkeeper.dev/ownership"
# Backup tools drop owner references and keep annotations, so this names a restored child's owner.
OWNED_BY = "watchkeeper.dev/owned-by"
PRIMARY = "operator-sdk/primary-resource"
PRIMARY_TYPE = "operator-sdk/primary-resource-type"
MODES = ("keep", "shared", "adopt")
_MARKS = ("ownerReferences", "annotations", "labels")


class Policy(NamedTuple):
    """How a backend's objects are marked."""

    inject: bool = True
    on_apply: bool = True  # Own what server-side apply creates.
    adopt: bool = False  # Own every object that the backend itself writes, new or not.
    owned_by: bool = True  # Annotate a child with OWNED_BY.
    content_deletes: bool = True  # Otherwise a subprocess deletes through the session's `deletion_guard`.
    controller: bool = False  # Set `controller` and `blockOwnerDeletion` on the reference.
    labels: Mapping[str, str] = {}
    outlives_owner: Callable[[Obj], bool] = lambda _: False  # Such an object gets annotations, no reference.


@dataclass(frozen=True)
class Owner:
    ref: Ref
    uid: str

    @classmethod
    def of(cls, resource: Obj) -> "Owner":
        return cls(Ref.of(resource), resource["metadata"].get("uid", ""))

    @property
    def annotations(self) -> dict[str, str]:
        return {PRIMARY: f"{self.ref.namespace}/{self.ref.name}", PRIMARY_TYPE: self._type}

    @property
    def _type(self) -> str:
        return f"{self.ref.gvk.kind}.{self.ref.gvk.group}".rstrip(".")

    def owns(self, obj: Obj) -> bool:
        return self.is_referenced_by(obj) or self.is_annotated_on(obj)

    def is_referenced_by(self, obj: Obj) -> bool:
        return self.uid in [ref.get("uid") for ref in references(obj)]

    def is_named_in(self, reference: Obj) -> bool:
        """Compare without the UID and the version, which a restored resource does not keep."""
        named, (gvk, _, name) = GVK.parse(reference["apiVersion"], reference["kind"]), self.ref
        return (named.group, named.kind, reference["name"]) == (gvk.group, gvk.kind, name)

    def has_lost(self, obj: Obj) -> bool:
        """Tell whether a stored object that has no owner says that it was this resource's."""
        metadata, notes = obj["metadata"], annotations(obj)
        if OWNED_BY not in notes or PRIMARY in notes or references(obj):
            return False
        namespace = metadata.get("namespace") or ""
        is_near = self.can_be_referenced_from(namespace)
        return is_near and notes[OWNED_BY] == self.mark_for(namespace, metadata.get("name", ""))

    def mark_for(self, namespace: str, name: str) -> str:
        """Name the child too, so that the annotation means nothing on a copy of it."""
        return f"{self._type}/{self.ref.name} owns {namespace}/{name}"

    def is_annotated_on(self, obj: Obj) -> bool:
        found = annotations(obj)
        return PRIMARY in found and all(
            str(found.get(key)).rstrip(".") == value for key, value in self.annotations.items()
        )

    def can_be_referenced_from(self, namespace: str) -> bool:
        return self.ref.namespace in ("", namespace)


def references(obj: Obj) -> list[Obj]:
    return obj["metadata"].get("ownerReferences") or []


def mode_of(obj: Obj) -> str:
    return str(annotations(obj).get(OWNERSHIP) or "").strip().lower()


def mode_problem(obj: Obj) -> str | None:
    """An unknown mode is refused, since a guess could delete a volume that was meant to stay."""
    if (mode := mode_of(obj)) and mode not in MODES:
        return f"annotation {OWNERSHIP} is {mode!r}; use one of: {', '.join(MODES)}"
    return None


def marked(
    obj: Obj, owner: Owner, policy: Policy, *, namespace: str, created: bool, live: Obj | None = None
) -> Obj:
    """Return the object with the marks that it should have.

    `live` is the stored object that this one is about to take the place of, if any.
    """
    mode, notes = mode_of(obj), annotations(obj)
    if live is None and not (created or mode or policy.adopt):
        return obj
    others = [ref for ref in references(obj) if ref.get("uid") != owner.uid]
    if owner.is_annotated_on(obj):
        notes = without(notes, *owner.annotations)
    if mode == "keep":
        return without_mark(_with(obj, ownerReferences=others, annotations=notes))

    inherited = live is not None and (owner.owns(live) or owner.has_lost(live))
    asked = mode in ("shared", "adopt") or policy.adopt
    is_owner = (live or obj)["metadata"].get("uid") == owner.uid
    if is_owner or not (created or inherited or asked):
        return obj
    if mode == "shared" and live:
        listed = {owner.uid, *(ref.get("uid") for ref in others)}
        others += [ref for ref in references(live) if ref["uid"] not in listed]
    labels = {**(obj["metadata"].get("labels") or {}), **policy.labels}

    if not owner.can_be_referenced_from(namespace) or policy.outlives_owner(obj):
        # Annotations name only one owner. The first stays, or sharers would keep replacing each other.
        current = annotations(live or obj)
        first = {key: current[key] for key in owner.annotations if key in current} if mode == "shared" else {}
        return _with(
            obj, ownerReferences=others, annotations=notes | owner.annotations | first, labels=labels
        )

    known = (*references(obj), *(references(live) if live else ()))
    ours = next((ref for ref in known if ref.get("uid") == owner.uid), None)
    gvk, _, name = owner.ref
    if ours is not None:
        # The garbage collector cannot look an owner up under a version that is no longer served.
        ours = ours | {"apiVersion": gvk.api_version}
    else:
        ours = {"apiVersion": gvk.api_version, "kind": gvk.kind, "name": name, "uid": owner.uid}
    is_open = "controller" not in ours and not any(
        ref.get("controller") and ref.get("uid") != owner.uid for ref in known
    )
    if policy.controller and is_open and mode != "shared":
        ours |= {"controller": True, "blockOwnerDeletion": True}
    in_order = [*others, ours]
    if others:  # The stored order is kept, or each sharer's write would be a change that wakes the others.
        order = {ref.get("uid"): index for index, ref in enumerate(references(live or obj))}
        in_order.sort(key=lambda ref: order.get(ref.get("uid"), len(order)))
    # An object that every write adopts needs no mark, and several owners would keep overwriting it.
    if policy.owned_by and not asked and not others and (child := obj["metadata"].get("name")):
        notes = notes | {OWNED_BY: owner.mark_for(namespace, child)}
    return _with(obj, ownerReferences=in_order, annotations=notes, labels=labels)


def without_mark(obj: Obj) -> Obj:
    return _with(obj, annotations=without(annotations(obj), OWNED_BY))


def patch_of_marks(obj: Obj, wanted: Obj) -> Obj:
    """Return a merge patch that holds only while the object is unchanged."""
    old, new = obj["metadata"], wanted["metadata"]
    patch: Obj = {"resourceVersion": old.get("resourceVersion")}
    for key in _MARKS:
        if (value := new.get(key)) != old.get(key):
            patch[key] = dict.fromkeys(old.get(key) or ()) | value if isinstance(value, dict) else value
    return {"metadata": patch}


def _with(obj: Obj, **marks: object) -> Obj:
    metadata = obj["metadata"]
    changed = {key: value for key, value in marks.items() if (value or None) != (metadata.get(key) or None)}
    return obj | {"metadata": metadata | changed} if changed else obj
