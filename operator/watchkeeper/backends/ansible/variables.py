"""The variables that a role or playbook gets for one resource."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from watchkeeper.backends.ansible.declaration import AnsibleOptions
from watchkeeper.backends.ansible.reachable import wants_legacy_meta
from watchkeeper.backends.ansible.snake_case import snake_case_keys
from watchkeeper.controller.executor import Run
from watchkeeper.kube.objects import GVK, Obj, without
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.timestamps import timestamp

RUN_VARIABLE = "watchkeeper_run"

_RESERVED_NAMES = Path(__file__).with_name("reserved_variables.txt")
# Ansible builds these names from an interpreter's or a connection's, or takes any with the prefix.
_RESERVED_PATTERN = re.compile(
    r"ansible_.+_interpreter|ansible_local_(host|port|user)|(_ansible|ansible_winrm|ansible_psrp)_.*"
)
# Ansible's own value beats an extra variable: everywhere, or in a role, a loop or a template file.
_OVERRIDDEN = frozenset(
    {"environment", "groups", "play_hosts", "vars", "ansible_current_hosts", "ansible_failed_hosts"}
    | {"role_names", "role_name", "role_uuid", "item", "ansible_managed"}
    | {f"template_{part}" for part in ("host", "path", "mtime", "uid", "run_date", "destpath", "fullpath")}
    | {"true", "false", "none", "self", "_task"}
)


@dataclass(frozen=True)
class Variables:
    data: dict[str, Any]  # Their text is never evaluated.
    templated: dict[str, Any]  # Their text may hold Jinja.
    ignored: list[str]  # Spec keys, as variable names, that Ansible itself would act on.
    overridden: list[str]  # Spec keys that are passed on, but that Ansible's own values may hide.

    @property
    def merged(self) -> dict[str, Any]:
        return self.data | self.templated


def variables_for(watch: Watch, resource: Obj, run: Run | None = None) -> Variables:
    """Without a run, `watchkeeper_run` is as on a first one."""
    options = AnsibleOptions.of(watch)
    spec = found if isinstance(found := resource.get("spec"), dict) else {}
    from_resource = snake_case_keys(spec, options.snake_case)
    ignored = [name for name in from_resource if is_reserved(name)]
    for name in ignored:
        del from_resource[name]

    metadata, whole = resource["metadata"], resource_variable(watch.gvk)
    identity = {"name": metadata["name"], "namespace": metadata.get("namespace") or ""}
    ours = {"ansible_operator_meta": identity, whole: resource, f"{whole}_spec": spec}
    if wants_legacy_meta(watch):
        ours["meta"] = identity
    about_run = {RUN_VARIABLE: _describe(run)}
    overridden = [name for name in from_resource if name in _OVERRIDDEN or name in ours or name in about_run]
    from_resource = without(from_resource, RUN_VARIABLE) | ours

    from_watch = dict(watch.vars)
    if watch.finalizer and watch.finalizes(resource):
        from_watch |= watch.finalizer.vars
    if options.mark_unsafe:
        return Variables(from_resource | about_run, from_watch, ignored, overridden)
    return Variables(about_run, from_resource | from_watch, ignored, overridden)


def _describe(run: Run | None) -> Obj:
    return {
        "causes": run.cause_names if run else [],
        "attempt": run.attempt if run else 1,
        "previous_spec": run.previous_spec if run else None,
        "scheduled_at": timestamp(run.scheduled_at) if run and run.scheduled_at else None,
        "outputs": run.outputs if run else {},
    }


def resource_variable(gvk: GVK) -> str:
    return f"_{gvk.group}_{gvk.kind.lower()}".replace(".", "_").replace("-", "_")


def is_reserved(name: str) -> bool:
    """Tell whether Ansible or one of its plugins acts on a variable of this name."""
    return name in _reserved_names() or _RESERVED_PATTERN.fullmatch(name) is not None


@functools.cache
def _reserved_names() -> frozenset[str]:
    lines = _RESERVED_NAMES.read_text().splitlines()
    return frozenset(name for line in lines if not line.startswith("#") for name in line.split())
