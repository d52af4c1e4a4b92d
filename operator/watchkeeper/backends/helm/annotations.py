"""helm-operator's annotations on a resource."""

from watchkeeper.kube.objects import Obj, annotations

PREFIX = "helm.sdk.operatorframework.io/"
_BOOLEANS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True)
_BOOLEANS |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False)


def forces_upgrade(resource: Obj) -> bool:
    legacy = _flag(resource, "helm.operator-sdk/upgrade-force", default=False)
    return _flag(resource, f"{PREFIX}upgrade-force", default=legacy)


def forces_rollback(resource: Obj) -> bool | None:
    """None means that force is used only if nothing else works."""
    return _BOOLEANS.get(annotations(resource).get(f"{PREFIX}rollback-force", ""))


def waits_for_uninstall(resource: Obj) -> bool:
    return _flag(resource, f"{PREFIX}uninstall-wait", default=False)


def _flag(resource: Obj, key: str, *, default: bool) -> bool:
    return _BOOLEANS.get(annotations(resource).get(key, ""), default)
