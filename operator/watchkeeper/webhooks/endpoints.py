"""From watches.yaml to what answers at each path."""

import asyncio
from collections.abc import Sequence

from watchkeeper.backends.provider import Providers
from watchkeeper.project.watches.model import Handler, Watch, Webhook
from watchkeeper.proxy.proxy import Proxy
from watchkeeper.webhooks.admission import AdmissionEndpoint
from watchkeeper.webhooks.configurations import webhooks_of
from watchkeeper.webhooks.conversion import ConversionEndpoint
from watchkeeper.webhooks.hooks import Hook, Runner
from watchkeeper.webhooks.own_writes import OwnWrites
from watchkeeper.webhooks.server import Endpoint


async def build_endpoints(
    watches: Sequence[Watch], providers: Providers, proxy: Proxy, own_writes: OwnWrites
) -> dict[str, Endpoint]:
    """Raises UserError. The loader has made sure that only conversions share a path."""
    endpoints: dict[str, Endpoint] = {}
    converters: dict[str, dict[tuple[str, str], Hook]] = {}
    for watch in watches:
        for gvk, webhook in webhooks_of([watch]):
            hook = Hook(gvk, webhook, await _runner(watch, webhook, providers), proxy)
            if webhook.type == "conversion":
                converters.setdefault(webhook.path, {})[gvk.group, gvk.kind] = hook
            else:
                endpoints[webhook.path] = AdmissionEndpoint(hook, own_writes)
    return endpoints | {path: ConversionEndpoint(hooks) for path, hooks in converters.items()}


async def _runner(watch: Watch, webhook: Webhook, providers: Providers) -> Runner:
    # Imported here, so that an operator loads only the backends that it uses.
    if isinstance(webhook.content, Handler):
        from watchkeeper.webhooks.functions import FunctionRunner

        return await asyncio.to_thread(FunctionRunner, watch, webhook)  # Imports may take seconds.
    from watchkeeper.backends.ansible.provider import AnsibleProvider
    from watchkeeper.webhooks.playbooks import PlaybookRunner

    provider = await providers.of(webhook.content)
    assert isinstance(provider, AnsibleProvider)
    return PlaybookRunner(watch, webhook.content, provider)
