"""A handler's client on a session of the test's own, with no operator."""

from contextlib import asynccontextmanager

from watchkeeper import AsyncClient
from watchkeeper.api.access import Access
from watchkeeper.kube.client import connect
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.proxy.proxy import Proxy


@asynccontextmanager
async def handler_client(kubeconfig, namespace, *, transport=None, **options):
    """Yield the client and its ledger. `transport` makes an interceptor from the connection."""
    async with connect(CredentialSource(kubeconfig)) as (connection, shared):
        proxy = Proxy(connection, shared.discovery, kubeconfig.parent)
        async with proxy.session(None, interceptor=transport and transport(connection), **options) as session:
            yield AsyncClient(Access(session, session.client), namespace), session.ledger
