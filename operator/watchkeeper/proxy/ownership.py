"""Who owns what a run writes. These rules do no I/O."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from watchkeeper.kube.objects import Obj, Ref, annotations

OWNERSHIP = "watchkeeper.dev/ownership"
PRIMARY = "operator-sdk/primary-resource"
PRIMARY_TYPE = "operator-sdk/primary-resource-type"
MODES = ("keep", "shared", "adopt")
MARKS = ("ownerReferences", "annotations", "labels")


@dataclass(frozen=True)
class Policy:
    """How a backend's objects are marked."""

    inject: bool = True
    on_apply: bool = True  # Own what server-side apply creates.
    adopt: bool = False  # Own every object written, new or not.
    controller: bool = False  # Set `controller` and `blockOwnerDeletion` on the reference.
    labels: Mapping[str, str] = field(default_factory=dict)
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
        gvk, namespace, name = self.ref
        return {PRIMARY: f"{namespace}/{name}", PRIMARY_TYPE: f"{gvk.kind}.{gvk.group}".rstrip(".")}

    def owns(self, obj: Obj) -> bool:
        return any(ref.get("uid") == self.uid for ref in references(obj)) or self.is_annotated_on(obj)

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


def marked(
    obj: Obj, owner: Owner, policy: Policy, *, namespace: str, created: bool, live: Obj | None = None
) -> Obj:
    """Return the object with the marks that it should have.

    `live` is the stored object that this one is about to take the place of, if any.
    """
    mode = mode_of(obj)
    others = [ref for ref in references(obj) if ref.get("uid") != owner.uid]
    notes = annotations(obj)
    if owner.is_annotated_on(obj):
        notes = {key: value for key, value in notes.items() if key not in owner.annotations}
    if mode == "keep":
        return _with(obj, ownerReferences=others, annotations=notes)

    inherited = live is not None and owner.owns(live)
    asked = mode in ("shared", "adopt") or policy.adopt
    is_owner = (live or obj)["metadata"].get("uid") == owner.uid
    if is_owner or not (created or inherited or asked):
        return obj
    if mode == "shared" and live:
        listed = {owner.uid, *(ref.get("uid") for ref in others)}
        others += [ref for ref in references(live) if ref["uid"] not in listed]
    labels = {**(obj["metadata"].get("labels") or {}), **policy.labels}

    if not owner.can_be_referenced_from(namespace) or policy.outlives_owner(obj):
        # Annotations name one owner only, and sharers must not take turns at being it.
        current = annotations(live or obj)
        first = {key: current[key] for key in owner.annotations if key in current} if mode == "shared" else {}
        return _with(
            obj, ownerReferences=others, annotations=notes | owner.annotations | first, labels=labels
        )

    known = (*references(obj), *(references(live) if live else ()))
    ours = next((ref for ref in known if ref.get("uid") == owner.uid), None)
    if ours is None:
        gvk, _, name = owner.ref
        ours = {"apiVersion": gvk.api_version, "kind": gvk.kind, "name": name, "uid": owner.uid}
        if policy.controller and mode != "shared" and not any(ref.get("controller") for ref in others):
            ours |= {"controller": True, "blockOwnerDeletion": True}
    # The stored order is kept, or each sharer's write would be a change that wakes the others.
    order = {ref.get("uid"): index for index, ref in enumerate(references(live or obj))}
    in_order = sorted([*others, ours], key=lambda ref: order.get(ref.get("uid"), len(order)))
    return _with(obj, ownerReferences=in_order, annotations=notes, labels=labels)


def _with(obj: Obj, **marks: object) -> Obj:
    metadata = obj["metadata"]
    changed = {key: value for key, value in marks.items() if (value or None) != (metadata.get(key) or None)}
    return obj | {"metadata": metadata | changed} if changed else obj
