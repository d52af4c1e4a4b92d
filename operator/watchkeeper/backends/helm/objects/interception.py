"""Intercepts the calls of a helm process where Helm's own update of an object would do harm.

Helm's strategic merge patch mixes up items whose merge keys repeat, and resets what an autoscaler or an
issuer has set, and what `driftDetection` ignores. Such an object is updated as a repair would do it, at the
moment when Helm patches it.
"""

from collections.abc import Collection
from functools import cached_property

import orjson

from watchkeeper.backends.helm.objects import autoscaling, drift, jobs
from watchkeeper.backends.helm.objects.ignoring import keeping_ignored
from watchkeeper.backends.helm.objects.repair import restore
from watchkeeper.backends.helm.release.lookups import Reads
from watchkeeper.backends.helm.release.revision import Release
from watchkeeper.controller.executor import Run
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError
from watchkeeper.kube.helm_marks import RECORD_TYPE
from watchkeeper.kube.objects import JOB, NAMESPACE, SECRET, Obj, Ref, labels, with_metadata
from watchkeeper.kube.patches.merge_patch import apply_merge_patch, merge_patch
from watchkeeper.kube.transport import MERGE_PATCH, Request, Response, Transport
from watchkeeper.project.watches.drift import DriftDetection
from watchkeeper.proxy.target import Target

_TRIES = 8
_CONFINED = (
    "an expression gave the chart text with `{{` in it, which the chart may run as a template, so it may not "
    "read in other namespaces; take that text out of the resource"
)


class Interceptor:
    """A session's middleware for one helm process."""

    def __init__(
        self,
        run: Run,
        reads: Reads | None,
        confined_to: Collection[str] = (),
        drift_detection: DriftDetection | None = None,
        *,
        renders: bool,
    ) -> None:
        """While it renders, Helm may read only in the namespaces `confined_to`, if there are any."""
        self._confined_to = confined_to
        self._renders = renders
        self._run = run
        self._reads = reads
        self._rules = drift_detection
        self._with_ignored: dict[str, Obj] = {}  # By path: the live objects in which some field is ignored.
        self._record: Obj = {}  # The new revision's Secret, which Helm creates before it changes objects.
        self._previous: Release | None = None
        self._updates: dict[str, tuple[Obj, Obj, Obj | None]] = {}  # By path: the arguments of `restore`.
        self._expired_jobs: dict[str, Response] = {}

    async def __call__(self, request: Request, target: Target, onward: Transport) -> Response:
        client = Client(onward, self._run.session.client.discovery)
        try:
            if self._confined_to and not self._record and await self._reads_too_far(client, target):
                return Response.refusal(403, _CONFINED)
            if self._is_namespace_check(target):
                return _answer(await self._run.session.onlooker.get(Ref(NAMESPACE, "", target.name)))
            if target.verb != "delete" and request.path in self._expired_jobs:
                return self._expired_jobs[request.path]
            if target.verb == "patch" and request.path in self._updates:
                return _answer(await restore(client, self._rules, *self._updates.pop(request.path)))
            is_whole = target.verb == "update" or request.media_type == MERGE_PATCH
            if is_whole and request.path in self._with_ignored:
                return await self._send_keeping_ignored(client, request, onward)
            response = await onward.send(request)
            if not self._record:
                await self._note(request, target, response)
            elif target.verb == "get" and not target.subresource:
                if response.ok:
                    return await self._take_over_update(client, request.path, response.json()) or response
                if response.status == 404 and (target.group, target.plural) == ("batch", "jobs"):
                    ref = Ref(JOB, target.namespace, target.name)
                    return await self._fake_expired_job(client, request.path, ref) or response
            return response
        except ApiError as error:
            return Response(error.status, orjson.dumps(error.body))

    def _is_namespace_check(self, target: Target) -> bool:
        """For a better message, Helm reads the namespace after a 404. No role needs to allow that."""
        if (target.verb, target.group, target.plural) != ("get", "", "namespaces"):
            return False
        if self._record:
            return self._release.find(Ref(NAMESPACE, "", target.name)) is None
        return not self._renders  # Otherwise it may be a `lookup`.

    async def _reads_too_far(self, client: Client, target: Target) -> bool:
        if target.verb not in ("get", "list") or target.namespace in self._confined_to:
            return False
        resource = await client.discovery.resource_by_plural(target.group, target.version, target.plural)
        return resource is not None and resource.namespaced

    async def _note(self, request: Request, target: Target, response: Response) -> None:
        if target.verb == "create" and target.holds_secrets and response.ok:
            if (secret := response.json()).get("type") == RECORD_TYPE:
                self._record = secret
        elif self._reads:
            await self._reads.note(request, target, response)

    async def _take_over_update(self, client: Client, path: str, live: Obj) -> Response | None:
        ref = Ref.of(live)
        if (not ref.gvk.is_built_in and not self._rules) or (wanted := _written(self._release, ref)) is None:
            return None
        if self._rules and self._rules.ignored_in(wanted, live):
            self._with_ignored[path] = live
        if not ref.gvk.is_built_in:  # Helm sends only what the chart has changed, with lists whole.
            return None
        is_scaled = autoscaling.is_scaled_by_chart(ref, self._release)
        is_scaled = is_scaled or await autoscaling.is_scaled_by_another(client, wanted, live)
        resets_ignored = keeping_ignored(self._rules, wanted, live) != wanted
        if not is_scaled and not resets_ignored and not drift.defeats_strategic_merge(wanted, live):
            return None
        before = await self._written_before(client, ref)
        if is_scaled and before and autoscaling.replicas(wanted) in (None, autoscaling.replicas(before)):
            wanted, before = autoscaling.without_replicas(wanted), autoscaling.without_replicas(before)
        self._updates[path] = wanted, live, before
        # Given an empty object, Helm always sends a patch, and no list can make it fail to compute one.
        return _answer({key: live[key] for key in ("apiVersion", "kind", "metadata")})

    async def _send_keeping_ignored(self, client: Client, request: Request, onward: Transport) -> Response:
        """Send on a forced replacement, or a custom kind's patch, with the ignored fields as they are."""
        live, sent = self._with_ignored.pop(request.path), orjson.loads(request.body)
        ref, is_patch = Ref.of(live), request.method == "PATCH"
        before = await self._written_before(client, ref)
        if not is_patch:
            sent = drift.as_written(sent, ref, self._release.name, self._release.namespace)
        for _ in range(_TRIES):
            wanted = apply_merge_patch(live, sent) if is_patch else sent
            kept = keeping_ignored(self._rules, wanted, live, before)
            body = {"metadata": {}} | merge_patch(live, kept) if is_patch else kept
            body = with_metadata(body, resourceVersion=live["metadata"]["resourceVersion"])
            response = await onward.send(request._replace(body=orjson.dumps(body)))
            if response.status != 409:
                break
            live = await client.get(ref)
        return response

    async def _fake_expired_job(self, client: Client, path: str, ref: Ref) -> Response | None:
        """Helm would run a Job again that its TTL has removed, unless it finds the Job in place."""
        wanted = _written(self._release, ref)
        if wanted is None or not jobs.expires(wanted):
            return None
        before = await self._written_before(client, ref)
        if before and (before == wanted or self._is_rollback):
            self._expired_jobs[path] = _answer(wanted)
        return self._expired_jobs.get(path)

    @cached_property
    def _release(self) -> Release:
        return Release.stored_in(self._record)

    @property
    def _is_rollback(self) -> bool:
        return labels(self._record).get("status") == "pending-rollback"

    async def _written_before(self, client: Client, ref: Ref) -> Obj | None:
        """Like Helm, start a rollback from the newest revision, and an upgrade from the deployed one."""
        if self._previous is None:
            release = self._release
            selector = f"owner=helm,name={release.name},version,version!={release.revision}"
            records = await client.list(SECRET, release.namespace, labels=selector, metadata_only=True)
            records.sort(key=lambda each: int(labels(each)["version"]))
            if not self._is_rollback:
                records.sort(key=lambda each: labels(each).get("status") == "deployed")
            if not records:
                return None
            self._previous = Release.stored_in(await client.get(Ref.of(records[-1])))
        return _written(self._previous, ref)


def _written(release: Release, ref: Ref) -> Obj | None:
    obj = release.find(ref)
    return obj and drift.as_written(obj, ref, release.name, release.namespace)


def _answer(obj: Obj) -> Response:
    return Response(200, orjson.dumps(obj))
