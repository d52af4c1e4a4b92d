"""Notes the file and line of an undefined variable in a template, which Ansible does not.

Ansible renders a file as nameless text, and from 2.19 it raises the error only after the rendering.
"""

import sys
from pathlib import Path
from types import FrameType
from typing import Any

import jinja2

from ... import findings
from ..compat import Function

_FRAMES_TO_TEMPLATE = 10  # At most this many calls lie between a template's code and an undefined value.
_original_message = vars(jinja2.Undefined)["_undefined_message"].fget

# All three are of the task under way.
_task_uuid = ""
_files: set[str] = set()
_made_at: dict[int, tuple[jinja2.Undefined, Any, int]] = {}  # Holding each value keeps its id unique.


def run_task(original: Function, executor: Any) -> Any:
    global _task_uuid
    _task_uuid = executor._task._uuid
    try:
        return original(executor)
    finally:
        _files.clear()
        _made_at.clear()


def find_file(original: Function, loader: Any, paths: Any, dirname: str, *args: Any, **kwargs: Any) -> Any:
    found = original(loader, paths, dirname, *args, **kwargs)
    if dirname == "templates":
        _files.add(found)
    return found


def from_string(original: Function, env: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
    template = original(env, source, *args, **kwargs)
    template.source_text = source
    return template


def make_undefined(original: Function, value: jinja2.Undefined, *args: Any, **kwargs: Any) -> None:
    original(value, *args, **kwargs)
    frame: FrameType | None = sys._getframe() if _files else None
    for _ in range(_FRAMES_TO_TEMPLATE):
        if frame is None:
            return
        if template := frame.f_globals.get("__jinja_template__"):
            _made_at[id(value)] = value, template, frame.f_lineno
            return
        frame = frame.f_back


def _note_message(value: jinja2.Undefined) -> Any:
    """Jinja asks for an undefined value's message when the value is about to cause an error."""
    error = _original_message(value)
    if made := _made_at.get(id(value)):
        _, template, code_line = made
        if place := _place(template, template.get_corresponding_lineno(code_line)):
            findings.note_place(_task_uuid, error, place)
    return error


undefined_message = property(_note_message)


def _place(template: Any, line: int) -> str | None:
    source = getattr(template, "source_text", None)
    if source is None:  # Jinja loaded it, for an `include` or `import`.
        return f"{template.filename}:{line}"
    for file in _files:
        text = Path(file).read_bytes().decode(errors="replace") if Path(file).is_file() else ""
        if text == source:
            return f"{file}:{line}"
        if text.startswith("#jinja2:") and text.partition("\n")[2] == source:
            return f"{file}:{line + 1}"
    return None
