"""The checks that every sample gets, from its first run to its deletion."""

import time

from watchkeeper.backends.authoring import authoring_of
from watchkeeper.controller.annotations import PAUSED, RECORDS, is_set
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.runtime import FinishedRun
from watchkeeper.kube.helm_marks import is_hook, is_release_record
from watchkeeper.kube.objects import (
    CRD,
    GVK,
    JOB,
    NAMESPACE,
    POD,
    Obj,
    Ref,
    annotations,
    is_deleting,
    labels,
    version_of,
    with_metadata,
    without,
)
from watchkeeper.kube.workloads import problem_of
from watchkeeper.project.pod_rules import PODS_FILE
from watchkeeper.proxy.ledger import Action, Entry
from watchkeeper.proxy.ownership import OWNERSHIP, Owner, mode_of, references
from watchkeeper.tools.plan.differences import differences
from watchkeeper.tools.plan.workloads import WORKLOADS
from watchkeeper.tools.scenarios.clean_up import is_kept
from watchkeeper.tools.scenarios.dependencies import DEPENDS_ON
from watchkeeper.tools.scenarios.diagnosis import unready_pods
from watchkeeper.tools.scenarios.failures import Failure, NotYet, Skipped
from watchkeeper.tools.scenarios.harness import Harness, doer

_FAILURES_ALLOWED = 4  # A sample may fail a few times while it waits for another.
_IMMEDIATE_REQUEUES = 3  # This many requeues are run at once, without their delay.
_IDLE_SECONDS = 5.0  # An operator that has had nothing to do for this long will do no more.
# Jobs and Pods do their work only once, and namespaces and CRDs take long to delete.
_NOT_EXPECTED_BACK = (JOB, POD, NAMESPACE, CRD)
_HOW_TO_ORDER = (
    "It read the kind of another sample. If one must be done before the other is applied, annotate the later "
    f"one `{DEPENDS_ON}: GROUP/KIND/NAME`."
)
_CLAIM_IN_USE = "kubernetes.io/pvc-protection"
_HOW_TO_START = f"If a real cluster would provide what a pod lacks, give it `state: Running` in {PODS_FILE}."


class SampleChecks:
    """Each check raises Failure or Skipped."""

    def __init__(self, harness: Harness, resource: Obj) -> None:
        self._harness = harness
        self._client = harness.client
        self._resource = resource
        self._owner = Owner.of(resource)
        self.ref = self._owner.ref
        self._controller = harness.manager.controllers[self.ref.gvk]
        self._watch = self._controller.watch
        self._tried_after: set[str] = set()  # The UIDs of resources whose success has earned it another run.
        self._last_try = 0  # The number of that run.

    async def first_run(self) -> None:
        if is_set(self._resource, PAUSED):
            raise Skipped("it is paused")
        if not self._watch.selector.matches(labels(self._resource)):
            raise Skipped(f"the selector at {self._watch.location} leaves it out")
        try:
            await self._settled(after=0)
        except Failure as error:
            others = (ref for ref in self._harness.resources() if ref.gvk != self.ref.gvk)
            done = {last.run.ref for last in self._harness.last_runs() if last.outcome.failure is None}
            if any(self._looked_for(ref.gvk) for ref in others if ref not in done):
                raise Failure(f"{error}\n{_HOW_TO_ORDER}") from None
            raise

    async def second_run(self) -> None:
        if self._watch.run_once:
            raise Skipped("its kind has `runOnce`")
        await self._settled(after=0)
        before = {ref: await self._client.find(ref) for ref in self._touched()}
        count = self._run_again()
        await self._settled(after=count)
        faults = []
        for ref, entry in self._harness.runs_of(self._resource)[count].run.session.ledger.objects.items():
            if ref.gvk.kind == "Event" or not entry.actions & {Action.WROTE, Action.DELETED}:
                continue
            if change := self._change(before.get(ref), await self._client.find(ref), entry):
                faults += [f"{_by(entry)} {change[0]} {ref}", *(f"  {line}" for line in change[1:])]
        if faults:
            raise Failure("\n".join(faults))

    async def repair(self) -> None:
        if self._watch.run_once:
            raise Skipped("its kind has `runOnce`")
        children = {
            ref: obj["metadata"]["uid"]
            for ref, obj in (await self._still_there()).items()
            if self._owner.owns(obj)
            and self._harness.testbed.may_change(obj)
            and not (ref.gvk in _NOT_EXPECTED_BACK or is_hook(obj) or is_release_record(obj))
        }
        if not children:
            raise Skipped("it has no children")
        count = len(self._harness.runs_of(self._resource))
        tasks = {ref: self._made_by(ref) for ref in children}
        await self._delete_together(children)
        unwatched = [ref for ref in children if not self._is_watched(ref)]

        idle_since = time.monotonic()

        async def are_back() -> None:
            nonlocal idle_since
            live = {ref: await self._client.find(ref) for ref in children}
            old = {ref for ref, obj in live.items() if obj and obj["metadata"]["uid"] == children[ref]}
            if unwatched and old.isdisjoint(unwatched):  # They come back with the next periodic run.
                unwatched.clear()
                self._run_again()
            if lost := [ref for ref, obj in live.items() if obj is None or ref in old]:
                self._raise_if_failing()
                if old or not self._is_idle(after=count):
                    idle_since = time.monotonic()
                fault = Failure if time.monotonic() - idle_since > _IDLE_SECONDS else NotYet
                raise fault("\n".join(f"{ref}{tasks[ref]} was deleted and did not come back" for ref in lost))

        await self._harness.while_runs_advance(are_back)
        await self._settled(after=count)

    async def deletion(self) -> None:
        kept = [ref for ref, obj in (await self._still_there()).items() if is_kept(obj)]
        await self._client.delete(self.ref)
        await self._harness.wait_gone(self.ref)

        async def is_clean() -> None:
            left = {ref: obj for ref, obj in (await self._still_there()).items() if not self._may_stay(obj)}
            if left:
                lines = [f"{ref}{self._made_by(ref)} is still there" for ref in left]
                if any(references(obj) or is_deleting(obj) for obj in left.values()):
                    raise NotYet("\n".join(lines))  # The garbage collector is on its way.
                fix = f"Delete it in a finalizer or with `prune: true`, or annotate it `{OWNERSHIP}: keep`."
                raise Failure("\n".join([*lines, f"No owner reference reaches it. {fix}"]))

        await self._harness.until(is_clean)
        if lost := [ref for ref in kept if not await self._client.find(ref)]:
            raise Failure("\n".join(f"{ref}{self._made_by(ref)} is marked keep, but is gone" for ref in lost))

    async def _delete_together(self, children: dict[Ref, str]) -> None:
        """A run would take a claim that is on its way out for present, and wait for the pod that needs it."""

        async def claims_are_gone() -> None:
            claims = [ref for ref in children if ref.gvk.kind == "PersistentVolumeClaim"]
            found = [await self._client.find(ref) for ref in claims]
            if held := [
                Ref.of(obj) for obj in found if obj and _CLAIM_IN_USE in _finalizers(obj) and is_deleting(obj)
            ]:
                await self._free_claims(held)
                raise NotYet("\n".join(f"{ref} was deleted, but a pod still uses it" for ref in held))

        with self._harness.manager.runtime.scheduler.holding_back(self.ref.gvk):
            for ref, uid in children.items():
                await self._client.delete(ref, uid=uid)
            await self._harness.until(claims_are_gone)

    async def _free_claims(self, claims: list[Ref]) -> None:
        """A claim goes only when no pod uses it."""
        for claim in claims:
            for pod in await self._client.list(POD, claim.namespace):
                used = [
                    each.get("persistentVolumeClaim", {}).get("claimName")
                    for each in pod["spec"].get("volumes", ())
                ]
                is_holder = claim.name in used and "nodeName" in pod["spec"] and not is_deleting(pod)
                if is_holder and self._harness.testbed.may_change(pod):
                    await self._client.delete(Ref.of(pod), uid=pod["metadata"]["uid"])

    async def _settled(self, after: int) -> None:
        """Wait for a successful run later than the first `after`, with no other due."""
        ref, runs = self.ref, self._harness.runs_of(self._resource)

        async def check() -> None:
            self._raise_if_failing()
            if runs and (waiting := runs[-1].outcome.waiting) is not None:
                if runs[-1].decision.next_run and len(runs) - after <= _IMMEDIATE_REQUEUES:
                    self._run_again()
                raise NotYet(f"{ref} still waits: {waiting}")
            if len(runs) <= after or self._harness.is_busy(ref) or runs[-1].outcome.failure is not None:
                raise NotYet(
                    f"{ref} has not come to rest after a successful run; runs so far: {len(runs) - after}"
                )
            if runs[-1].outcome.requeue_after is not None and len(runs) - after <= _IMMEDIATE_REQUEUES:
                self._run_again()
                raise NotYet(f"{ref} keeps asking to be run again")

        await self._harness.while_runs_advance(check)

    def _is_idle(self, after: int) -> bool:
        runs = self._harness.runs_of(self._resource)
        return len(runs) > after and runs[-1].decision.is_complete and not self._harness.is_busy(self.ref)

    def _raise_if_failing(self) -> None:
        last: list[FinishedRun] = self._harness.runs_of(self._resource)[-_FAILURES_ALLOWED:]
        failed = [run for run in last if run.outcome.failure is not None]
        text = f"The runs of {self.ref} fail."
        if last and last[-1].decision.stalled:
            raise Failure(text)
        if len(failed) < _FAILURES_ALLOWED:
            return
        # A restore fails until its backup is done, and by then its back-off may be long.
        done, under_way = self._harness.first_runs(besides=self._owner.uid)
        if done - self._tried_after:
            self._tried_after |= done
            self._last_try = self._harness.is_running(self.ref) + self._run_again() + 1
        if under_way or len(self._harness.runs_of(self._resource)) < self._last_try:
            raise NotYet(text)
        raise Failure(text)

    def _run_again(self) -> int:
        """Queue a run, and return how many runs have finished so far."""
        self._controller.enqueue(self.ref, Cause(Reason.REQUESTED))
        return len(self._harness.runs_of(self._resource))

    def _change(self, before: Obj | None, after: Obj | None, entry: Entry) -> list[str]:
        """Return a verb and the details, or nothing if all but the status is as it was."""
        if before is None or after is None:
            return ["created"] if after and entry.created else ["deleted"] if before else []
        if before["metadata"]["uid"] != after["metadata"]["uid"]:
            return ["deleted and created anew"]
        if is_release_record(after):  # It notes what was compared. An upgrade shows as a new record.
            return []
        found = differences(_as_content_wrote(before), _as_content_wrote(after), self._harness.mask)
        if found:
            return ["changed", *(line for each in found for line in each.lines())]
        writes = [version for version in entry.written_versions if version > version_of(before)]
        same_generation = before["metadata"].get("generation", -1) == after["metadata"].get("generation")
        return ["changed and changed back"] if len(writes) > 1 and not same_generation else []

    def _looked_for(self, gvk: GVK) -> bool:
        lists = (query for ledger in self._harness.ledgers_of(self._resource) for query in ledger.lists)
        return gvk in {*(ref.gvk for ref in self._touched()), *(query.gvk for query in lists)}

    def _touched(self) -> dict[Ref, list[Entry]]:
        touched: dict[Ref, list[Entry]] = {}
        for ledger in self._harness.ledgers_of(self._resource):
            for ref, entry in ledger.objects.items():
                touched.setdefault(ref, []).append(entry)
        return touched

    async def _still_there(self) -> dict[Ref, Obj]:
        """Return the live objects that the resource's runs created or adopted."""
        found = {}
        for ref, entries in self._touched().items():
            obj = None if ref == self.ref or ref.gvk.kind == "Event" else await self._client.find(ref)
            if obj is None:
                continue
            # Two resources may make an object of one name, and this one may be the other's by now.
            is_ours = self._harness.created_for.get(obj["metadata"]["uid"]) in (None, self._owner.uid)
            if (is_ours and any(entry.created for entry in entries)) or self._owner.owns(obj):
                found[ref] = obj
        return found

    def _made_by(self, ref: Ref) -> str:
        maker = self._harness.creators.get(ref) or self._harness.writer_of(ref)
        return f", made by the {maker}," if maker else ""

    def _is_watched(self, child: Ref) -> bool:
        watch, namespaces = self._watch, self._harness.manager.settings.namespaces
        if not watch.watch_dependent_resources or child.gvk in watch.blacklist:
            return False
        if not child.namespace:
            return not self.ref.namespace or watch.watch_cluster_scoped_resources
        return not namespaces or child.namespace in namespaces

    def _may_stay(self, obj: Obj) -> bool:
        if any(authoring_of(backend).leaves_behind(obj) for backend in self._watch.backends):
            return True
        has_other_owner = any(each.get("uid") != self._owner.uid for each in references(obj))
        return is_kept(obj) or (mode_of(obj) == "shared" and has_other_owner) or self._was_released(obj)

    def _was_released(self, obj: Obj) -> bool:
        """Under operator-sdk, content keeps an object by removing the owner reference that it was given."""
        uid = obj["metadata"]["uid"]
        written = (each for objects in self._harness.sessions.values() for each in objects)
        owned = [self._owner.is_referenced_by(each) for each in written if each["metadata"].get("uid") == uid]
        return any(owned) and not owned[-1] and not self._owner.has_lost(obj)


async def wait_for_workloads(harness: Harness) -> None:
    """Controllers edit a new workload, which must not look like the second run's doing.

    Pods that stay down fail no check, since a sample may need what only its users' clusters have.
    """

    async def are_up() -> None:
        if any(problem_of(obj) for obj in await harness.live_objects(WORKLOADS)):
            raise NotYet

    is_sandbox = harness.testbed.is_sandbox
    try:
        await harness.until(are_up, _IDLE_SECONDS if is_sandbox else None)
    except Failure:
        if lines := await unready_pods(harness.client, harness.namespaces()):
            harness.testbed.say(harness.mask("\n".join([*lines, _HOW_TO_START] if is_sandbox else lines)))


def _as_content_wrote(obj: Obj) -> Obj:
    """The record changes with every run, and shows up here if the content writes its resource's status."""
    return with_metadata(obj, annotations=without(annotations(obj), *RECORDS)) | {"status": None}


def _finalizers(obj: Obj) -> list[str]:
    return obj["metadata"].get("finalizers") or []


def _by(entry: Entry) -> str:
    return f"The {doer(entry) or 'run'}"
