"""Advice for a run that failed because the cluster lacks a kind."""

from watchkeeper.backends.authoring import authoring_of
from watchkeeper.project.backend import backends
from watchkeeper.project.layout import PREREQUISITE_FOLDER


def advice_for(failure: str) -> str | None:
    """Every backend is asked, since a role may install a chart."""
    found = (authoring_of(backend).missing_kind(failure) for backend in backends().values())
    if (gvk := next(filter(None, found), None)) is None:
        return None
    if gvk.is_built_in:
        return f"This Kubernetes does not serve {gvk}; check its spelling, and whether it was removed."
    return f"The cluster lacks the kind {gvk}. If that is spelt right, put its CRD in {PREREQUISITE_FOLDER}/."
