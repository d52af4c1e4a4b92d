"""Stands in for the API server during a plan."""

import asyncio

from watchkeeper.kube.discovery import Discovery
from watchkeeper.kube.objects import Obj
from watchkeeper.kube.transport import Request, Response, Transport
from watchkeeper.proxy.session import is_dry_run
from watchkeeper.proxy.target import may_change_state, parse_target
from watchkeeper.tools.plan.creating import Refused
from watchkeeper.tools.plan.dry_run import DryRun, has_no_dry_run, is_review
from watchkeeper.tools.plan.kinds import PlannedKinds
from watchkeeper.tools.plan.reads import View
from watchkeeper.tools.plan.state import State
from watchkeeper.tools.plan.writes import WritableView


class Overlay:
    def __init__(self, cluster: Transport, documents: dict[str, Obj] | None = None) -> None:
        """Overlays that are given the same `documents` read each of the cluster's schemas only once."""
        self.state: State = {}
        self.refused: list[str] = []
        self.discovery = Discovery(self)
        self._dry_run = DryRun(cluster)
        self._kinds = PlannedKinds(self._dry_run, self.state, {} if documents is None else documents)
        self._writing = asyncio.Lock()

    def gate(self, request: Request) -> Response | None:
        """Refuse a call that has no dry run, and note it for the report."""
        if not has_no_dry_run(request):
            return None
        call = f"{request.method} {request.path}"
        if target := parse_target(request):
            place = "/".join(filter(None, (target.namespace, target.name)))
            call = f"{target.subresource or target.verb} on {target.plural} {place}".strip()
        if call not in self.refused:
            self.refused.append(call)
        return Response.refusal(405, f"operator plan refuses {call}: it has no dry run")

    async def send(self, request: Request) -> Response:
        if refusal := self.gate(request):
            return refusal
        target = parse_target(request)
        if target is None:
            return await self._kinds.discover(request)
        if is_review(target):
            return await self._dry_run.send(request)
        resource = await self.discovery.resource_by_plural(target.group, target.version, target.plural)
        if resource is None or (resource.namespaced and target.name and not target.namespace):
            return Response.refusal(404, "the server could not find the requested resource")
        if not may_change_state(request):
            return await View(self._dry_run, self.state, self._kinds, target, resource).read(request)
        view = WritableView(self._dry_run, self.state, self._kinds, target, resource)
        async with self._writing:
            before = dict(self.state) if is_dry_run(request) else None
            try:
                return await view.write(request)
            except Refused as refused:
                return refused.response
            finally:
                if before is not None:  # The run's own dry run is no part of the plan.
                    self.state.clear()
                    self.state.update(before)
