"""The controller's ways to the API for one resource. None writes unless this replica holds the resource."""

import functools

from watchkeeper.controller.runtime import Runtime
from watchkeeper.controller.status.writer import FIELD_MANAGER, Remember, ResourceWriter
from watchkeeper.kube.client import Client
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.kube.transport import Request, Response
from watchkeeper.proxy.session import Gate, Gated
from watchkeeper.proxy.target import may_change_state


class FencedClients:
    def __init__(self, runtime: Runtime, remember: Remember) -> None:
        self._runtime = runtime
        self._remember = remember
        self._warned: set[str] = set()

    def gate(self, ref: Ref) -> Gate:
        return functools.partial(self._fence, ref)

    def client(self, ref: Ref) -> Client:
        shared = self._runtime.client
        return Client(Gated(shared.transport, self.gate(ref)), shared.discovery, FIELD_MANAGER)

    def writer(self, resource: Obj) -> ResourceWriter:
        return ResourceWriter(self.client(Ref.of(resource)), resource, self._remember, self._warned)

    def _fence(self, ref: Ref, request: Request) -> Response | None:
        if may_change_state(request) and not self._runtime.authority.holds(ref):
            return Response.refusal(503, f"this replica no longer holds the lease for {ref}")
        return None
