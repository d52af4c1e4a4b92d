"""Follows what a chart reads with `lookup`, so that Helm runs only when some of it has changed."""

import hashlib
from collections import Counter
from collections.abc import Callable

from watchkeeper.backends.helm.release.revision import Release
from watchkeeper.controller.executor import Run
from watchkeeper.kube import codec
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.helm_marks import has_record_label
from watchkeeper.kube.objects import Obj, Ref, version_of
from watchkeeper.kube.transport import Request, Response
from watchkeeper.proxy.ledger import Action
from watchkeeper.proxy.ownership import Owner
from watchkeeper.proxy.target import Target

_MISSING = ""


class Reads:
    """What one helm process read before it began to write."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._versions: dict[Ref, str] = {}
        self._counts: Counter[Ref] = Counter()

    async def note(self, request: Request, target: Target, response: Response) -> None:
        has_selector = any(name.endswith("Selector") for name in request.params)  # `lookup` takes none.
        if target.verb not in ("get", "list") or has_selector or response.status not in (200, 404):
            return
        discovery = self._run.session.client.discovery
        if resource := await discovery.resource_by_plural(target.group, target.version, target.plural):
            ref = Ref(resource.gvk, target.namespace, target.name)
            found = response.json() if response.ok else {}
            version = _version(found) if ref.name else _list_version(self._run, found.get("items") or [])
            self._versions.setdefault(ref, version)
            self._counts[ref] += 1

    def lookups(self, before: Release | None, after: Release) -> dict[Ref, str]:
        """Leave out the one read with which Helm makes sure that a new object's name is free."""
        return {
            ref: version
            for ref, version in self._versions.items()
            if self._counts[ref] > 1 or not after.find(ref) or (before and before.find(ref))
        }


async def have_changed(run: Run, lookups: dict[Ref, str], is_rendered: Callable[[Ref], object]) -> bool:
    """Read each again, which also keeps Secrets and ConfigMaps watched."""
    client = run.session.client
    for ref, version in lookups.items():
        try:
            if ref.name:
                now = _version(await client.find(ref))
            else:
                now = _list_version(run, await client.list(ref.gvk, ref.namespace, metadata_only=True))
        except KubeError:
            return True  # Helm meets the same error, and says where in the chart.
        # A repair recreates a missing object of the chart, whereas a rendering would invent a new password.
        if now != version and not (now == _MISSING and is_rendered(ref)):
            return True
    return False


def accept_own_writes(run: Run, lookups: dict[Ref, str]) -> None:
    """Count the run's own writes as seen, or a chart that reads what it writes would never settle."""
    for ref in lookups:
        entry = run.session.ledger.objects.get(ref)
        if entry and entry.actions & {Action.WROTE, Action.DELETED}:
            lookups[ref] = str(max(entry.written_versions, default=0)) if entry.obj else _MISSING


def _version(obj: Obj | None) -> str:
    return str(version_of(obj)) if obj else _MISSING


def _list_version(run: Run, items: list[Obj]) -> str:
    owner = Owner.of(run.resource)
    others = (item for item in items if not owner.owns(item) and not has_record_label(item))
    versions = sorted((item["metadata"].get("uid", ""), version_of(item)) for item in others)
    return hashlib.sha256(codec.snapshot(versions)).hexdigest()[:16]
