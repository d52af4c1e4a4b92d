"""One run's access to the API. Subprocesses reach it through the server, and our own code directly."""

import asyncio
import functools
import secrets
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from watchkeeper.kube.client import Client
from watchkeeper.kube.discovery import ApiResource, Discovery, Reader
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Ref
from watchkeeper.kube.transport import Request, Response, Transport
from watchkeeper.proxy import bodies
from watchkeeper.proxy.claiming import Claimer
from watchkeeper.proxy.ledger import Ledger
from watchkeeper.proxy.ownership import Owner, Policy
from watchkeeper.proxy.recording import (
    WRITES,
    record_list,
    record_mentions,
    record_objects,
    with_created_name,
)
from watchkeeper.proxy.reports import masked_report
from watchkeeper.proxy.target import Target, may_change_state, parse_target

if TYPE_CHECKING:
    from watchkeeper.proxy.caches import Caches

# Returns a refusal, or None to let the request go. It sees every request, streams and tunnels included.
Gate = Callable[[Request], Response | None]
# Stands between a caller and the API, to change calls or their answers. It is given the next transport.
Middleware = Callable[[Request, Target, Transport], Awaitable[Response]]
# Answers a subprocess's DELETE in place of the API server.
DeletionGuard = Callable[[Ref], Awaitable[Response]]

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


@dataclass(slots=True)
class _TransportOf:
    send: Callable[[Request], Coroutine[Any, Any, Response]]


class Session:
    """Once closed it is in no reference cycle, so that what a run read is freed with the run."""

    def __init__(
        self, owner: Owner | None, policy: Policy, upstream: Transport, gate: Gate, discovery: Discovery
    ) -> None:
        self.owner = owner
        self.policy = policy  # Each step sets its own.
        self.token = secrets.token_urlsafe(32)
        self.ledger = Ledger()
        if owner:
            self.ledger.mask.keep(owner.ref.name, owner.ref.namespace, owner.ref.gvk.group)
        self.gate = gate
        self.middleware: Middleware | None = None
        self.deletion_guard: DeletionGuard | None = None
        self.relays_streams = True  # Otherwise watches and logs are whole calls, for `upstream` to answer.
        self.streams: set[asyncio.Task[object]] = set()  # These end with the session.
        self.caches: Caches | None = None
        self.may_read_caches = False  # They lack what an interceptor would answer.
        self.skips_unindexed = False  # Otherwise a lookup fails if an index can't tell an object's keys.
        self._upstream = Gated(upstream, gate)
        self._discovery = discovery
        self.reader = Reader()
        self._writes: set[asyncio.Task[Response]] = set()
        self._closed = False

    @property
    def client(self) -> Client:
        return Client(_TransportOf(self._send), self._discovery)

    @property
    def inspector(self) -> Client:
        """A client for objects that may not belong to the resource. The ledger gets only its calls."""
        return Client(_TransportOf(self._call), self._discovery)

    @property
    def onlooker(self) -> Client:
        """A client for reads that a run can do without. They are not in the ledger, so no role needs them."""
        return Client(self._upstream, self._discovery)

    async def send(self, request: Request) -> Response:
        """Serve a subprocess."""
        send = functools.partial(self._send, by_subprocess=True)
        if self.policy.content_deletes and not self.middleware:
            return await send(request)
        target = parse_target(request)
        if target and request.method == "DELETE" and not self.policy.content_deletes:
            return await self._guard_deletion(target)
        if target and self.middleware:
            return await self.middleware(request, target, _TransportOf(send))
        return await send(request)

    def streamed(self, request: Request, target: Target, status: int) -> None:
        """Record a call whose answer is relayed as it comes."""
        self.ledger.called(target, status)
        self._note(request, target, status, None)

    async def _guard_deletion(self, target: Target) -> Response:
        resource = await self.resource(target)
        if self.deletion_guard is None or resource is None or not target.name:
            return Response.refusal(403, "the operator has not checked this deletion")
        return await self.deletion_guard(Ref(resource.gvk, target.namespace, target.name))

    async def _send(self, request: Request, *, by_subprocess: bool = False) -> Response:
        # A subprocess may fail half-way, and must not leave other people's objects owned.
        policy = self.policy._replace(adopt=False) if by_subprocess and self.policy.adopt else self.policy
        if self._closed:
            return Response.refusal(401, "this run has ended")
        if not may_change_state(request):
            return await self._route(request, policy)
        # A write that was sent can't be undone, so it outlives a cancelled caller and `close` waits for it.
        write = asyncio.create_task(self._route(request, policy))
        self._writes.add(write)
        write.add_done_callback(self._forget_write)
        return await asyncio.shield(write)

    async def close(self) -> None:
        """Refuse new calls, and let the writes under way finish before the next run can start."""
        self._closed, self.may_read_caches = True, False
        for stream in self.streams:
            stream.cancel()
        if self._writes:
            await asyncio.wait(self._writes, timeout=_LAST_WRITES_SECONDS)
        for write in self._writes:
            write.cancel()
        self.ledger.listeners.clear()

    def _forget_write(self, write: asyncio.Task[Response]) -> None:
        self._writes.discard(write)
        if not write.cancelled():
            write.exception()  # Retrieved here, or asyncio would log it if the caller was cancelled.

    async def _route(self, request: Request, policy: Policy) -> Response:
        target = parse_target(request)
        if target is None:
            return await self._discovery.relay(request, self._upstream, self.reader)
        if (accept := bodies.without_protobuf(request.accept)) != request.accept:
            request = request._replace(accept=accept)
        if target.holds_secrets and request.body:  # Before sending: a refusal may quote the body.
            self.ledger.mask.learn(bodies.decode(request.body, request.media_type))
        request = masked_report(request, target, self.ledger.mask)
        if self.owner and policy.inject and target.verb in WRITES and not target.subresource:
            resource = await self.resource(target)
            if resource and resource.watchable:
                claimer = Claimer(self.owner, policy, self._forward, Client(self._upstream, self._discovery))
                return await claimer.write(request, target)
        return await self._forward(request, target)

    async def _call(self, request: Request, target: Target | None = None) -> Response:
        started_at = time.time()
        response = await self._upstream.send(request)
        if target := target or parse_target(request):
            self.ledger.called(target, response.status, response.body, started_at)
        return response

    async def _forward(self, request: Request, target: Target) -> Response:
        try:
            response = await self._call(request, target)
        except KubeError:
            self._note(request, target, 502, None)
            raise
        if target.plural in ("customresourcedefinitions", "apiservices") and may_change_state(request):
            self._discovery.forget_documents(kinds_changed=True)
        await self.record(request, target, response)
        return response

    async def record(self, request: Request, target: Target, response: Response) -> None:
        """Put into the ledger what an answer shows."""
        # A pod may print what looks like an object.
        content = bodies.content_of(response) if response.ok and target.subresource != "log" else None
        self._note(request, target, response.status, content)
        if target.holds_secrets:
            self.ledger.mask.learn(content)
            await self.ledger.mask.prepare()
        missing = response.status == 404 and target.verb == "get" and not target.subresource
        if (isinstance(content, dict) or missing) and not is_dry_run(request):
            resource = await self.resource(target)
            if resource and resource.watchable:
                record_objects(self.ledger, self.owner, request, target, resource, content, response.status)
                record_list(self.ledger, request, target, resource, content)

    def _note(self, request: Request, target: Target, status: int, content: Any) -> None:
        if target.verb == "create" and (status >= 400 or self.ledger.failures):
            target = with_created_name(request, target)
        self.ledger.answered(target, status)
        if self.owner and target.verb in ("list", "watch") and status < 400:
            record_mentions(self.ledger, self.owner, request, target, content)

    async def resource(self, target: Target) -> ApiResource | None:
        return await self._discovery.resource_by_plural(target.group, target.version, target.plural)


def is_dry_run(request: Request) -> bool:
    if request.method == "DELETE" and request.body:
        options = bodies.decode(request.body, request.media_type)
        if isinstance(options, dict) and options.get("dryRun"):
            return True
    return bool(request.query) and "dryRun" in request.params
