"""Checks that a kind's CRD has room for the status that its entry writes."""

from contextlib import suppress

from watchkeeper.kube.objects import Obj
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError
from watchkeeper.tools.validate.pruning import as_stored
from watchkeeper.tools.validate.samples import MALFORMED


def check_status(project: Project) -> list[str]:
    """Return warnings. A CRD that is missing or malformed gets none here."""
    warnings = []
    for watch in project.watches():
        with suppress(UserError, *MALFORMED):
            warnings += [
                f"{watch.location}: the CRD has no status.{name}, so the API server drops it; add it there"
                for name in (dropped_fields(watch, project.crds()) if watch.status_fields else ())
            ]
    return warnings


def dropped_fields(watch: Watch, crds: list[Obj]) -> list[str]:
    written = {"status": dict.fromkeys(watch.status_fields, "")}
    for spec in (crd["spec"] for crd in crds):
        for version in spec["versions"]:
            if (spec["group"], version["name"], spec["names"]["kind"]) == watch.gvk:
                stored, _ = as_stored(written, version["schema"]["openAPIV3Schema"])
                return [name for name in watch.status_fields if name not in stored.get("status", ())]
    return []
