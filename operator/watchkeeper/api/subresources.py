"""The client's methods for subresources."""

import asyncio
import json
import math
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from pydantic import BaseModel

from watchkeeper.api.access import Access, R
from watchkeeper.api.pod_results import EvictionBlocked, ExecFailed, ExecResult
from watchkeeper.api.resource import Resource
from watchkeeper.api.results import Requeue
from watchkeeper.api.targets import Caller, Target, blocking, head, scoped
from watchkeeper.api.values import plain
from watchkeeper.kube.commands import Command
from watchkeeper.kube.errors import DISRUPTION_BUDGET, ApiError, causes_in
from watchkeeper.kube.objects import POD, Obj, Ref
from watchkeeper.kube.transport import Request, insist
from watchkeeper.proxy.commands import run_command
from watchkeeper.proxy.ledger import Ledger

Body = Mapping[str, Any] | BaseModel | Resource[Any, Any]
Pod = str | Body  # A pod's name, or the pod.
Argv = list[str] | tuple[str, ...]  # A Sequence would let a type checker accept one string.

_LIMIT = 16 << 20
_EVICTION_RETRY_SECONDS = 10.0
_QUOTED_CHARACTERS, _MASKED_CHARACTERS = 500, 64 << 10
_NO_OBJECTS = {"exec": "use exec()", "log": "use logs()"} | dict.fromkeys(
    ("attach", "portforward", "proxy"), "connect to the pod or its Service directly"
)


class AsyncSubresources(Caller):
    async def logs(
        self,
        pod: Pod,
        *,
        namespace: str | None = None,
        container: str = "",
        tail: int | None = None,
        since: float | timedelta | datetime | None = None,
        previous: bool = False,
        limit: int = _LIMIT,
    ) -> str:
        """Return a container's log so far. More than `limit` bytes raise ValueError."""
        ref = self._pod(pod, namespace)
        params = {"container": container, "tailLines": tail, "previous": "true" if previous else None}
        params |= _since(since) | {"limitBytes": limit + 1}
        query = urlencode({key: value for key, value in params.items() if value not in (None, "")})

        async def read(access: Access, path: str) -> bytes:
            transport, request = access.api.transport, Request("GET", path, query)
            return (await insist(transport, request, await transport.send(request))).body

        text = await self._at(ref, "log", read)
        if len(text) > limit:  # The server has cut off the newest lines, which matter most.
            raise ValueError(f"the log of {ref} has more than {limit} bytes; give `tail`, `since` or `limit`")
        return text.decode(errors="replace")

    async def exec(
        self,
        pod: Pod,
        argv: Argv,
        *,
        namespace: str | None = None,
        container: str = "",
        stdin: str | bytes = b"",
        timeout: float | timedelta | None = None,
        check: bool = True,
        limit: int = _LIMIT,
    ) -> ExecResult:
        """Run a command, with no shell. With `check`, an exit code other than 0 raises ExecFailed."""
        ref, seconds = self._pod(pod, namespace), None if timeout is None else Requeue(timeout).seconds
        command = Command(_words(argv), container, stdin.encode() if isinstance(stdin, str) else stdin, limit)

        async def run(access: Access, path: str) -> tuple[ExecResult, str]:
            try:
                async with asyncio.timeout(seconds):
                    code = await run_command(access.session, path, command)
            except TimeoutError:
                raise TimeoutError(
                    f"{argv[0]} did not finish in {ref} within {seconds:g}s, and may still be running there"
                ) from None
            result = ExecResult(code, bytes(command.stdout), command.stderr.decode(errors="replace"))
            # Masking comes before the cut, since a part of a secret would not be recognised.
            said = (result.stderr.strip() or result.stdout.strip()) if code and check else ""
            return result, access.session.ledger.mask(said[-_MASKED_CHARACTERS:])[-_QUOTED_CHARACTERS:]

        result, said = await self._at(ref, "exec", run)
        if check and result.exit_code:  # The arguments are left out, as they often hold a password.
            message = f"{argv[0]} exited with {result.exit_code} in {ref}: {said}".removesuffix(": ")
            raise ExecFailed(message, result)
        return result

    async def evict(self, pod: Pod, *, namespace: str | None = None) -> bool:
        """Delete a pod if its PodDisruptionBudget allows it, and else raise EvictionBlocked.

        Return whether it was there. Given a pod that was read, a newer one of that name stays.
        """
        ref, uid = self._pod(pod, namespace), None if isinstance(pod, str) else head(pod)[1].get("uid")
        body: Obj = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": ref.name}}
        if uid:
            body["deleteOptions"] = {"preconditions": {"uid": uid}}
        try:
            await self._at(ref, "eviction", lambda access, path: access.api.call("POST", path, body))
        except ApiError as error:
            if causes := causes_in(error.body, DISRUPTION_BUDGET):
                message = f"{ref} can't be evicted yet: {'; '.join(causes)}"
                raise EvictionBlocked(message, _EVICTION_RETRY_SECONDS) from error
            # A conflict may also be over the budget, which the server updates for each eviction.
            if error.status == 404 or (error.status == 409 and uid and uid in str(error)):
                return False
            raise
        return True

    async def scale(
        self, target: Target, replicas: int, *, name: str = "", namespace: str | None = None
    ) -> None:
        """Set the replicas of anything that has the scale subresource."""
        if not isinstance(replicas, int):  # None would mean 0 to the API server.
            raise TypeError("the replicas come second and the name is a keyword: scale(kind, 3, name=...)")
        ref, patch = self._ref(target, name, namespace), {"spec": {"replicas": replicas}}
        await self._at(ref, "scale", lambda access, _: access.api.patch(ref, patch, subresource="scale"))

    async def subresource(
        self,
        target: Target,
        subresource: str,
        *,
        name: str = "",
        namespace: str | None = None,
        create: Body | None = None,
        update: Body | None = None,
    ) -> Obj:
        """Read a subresource, or send it a body with the verb `create` or `update`. Return the answer."""
        if not subresource or subresource in _NO_OBJECTS:
            raise ValueError(f"{subresource!r} gives no object; {_NO_OBJECTS.get(subresource, 'name one')}")
        if create is not None and update is not None:
            raise TypeError("give either `create` or `update`")
        ref = self._ref(target, name, namespace)
        method, given = ("POST", create) if update is None else ("PUT", update)
        if given is None:
            return await self._at(ref, subresource, lambda access, path: access.api.call("GET", path))
        body = given.to_dict() if isinstance(given, Resource) else plain(given)
        body["metadata"] = {"name": ref.name} | (body.get("metadata") or {})

        def send(access: Access, path: str) -> Awaitable[Obj]:
            return access.api.call(method, path, body, params={"fieldManager": access.api.field_manager})

        return await self._at(ref, subresource, send)

    def _pod(self, pod: Pod, namespace: str | None) -> Ref:
        ref = self._ref("Pod", pod, namespace) if isinstance(pod, str) else self._ref(pod, "", namespace)
        if ref.gvk != POD:
            raise TypeError(f"expected a pod or its name, not a {ref.gvk.kind}; list its pods first")
        return ref

    def _at(self, ref: Ref, subresource: str, call: Callable[[Access, str], Awaitable[R]]) -> Awaitable[R]:
        """Make a call, which is given the subresource's path."""

        async def work(access: Access) -> R:
            placed = await scoped(access.api, ref)
            try:
                return await call(access, await access.api.path(placed, subresource))
            except ApiError as error:
                if error.status == 403 and (advice := _advice(access.session.ledger, placed, subresource)):
                    error.args = (f"{error}; {advice}",)
                raise

        return self._channel(work)


class Subresources:
    _client: AsyncSubresources

    def logs(
        self,
        pod: Pod,
        *,
        namespace: str | None = None,
        container: str = "",
        tail: int | None = None,
        since: float | timedelta | datetime | None = None,
        previous: bool = False,
        limit: int = _LIMIT,
    ) -> str:
        return blocking(
            self._client.logs(
                pod,
                namespace=namespace,
                container=container,
                tail=tail,
                since=since,
                previous=previous,
                limit=limit,
            )
        )

    def exec(
        self,
        pod: Pod,
        argv: Argv,
        *,
        namespace: str | None = None,
        container: str = "",
        stdin: str | bytes = b"",
        timeout: float | timedelta | None = None,
        check: bool = True,
        limit: int = _LIMIT,
    ) -> ExecResult:
        return blocking(
            self._client.exec(
                pod,
                argv,
                namespace=namespace,
                container=container,
                stdin=stdin,
                timeout=timeout,
                check=check,
                limit=limit,
            )
        )

    def evict(self, pod: Pod, *, namespace: str | None = None) -> bool:
        return blocking(self._client.evict(pod, namespace=namespace))

    def scale(self, target: Target, replicas: int, *, name: str = "", namespace: str | None = None) -> None:
        blocking(self._client.scale(target, replicas, name=name, namespace=namespace))

    def subresource(
        self,
        target: Target,
        subresource: str,
        *,
        name: str = "",
        namespace: str | None = None,
        create: Body | None = None,
        update: Body | None = None,
    ) -> Obj:
        return blocking(
            self._client.subresource(
                target, subresource, name=name, namespace=namespace, create=create, update=update
            )
        )


def _words(argv: Argv) -> list[str]:
    if isinstance(argv, str | bytes) or not argv or not all(isinstance(word, str) for word in argv):
        raise TypeError('argv must be a list of strings, such as ["ls", "/"]; no shell splits it')
    return list(argv)


def _since(since: float | timedelta | datetime | None) -> dict[str, Any]:
    if isinstance(since, datetime):
        return {"sinceTime": since.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
    return {} if since is None else {"sinceSeconds": max(math.ceil(Requeue(since).seconds), 1)}


def _advice(ledger: Ledger, ref: Ref, subresource: str) -> str:
    """Say what to add to the decorator, if RBAC refused the call."""
    place = ref.gvk.group, ref.namespace, ref.name, subresource
    denied = [
        each for each in ledger.denied if (each.group, each.namespace, each.name, each.subresource) == place
    ]
    if not denied:
        return ""
    verbs = sorted({each.verb for each in denied})
    rule = {"apiGroups": [ref.gvk.group], "resources": [denied[0].resource], "verbs": verbs}
    keyword = "rules" if ref.namespace else "cluster_rules"
    return f"add {keyword}=[{json.dumps(rule)}] to @reconciler, and run `operator generate manifests`"
