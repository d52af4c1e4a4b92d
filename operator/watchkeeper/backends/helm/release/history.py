"""The Secrets in which Helm keeps a release's revisions, and whose they are."""

from contextlib import suppress

from watchkeeper.backends.helm import names
from watchkeeper.backends.helm.objects.placement import Objects
from watchkeeper.backends.helm.release.revision import INPUTS_LABEL, DamagedRecord, Release, Revision
from watchkeeper.backends.helm.release.state import last_good
from watchkeeper.controller.children.deletion import Occasion
from watchkeeper.controller.executor import Run
from watchkeeper.kube.objects import SECRET, labels
from watchkeeper.proxy.ownership import Owner
from watchkeeper.support.errors import UserError


class History:
    def __init__(self, run: Run, name: str, revisions: list[Revision]) -> None:
        self.run = run
        self.name = name
        self.revisions = revisions  # Oldest first.
        self._releases: dict[str, Release] = {}

    @classmethod
    async def find(cls, run: Run, wanted: str) -> "History":
        """Return the resource's release under any name that it has had, else whatever is called `wanted`."""
        earlier, legacy = names.earlier_names(run.resource), names.legacy_name(run.resource)
        candidates = [wanted, *earlier, run.ref.name]
        found = await _list(run, candidates)
        histories = [cls(run, name, found.get(name, [])) for name in candidates]
        if ours := [history for history in histories if history.is_ours]:
            return ours[0]
        # Older versions of helm-operator put no owner on their records. A status can be forged; a UID cannot.
        for each in histories:
            is_unmarked = each.name in earlier and each.revisions and not each.owner_name
            if is_unmarked and (each.name in (wanted, legacy) or await each.is_proved_ours()):
                return each
        return histories[0]

    async def reload(self) -> None:
        self.revisions = (await _list(self.run, [self.name])).get(self.name, [])

    @property
    def is_ours(self) -> bool:
        return any(revision.is_owned_by(Owner.of(self.run.resource)) for revision in self.revisions)

    async def is_proved_ours(self) -> bool:
        """Its records or its objects must name the resource. Its name and its chart prove nothing."""
        if self.is_ours or not self.revisions:
            return self.is_ours
        secret = await self.run.session.inspector.find((self.last_good or self.revisions[-1]).ref)
        with suppress(DamagedRecord):
            if secret is not None:
                return await Objects(self.run, self.name).names_owner(Release.stored_in(secret))
        return False

    @property
    def owner_name(self) -> str | None:
        return next(filter(None, (revision.owner_name for revision in self.revisions)), None)

    @property
    def last_good(self) -> Revision | None:
        return last_good(self.revisions)

    async def conflict(self, chart_name: str) -> str | None:
        """Say why the release is not for this resource to touch."""
        if self.is_ours or not self.revisions:
            return None
        fix = "rename this resource, or set releaseName in watches.yaml"
        if other := self.owner_name:
            return f"duplicate release name: the release {self.name!r} belongs to {other}; {fix}"
        if (found := (await self.release(self.revisions[-1])).chart_name) != chart_name:
            return f"duplicate release name: the release {self.name!r} is one of the chart {found!r}; {fix}"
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

    async def label(self, revision: Revision, inputs: str) -> None:
        """The proxy adds the owner to whatever is patched, so this also takes the release over."""
        await self.run.session.client.patch(revision.ref, {"metadata": {"labels": {INPUTS_LABEL: inputs}}})

    async def drop(self, revisions: list[Revision]) -> None:
        objects = Objects(self.run, self.name)
        for revision in revisions:
            await objects.remove_one(revision.ref, Occasion.RECORD, revision.secret)
        self.revisions = [revision for revision in self.revisions if revision not in revisions]


async def _list(run: Run, release_names: list[str]) -> dict[str, list[Revision]]:
    found: dict[str, list[Revision]] = {}
    if valid := sorted({name for name in release_names if not names.name_problem(name)}):
        selector = f"owner=helm,version,name in ({','.join(valid)})"
        namespace = names.namespace_of(run.ref)
        for secret in await run.session.client.list(SECRET, namespace, labels=selector, metadata_only=True):
            found.setdefault(labels(secret)["name"], []).append(Revision(secret))
    return {name: sorted(revisions, key=lambda each: each.number) for name, revisions in found.items()}
