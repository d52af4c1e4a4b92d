"""How a resource holds on to its releases, and they to their objects."""

from watchkeeper.backends.helm.annotations import PREFIX
from watchkeeper.backends.helm.release.removal import is_in_foreground_deletion
from watchkeeper.controller.executor import Run
from watchkeeper.kube.helm_marks import CHART, is_kept_by_helm
from watchkeeper.kube.objects import CRD, Obj
from watchkeeper.proxy.ownership import Policy

FINALIZERS = (f"{PREFIX}uninstall-release", "uninstall-helm-release")


def policy_for(resource: Obj) -> Policy:
    # Garbage collection would at once delete a hook with such an owner, so we delete hooks ourselves.
    in_foreground = is_in_foreground_deletion(resource)
    return Policy(
        adopt=True,
        controller=True,
        owned_by=False,  # A repair adopts whatever the release lists.
        content_deletes=False,
        outlives_owner=lambda obj: in_foreground or is_kept_by_helm(obj) or obj.get("kind") == CRD.kind,
    )


def label_with(chart_name: str, run: Run) -> None:
    run.session.policy = run.session.policy._replace(labels={CHART: chart_name})
