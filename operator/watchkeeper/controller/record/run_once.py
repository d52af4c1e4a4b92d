"""`runOnce`: whether a resource has had its run, through a `kubectl replace` or a restore. No I/O."""

import hashlib
from enum import Enum, auto
from typing import NamedTuple

from watchkeeper.controller.annotations import RAN_ONCE, RAN_ONCE_FOR, RECONCILE_AT, once_marker
from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube import codec
from watchkeeper.kube.objects import GVK, Obj, annotations

CONDITION = "RanOnce"
HOW_TO_ASK = f"to ask for a run, set the annotation {RECONCILE_AT} to a new value"
_BEFORE_MARKER = ". Recorded as "


class Standing(Enum):
    DUE = auto()
    DONE = auto()
    RESTORED = auto()
    UNSURE = auto()  # Restored or copied: the marker is another UID's, and does not say of what.


class _Marker(NamedTuple):
    version: str
    uid: str
    generation: str
    request: str

    @classmethod
    def parse(cls, text: str) -> "_Marker":
        return cls(*[*text.split("/", 3), "", "", ""][:4])


def standing(resource: Obj) -> Standing:
    if _own_marker(resource):
        return Standing.DONE
    notes, now = annotations(resource), _Marker.parse(once_marker(resource))
    found = _Marker.parse(notes.get(RAN_ONCE, ""))
    if found.version != now.version or found.uid == now.uid or now.request not in ("", found.request):
        return Standing.DUE
    if RAN_ONCE_FOR in notes:
        return Standing.RESTORED if notes[RAN_ONCE_FOR] == _digest(resource) else Standing.DUE
    unedited = found.generation if GVK.of(resource).is_built_in else "1"
    return Standing.UNSURE if now.generation == unedited else Standing.DUE


def records(resource: Obj) -> dict[str, str]:
    """Return the annotations of a resource that has had its run."""
    return {RAN_ONCE: _own_marker(resource) or once_marker(resource), RAN_ONCE_FOR: _digest(resource)}


def mark_done(status: Status, marker: str) -> None:
    """The status outlasts a replace, and a policy that refuses annotations, so it has the marker too."""
    message = f"It has had its one run; {HOW_TO_ASK}{_BEFORE_MARKER}{marker}"
    status.set_condition(CONDITION, "True", "RunOnce", message, observedGeneration=status.generation)


def _own_marker(resource: Obj) -> str | None:
    now = _Marker.parse(once_marker(resource))
    message = str((Status.of(resource).condition(CONDITION) or {}).get("message"))
    for text in (annotations(resource).get(RAN_ONCE, ""), message.partition(_BEFORE_MARKER)[2]):
        found = _Marker.parse(text)
        # Taking the request off, as a replace does, asks for nothing.
        if found._replace(request=now.request) == now and now.request in ("", found.request):
            return text
    return None


def _digest(resource: Obj) -> str:
    """Cover what a restore keeps. It may go to another namespace, and through another API version."""
    content = {
        key: value for key, value in resource.items() if key not in ("apiVersion", "metadata", "status")
    }
    return hashlib.sha256(codec.snapshot([resource["metadata"]["name"], content])).hexdigest()[:16]
