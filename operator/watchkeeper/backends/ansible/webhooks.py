"""Webhooks that are playbooks or roles."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import structlog

from watchkeeper.backends.ansible.declaration import Playbook, Role
from watchkeeper.backends.ansible.engine import Event
from watchkeeper.backends.ansible.output.report import Report, Task, action_of, task_name
from watchkeeper.backends.ansible.runner import AnsibleRunner
from watchkeeper.kube.objects import Obj, without
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.watches.webhooks import Webhook
from watchkeeper.proxy.session import Session
from watchkeeper.support.errors import UserError
from watchkeeper.support.logs import masked_by
from watchkeeper.webhooks.hooks import Runner, Verdict

log = structlog.get_logger("webhooks")

_DENYING_ACTIONS = ("fail", "assert")
# How Ansible's releases begin the message of a task that broke before it could act.
_BROKEN_TASK = (
    "Task failed: ",
    "The task includes an option with",
    "The conditional check ",
    "template error",
)
_ENV = {"MAX_EVENT_RES": str(1 << 30)}  # Otherwise a fact of over 700 kB is dropped without a word.
_NICE_OF_RECONCILES = 5  # When CPU is short, those who keep the API server waiting go first.
_CANNOT_END = "a webhook can neither wait nor refuse; deny the request with ansible.builtin.fail"
_SUMMARIES = ("One or more items failed", "All items completed")


class PlaybookRunner(Runner):
    slots = 4

    def __init__(self, watch: Watch, webhook: Webhook, runner: AnsibleRunner) -> None:
        assert isinstance(webhook.content, Role | Playbook)
        self._vars = watch.vars
        self._content = webhook.content
        self._runner = runner
        self._runner.nice = _NICE_OF_RECONCILES

    async def admit(self, request: Obj, session: Session) -> Verdict:
        admission = {
            "operation": request["operation"],
            "object": request.get("object"),
            "old_object": request.get("oldObject"),
            "user": request.get("userInfo") or {},
            "dry_run": bool(request.get("dryRun")),
        }
        report = await self._run_content({"admission": admission}, session)
        warnings = report.facts.get("admission_warnings") or []
        warnings = list(map(str, warnings if isinstance(warnings, list) else [warnings]))
        if report.failed_tasks and all(map(_denies, report.failed_tasks)):
            return Verdict("; ".join(map(_reason, report.failed_tasks)), warnings=warnings)
        if report.failure is not None:
            return Verdict(report.failure, code=500, warnings=warnings)
        changed = report.facts.get("admission_object")
        if not isinstance(changed, dict | None):
            raise UserError(f"admission_object is a {type(changed).__name__}; set it to the whole object")
        return Verdict(warnings=warnings, changed=_with_hidden_keys(changed, request.get("object")))

    async def convert(self, obj: Obj, api_version: str, session: Session) -> object:
        conversion = {"object": obj, "desired_api_version": api_version}
        report = await self._run_content({"conversion": conversion}, session)
        if report.failure is not None:
            raise UserError(report.failure)
        if "converted_object" not in report.facts:
            raise UserError(f"it did not set the fact converted_object for {api_version}")
        return _with_hidden_keys(report.facts["converted_object"], obj)

    async def _run_content(self, data: Mapping[str, Any], session: Session) -> Report:
        run_log = log.bind(**structlog.contextvars.get_contextvars())  # Events come outside this task.

        def on_event(event: Event) -> None:
            details = event.get("event_data") or {}
            if event["event"] != "runner_on_ok":
                return
            action, result = action_of(details), details.get("res") or {}
            with masked_by(session.ledger.mask):
                if action == "debug":
                    shown = {key: value for key, value in result.items() if not key.startswith("_ansible")}
                    run_log.info(f"debug    {task_name(details)}", result=shown)
                elif action == "set_fact" and "censored" in result:
                    run_log.warning(f"`no_log` hides the facts of {task_name(details)!r} from the answer")

        variables = without(self._vars, *data)
        report = await self._runner.run(
            self._content,
            session,
            data,
            extravars=variables,
            env=_ENV,
            nice=0,
            urgent=True,
            on_event=on_event,
        )
        if task := report.ended_by:
            report.error = replace(task, message=_CANNOT_END).describe_failure()
        return report


def _with_hidden_keys(answer: Any, given: Any) -> Any:
    """Ansible takes keys that start with `_ansible_` out of every result. Put back those of the object."""
    if isinstance(answer, dict) and isinstance(given, dict):
        hidden = {key: value for key, value in given.items() if key.startswith("_ansible_")}
        return hidden | {key: _with_hidden_keys(value, given.get(key)) for key, value in answer.items()}
    if isinstance(answer, list) and isinstance(given, list) and len(answer) == len(given):
        return list(map(_with_hidden_keys, answer, given))
    return answer


def _denies(task: Task) -> bool:
    return task.action in _DENYING_ACTIONS and not _reason(task).startswith(_BROKEN_TASK)


def _reason(task: Task) -> str:
    if task.message in _SUMMARIES and task.details:
        return "; ".join(task.details.splitlines())
    return task.message.strip()
