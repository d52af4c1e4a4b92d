"""Carries out a scenario's steps."""

from watchkeeper.kube.errors import ApiError, KubeError, UnknownKind
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.support.errors import UserError
from watchkeeper.tools.scenarios.harness import Failure, Harness, NotYet
from watchkeeper.tools.scenarios.matching import unmet_conditions, unmet_fields
from watchkeeper.tools.scenarios.model import Apply, Delete, Edit, Expect, Scenario, Step, Subject


class ScenarioRunner:
    def __init__(self, harness: Harness, namespace: str) -> None:
        self._harness = harness
        self._client = harness.client
        self._namespace = namespace
        self._kinds: dict[str, GVK] = {}

    async def run(self, scenario: Scenario) -> None:
        """Raises Failure at the first step that fails."""
        for step in scenario.steps:
            try:
                await (self._expect(step) if isinstance(step, Expect) else self._write(step))
            except (Failure, KubeError) as error:
                raise Failure(f"{step.location}: {step.title}\n{error}") from error
        try:
            await self._harness.clean_up()
        except (Failure, KubeError) as error:
            raise Failure(f"{scenario.name}: deleting what it applied\n{error}") from error

    async def _write(self, step: Step) -> None:
        try:
            if isinstance(step, Apply):
                for obj in step.objects:
                    await self._harness.apply(obj, step.namespace or self._namespace)
                    self._kinds.setdefault(obj["kind"], GVK.of(obj))
            elif isinstance(step, Edit):
                await self._edit(await self._once_there(step, step.subject), step.patch)
            elif isinstance(step, Delete):
                await self._client.delete(Ref.of(await self._once_there(step, step.subject)))
        except ApiError as error:
            if step.refused is None:
                raise Failure(f"The cluster refused: {error}") from error
            if error.status >= 500 and not step.refused:  # A webhook may have crashed.
                raise Failure(f"Expected a refusal, but it was an error: {error}") from error
            if step.refused not in str(error):
                raise Failure(f"Expected a refusal with {step.refused!r}, but it was: {error}") from error
        else:
            if step.refused is not None:
                raise Failure("Expected a refusal, but the cluster accepted it")

    async def _edit(self, obj: Obj, patch: Obj) -> None:
        ref, patch = Ref.of(obj), dict(patch)
        has_subresource = "status" in (await self._client.discovery.resource(ref.gvk)).subresources
        status = {"status": patch.pop("status")} if has_subresource and "status" in patch else {}
        if patch:
            obj = await self._client.patch(ref, patch)
        if ref.gvk.group == "apps" and isinstance(status.get("status"), dict):
            # A workload's controller would set observedGeneration too.
            status["status"] = {"observedGeneration": obj["metadata"].get("generation")} | status["status"]
        if status:
            await self._client.patch(ref, status, subresource="status")

    async def _expect(self, step: Expect) -> None:
        async def check() -> None:
            ref = await self._ref(step, step.subject)
            obj = await self._client.find(ref)
            if obj is None:
                if not step.absent:
                    raise await self._missing(ref)
                return
            faults = unmet_fields(obj, step.has, self._harness.mask) + unmet_conditions(obj, step.conditions)
            if faults or step.absent:
                task = self._harness.task_that_wrote(ref)
                heading = f"{ref}{f', written by the task {task!r},' if task else ''}"
                verdict = "is there" if step.absent else "differs:"
                raise NotYet("\n  ".join([f"{heading} {verdict}", *faults]))

        await self._harness.until(check, step.timeout)

    async def _once_there(self, step: Step, subject: Subject) -> Obj:
        async def find() -> Obj:
            ref = await self._ref(step, subject)
            if obj := await self._client.find(ref):
                return obj
            raise await self._missing(ref)

        return await self._harness.until(find, step.timeout)

    async def _missing(self, ref: Ref) -> NotYet:
        others = await self._client.list(ref.gvk, ref.namespace, metadata_only=True)
        names = ", ".join(obj["metadata"]["name"] for obj in others[:10])
        return NotYet(f"There is no {ref}" + (f"; of that kind there are: {names}" if names else ""))

    async def _ref(self, step: Step, subject: Subject) -> Ref:
        """A kind that is unknown may be one whose CRD the operator has yet to create."""
        try:
            if subject.api_version:
                gvk = GVK.parse(subject.api_version, subject.kind)
            elif subject.kind in self._kinds:
                gvk = self._kinds[subject.kind]
            else:
                watched = self._harness.manager.controllers
                gvk = await self._client.discovery.find_kind(subject.kind, watched)
                self._kinds[subject.kind] = gvk
            is_namespaced = (await self._client.discovery.resource(gvk)).namespaced
        except (UserError, UnknownKind) as error:
            raise NotYet(str(error)) from error
        return Ref(gvk, (step.namespace or self._namespace) if is_namespaced else "", subject.name)
