"""What watches.yaml says, checked and with defaults applied. Durations are seconds; paths are absolute."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from watchkeeper.kube.objects import GVK
from watchkeeper.kube.selectors import Selector


@dataclass(frozen=True)
class Role:
    path: Path
    collection_name: str | None = None  # `ns.coll.role`, for a role that lives in a collection.


@dataclass(frozen=True)
class Playbook:
    path: Path


@dataclass(frozen=True)
class Chart:
    path: Path
    project: Path = field(default=Path(), compare=False)  # The folder of watches.yaml.


@dataclass(frozen=True)
class Handler:
    module: str
    function: str
    folder: Path  # Imports start here: the folder of watches.yaml.
    location: str = field(compare=False)  # `watches.yaml:LINE`, for errors at import.

    def __str__(self) -> str:
        return f"{self.module}:{self.function}"


Content = Role | Playbook | Chart | Handler


@dataclass(frozen=True)
class Finalizer:
    name: str
    content: Role | Playbook | Handler | None = None  # None runs the main content with `vars`.
    vars: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Trigger:
    """One more reason to run. Exactly one of the three ways is set."""

    gvk: GVK
    child_status: bool = False  # The status of an owned object of this kind changed.
    by_name: bool = False  # An object of this kind changed: run the resource of the same name.
    by_label: str | None = None  # The same, for the resource that this label's value names.
    selector: Selector = field(default_factory=Selector)


@dataclass(frozen=True)
class Webhook:
    type: Literal["validating", "mutating", "conversion"]
    content: Role | Playbook | Handler
    path: str
    location: str = field(compare=False)
    operations: tuple[str, ...] = ("CREATE", "UPDATE")
    failure_policy: Literal["Fail", "Ignore"] = "Fail"
    timeout_seconds: int = 10
    side_effects: Literal["None", "NoneOnDryRun"] = "None"
    namespace_selector: Mapping[str, Any] | None = None
    object_selector: Mapping[str, Any] | None = None
    match_conditions: tuple[Mapping[str, str], ...] = ()


@dataclass(frozen=True)
class Watch:
    gvk: GVK
    content: Content | None  # None for an entry that has only webhooks.
    location: str = field(default="", compare=False)  # `watches.yaml:LINE`

    reconcile_period: float | None = None  # None uses the flag.
    timeout: float | None = None
    max_concurrent_reconciles: int | None = None
    selector: Selector = field(default_factory=Selector)
    finalizer: Finalizer | None = None
    manage_status: bool = True
    run_once: bool = False
    prune: bool = False
    own_on_apply: bool = True

    watch_dependent_resources: bool = True
    watch_cluster_scoped_resources: bool = False  # The loader's default is true for charts and handlers.
    watch_annotations_changes: bool = False
    watch_read_resources: bool = True
    watch_own_writes: bool = False
    blacklist: frozenset[GVK] = frozenset()
    triggers: tuple[Trigger, ...] = ()
    webhooks: tuple[Webhook, ...] = ()

    # Roles and playbooks
    vars: Mapping[str, Any] = field(default_factory=dict)
    snake_case: Literal["all", "top-level", "legacy", "none"] = "all"
    mark_unsafe: bool = True
    legacy_meta: bool | None = None  # None looks at the content.
    max_runner_artifacts: int = 20

    # Charts
    override_values: Mapping[str, str] = field(default_factory=dict)  # Variables expanded, templates not.
    dry_run_option: Literal["client", "server"] = "client"
    release_name: str | None = None
    crds: Literal["skip", "create", "update"] = "create"
