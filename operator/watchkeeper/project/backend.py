"""The backends that there are, and what the rest of Watchkeeper may know of each.

A backend has three parts, so that a process loads only what it needs: this declaration, which is read with
watches.yaml; a `Provider`, which runs content; and an `Authoring`, which serves the other commands.
"""

import functools
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from watchkeeper.project.watches.content import Content
    from watchkeeper.project.watches.model import Watch
    from watchkeeper.project.watches.steps import Options

# Each backend's name, and where its declaration is. They are named and not imported, since they lie above.
REGISTRY = {
    "ansible": "watchkeeper.backends.ansible.declaration:BACKEND",
    "python": "watchkeeper.backends.python.declaration:BACKEND",
    "helm": "watchkeeper.backends.helm.declaration:BACKEND",
}
DEFAULT_BACKEND = "python"

IMAGE_VARIANT = "WATCHKEEPER_VARIANT"  # A base image's build argument, and a variable in it.
FULL_IMAGE = "full"


@dataclass(frozen=True, kw_only=True, eq=False)
class Backend:
    provider: str  # `module:Class`, a subclass of backends.provider.Provider.
    authoring: str = "watchkeeper.backends.authoring:Authoring"  # A subclass of this default.

    # How its entries are read.
    contents: Sequence["type[Content]"]
    options: "type[Options] | None" = None
    ignores: Mapping[str, str] = field(default_factory=dict)  # Common keys that don't apply, and why not.
    serves_webhooks: bool = True
    expands_variables: bool = True
    watches_cluster_scoped: bool = True  # The default of `watchClusterScopedResources`.

    # How it runs.
    period: float = 36_000.0  # Seconds between re-checks, if neither the entry nor a flag says.
    runs_per_cpu: int = 1  # For each kind.
    idle_mib: int = 90  # The whole operator's memory, with a margin over what the benchmarks show.
    run_mib: int = 1
    loads_files_once: bool = False  # An edit of its files needs a new runner, and not only a new run.
    plan_caveat: str | None = None  # What a plan can't keep from happening.
    status_fields: Sequence[str] = ()  # Those that it writes, and that the key `status` must leave alone.
    sweeps: bool = False  # Its provider has a `sweeper` for what a step leaves when it is removed.
    # What `explain` needs with no project at hand.
    recorded: Callable[["Watch"], dict[str, Any]] = lambda _: {}

    # What it needs beyond the calls of its runs.
    rules: Sequence[dict[str, Any]] = ()  # RBAC rules, in the namespace of each resource.
    child_verbs: Sequence[str] = ()  # What it may some day do to an object that a run has created.

    # The slim base images that can run it, smallest first. The full one can run every backend.
    slim_images: Sequence[str] = ()

    # `module:function` names. Each gives a local run something that the image has, and returns variables.
    installers: Sequence[str] = ()

    # How a project starts.
    plugin: str = ""  # Its `layout` in a PROJECT file.
    starter_flags: Sequence[str] = ()  # Flags of `create api` that imply it.
    default_api: tuple[str, str] | None = None  # The short group and the version, if a kind needs none.

    def runs_in(self, variant: str) -> bool:
        return variant in (FULL_IMAGE, *self.slim_images)


@functools.cache
def backend_named(name: str) -> Backend:
    backend: Backend = pkgutil.resolve_name(REGISTRY[name])
    return backend


def backends() -> dict[str, Backend]:
    return {name: backend_named(name) for name in REGISTRY}
