"""Which objects have their number of replicas set by an autoscaler, and not by the chart."""

from collections.abc import Iterable

from watchkeeper.backends.helm.release.revision import Release
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import suppress_status
from watchkeeper.kube.objects import GVK, Obj, Ref, without

_HPA = GVK("autoscaling", "v2", "HorizontalPodAutoscaler")
_AUTOSCALERS = (_HPA.kind, "ScaledObject")  # The second is KEDA's.


def replicas(obj: Obj) -> object:
    spec = obj.get("spec")
    return spec.get("replicas") if isinstance(spec, dict) else None


def without_replicas(obj: Obj) -> Obj:
    if replicas(obj) is None:
        return obj
    return obj | {"spec": without(obj["spec"], "replicas")}


def is_scaled_by_chart(ref: Ref, release: Release) -> bool:
    autoscalers = (obj for obj in release.manifest.objects if obj["kind"] in _AUTOSCALERS)
    return _targets(autoscalers, ref, release.namespace)


async def is_scaled_by_another(client: Client, wanted: Obj, live: Obj) -> bool:
    """Look for an autoscaler only once the object has been scaled, since RBAC may forbid the list."""
    managers = live["metadata"].get("managedFields") or ()
    if replicas(wanted) == replicas(live) or all(each.get("subresource") != "scale" for each in managers):
        return False
    ref = Ref.of(live)
    with suppress_status(403):
        return _targets(await client.list(_HPA, ref.namespace), ref, ref.namespace)
    return False


def _targets(autoscalers: Iterable[Obj], ref: Ref, default_namespace: str) -> bool:
    for autoscaler in autoscalers:
        target = (autoscaler.get("spec") or {}).get("scaleTargetRef") or {}
        namespace = autoscaler["metadata"].get("namespace") or default_namespace
        if (target.get("kind") or "Deployment", namespace, target.get("name")) == (ref.gvk.kind, *ref[1:]):
            return True
    return False
