"""Which of a resource's finalizers this operator may act on. No I/O.

Operators that split a kind by selector may use the same names. So each sets its finalizers under a field
manager of its own, and the API server's `managedFields` then say whose they are.
"""

import hashlib
from collections.abc import Collection, Sequence
from enum import Enum, auto

import orjson

from watchkeeper.controller.children.deletion import PRUNE
from watchkeeper.controller.status.writer import FIELD_MANAGER
from watchkeeper.kube import codec
from watchkeeper.kube.objects import Obj, is_deleting, labels
from watchkeeper.kube.selectors import Selector
from watchkeeper.support.timestamps import timestamp

_BEGUN = "-finalizing"


class Claim(Enum):
    FIRST = auto()
    SECOND = auto()  # It is ours if no other operator begins in time.
    NONE = auto()


def held_by(resource: Obj) -> list[str]:
    return resource["metadata"].get("finalizers") or []


def is_being_orphaned(resource: Obj) -> bool:
    return is_deleting(resource) and "orphan" in held_by(resource)


def patch_to_release(names: Collection[str], resource: Obj) -> Obj:
    kept = [name for name in held_by(resource) if name not in names]
    return {} if kept == held_by(resource) else {"metadata": {"finalizers": kept}}


class Finalizers:
    def __init__(
        self, selector: Selector, added: Sequence[str], of_backend: Sequence[str], *, prunes: bool
    ) -> None:
        """`added` are those of `of_backend` that every resource is given."""
        self.wanted = (*added, *([PRUNE] if prunes else []))
        self._of_backend = of_backend
        self._known = (*of_backend, PRUNE)  # `prune` may have been on earlier, even if it is off now.
        self._selector = selector
        terms = sorted((each.key, each.operator, sorted(each.values)) for each in selector.requirements)
        self.manager = f"{FIELD_MANAGER}-{hashlib.sha256(orjson.dumps(terms)).hexdigest()[:8]}"

    def claims(self, resource: Obj) -> dict[str, Claim]:
        """Return the finalizers that this operator may come to act on, once the resource is deleted."""
        found = {name: self._claim(resource, name) for name in held_by(resource) if name in self._known}
        return {name: claim for name, claim in found.items() if claim is not Claim.NONE}

    def patch_to_hold(self, resource: Obj) -> Obj:
        """Add what is missing, and take over what another selector set. Send it as `manager`."""
        if is_deleting(resource) or not self._selector.matches(labels(resource)):
            return {}
        held = held_by(resource)
        new = [name for name in self.wanted if name not in held]
        names = [name for name in held if name in (*self.wanted, *self._of_backend)]
        metadata = self._taken(resource, names, self.manager) | ({"finalizers": held + new} if new else {})
        return {"metadata": metadata} if metadata else {}

    def patch_to_begin(self, resource: Obj) -> Obj:
        """Claim the finalizers. Only one operator's write succeeds, and the others then have no claim."""
        manager = self.manager + _BEGUN if self._selector.requirements else self.manager
        metadata = self._taken(resource, list(self.claims(resource)), manager)
        return {"metadata": metadata} if metadata else {}

    def patch_to_end(self, names: Collection[str], resource: Obj) -> Obj:
        """Release the finalizers, except from a resource that stays and that another operator has taken."""
        ours = names if is_deleting(resource) else self.claims(resource).keys() & names
        return patch_to_release(ours, resource)

    def _claim(self, resource: Obj, name: str) -> Claim:
        setter, selected = _setter(resource, name), self._selector.matches(labels(resource))
        if setter is None:  # Set by an earlier release or by upstream, or restored from a backup.
            # Unless it is being deleted, an unselected resource may simply be another operator's.
            return Claim.FIRST if selected else Claim.SECOND if is_deleting(resource) else Claim.NONE
        if setter.removesuffix(_BEGUN) == self.manager:
            return Claim.FIRST
        # This operator may have had the other selector before an upgrade; then no other would finalize.
        return Claim.SECOND if selected and not setter.endswith(_BEGUN) else Claim.NONE

    def _taken(self, resource: Obj, names: list[str], manager: str) -> Obj:
        # With no selector the kind is not split, so a finalizer that names nobody needs no write.
        settled = (manager,) if self._selector.requirements else (manager, None)
        keys = [_key(name) for name in names if _setter(resource, name) not in settled]
        if not keys:
            return {}
        entries: list[Obj] = codec.copied(resource["metadata"].get("managedFields") or [])
        for entry in filter(_is_an_operators, entries):
            for key in keys:
                _finalizers_in(entry).pop(key, None)
        identity = {"manager": manager, "operation": "Update", "apiVersion": resource["apiVersion"]}
        ours = next((entry for entry in entries if identity.items() <= entry.items()), None)
        if ours is None:
            entries.append(ours := identity | {"time": timestamp(), "fieldsType": "FieldsV1", "fieldsV1": {}})
        fields = ours["fieldsV1"].setdefault("f:metadata", {}).setdefault("f:finalizers", {})
        fields.update({key: {} for key in keys})
        return {"managedFields": entries}


def _setter(resource: Obj, name: str) -> str | None:
    entries = filter(_is_an_operators, resource["metadata"].get("managedFields") or ())
    return next((entry["manager"] for entry in entries if _key(name) in _finalizers_in(entry)), None)


def _is_an_operators(entry: Obj) -> bool:
    return str(entry.get("manager")).startswith(f"{FIELD_MANAGER}-")


def _finalizers_in(entry: Obj) -> Obj:
    found: Obj = (entry.get("fieldsV1") or {}).get("f:metadata", {}).get("f:finalizers", {})
    return found


def _key(name: str) -> str:
    return f"v:{orjson.dumps(name).decode()}"
