"""The labels and annotations by which Helm knows its objects, whoever ran it."""

from watchkeeper.kube.objects import CRD, Obj, annotations, labels

HOOK = "helm.sh/hook"
RESOURCE_POLICY = "helm.sh/resource-policy"
RELEASE_NAME = "meta.helm.sh/release-name"
RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"
CHART = "helm.sdk.operatorframework.io/chart"  # An operator's label on all that a chart creates.
RECORD_TYPE = "helm.sh/release.v1"  # The type of the Secret that holds one revision of a release.


def is_release_record(obj: Obj) -> bool:
    return obj.get("kind") == "Secret" and str(obj.get("type")).startswith("helm.sh/release")


def has_record_label(obj: Obj) -> bool:
    """Unlike `is_release_record`, this needs only the metadata."""
    return labels(obj).get("owner") == "helm"


def is_hook(obj: Obj) -> bool:
    return HOOK in annotations(obj)


def is_kept_by_helm(obj: Obj) -> bool:
    return str(annotations(obj).get(RESOURCE_POLICY)).strip().lower() == "keep"


def outlives_release(obj: Obj) -> bool:
    return is_kept_by_helm(obj) or (obj.get("kind") == CRD.kind and CHART in labels(obj))


def release_of(obj: Obj) -> tuple[str, str] | None:
    notes = annotations(obj)
    return (notes[RELEASE_NAME], notes.get(RELEASE_NAMESPACE, "")) if RELEASE_NAME in notes else None
