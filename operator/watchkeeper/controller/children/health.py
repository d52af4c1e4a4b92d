"""The Healthy condition: whether what a resource owns is up. Ready says only that its run succeeded."""

import re
from collections.abc import Mapping

from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube.objects import Ref
from watchkeeper.support.errors import abridged

UP, NOT_UP = OUR_REASONS = ("WorkloadsReady", "WorkloadsNotReady")
_NAMED = 10
_END_OF_LINE = r"(?:$|; \w+ \S+/\S+: |; and \d+ more$)"  # A pod's message may have semicolons of its own.


def is_ours(status: Status) -> bool:
    """Tell whether Healthy is the operator's to set. One of the content's own is left alone."""
    return (status.condition("Healthy") or {"reason": UP}).get("reason") in OUR_REASONS


def with_reason_shown(line: str, status: Status) -> str:
    """Add to a workload's problem what Healthy says of its pods."""
    shown = str((status.condition("Healthy") or {}).get("message"))
    earlier = re.search(rf"{re.escape(line)} \((.*?)\){_END_OF_LINE}", shown)
    return f"{line} ({earlier[1]})" if earlier else line


def mark(status: Status, problems: Mapping[Ref, str], pod_problems: Mapping[Ref, str | None]) -> None:
    """Set Healthy from every workload's problem. That of its pods is None until they have been listed."""
    lines = []
    for ref in filter(problems.get, problems):
        line, why = f"{ref}: {problems[ref]}", pod_problems.get(ref, "")
        if why is None:  # A restart must not take the reason out, only to write it again.
            lines.append(with_reason_shown(line, status))
        else:
            lines.append(f"{line} ({why})" if why else line)
    if lines:
        status.set_condition("Healthy", "False", NOT_UP, "; ".join(abridged(sorted(lines), _NAMED)))
    elif problems:
        status.set_condition("Healthy", "True", UP, "Every workload is ready")
    else:
        status.remove_condition("Healthy")
