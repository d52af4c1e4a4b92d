"""The keys of an entry of watches.yaml. Those of one type of content are in its backend's declaration."""

import functools
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Self

from pydantic import Field, ValidateAs

from watchkeeper.kube.objects import GVK, Obj, is_deleting, labels
from watchkeeper.kube.selectors import Selector
from watchkeeper.kube.yaml.rules import BOOLEANS
from watchkeeper.project.backend import Backend, backends
from watchkeeper.project.watches.content import Content
from watchkeeper.project.watches.drift import DriftDetection
from watchkeeper.project.watches.expressions import ComputedFields
from watchkeeper.project.watches.keys import (
    AS_TEXT,
    Choice,
    Data,
    Duration,
    Flag,
    Inline,
    Keys,
    Location,
    Text,
    WholeNumber,
    list_of,
    mapping_of,
    read_by,
    required,
)
from watchkeeper.project.watches.problems import quote
from watchkeeper.project.watches.rollout import Rollout
from watchkeeper.project.watches.schedule import Schedule
from watchkeeper.project.watches.section import Section
from watchkeeper.project.watches.selectors import Matcher, check_label
from watchkeeper.project.watches.steps import (
    CONTENT,
    AllOptions,
    Finalizer,
    Step,
    check_independent,
    check_order,
    chosen_content,
    content_choices,
    ignore_options,
)
from watchkeeper.project.watches.webhooks import Webhook

_NEVER = Schedule()
_MOST_RETRIES = 1_000_000
_OWN_STATUS = ("conditions", "observedGeneration", "watchkeeper")
_READS: dict[str, bool | str] = {**BOOLEANS, "all": "all"}


@dataclass(frozen=True, kw_only=True)
class KindKeys(Keys):
    """A kind of object."""

    group: Annotated[str, AS_TEXT] = ""
    """The API group. It is empty for core kinds such as Secret."""
    version: Annotated[str, required("v1")]
    """The API version, without the group."""
    kind: Annotated[str, required("Memcached")]
    """The kind, as `kubectl api-resources` shows it."""

    def gvk(self) -> GVK:
        return GVK(self.group, self.version, self.kind)

    def checked(self, section: Section) -> Self:
        if "/" in self.version:
            group, _, version = self.version.rpartition("/")
            section.error("version", f"has a group in it; write `group: {group}` and `version: {version}`")
        for key, value in self.gvk()._asdict().items():
            shown = quote(value)
            if "${" in value:
                section.error(key, f"{shown} has a variable that is not set; set it, or write the value")
            elif not re.fullmatch(r"([\w./-]*\w)?", value, re.ASCII):
                section.error(key, f"{shown} is not a name; write it as `kubectl api-resources` shows it")
        if self.kind[:1].islower():
            section.warn("kind", f"letter case counts in a kind; check {quote(self.kind)}")
        return self


_Kind = Annotated[GVK, Inline(lambda section, _: KindKeys.read(section).gvk(), lambda: [KindKeys])]
_ListedKind = Annotated[GVK, ValidateAs(KindKeys, KindKeys.gvk)]


@dataclass(frozen=True)
class Trigger(Keys):
    """One more reason to run. It has exactly one of `childStatus`, `byName` and `byLabel`."""

    gvk: _Kind
    child_status: Flag = False
    """When the status of an owned object of this kind changes, run its owner."""
    by_name: Flag = False
    """When an object of this kind changes, run the resource of the same name."""
    by_label: Text = None
    """When an object of this kind changes, run the resource that this label's value names."""
    selector: Matcher = field(default_factory=Selector)
    """Only objects with these labels count."""

    def checked(self, section: Section) -> Self:
        if self.child_status + self.by_name + bool(self.by_label) != 1:
            ways = "`childStatus: true`, `byName: true` or `byLabel: KEY`"
            section.problems.error(section.line, f"a trigger needs exactly one of {ways}")
        if self.by_label:
            check_label(section, "byLabel", self.by_label)
        return self


@dataclass(frozen=True)
class Watch(Keys):
    """A kind, and what reconciles it."""

    gvk: _Kind
    content: Annotated[
        Content | None, CONTENT.inline
    ]  # None for an entry with `steps`, or with only webhooks.
    location: Location = field(default="", compare=False)
    vars: Data = field(default_factory=dict)
    """Variables for the content. In a role or playbook they win over the spec, and may use Jinja."""
    webhooks: Annotated[tuple[Webhook, ...], list_of(Webhook)] = ()
    """Admission and conversion webhooks for the kind."""
    options: AllOptions = ()
    listed_steps: Annotated[tuple[Step, ...], Field(alias="steps"), list_of(Step)] = ()
    """Playbooks, roles, charts and handlers that run in this order, as one run."""
    reconcilers: Annotated[tuple[Step, ...], list_of(Step)] = ()
    """Like `steps`, but each has its own condition, and runs whatever becomes of the others."""
    step: Annotated[str, Inline(lambda *_: "")] = ""  # The step's name, in one of `steps`.

    # These keys, from `reconcilePeriod` on, don't apply to an entry that has only webhooks.
    reconcile_period: Duration = None
    """The time between re-checks. The default is the flag --reconcile-period."""
    timeout: Duration = None
    """After this long a run fails, and every process that it started is ended."""
    retries: Annotated[
        int | None,
        Field(ge=0, le=_MOST_RETRIES),
        read_by(lambda section, key: section.integer(key, 0, _MOST_RETRIES)),
    ] = None
    """After this many failures of one generation, the resource is refused. The default is no limit."""
    schedule: Annotated[Schedule, Inline(lambda section, _: Schedule.read(section), lambda: [Schedule])] = (
        _NEVER
    )
    run_on_start: Annotated[Literal["always", "changed"], Choice()] = "always"
    """With `changed`, a restart runs only the resources for which something differs from their record."""
    rollout: Annotated[Rollout | None, mapping_of(Rollout)] = None
    """Bring new content to the resources that exist a few at a time, and halt if it breaks one."""
    keep_previous_spec: Flag = False
    """Give each run the last spec that ended as done."""
    max_concurrent_reconciles: Annotated[int | None, WholeNumber(1)] = None
    """How many resources of the kind run at once."""
    selector: Matcher = field(default_factory=Selector)
    """Only resources with these labels are reconciled."""
    finalizer: Annotated[Finalizer | None, mapping_of(Finalizer)] = None
    """What runs before a resource is deleted."""
    finalize_on_deselect: Flag = False
    """Also finalize a resource that stops matching `selector`."""
    manage_status: Flag = True
    """Write conditions and `observedGeneration`."""
    status: ComputedFields = None
    """Fields of the status, which may hold expressions. They are written after the steps."""
    run_once: Flag = False
    """Start no further run once a generation has succeeded, even after a restart."""
    prune: Flag = False
    """After a successful run, delete the owned objects that it no longer touched."""
    own_on_apply: Flag = True
    """Own the objects that server-side apply creates."""
    controller_reference: Flag = False
    """Mark the resource as the controller of what it owns, as charts always do."""
    blacklist: Annotated[frozenset[_ListedKind], list_of(KindKeys)] = frozenset()
    """Kinds whose objects are owned but not watched."""
    triggers: Annotated[tuple[Trigger, ...], list_of(Trigger)] = ()
    """More reasons to run."""
    drift_detection: Annotated[DriftDetection | None, mapping_of(DriftDetection)] = None
    """Which changes to owned objects are left as they are."""
    watch_dependent_resources: Flag = True
    """Run when an owned object is changed or deleted."""
    watch_cluster_scoped_resources: Flag = False
    """The same for owned objects that have no namespace. The default depends on the type of content."""
    watch_annotations_changes: Flag = False
    """Run when the resource's annotations change."""
    watch_read_resources: Annotated[
        bool | Literal["all"], read_by(lambda section, key: section.choice(key, _READS, "true, false or all"))
    ] = True
    """Run when a Secret or ConfigMap that a run read by name changes, or with `all` an object of any kind.
    The default is `watchDependentResources`."""
    watch_own_writes: Flag = False
    """Let a run's own writes start another run."""

    @functools.cached_property
    def steps(self) -> tuple["Watch", ...]:
        """What reconciles the kind, each as an entry with one content. It is empty with only webhooks."""
        if self.content:
            return (self,)
        return tuple(
            replace(
                self,
                step=step.name,
                content=step.content,
                location=step.location,
                vars={**self.vars, **step.vars},
                finalizer=step.finalizer,
                options=step.options,
                webhooks=(),
            )
            for step in self.listed_steps
        )

    @property
    def run_timeout(self) -> float | None:
        """Each of several reconcilers has the whole `timeout`, and so does the pruning after them."""
        return self.timeout and self.timeout * (len(self.reconcilers) + 1)

    def is_deselected(self, resource: Obj) -> bool:
        """Tell whether the resource is to be finalized although it stays."""
        if not self.finalize_on_deselect or is_deleting(resource):
            return False
        return not self.selector.matches(labels(resource))

    def finalizes(self, resource: Obj) -> bool:
        return is_deleting(resource) or self.is_deselected(resource)

    @property
    def backends(self) -> list[Backend]:
        """Those that reconcile the kind."""
        return list(dict.fromkeys(step.content.backend() for step in self.steps if step.content))

    @property
    def contents(self) -> list[Content]:
        """All that the entry runs: to reconcile, to finalize, and for its webhooks."""
        parts = [*self.steps, *(step.finalizer for step in self.steps), *self.webhooks]
        return [part.content for part in parts if part and part.content]

    @property
    def status_fields(self) -> list[str]:
        """Those that the keys `status` and `steps` write, for which the CRD must have room."""
        of_steps = (name for step in self.listed_steps for name in step.content.backend().status_fields)
        return list(dict.fromkeys([*(self.status or ()), *of_steps])) if self.manage_status else []

    @classmethod
    def prepare(cls, section: Section) -> None:
        content, has_webhooks = chosen_content(section), not section.is_empty("webhooks")
        with_webhooks = [each for each in backends().values() if has_webhooks and each.serves_webhooks]
        controller_keys = cls.names(start="reconcilePeriod")
        if lists := [key for key in ("steps", "reconcilers") if not section.is_empty(key)]:
            _refuse_keys_of_steps(section, lists[0], with_webhooks)
            if len(lists) > 1:
                section.error("reconcilers", "can't stand beside `steps`; keep one of the two lists")
        elif content:
            for key, reason in content.backend().ignores.items():
                if key in controller_keys or not has_webhooks:
                    section.ignore([key], reason)
            ignore_options(section, but=[content.backend(), *with_webhooks])
        elif has_webhooks:
            section.ignore(controller_keys, "the entry has only webhooks")
            ignore_options(section, but=with_webhooks)
        else:
            fix = f"add {content_choices('steps', 'webhooks')}"
            section.problems.error(section.line, f"the entry has nothing to run; {fix}")

    def checked(self, section: Section) -> Self:
        if self.finalizer:
            self.finalizer.check_against(self.content, section)
        if self.run_once and self.schedule.schedule:
            section.error("schedule", "can't go with `runOnce`, which allows no second run; remove one")
        if self.finalize_on_deselect and not self.selector.requirements:
            section.error("finalizeOnDeselect", "needs a `selector` that a resource can leave; add one")
        if self.reconcilers and not self.listed_steps:
            check_independent(section, self.reconcilers, self.status)
            return replace(self, listed_steps=self.reconcilers)._completed(section)
        check_order(section, self.listed_steps, after_all=(self.content, self.options, self.status))
        return self._completed(section)

    def _completed(self, section: Section) -> Self:
        self._check_status(section)
        self._check_fleet(section)
        reads = (
            self.watch_read_resources
            if section.text("watchReadResources")
            else self.watch_dependent_resources
        )
        cluster_scoped = any(backend.watches_cluster_scoped for backend in self.backends)
        return replace(
            self,
            watch_cluster_scoped_resources=section.boolean("watchClusterScopedResources", cluster_scoped),
            watch_read_resources=reads,
            webhooks=tuple(
                replace(hook, path=hook.path or hook.default_path(self.gvk)) for hook in self.webhooks
            ),
        )

    def _check_status(self, section: Section) -> None:
        if self.status and not self.manage_status:
            section.error("status", "can't go with `manageStatus: false`, which writes none; remove one")
        taken = {*_OWN_STATUS, *(name for backend in self.backends for name in backend.status_fields)}
        for name in sorted(taken.intersection(self.status or ())):
            section.error("status", f"the operator writes {quote(name)} itself; give the field another name")

    def _check_fleet(self, section: Section) -> None:
        if self.rollout and self.run_once:
            section.error("rollout", "can't go with `runOnce`, which new content doesn't repeat; remove one")
        elif self.rollout and not self.manage_status:
            section.error("rollout", "needs the conditions that `manageStatus: false` turns off; remove one")
        elif self.rollout and self.gvk.is_built_in:
            section.error(
                "rollout", f"needs a status and a record, which a {self.gvk.kind} doesn't get; remove it"
            )


def _refuse_keys_of_steps(entry: Section, listed: str, with_webhooks: Collection[Backend]) -> None:
    """To ignore one of these would install a chart with other values, or delete without a clean-up."""
    unused = (each.options for each in backends().values() if each.options and each not in with_webhooks)
    for key in (*CONTENT.names(), "finalizer", *(name for options in unused for name in options.names())):
        if key in entry:
            entry.error(key, f"can't stand beside `{listed}`; move it into the {listed[:-1]} that it is for")
