"""Tells whether a live object came from a project's manifests, or only has the same name."""

import json
from typing import Any

from watchkeeper.kube.objects import LAST_APPLIED, Obj, annotations, with_metadata, without

DEPLOY_MANAGER = "watchkeeper-deploy"
# With deploy's field manager, `install` would remove what `deploy` added to a CRD.
INSTALL_MANAGER = "watchkeeper-install"
PREEXISTING = "watchkeeper.dev/preexisting"

_SET_AT_DEPLOYMENT = ("namespace", "image")


def was_deployed(live: Obj, written: Obj) -> bool:
    """Whether `operator deploy` or `install` made the object, or `kubectl apply` of this same manifest."""
    if PREEXISTING in annotations(live):
        return False
    managers = {entry.get("manager") for entry in live["metadata"].get("managedFields") or ()}
    if managers & {DEPLOY_MANAGER, INSTALL_MANAGER}:
        return True
    try:
        return bool(_comparable(json.loads(annotations(live)[LAST_APPLIED])) == _comparable(written))
    except (KeyError, ValueError):
        return False


def marked_preexisting(written: Obj) -> Obj:
    """Applying over someone's object adds our field manager, so the mark must say that we did not make it."""
    return with_metadata(written, annotations=annotations(written) | {PREEXISTING: "true"})


def _comparable(value: Any) -> Any:
    if isinstance(value, dict):
        kept = without(value, *_SET_AT_DEPLOYMENT)
        return {key: _comparable(item) for key, item in kept.items() if item not in (None, {})}
    return [_comparable(item) for item in value] if isinstance(value, list) else value
