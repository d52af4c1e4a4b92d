"""Keeps webhooks and APIServices, behind which no real pod answers, from blocking the sandbox."""

from collections.abc import Callable
from urllib.parse import urlsplit

from watchkeeper.kube.client import Client
from watchkeeper.kube.objects import Obj, Ref, condition
from watchkeeper.sandbox.egress import is_loopback

# An added item is no drift to Helm or to an apply, as a changed failurePolicy would be.
_NEVER = {"name": "watchkeeper.dev/skipped-in-the-sandbox", "expression": "false"}
_LEFT_IN_NAMESPACE = (
    "NamespaceContentRemaining",
    "NamespaceFinalizersRemaining",
    "NamespaceDeletionContentFailure",
)


class Extensions:
    def __init__(self, client: Client, say: Callable[[str], None]) -> None:
        self._client = client
        self._say = say

    async def sync_webhooks(self, configuration: Obj) -> None:
        webhooks = configuration.get("webhooks", ())
        if dead := [
            each for each in webhooks if _is_dead(each) and _NEVER not in each.get("matchConditions", ())
        ]:
            for webhook in dead:
                webhook["matchConditions"] = [*webhook.get("matchConditions", ()), _NEVER]
            await self._client.replace(configuration)
            self._say(
                f"The sandbox skips the webhooks of {Ref.of(configuration)}: no real pod is behind them."
            )

    async def sync_api_service(self, api: Obj) -> None:
        if api["spec"].get("service"):
            self._say(
                f"The sandbox skips {Ref.of(api)}: no real pod is behind it, so its kinds are not served."
            )

    async def sync_namespace(self, namespace: Obj) -> None:
        """The namespace controller would wait for ever for such an APIService to list its kinds."""
        statuses = [(condition(namespace, each) or {}).get("status") for each in _LEFT_IN_NAMESPACE]
        is_stuck = (condition(namespace, "NamespaceDeletionDiscoveryFailure") or {}).get("status") == "True"
        finalizers = namespace["spec"].get("finalizers", ())
        if is_stuck and set(statuses) == {"False"} and "kubernetes" in finalizers:
            spec = {"finalizers": [each for each in finalizers if each != "kubernetes"]}
            await self._client.replace(namespace | {"spec": spec}, subresource="finalize")


def _is_dead(webhook: Obj) -> bool:
    return not is_loopback(urlsplit(webhook["clientConfig"].get("url", "")).hostname or "")
