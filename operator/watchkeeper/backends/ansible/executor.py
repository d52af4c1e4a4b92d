"""Reconciles one kind with a role or playbook."""

import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import structlog

from watchkeeper.backends.ansible import conditions
from watchkeeper.backends.ansible.artifacts import Artifacts, Transcript, upstream_inventory
from watchkeeper.backends.ansible.declaration import AnsibleOptions, Playbook, Role
from watchkeeper.backends.ansible.engine import Event
from watchkeeper.backends.ansible.output import metrics
from watchkeeper.backends.ansible.output.report import Report, task_name
from watchkeeper.backends.ansible.output.task_logs import TaskLog
from watchkeeper.backends.ansible.reachable import contents_of, sources_of, wants_legacy_meta
from watchkeeper.backends.ansible.runner import AnsibleRunner
from watchkeeper.backends.ansible.variables import Variables, resource_variable, variables_for
from watchkeeper.backends.provider import BackendSettings
from watchkeeper.controller.executor import Executor, Outcome, Run, TimedTask
from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube import codec
from watchkeeper.kube.objects import GVK, Obj, Ref, annotations
from watchkeeper.project.watches.model import Watch

log = structlog.get_logger("runner")

_ANNOTATION_PREFIXES = ("ansible.sdk.operatorframework.io", "ansible.operator-sdk")
_TASK_STARTS = ("playbook_on_task_start", "playbook_on_handler_task_start")
_MAX_VERBOSITY = 7
_FINALIZER_RETRY_SECONDS = 5.0
_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")


@dataclass
class AnsibleOutcome(Outcome):
    recap: conditions.Recap = None
    task_messages: str = ""  # Upstream's text for the Failure condition, masked.
    task_locations: Sequence[str] = ()  # `file:line` of each task that ran, for `operator rbac`.


class AnsibleExecutor(Executor):
    def __init__(
        self, watch: Watch, settings: BackendSettings, runner: AnsibleRunner, artifacts: Artifacts
    ) -> None:
        # Finding this out reads the content's files, so it is done here and not for each run.
        legacy_meta = wants_legacy_meta(watch, settings.ansible_roles_path)
        self._options = replace(AnsibleOptions.of(watch), legacy_meta=legacy_meta)
        self._watch = replace(watch, options=(self._options,))
        self._contents = contents_of(watch)
        self._settings = settings
        self._runner = runner
        self._artifacts = artifacts
        self._verbosity = _verbosity_of(watch.gvk, settings.ansible_verbosity)
        self.finalizers = (watch.finalizer.name,) if watch.finalizer else ()

    def sources(self) -> list[Path]:
        roles_flag = self._settings.ansible_roles_path
        return [path for content in self._contents for path in sources_of(content, roles_flag)]

    async def apply(self, run: Run) -> Outcome:
        return await self._run(run, self._contents[0])

    async def finalize(self, run: Run) -> Outcome:
        return await self._run(run, self._contents[-1])

    def mark_started(self, status: Status) -> None:
        conditions.mark_started(status)

    def shows_a_start(self, status: Status) -> bool:
        return conditions.shows_a_start(status)

    def mark_finished(self, status: Status, outcome: Outcome) -> None:
        ours = outcome if isinstance(outcome, AnsibleOutcome) else AnsibleOutcome()
        if outcome.failure is not None:
            conditions.mark_failed(status, ours.task_messages or outcome.failure, ours.recap)
        elif outcome.waiting is not None:
            conditions.mark_waiting(status)
        else:
            conditions.mark_succeeded(status, ours.recap)

    def forget(self, ref: Ref) -> None:
        self._artifacts.forget(ref)

    async def _run(self, run: Run, content: Role | Playbook) -> Outcome:
        started, report = time.monotonic(), None
        try:
            report = await self._run_content(run, content)
            # Outside a step, the fact is like any other.
            if self._watch.step and report.output_error and report.failure is None:
                report.error, report.waiting = report.output_error, None
        finally:
            succeeded = report is not None and report.failure is None
            metrics.record_run(self._watch.gvk, time.monotonic() - started, succeeded=succeeded)
        metrics.record_tasks(self._watch.gvk, report.tasks)
        mask = run.session.ledger.mask
        if report.output_is_secret:
            mask.add_all(report.output)
        tasks = [
            TimedTask(mask(task.name), task.seconds, task.ended_at - task.seconds) for task in report.tasks
        ]
        return AnsibleOutcome(
            failure=report.failure,
            permanent=report.refused,
            waiting=report.waiting,
            requeue_after=_next_run(report, run) if succeeded else None,
            doubt=mask(report.doubt) if succeeded and report.doubt else None,
            output=report.output,
            tasks=tasks,
            recap=report.recap,
            task_locations=[task.location for task in report.tasks],
            task_messages="\n".join(mask(task.summarize_failure()) for task in report.failed_tasks),
            skipped=[f"{task.name} ({task.action})" for task in report.skipped_in_plan],
        )

    async def _run_content(self, run: Run, content: Role | Playbook) -> Report:
        variables = variables_for(self._watch, codec.copied(run.resource), run)
        for warning in _spec_warnings(variables, self._watch.gvk):
            log.warning(warning)
            run.record_event("Warning", "SpecKeyIgnored", warning)

        ref, mask = run.ref, run.session.ledger.mask
        verbosity = _annotated_number(run.resource, "verbosity")
        raw = (verbosity or 0) > 0 or (_number(os.environ.get("ANSIBLE_VERBOSITY")) or 0) > 0
        transcript, task_log = Transcript(mask), TaskLog(self._settings, ref, mask, raw=raw)

        def on_event(event: Event) -> None:
            if event["event"] in _TASK_STARTS:
                run.session.ledger.task = task_name(event["event_data"])
            transcript.take(event)
            task_log.take(event)

        try:
            return await self._runner.run(
                content,
                run.session,
                variables.data,
                extravars=variables.templated,
                env={"WATCHKEEPER_RESOURCE": _identity(run.resource)},
                folder=self._artifacts.project_folder(ref),
                inventory_name=upstream_inventory(ref),
                gather_facts=os.environ.get("ANSIBLE_GATHERING") != "explicit",
                verbosity=self._verbosity if verbosity is None else min(max(verbosity, 0), _MAX_VERBOSITY),
                plan=run.plan,
                on_event=on_event,
            )
        finally:  # The output of a run that timed out says where it hung.
            if output := transcript.text():
                keep = _annotated_number(run.resource, "max-runner-artifacts")
                keep = self._options.max_runner_artifacts if keep is None else keep
                self._artifacts.save(ref, run.id, output, keep)
                if os.environ.get("ANSIBLE_DEBUG_LOGS", "").lower() in ("1", "t", "true"):
                    task_log.print_whole(output)


def _identity(resource: Obj) -> str:
    """Tell watchkeeper.core.status which object is the run's own, and which generation the run saw."""
    metadata = {key: resource["metadata"].get(key) for key in ("name", "namespace", "uid", "generation")}
    return json.dumps({"apiVersion": resource["apiVersion"], "kind": resource["kind"], **metadata})


def _spec_warnings(variables: Variables, gvk: GVK) -> Iterator[str]:
    if variables.ignored:
        yield (
            f"Ignored in spec, because Ansible itself acts on them: {', '.join(variables.ignored)}; "
            "rename them, or set them under `vars` in watches.yaml"
        )
    if variables.overridden:
        yield (
            f"Hidden in spec, because Ansible sets them itself: {', '.join(variables.overridden)}; "
            f"rename them, or read them from {resource_variable(gvk)}_spec"
        )


def _next_run(report: Report, run: Run) -> float | None:
    if report.requeue_after == 0:  # To upstream that is "no timer", and a finalizer is not done yet.
        return _FINALIZER_RETRY_SECONDS if run.finalizing else None
    return report.requeue_after


def _verbosity_of(gvk: GVK, default: int) -> int:
    found = _number(os.environ.get(f"ANSIBLE_VERBOSITY_{gvk.kind}_{gvk.group}".upper().replace(".", "_")))
    return found if found is not None and 0 <= found <= _MAX_VERBOSITY else default


def _annotated_number(resource: Obj, name: str) -> int | None:
    found = (_number(annotations(resource).get(f"{prefix}/{name}")) for prefix in _ANNOTATION_PREFIXES)
    return next((number for number in found if number is not None), None)


def _number(text: str | None) -> int | None:
    return int(text) if text and _INTEGER.fullmatch(text.strip()) else None
