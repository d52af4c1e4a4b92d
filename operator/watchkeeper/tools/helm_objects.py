"""The objects that Helm treats in ways of its own."""

from watchkeeper.kube.objects import Obj, annotations


def is_release_record(obj: Obj) -> bool:
    return obj.get("kind") == "Secret" and str(obj.get("type")).startswith("helm.sh/release")


def is_hook(obj: Obj) -> bool:
    return "helm.sh/hook" in annotations(obj)


def is_kept_by_helm(obj: Obj) -> bool:
    return annotations(obj).get("helm.sh/resource-policy", "").strip().lower() == "keep"
