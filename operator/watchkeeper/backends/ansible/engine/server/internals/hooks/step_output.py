"""Notes the value that `set_fact` gives `step_output`. Events hide it under `no_log`, and cut a long one."""

import datetime
import json
from collections.abc import Mapping, Sequence
from typing import Any

from ... import findings
from ..compat import Function

_FACT = "step_output"
_MAX_SIZE = 2**20


def watch(original: Function, executor: Any, *args: Any, **kwargs: Any) -> Any:
    handler, context = original(executor, *args, **kwargs)
    run, task = handler.run, handler._task

    def watched(*args: Any, **kwargs: Any) -> Any:
        result = run(*args, **kwargs)
        if _FACT in (facts := result.get("ansible_facts") or {}):
            _note(task, facts[_FACT])
        return result

    if task.action.rpartition(".")[2] == "set_fact":
        handler.run = watched
    return handler, context


def _note(task: Any, value: object) -> None:
    """No problem quotes the value, which may be secret."""
    text, problem = "null", None
    try:
        encoded = json.dumps(
            value, default=_plain, allow_nan=False, ensure_ascii=False, separators=(",", ":")
        )
        if (size := len(encoded.encode())) <= _MAX_SIZE:
            text = encoded
        else:
            problem = f"{size:,} bytes of JSON, over the limit of 1 MiB; keep only what later steps use"
    except (TypeError, ValueError, RecursionError):
        problem = "a value that JSON cannot hold, such as NaN or binary data; turn it into text"
    error = problem and f'Task "{task.name or task.action}" set {_FACT} to {problem}'
    findings.note_output(text, bool(task.no_log), error)


def _plain(value: object) -> object:
    if isinstance(value, datetime.date):  # Ansible's YAML reads an unquoted date as one.
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, Mapping):
        return dict(value)
    if type(value).__name__ in ("AnsibleVaultEncryptedUnicode", "EncryptedString"):
        return str(value)
    if isinstance(value, Sequence):
        return list(value)
    raise TypeError
