"""One run's way to the API. Subprocesses reach it through the server, and our own code directly."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable

from watchkeeper.kube.client import Client
from watchkeeper.kube.discovery import ApiResource, Discovery
from watchkeeper.kube.objects import Obj, Ref, version_of
from watchkeeper.kube.transport import Request, Response, Transport
from watchkeeper.proxy import bodies
from watchkeeper.proxy.claiming import Claimer
from watchkeeper.proxy.discovery_cache import DiscoveryCache
from watchkeeper.proxy.ledger import Action, Ledger, Sighting
from watchkeeper.proxy.ownership import Owner, Policy
from watchkeeper.proxy.target import Target, may_change_state, parse_target

# Returns a refusal, or None to let the request go. It sees every request, streams and tunnels included.
Gate = Callable[[Request], Response | None]
# Stands between a caller and the API, to change calls or their answers. It is given the way onward.
Middleware = Callable[[Request, Target, Transport], Awaitable[Response]]

_WRITES = ("create", "update", "patch")
_LAST_WRITES_SECONDS = 10.0


def admit_all(request: Request) -> None:
    return None


class Gated:
    def __init__(self, transport: Transport, gate: Gate) -> None:
        self._transport = transport
        self._gate = gate

    async def send(self, request: Request) -> Response:
        if refusal := self._gate(request):
            return refusal
        if not may_change_state(request):
            return await self._transport.send(request)
        return await self._transport.send(request._replace(still_allowed=lambda: not self._gate(request)))


class _Onward:
    def __init__(self, send: Callable[[Request], Awaitable[Response]]) -> None:
        self._send = send

    async def send(self, request: Request) -> Response:
        return await self._send(request)


class Session:
    """Once closed it is in no reference cycle, so that what a run read is freed with the run."""

    def __init__(
        self,
        owner: Owner | None,
        policy: Policy,
        upstream: Transport,
        gate: Gate,
        discovery: Discovery,
        documents: DiscoveryCache,
    ) -> None:
        self.owner = owner
        self.policy = policy
        self.token = secrets.token_urlsafe(32)
        self.ledger = Ledger()
        self.ledger.mask.add(self.token)
        self.gate = gate
        self.middleware: Middleware | None = None
        self.relays_streams = True  # Otherwise watches and logs are whole calls, for `upstream` to answer.
        self.streams: set[asyncio.Task[object]] = set()  # These end with the session.
        self._upstream = Gated(upstream, gate)
        self._discovery = discovery
        self._documents = documents
        self._documents_seen: set[tuple[str, str]] = set()
        self._claimer = (
            Claimer(owner, policy, self._forward, self._upstream.send) if owner and policy.inject else None
        )
        self._writes: set[asyncio.Task[Response]] = set()
        self._closed = False

    @property
    def client(self) -> Client:
        return Client(self, self._discovery)

    async def send(self, request: Request) -> Response:
        if self.middleware and (target := parse_target(request)):
            return await self.middleware(request, target, _Onward(self._send))
        return await self._send(request)

    async def _send(self, request: Request) -> Response:
        if self._closed:
            return Response.refusal(401, "this run has ended")
        if not may_change_state(request):
            return await self._route(request)
        # A write can't be called back. It outlives a cancelled caller, so that `close` can wait for it.
        write = asyncio.create_task(self._route(request))
        self._writes.add(write)
        write.add_done_callback(self._forget_write)
        return await asyncio.shield(write)

    async def close(self) -> None:
        """Refuse new calls, and let those under way land before the next run can start."""
        self._closed = True
        for stream in self.streams:
            stream.cancel()
        if self._writes:
            await asyncio.wait(self._writes, timeout=_LAST_WRITES_SECONDS)
        for write in self._writes:
            write.cancel()
        self.ledger.listeners.clear()
        self._claimer = None

    def _forget_write(self, write: asyncio.Task[Response]) -> None:
        self._writes.discard(write)
        if not write.cancelled():
            write.exception()  # Its caller may be gone.

    async def _route(self, request: Request) -> Response:
        target = parse_target(request)
        if target is None:
            return await self._documents.fetch(request, self._upstream, self._documents_seen)
        request = request._replace(accept=bodies.without_protobuf(request.accept))
        if target.holds_secrets and request.body:  # Before sending: a refusal may quote the body.
            self.ledger.mask.learn(bodies.decode(request.body, request.media_type))
        if self._claimer and target.verb in _WRITES and not target.subresource:
            resource = await self._resource(target)
            if resource and resource.watchable:
                return await self._claimer.write(request, target)
        return await self._forward(request, target)

    async def _forward(self, request: Request, target: Target) -> Response:
        started_at = time.time()
        response = await self._upstream.send(request)
        self.ledger.called(target, response.status, response.body, started_at)
        if target.plural in ("customresourcedefinitions", "apiservices") and may_change_state(request):
            self._documents.clear()
        content = bodies.decode(response.body, response.content_type) if response.ok else None
        if target.holds_secrets:
            self.ledger.mask.learn(content)
        missing = response.status == 404 and target.verb == "get" and not target.subresource
        if (isinstance(content, dict) or missing) and not is_dry_run(request):
            resource = await self._resource(target)
            if resource and resource.watchable:
                self._record(request, target, resource, content, response.status)
        return response

    async def _resource(self, target: Target) -> ApiResource | None:
        return await self._discovery.resource_by_plural(target.group, target.version, target.plural)

    def _record(
        self, request: Request, target: Target, resource: ApiResource, content: Obj | None, status: int
    ) -> None:
        def record(action: Action, name: str, obj: Obj | None, *, whole: bool = True) -> None:
            metadata = obj["metadata"] if obj else {}
            ref = Ref(resource.gvk, metadata.get("namespace") or target.namespace, name)
            version, uid = version_of(obj) if obj else 0, metadata.get("uid", "")
            created = status == 201 and not target.subresource
            self.ledger.record(Sighting(action, resource, ref, obj if whole else None, version, uid, created))

        if content is None:
            record(Action.READ, target.name, None)
        elif content.get("kind") == f"{resource.gvk.kind}List":
            for item in content.get("items") or ():
                item["apiVersion"], item["kind"] = resource.gvk.api_version, resource.gvk.kind
                if target.verb == "deletecollection":
                    record(Action.DELETED, item["metadata"]["name"], item, whole=False)
                elif _name_selected_by(request):
                    record(Action.READ, item["metadata"]["name"], item)
                elif self.owner and self.owner.owns(item):
                    record(Action.LISTED, item["metadata"]["name"], item)
            if not content.get("items") and target.verb == "list" and (name := _name_selected_by(request)):
                record(Action.READ, name, None)
        elif target.verb == "delete":
            # The answer is the object while finalizers hold it, and else a Status.
            details = content.get("details") if content.get("kind") == "Status" else content.get("metadata")
            record(Action.DELETED, target.name, {"metadata": details or {}}, whole=False)
        elif bodies.is_object(content) and (name := content["metadata"].get("name")):
            whole = content.get("kind") == resource.gvk.kind
            if target.verb in _WRITES and version_of(content):
                record(Action.WROTE, name, content, whole=whole)
            elif whole:
                record(Action.WROTE if target.verb in _WRITES else Action.READ, name, content)


def is_dry_run(request: Request) -> bool:
    if request.method == "DELETE" and request.body:
        options = bodies.decode(request.body, request.media_type)
        if isinstance(options, dict) and options.get("dryRun"):
            return True
    return bool(request.query) and "dryRun" in request.params


def _name_selected_by(request: Request) -> str:
    field, _, name = request.params.get("fieldSelector", "").replace("==", "=").partition("=")
    return name if field == "metadata.name" and "," not in name else ""
