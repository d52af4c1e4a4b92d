"""The ledger of one run: the calls that it made and the objects that it touched."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from watchkeeper.kube.discovery import ApiResource
from watchkeeper.kube.objects import GVK, Obj, Ref, version_of
from watchkeeper.proxy.masking import Masker
from watchkeeper.proxy.target import Target

_TIMELINE_CALLS = 1000  # A limit, since a run may poll for hours.
_ORDINARY_REFUSALS = (404, 409)  # These are how a run learns that an object is missing, or is there.
_SERVICE = GVK("", "v1", "Service")


class AuditEvent(NamedTuple):
    target: Target
    status: int
    started_at: float  # Unix time.
    ended_at: float


class Mention(NamedTuple):
    group: str
    plural: str
    namespace: str
    name: str


class Query(NamedTuple):
    """What a read asked for: one object by its name, or a list. A list with no namespace is of all."""

    gvk: GVK
    namespace: str
    name: str = ""
    labels: str = ""
    fields: str = ""

    @property
    def ref(self) -> Ref:
        return Ref(self.gvk, self.namespace, self.name)

    def covers(self, ref: Ref) -> bool:
        """Tell whether the object is in the right place, whatever the selectors say of it."""
        return ref.gvk == self.gvk and self.namespace in ("", ref.namespace) and self.name in ("", ref.name)

    def __str__(self) -> str:
        if self.name:
            return str(self.ref)
        place = f" in {self.namespace}" if self.namespace else ""
        selectors = ",".join(filter(None, (self.labels, self.fields)))
        return f"any {self.gvk.kind}{place}{f' with {selectors}' if selectors else ''}"


class Listing(NamedTuple):
    version: int
    refs: set[Ref]


class Action(Enum):
    READ = auto()  # By name, whether found or not.
    LISTED = auto()  # Recorded only for objects that the resource owns.
    WROTE = auto()
    DELETED = auto()


class Sighting(NamedTuple):
    action: Action
    resource: ApiResource
    ref: Ref
    obj: Obj | None  # None if missing, deleted, or seen only through a subresource such as /scale.
    version: int = 0
    uid: str = ""
    created: bool = False


@dataclass(slots=True)
class Entry:
    obj: Obj | None = None  # As last seen.
    actions: set[Action] = field(default_factory=set)
    written_versions: set[int] = field(default_factory=set)
    created: bool = False
    step: str = ""  # The step and the task that last changed it.
    task: str = ""
    # The versions at which it was first and last seen. They are 0 where it was missing.
    first_version: int = 0
    version: int = 0
    is_stale: bool = False  # Someone else changed it between two of the run's calls.

    def is_overtaken_by(self, sighting: Sighting) -> bool:
        if sighting.version == self.version or Action.DELETED in (sighting.action, *self.actions):
            return False
        if sighting.action is not Action.WROTE:
            return True
        # The answer to a write also has what others did before it, which shows only in the status.
        return bool(sighting.obj and self.obj and sighting.obj.get("status") != self.obj.get("status"))


class Ledger:
    def __init__(self) -> None:
        self.calls: dict[Target, int] = {}  # Each distinct call, with its last HTTP status.
        self.timeline: list[AuditEvent] = []
        self.denied: set[Target] = set()  # Those that RBAC refused.
        self.objects: dict[Ref, Entry] = {}
        self.lists: dict[Query, Listing] = {}  # Each as the run first saw it.
        # What calls were about, where they showed no whole object. An empty name or namespace means any.
        self.mentions: set[Mention] = set()
        self.failures: dict[Target, int] = {}  # Calls whose last try failed. Those that create have a name.
        self.not_owned: set[Ref] = set()  # Nominated for deletion, and found gone or someone else's.
        self.inputs: set[Ref] = set()  # What expressions read. Any change to one calls for a run.
        self.creating_steps: dict[tuple[str, str], set[str]] = {}  # By the group and plural that they made.
        self.mask = Masker()
        self.step = ""  # The step under way, if the entry has steps.
        self.task = ""  # The task under way, if the backend has tasks. It keeps this current.
        self.listeners: list[Callable[[Sighting], None]] = []

    def called(self, target: Target, status: int, body: bytes = b"", started_at: float = 0.0) -> None:
        self.calls[target] = status
        if status == 201 or target.verb == "create":
            self.creating_steps.setdefault((target.group, target.plural), set()).add(self.step)
        if len(self.timeline) < _TIMELINE_CALLS:
            now = time.time()
            self.timeline.append(AuditEvent(target, status, started_at or now, now))
        # Quotas and admission answer 403 too, but no rule would help against those.
        if status == 403 and f" cannot {target.verb} resource ".encode() in body:
            self.denied.add(target)
        elif status == 403 and b"cannot set an ownerRef on a resource you can" in body:
            self.denied.add(target._replace(verb="delete"))

    def read_cache(self, target: Target, status: int) -> None:
        """Note a read that made no call, with the calls that its cache needs a role to allow."""
        self.calls[target] = status
        for verb in ("list", "watch"):
            self.calls.setdefault(target._replace(verb=verb, name=""), 200)

    def answered(self, target: Target, status: int) -> None:
        """Note how a call ended that the run itself asked for."""
        if target.name:
            self.mention(target, target.namespace, target.name)
        if status < 400 or status in _ORDINARY_REFUSALS:
            self.failures.pop(target, None)
        else:
            self.failures[target] = status

    def mention(self, target: Target, namespace: str, name: str) -> None:
        self.mentions.add(Mention(target.group, target.plural, namespace, name))

    def was_mentioned(self, ref: Ref, plural: str) -> bool:
        return any(
            Mention(ref.gvk.group, plural, namespace, name) in self.mentions
            for namespace in (ref.namespace, "")
            for name in (ref.name, "")
        )

    def record(self, sighting: Sighting) -> None:
        entry = self.objects.get(sighting.ref)
        if entry is None:
            entry = self.objects[sighting.ref] = Entry(first_version=sighting.version)
        elif entry.is_overtaken_by(sighting):
            entry.is_stale = True
        entry.version = sighting.version
        entry.actions.add(sighting.action)
        if sighting.obj or sighting.uid:  # The name of an object that exists is no secret.
            self.mask.keep(sighting.ref.name, sighting.ref.namespace)
            if sighting.ref.gvk == _SERVICE:  # Nor is its host, which often stands beside a password.
                host = f"{sighting.ref.name}.{sighting.ref.namespace}"
                self.mask.keep(host, f"{host}.svc", f"{host}.svc.cluster.local")
        entry.created = entry.created or sighting.created
        if sighting.action in (Action.WROTE, Action.DELETED) and sighting.obj != (entry.obj or {}):
            entry.step, entry.task = self.step, self.task
        if sighting.action is Action.WROTE:
            entry.written_versions.add(sighting.version)
        if sighting.obj or sighting.action is not Action.WROTE:
            entry.obj = sighting.obj
        for listener in self.listeners:
            listener(sighting)

    def newest(self, obj: Obj) -> Obj:
        """Return the object as the run last saw it, if that is newer than the one given."""
        entry = self.objects.get(Ref.of(obj))
        return entry.obj if entry and entry.obj and version_of(entry.obj) > version_of(obj) else obj
