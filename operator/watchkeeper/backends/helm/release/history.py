"""The Secrets in which Helm keeps a release's revisions, and whose they are."""

from collections.abc import Mapping
from contextlib import suppress

from watchkeeper.backends.helm import names
from watchkeeper.backends.helm.names import ReleaseId
from watchkeeper.backends.helm.objects.placement import Objects
from watchkeeper.backends.helm.release.revision import (
    RESOURCE_LABEL,
    STEP_LABEL,
    DamagedRecord,
    Release,
    Revision,
)
from watchkeeper.backends.helm.release.state import last_good
from watchkeeper.controller.children.deletion import Occasion
from watchkeeper.controller.executor import Run
from watchkeeper.controller.record.model import digest_of
from watchkeeper.kube.client import Client
from watchkeeper.kube.objects import SECRET, Ref, labels
from watchkeeper.proxy.ownership import Owner
from watchkeeper.support.errors import UserError


class History:
    def __init__(self, run: Run, release: ReleaseId, revisions: list[Revision]) -> None:
        self.run = run
        self.id = release
        self.revisions = revisions  # Oldest first.
        self.is_taken = False  # The resource has it for another step than the one that asks.
        self._releases: dict[str, Release] = {}

    async def reload(self) -> None:
        found = await list_revisions(self.run.session.client, self.id.namespace, by_names([self.id.name]))
        self.revisions = found.get(self.id, [])

    @property
    def is_ours(self) -> bool:
        if not self.run.session.policy.inject:  # With no owners marked, this label is all that there is.
            mark = resource_mark(self.run.ref)
            if any(labels(each.secret).get(RESOURCE_LABEL) == mark for each in self.revisions):
                return True
        return any(revision.is_owned_by(Owner.of(self.run.resource)) for revision in self.revisions)

    async def is_proved_ours(self) -> bool:
        """Its records or its objects must name the resource. Its name and its chart prove nothing."""
        if self.is_ours or not self.revisions:
            return self.is_ours
        secret = await self.run.session.inspector.find((self.last_good or self.revisions[-1]).ref)
        with suppress(DamagedRecord):
            if secret is not None:
                return await Objects(self.run, self.id).names_owner(Release.stored_in(secret))
        return False

    @property
    def owner_name(self) -> str | None:
        return next(filter(None, (revision.owner_name for revision in self.revisions)), None)

    @property
    def step(self) -> str:
        """The step that last had it. It is empty for the release of an entry without steps."""
        return next(filter(None, (labels(each.secret).get(STEP_LABEL) for each in self.revisions[::-1])), "")

    @property
    def is_at_home(self) -> bool:
        return self.id.namespace == names.namespace_of(self.run.ref)

    @property
    def last_good(self) -> Revision | None:
        return last_good(self.revisions)

    async def chart_name(self) -> str:
        return (await self.release(self.last_good or self.revisions[-1])).chart_name

    async def conflict(self, chart_name: str | None) -> str | None:
        """Say why the release is not for this resource to touch."""
        if (self.is_ours and not self.is_taken) or not self.revisions:
            return None
        subject = f"duplicate release name: the release {self.id.name!r}"
        fix = "rename this resource, or set releaseName in watches.yaml"
        if self.is_taken:
            return f"{subject} belongs to another step of this resource; set releaseName in watches.yaml"
        if not self.is_at_home:  # Whoever may edit the resource need have no rights in that namespace.
            return f"{subject} in the namespace {self.id.namespace} is not this resource's; {fix}"
        if other := self.owner_name:
            return f"{subject} belongs to {other}; {fix}"
        if (found := (await self.release(self.revisions[-1])).chart_name) != chart_name:
            return f"{subject} is one of the chart {found!r}; {fix}"
        return None

    async def require_no_conflict(self, chart_name: str) -> None:
        if problem := await self.conflict(chart_name):
            raise UserError(problem)

    async def release(self, revision: Revision) -> Release:
        key = revision.secret["metadata"]["resourceVersion"]
        if key not in self._releases:
            self._releases[key] = Release.stored_in(await self.run.session.client.get(revision.ref))
            self._releases[key].register_secrets(self.run.session.ledger.mask)
        return self._releases[key]

    async def mark(self, revision: Revision, **metadata: Mapping[str, str | None]) -> None:
        """Set labels or annotations. The proxy adds the owner, so this also takes the release over."""
        secret = await self.run.session.client.patch(revision.ref, {"metadata": metadata})
        self.revisions = [Revision(secret) if each.ref == revision.ref else each for each in self.revisions]

    async def drop(self, revisions: list[Revision]) -> None:
        objects = Objects(self.run, self.id)
        for revision in revisions:
            await objects.remove_one(revision.ref, Occasion.RECORD, revision.secret)
        self.revisions = [revision for revision in self.revisions if revision not in revisions]


def resource_mark(resource: Ref) -> str:
    return digest_of([resource.gvk.group, resource.gvk.kind, resource.namespace, resource.name])


def by_names(release_names: list[str]) -> str | None:
    valid = sorted({name for name in release_names if not names.name_problem(name)})
    return f"name in ({','.join(valid)})" if valid else None


async def list_revisions(
    client: Client, namespace: str, selector: str | None
) -> dict[ReleaseId, list[Revision]]:
    found: dict[ReleaseId, list[Revision]] = {}
    if selector:
        wanted = f"owner=helm,version,{selector}"
        for secret in await client.list(SECRET, namespace, labels=wanted, metadata_only=True):
            found.setdefault(ReleaseId(labels(secret).get("name", ""), namespace), []).append(
                Revision(secret)
            )
    return {key: sorted(revisions, key=lambda each: each.number) for key, revisions in found.items()}
