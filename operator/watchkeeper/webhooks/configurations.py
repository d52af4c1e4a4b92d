"""What tells the API server to call us: shared by generated manifests and by `up local`."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.watches.webhooks import Webhook

GROUP = "admissionregistration.k8s.io"
MUTATING = GVK(GROUP, "v1", "MutatingWebhookConfiguration")
VALIDATING = GVK(GROUP, "v1", "ValidatingWebhookConfiguration")
CONFIGURATION_KINDS = {"mutating": MUTATING, "validating": VALIDATING}
REVIEW_VERSIONS = ("v1", "v1beta1")

# This marks the objects that the operator needs in order to answer at all. Its webhooks skip them.
OPERATOR_LABEL = "watchkeeper.dev/operator"
_NEEDED_TO_SERVE = {"Deployment", "ReplicaSet", "Pod", "Secret", "Service", "Endpoints", "EndpointSlice"}
_GROUPS_NEEDED_TO_SERVE = {"", "apps", "discovery.k8s.io"}
NAMESPACE_LABEL = "kubernetes.io/metadata.name"

ClientConfig = Callable[[str], Obj]  # It is given a webhook's path.


@dataclass(frozen=True)
class Names:
    """What a project's objects are called in the cluster."""

    project: str

    @property
    def service(self) -> str:
        return f"{self.project}-webhook-service"

    @property
    def secret(self) -> str:
        return f"{self.project}-webhook-server-cert"

    def configuration(self, webhook_type: str) -> str:
        return f"{self.project}-{webhook_type}-webhook-configuration"

    def configurations(self, watches: Sequence[Watch]) -> list[Ref]:
        used = (each for each in CONFIGURATION_KINDS if webhooks_of(watches, each))
        return [Ref(CONFIGURATION_KINDS[each], "", self.configuration(each)) for each in used]

    def hosts(self, namespace: str) -> list[str]:
        return [f"{self.service}.{namespace}.svc", f"{self.service}.{namespace}.svc.cluster.local"]


def webhooks_of(watches: Iterable[Watch], *types: str) -> list[tuple[GVK, Webhook]]:
    """Return the webhooks of these types, or of any, each with its kind."""
    found = ((watch.gvk, webhook) for watch in watches for webhook in watch.webhooks)
    return [(gvk, webhook) for gvk, webhook in found if not types or webhook.type in types]


def configuration(webhook_type: str, name: str, entries: list[Obj]) -> Obj:
    gvk = CONFIGURATION_KINDS[webhook_type]
    return {"apiVersion": gvk.api_version, "kind": gvk.kind, "metadata": {"name": name}, "webhooks": entries}


def entries(
    webhooks: Iterable[tuple[GVK, Webhook]],
    plurals: Mapping[GVK, str],
    client_config: ClientConfig,
    project: str | None,
) -> list[Obj]:
    """Return the `webhooks` of one configuration. The objects labelled with `project` are exempt."""
    made, seen = [], Counter[str]()
    for gvk, webhook in webhooks:
        stem = f"{webhook.type[0]}{gvk.kind.lower()}-{gvk.version}"
        seen[stem] += 1
        entry: Obj = {
            "name": f"{stem}{f'-{seen[stem]}' if seen[stem] > 1 else ''}.watchkeeper.dev",
            "clientConfig": client_config(webhook.path),
            "rules": [rule(gvk, plurals[gvk], webhook.operations)],
            "admissionReviewVersions": list(REVIEW_VERSIONS),
            "failurePolicy": webhook.failure_policy,
            "sideEffects": webhook.side_effects,
            "timeoutSeconds": webhook.timeout_seconds,
        }
        objects = copy.deepcopy(webhook.object_selector)
        if project and gvk.group in _GROUPS_NEEDED_TO_SERVE and gvk.kind in _NEEDED_TO_SERVE:
            objects = _excluding(objects, OPERATOR_LABEL, project)
        optional = {
            "namespaceSelector": _excluding(webhook.namespace_selector, NAMESPACE_LABEL, "kube-system"),
            "objectSelector": objects,
            "matchConditions": [dict(condition) for condition in webhook.match_conditions],
        }
        made.append(entry | {key: value for key, value in optional.items() if value})
    return made


def rule(gvk: GVK, plural: str, operations: Iterable[str]) -> Obj:
    group_version = {"apiGroups": [gvk.group], "apiVersions": [gvk.version]}
    return group_version | {"operations": list(operations), "resources": [plural]}


def conversion(client_config: Obj) -> Obj:
    """Return a CRD's `spec.conversion`."""
    webhook = {"clientConfig": client_config, "conversionReviewVersions": list(REVIEW_VERSIONS)}
    return {"strategy": "Webhook", "webhook": webhook}


def _excluding(selector: Mapping[str, object] | None, key: str, value: str) -> Obj:
    """Leave out what has this label, unless the author asked for everything or named the label's value."""
    narrowed: Obj = copy.deepcopy(dict(selector or {}))
    expressions = narrowed.get("matchExpressions") or []
    is_named = (narrowed.get("matchLabels") or {}).get(key) == value or any(
        each["key"] == key and value in (each.get("values") or ()) for each in expressions
    )
    if is_named or selector == {}:
        return narrowed
    exclusion = {"key": key, "operator": "NotIn", "values": [value]}
    return narrowed | {"matchExpressions": [*expressions, exclusion]}
