"""The Ansible backend's metrics: upstream's, and ours for tasks."""

from collections.abc import Iterable

from watchkeeper.backends.ansible.output.report import Task
from watchkeeper.kube.objects import GVK
from watchkeeper.support.metrics import counter, gauge, histogram

MAX_ACTIONS = 50  # A task's action can be built from a resource's text.

_RESULTS = gauge("ansible_operator_reconcile_result", "Runs by result.", ("GVK", "result"))
_RUN_SECONDS = histogram("ansible_operator_reconciles", "Length of runs.", ("GVK",))
_TASKS = counter("watchkeeper_ansible_tasks", "Tasks by the engine's path: fast or slow.", ("GVK", "path"))
_TASK_SECONDS = histogram(
    "watchkeeper_ansible_task_duration_seconds",
    "Length of tasks, by action and the engine's path.",
    ("action", "path"),
)
_actions: set[str] = set()


def gvk_label(gvk: GVK) -> str:
    return f"{gvk.group}/{gvk.version}, Kind={gvk.kind}"


def record_run(gvk: GVK, seconds: float, *, succeeded: bool) -> None:
    _RESULTS.labels(gvk_label(gvk), "succeeded" if succeeded else "failed").inc()
    _RUN_SECONDS.labels(gvk_label(gvk)).observe(seconds)


def record_tasks(gvk: GVK, tasks: Iterable[Task]) -> None:
    label = gvk_label(gvk)
    for task in tasks:
        if len(_actions) < MAX_ACTIONS:
            _actions.add(task.action)
        action = task.action if task.action in _actions else "other"
        _TASKS.labels(label, task.engine_path).inc()
        _TASK_SECONDS.labels(action, task.engine_path).observe(task.seconds)
