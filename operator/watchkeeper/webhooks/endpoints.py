"""From watches.yaml to what answers at each path."""

from collections.abc import Awaitable, Callable, Sequence

from watchkeeper.project.watches.model import Watch
from watchkeeper.project.watches.webhooks import Webhook
from watchkeeper.proxy.proxy import Proxy
from watchkeeper.webhooks.admission import AdmissionEndpoint, OwnWrites
from watchkeeper.webhooks.configurations import webhooks_of
from watchkeeper.webhooks.conversion import ConversionEndpoint
from watchkeeper.webhooks.hooks import Hook, Runner
from watchkeeper.webhooks.server import Endpoint


async def build_endpoints(
    watches: Sequence[Watch],
    runner_for: Callable[[Watch, Webhook], Awaitable[Runner]],
    proxy: Proxy,
    own_writes: OwnWrites,
) -> dict[str, Endpoint]:
    """Raises UserError. The loader has made sure that only conversions share a path."""
    endpoints: dict[str, Endpoint] = {}
    converters: dict[str, dict[tuple[str, str], Hook]] = {}
    for watch in watches:
        for gvk, webhook in webhooks_of([watch]):
            hook = Hook(gvk, webhook, await runner_for(watch, webhook), proxy)
            if webhook.type == "conversion":
                converters.setdefault(webhook.path, {})[gvk.group, gvk.kind] = hook
            else:
                endpoints[webhook.path] = AdmissionEndpoint(hook, own_writes)
    return endpoints | {path: ConversionEndpoint(hooks) for path, hooks in converters.items()}
