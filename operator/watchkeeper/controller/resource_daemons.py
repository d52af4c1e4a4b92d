"""Decides when the daemons of an entry's resources start and stop."""

from collections.abc import Callable

from watchkeeper.controller.annotations import PAUSED, is_set
from watchkeeper.controller.daemons import Supervisor
from watchkeeper.controller.execution import policy_for
from watchkeeper.controller.executor import Executor
from watchkeeper.controller.rollout.standing import Stage
from watchkeeper.controller.rollout.turns import Turns
from watchkeeper.controller.runtime import Runtime
from watchkeeper.controller.state import ResourceState
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.ownership import Owner


class ResourceDaemons(Supervisor):
    def __init__(
        self,
        watch: Watch,
        executor: Executor,
        runtime: Runtime,
        get: Callable[[Ref], Obj | None],
        turns: Turns | None,
    ) -> None:
        super().__init__(runtime, get)
        self._watch = watch
        self._executor = executor
        self._turns = turns

    def notice(self, old: Obj, new: Obj | None) -> None:
        """Stop them at once if the change calls for that, even while a run is under way."""
        if new is None or not self._may_run(new, Owner.of(old)):
            self.stop(Ref.of(old))

    def tend(self, seen: Obj, state: ResourceState) -> None:
        """A generation's daemons start once its run is done or waits, so that they find what it saved.

        `seen` is the resource as that run was given it.
        """
        ref, owner = Ref.of(seen), state.dependents.owner
        resource = self._get(ref)
        if resource is None or not (self._may_run(seen, owner) and self._may_run(resource, owner)):
            return
        generation = resource["metadata"].get("generation")
        if state.handled.generation != str(generation) and not ref.gvk.is_built_in:
            return  # The run of this generation is yet to come.
        if self.is_outdated(ref, generation):
            self.stop(ref)
        has_failed = state.errors or (state.progress.subject and not state.progress.waiting)
        is_held_back = self._turns and self._turns.standing(resource, state).stage is Stage.PENDING
        if not (has_failed or is_held_back):
            policy = policy_for(self._watch, self._executor, resource, inject=self._runtime.inject_owner)
            self.start(ref, generation, self._executor.daemons, policy)

    def _may_run(self, resource: Obj, owner: Owner) -> bool:
        is_wanted = not (self._watch.finalizes(resource) or is_set(resource, PAUSED))
        return is_wanted and Owner.of(resource) == owner
