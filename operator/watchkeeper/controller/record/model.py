"""What the record holds. Whoever may edit the resource can forge it, so it only nominates objects."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from watchkeeper.controller.annotations import RECONCILE_AT
from watchkeeper.kube import codec
from watchkeeper.kube.objects import GVK, Obj, Ref, annotations, without
from watchkeeper.support.cron import Cron

MAX_LISTED = 100  # For each list of objects in the history.
MAX_INVENTORY = 1500  # Twice as many can be stored, within the 256 KiB that all annotations may take.

UNKNOWN = "?"  # A stamp that matches nothing.

Inventory = dict[str, Ref]  # The candidates for pruning, by UID.


class Timer(NamedTuple):
    """When the next run is, if no change comes first."""

    cause: str
    seconds: float  # After the end of the last run.
    at: str  # It is out of date once a run has passed that was not worth a write.


class Progress(NamedTuple):
    """Where a resource stands between its runs."""

    subject: str = ""  # A digest of the generation, request and revision that this is about; empty if done.
    failures: int = 0
    is_refused: bool = False
    has_inputs: bool = False  # The refusal may rest on something other than the resource and the content.
    waiting: str = ""  # What it waits for.
    since: str = ""
    watching: tuple[str, ...] = ()
    timer: Timer | None = None


class ScheduleState(NamedTuple):
    cron: Cron
    last: datetime  # Every time up to this one has had its run, or was before the schedule was set.
    due: datetime | None = None  # The time whose runs have not yet ended as done.


class PreviousSpec(NamedTuple):
    name: str  # The resource's.
    spec: Obj


class Followed(NamedTuple):
    """An object whose changes run the resource, as it stood when the last run that was done had ended."""

    ref: Ref
    role: str  # One or more of "child", "read" and "input", joined by "+".
    stamp: str = ""  # It differs after any change that calls for a run. It is empty if unknown.

    @property
    def is_read(self) -> bool:
        return "read" in self.role


class LastRun(NamedTuple):
    """What the last run was for, however it ended."""

    subject: "RanOnce"
    revision: str
    notes: str = ""  # A digest of the annotations, if they start runs.
    triggers: str = ""  # The stamp, as of its start, of the objects that map to the resource.
    turn: str = ""  # When the latest turn began in which it ran.
    before: str = ""  # The revision that this one replaced in a rollout.


class Turn(NamedTuple):
    """A resource's part in a rollout. It stays in the record until it has passed."""

    revision: str
    since: str
    deadline: str
    rank: int
    before: str  # The revision that it had before this turn, and before any that never passed.
    was_well: bool  # It was up on that revision.
    may_halt: bool


@dataclass(frozen=True, slots=True)
class History:
    """The last runs and what they touched, for `operator explain`, restarts and rollouts."""

    runs: list[Obj] = field(default_factory=list)  # Newest first.
    owns: list[Ref] = field(default_factory=list)
    reads: list[Ref] = field(default_factory=list)
    revision: str = ""  # The revision of the content that last succeeded, if known.
    entry: Obj = field(default_factory=dict)  # What `explain` needs of watches.yaml outside the project.
    in_annotation: bool = False  # Once the status has had no room for it, it stays in the annotation.
    progress: Progress = field(default_factory=Progress)
    last: LastRun | None = None
    followed: list[str] = field(default_factory=list)  # As `parts` encodes them, since few runs need more.
    turn: Turn | None = None


class RanOnce(NamedTuple):
    """What a run was for. A `runOnce` run is not repeated for the same."""

    uid: str
    generation: str
    request: str  # The value of `reconcile-at`.
    digest: str = ""  # Identifies the resource after a restore. It is empty if unknown.

    @classmethod
    def of(cls, resource: Obj) -> "RanOnce":
        metadata = resource["metadata"]
        content = without(resource, "metadata", "status")
        # Some built-in kinds have no generation, and a Deployment's changes with its annotations.
        generation = digest_of(content) if GVK.of(resource).is_built_in else metadata.get("generation")
        del content["apiVersion"]  # A restore may use another API version, as it may another namespace.
        request = annotations(resource).get(RECONCILE_AT, "")
        return cls(metadata["uid"], str(generation), request, digest_of([metadata["name"], content]))

    @classmethod
    def parse(cls, marker: str, digest: str = "") -> "RanOnce | None":
        match marker.split("/", 3):
            case ["v1", uid, generation, request]:
                return cls(uid, generation, request, digest)
        return None

    @property
    def marker(self) -> str:
        return f"v1/{self.uid}/{self.generation}/{self.request}"

    def covers(self, wanted: "RanOnce") -> bool:
        """Tell whether this run is the wanted one. Removing `reconcile-at` asks for no other."""
        return self[:2] == wanted[:2] and wanted.request in ("", self.request)


class Record(NamedTuple):
    history: History
    inventory: Inventory
    ran_once: RanOnce | None = None
    is_damaged: bool = False  # An annotation could not be read, so the inventory may lack objects.
    schedule: ScheduleState | None = None
    previous_spec: PreviousSpec | None = None
    begun: RanOnce | None = None  # The `runOnce` run that has started, until it is done.


def digest_of(value: object) -> str:
    return hashlib.sha256(codec.snapshot(value)).hexdigest()[:16]
