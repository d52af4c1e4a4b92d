"""What the controller asks of a backend."""

import asyncio
import copy
import secrets
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from watchkeeper.controller.queue.causes import Cause
from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube.objects import GVK, Obj, Ref, is_deleting
from watchkeeper.proxy.ownership import Policy
from watchkeeper.proxy.session import Session

EventType = Literal["Normal", "Warning"]
Resources = Callable[[], Iterable[Obj]]  # Call it on the event loop. Any thread may read the result.
OpenSession = Callable[[], AbstractAsyncContextManager[Session]]


async def _ignore(_: object) -> None:
    return


@dataclass(frozen=True)
class Run:
    """One attempt to make the cluster match one resource. Logs made during it are masked and name it."""

    resource: Obj  # It is shared, so users' code must be given a copy.
    causes: tuple[Cause, ...]
    session: Session  # Every call of the run goes through its `client`, and into its `ledger`.
    write_kubeconfig: Callable[[Path], None]  # Writes a kubeconfig with which a subprocess joins the session.
    record_event: Callable[[EventType, str, str], None]  # Takes type, reason and message. It masks.
    id: str = field(default_factory=lambda: str(secrets.randbits(63)))
    plan: bool = False  # Every write is a dry run. Wait for nothing, and leave all outside the cluster alone.
    # Gives an object's resourceVersion from a watch, or None if it is gone or no working watch covers it.
    watched_version: Callable[[Ref], int | None] = lambda _: None
    # Makes Ready False with this message, and leaves the run's worker to other resources from then on.
    say_waiting: Callable[[str], Awaitable[None]] = _ignore
    orphaning: bool = False  # The resource was deleted with --cascade=orphan, as far as is known.
    # The resource's objects that the deletion check let go and held back, each with the reason.
    deleted: list[tuple[Ref, str]] = field(default_factory=list)
    kept: list[tuple[Ref, str]] = field(default_factory=list)
    superseded: asyncio.Event = field(default_factory=asyncio.Event)  # Set on a spec edit or a deletion.
    # What kept a child from being up when a watch saw it go: empty if nothing did, None if none saw it.
    problem_at_deletion: Callable[[Ref], str | None] = lambda _: None
    attempt: int = 1  # One more than the failures since the last done run, new spec or `reconcile-at`.
    previous_spec: Obj | None = None  # The last spec that ended as done, with `keepPreviousSpec`.
    scheduled_at: datetime | None = None  # The time of `schedule` that is due, in UTC.
    # What a watch shows keeps a child from being up: empty if nothing does, None if no watch can tell.
    watched_problem: Callable[[Ref], str | None] = lambda _: None
    release_finalizers: Callable[[Collection[str]], Awaitable[None]] = _ignore  # Takes them off at once.
    steps: list["StepResult"] = field(default_factory=list)  # Those that have begun, in order.
    deselected: bool = False  # The resource has left the selector, and is finalized although it stays.
    period: float = 0.0  # The time between re-checks, 0 for none.
    request_run: Callable[[Ref], None] = lambda _: None  # Raises ValueError for a kind that is not ours.

    @property
    def finalizing(self) -> bool:
        return self.deselected or is_deleting(self.resource)

    @property
    def outputs(self) -> Obj:
        """A copy of what the steps so far have given, by their names."""
        given = {each.name: each.outcome.output for each in self.steps if each.name and each.outcome}
        return copy.deepcopy({name: output for name, output in given.items() if output is not None})

    @property
    def cause_names(self) -> list[str]:
        return list(dict.fromkeys(cause.reason.value for cause in self.causes))

    @property
    def ref(self) -> Ref:
        return Ref.of(self.resource)


@dataclass(frozen=True)
class TimedTask:
    name: str
    seconds: float
    started_at: float = 0.0  # Unix time, if known.


@dataclass
class Outcome:
    """How a run ended. An executor may subclass it to carry more to its `mark_finished`."""

    failure: str | None = None  # The controller masks it.
    permanent: bool = False  # The failure is a refusal: retrying is no use until the resource changes.
    requeue_after: float | None = None  # While a finalizer asks for this, it stays on the resource.
    # What the run waits for. The controller masks it. `requeue_after` is then the longest wait.
    waiting: str | None = field(default=None, kw_only=True)
    # Any change runs a refused resource again, since the executor itself remembers what not to repeat.
    reopens: bool = field(default=False, kw_only=True)
    # The executor counts failures itself, and `requeue_after` is the next run however this one ended.
    is_paced: bool = field(default=False, kw_only=True)
    output: Any = field(default=None, kw_only=True)  # JSON data for later steps.
    explains_itself: bool = field(default=False, kw_only=True)  # This run set a Ready of its own to False.
    # Why a run that succeeded may not have touched all that it wants, such as a rescued task.
    doubt: str | None = field(default=None, kw_only=True)
    tasks: Sequence[TimedTask] = field(default_factory=tuple)
    skipped: Sequence[str] = field(default_factory=tuple)  # What a plan left out, as `task (module)`.
    steps: Sequence["StepResult"] = field(default=(), kw_only=True)  # The controller fills this in.


@dataclass(slots=True)
class StepResult:
    name: str  # It is empty for the content of an entry that has no `steps`.
    executor: "Executor"
    policy: Policy  # How its objects are marked.
    started_at: float  # Unix time.
    seconds: float = 0.0
    outcome: Outcome | None = None  # It stays None if the step raised or ran out of time.


@dataclass(frozen=True)
class MappingContext:
    """What a mapping may look at."""

    resources: Resources
    # It may only read. A mapping that uses it may raise KubeError, to be asked again.
    open_session: OpenSession


@dataclass(frozen=True)
class MappedKind:
    """Objects of another kind whose changes concern some of the resources."""

    gvk: GVK
    # Gives the namespace and name of each. An empty namespace means that name in any.
    resources_of: Callable[[Obj, MappingContext], Awaitable[Iterable[tuple[str, str]]]]
    reads_resources: bool = False  # It may look at its second argument.


@dataclass(frozen=True)
class DaemonRun:
    """What a daemon is given each time that it is started."""

    resource: Obj | None  # Its own copy. It is None for a daemon of the process.
    open_session: OpenSession  # One for each call, so none grows.
    request_run: Callable[[Ref], None]
    record_event: Callable[[EventType, str, str], None]


@dataclass(frozen=True)
class Daemon:
    name: str
    call: Callable[[DaemonRun], Awaitable[None]]  # If it raises, it is called again.


# It is given the old and the new resource, and won't raise.
Predicate = Callable[[Obj, Obj], Awaitable[bool]]


class Executor(ABC):
    """Serves one step of an entry of watches.yaml.

    A run may be cancelled at any await, and must then end all that it started. An exception fails
    the run; UserError, KubeError and OSError do so without a traceback.
    """

    finalizers: Sequence[str] = ()  # Any of them calls for `finalize`, and all are removed.
    status_kinds: frozenset[GVK] = frozenset()  # Children whose status changes start a run.
    mapped_kinds: Sequence[MappedKind] = ()
    daemons: Sequence[Daemon] = ()  # These run beside each resource's runs.
    # A change to the resource starts a run if any of these says so. None stands for the usual rule.
    predicates: Sequence[Predicate | None] = (None,)
    prunes_itself = False  # It removes what it no longer wants, so `prune` has nothing to add.

    @property
    def wanted_finalizers(self) -> Sequence[str]:
        return self.finalizers[:1]

    @abstractmethod
    async def apply(self, run: Run) -> Outcome: ...

    @abstractmethod
    async def finalize(self, run: Run) -> Outcome: ...

    def sources(self) -> Iterable[Path]:
        """Return the files and folders of the content, from which its revision is computed."""
        return ()

    def variables(self) -> Iterable[str]:
        """Name the variables of the environment that shape the content, which are part of its revision."""
        return ()

    def can_repair(self, resource: Obj) -> bool:
        """Tell whether it can put the resource's objects back as they were made, with no content."""
        return False

    async def repair(self, run: Run) -> Outcome:
        """Serves a resource that waits for its turn in a rollout, if `can_repair`."""
        return Outcome()

    def ownership(self, resource: Obj) -> Policy:
        return Policy()

    def mark_started(self, status: Status) -> None:
        """Edit the status before a run that is not a mere re-check. An unchanged status is not written."""

    def shows_a_start(self, status: Status) -> bool:
        """Tell whether the status is as `mark_started` left it, so that a run was cut off."""
        return False

    def mark_finished(self, status: Status, outcome: Outcome) -> None:
        """Edit the status after a run. It is called again if the write conflicts.

        Its `failure` and `waiting` are those of the whole run. It is a plain Outcome if the step gave none:
        after a timeout, a crash or a refusal, or if the run stopped at an earlier step.
        """

    def forget(self, ref: Ref) -> None:
        """Drop what is kept for a resource that is gone or no longer ours."""
