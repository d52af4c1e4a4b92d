"""Sums up a run's events in a report."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from watchkeeper.backends.ansible.engine import RUN_RESTARTED, Ending, Event, Exit
from watchkeeper.backends.ansible.output import failures
from watchkeeper.support.durations import format_duration, parse_duration

RESULTS = {f"runner_on_{result}": result for result in ("ok", "failed", "skipped", "unreachable")}

# In a run that succeeds, each of these events stands for work that was not done.
_DOUBTS = {
    "runner_on_failed": 'task "{task}" failed, and the run went on',
    "runner_item_on_failed": 'an item of task "{task}" failed, and the run went on',
    "runner_on_async_failed": 'the job of task "{task}" failed, and the run went on',
    "runner_on_unreachable": 'task "{task}" could not reach its host',
    "playbook_on_no_hosts_matched": 'play "{play}" matched no host',
}
_INCLUDES = ("include_tasks", "include_role", "include")


@dataclass(frozen=True, slots=True)
class Task:
    """One task's result on one host."""

    name: str
    action: str  # Without its collection, as in `fail`.
    location: str  # `file:line`
    host: str
    seconds: float
    engine_path: str
    message: str = ""  # Why it failed, in upstream's words.
    details: str = ""  # What the message leaves out, such as stderr.
    uuid: str = field(default="", compare=False)
    ended_at: float = field(default_factory=time.time, compare=False)  # A Task is made as its result comes.

    def describe_failure(self) -> str:
        place = f" ({self.location})" if self.location else ""
        return f'Task "{self.name}"{place} failed: {self.message}\n{self.details}'.strip()

    def summarize_failure(self) -> str:
        """Return the message alone, unless it would not tell which task failed."""
        is_vague = self.message in (failures.HIDDEN_REASON, failures.NO_REASON)
        return self.describe_failure() if is_vague else self.message


@dataclass
class Report:
    """Nothing here is masked. Ansible hides the facts and messages of `no_log` tasks from it."""

    error: str | None = None  # Why the run failed, if no task is to blame.
    failed_tasks: list[Task] = field(default_factory=list)  # These were neither ignored nor rescued.
    tasks: list[Task] = field(default_factory=list)  # Skipped tasks are left out.
    skipped_in_plan: list[Task] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # From `set_fact`.
    # The last value that `set_fact` gave `step_output`. It is whole, even under `no_log`.
    output: Any = field(default=None, repr=False)
    output_is_secret: bool = False  # The task that set it has `no_log`.
    output_error: str | None = None  # Why it can't be passed on.
    requeue_after: float | None = None
    recap: dict[str, Any] | None = None  # Upstream's `ansibleResult`.
    doubt: str | None = None  # Why a run that succeeded may not have touched all that it wants.
    waiting: str | None = None  # What the run waits for. `requeue_after` is then the longest wait.
    refused: bool = False  # `error` says why.
    ended_by: Task | None = None  # The `wait` or `refuse` that ended the run.

    @property
    def failure(self) -> str | None:
        """None if Ansible says that the run succeeded."""
        return "\n".join(task.describe_failure() for task in self.failed_tasks) or self.error


class Reporter:
    def __init__(self) -> None:
        self._restart()

    def _restart(self) -> None:
        self._report = Report()
        self._stats: dict[str, Any] = {}
        self._failures: list[Task] = []
        self._unreachable: list[Task] = []
        self._last_error = ""
        self._item_causes: list[str] = []  # Why items of the current loop failed.
        self._requeued_by = ""  # The name of the last `requeue_after`.
        self._since_requeue: set[str] = set()  # The uuids of the tasks that started after the first.

    def take(self, event: Event) -> None:
        kind, data, printed = event["event"], event.get("event_data") or {}, event.get("stdout", "")
        if kind in _DOUBTS and not self._report.doubt:
            self._report.doubt = _DOUBTS[kind].format(task=task_name(data), play=data.get("play", ""))
        if self._report.requeue_after is not None and "task_uuid" in data:
            self._since_requeue.add(data["task_uuid"])
        if kind in RESULTS:
            self._take_result(RESULTS[kind], data, printed)
        elif kind == "runner_item_on_ok":
            self._take_values(data)
        elif kind == "runner_item_on_failed":
            # From ansible-core 2.21, the loop's own result doesn't say which items failed.
            values = data.get("res") or {}
            self._item_causes += [str(values.get("msg", "")), *failures.printed_causes(values, printed)]
        elif kind == "playbook_on_stats":
            self._stats = data
            self._report.recap = _recap(data, event.get("created", ""))
        elif kind == RUN_RESTARTED:
            self._restart()
        elif kind == "error":
            self._last_error = printed

    def finish(self, ending: Exit) -> Report:
        report = self._report
        if output := ending.step_output:
            report.output, report.output_is_secret = json.loads(output["json"]), output["is_secret"]
            report.output_error = output["error"]
        if ending.code == 0:
            report.doubt = report.doubt or ending.omission or (None if report.recap else "no play ran")
            if ending.ending:
                self._take_ending(ending.ending)
            elif not self._since_requeue.isdisjoint(ending.play_ends):
                when = f" in {format_duration(report.requeue_after)}" if report.requeue_after else ""
                report.waiting = f'Task "{self._requeued_by}" asked for another run{when}, and the play ended'
            return report
        # Events don't say which failures were rescued, but the recap counts those that were not.
        for counts, tasks in (("failures", self._failures), ("dark", self._unreachable)):
            for host, count in (self._stats.get(counts) or {}).items():
                report.failed_tasks += [task for task in tasks if task.host == host][-count:] if count else []
        report.failed_tasks = [_with_template_line(task, ending) for task in report.failed_tasks]
        if not report.failed_tasks:
            report.error = failures.with_location(ending.output) or _describe_exit(ending.code)
        return report

    def _take_ending(self, ending: Ending) -> None:
        report = self._report
        unknown = Task(name="", action="", location="", host="", seconds=0.0, engine_path="slow")
        task = next((each for each in reversed(report.tasks) if each.uuid == ending["task"]), unknown)
        if ending["outcome"] == "failed":
            report.failed_tasks = [replace(task, message=ending["message"] or failures.HIDDEN_REASON)]
            return
        report.ended_by = task
        message = ending["message"] or f'Task "{task.name}" ended the run; {failures.HIDDEN_REASON}'
        if ending["outcome"] == "refused":
            report.error, report.refused = message, True
        else:
            report.waiting = message
            report.requeue_after = min(filter(None, (ending["after"], report.requeue_after)), default=None)

    def _take_result(self, result: str, data: dict[str, Any], printed: str) -> None:
        values = data.get("res") or {}
        causes, self._item_causes = self._item_causes + failures.printed_causes(values, printed), []
        if result == "skipped" and not values.get("plan_skipped"):
            return
        message, details = ("", "") if result in ("ok", "skipped") else failures.explain(values, causes)
        if message and action_of(data) in _INCLUDES:  # The fault is in the included file, so name that.
            message = failures.with_location(message, printed, self._last_error)
        task = Task(
            name=task_name(data),
            action=action_of(data),
            location=data.get("task_path") or "",
            host=data.get("host", ""),
            seconds=data.get("duration") or 0.0,
            engine_path=data.get("engine_path", "slow"),
            message=failures.without_excerpt(message, data.get("task_path") or ""),
            details=details,
            uuid=data.get("task_uuid", ""),
        )
        if values.get("plan_skipped"):
            self._report.skipped_in_plan.append(task)
        if result == "skipped":
            return
        self._report.tasks.append(task)
        if result == "ok":
            self._take_values(data)
        elif result == "unreachable":
            self._unreachable.append(task)
        elif not data.get("ignore_errors"):
            self._failures.append(task)

    def _take_values(self, data: dict[str, Any]) -> None:
        action, values = action_of(data), data.get("res") or {}
        if action == "set_fact":
            self._report.facts |= values.get("ansible_facts") or {}
        elif action == "requeue_after":
            with suppress(ValueError):
                self._report.requeue_after = parse_duration(str(values.get("period")))
                self._requeued_by = task_name(data)


def action_of(data: dict[str, Any]) -> str:
    return str(data.get("task_action", "")).rpartition(".")[2]


def task_name(data: dict[str, Any]) -> str:
    return str(data.get("task", ""))


def _with_template_line(task: Task, ending: Exit) -> Task:
    error, place = ending.places.get(task.uuid, ("", ""))
    if error and error in task.message:
        return replace(task, message=f"{place}: {task.message}")
    if error and error in task.details:  # An item of a loop failed.
        return replace(task, details=f"{place}: {task.details}")
    return task


def _recap(stats: dict[str, Any], created: str) -> dict[str, Any]:
    names = ("ok", "changed", "skipped", "failures")
    return {name: (stats.get(name) or {}).get("localhost", 0) for name in names} | {"completion": created}


def _describe_exit(code: int) -> str:
    if code < 0:
        return f"Ansible was killed by signal {-code}; if the container is short of memory, raise its limit"
    return f"Ansible exited with status {code}; set ANSIBLE_DEBUG_LOGS=true to see all its output"
