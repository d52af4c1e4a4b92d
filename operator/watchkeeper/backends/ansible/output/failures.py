"""Puts a failed task's result, or an error that Ansible printed, into words that a person can act on."""

import ast
import re
from contextlib import suppress
from typing import Any

import orjson

HIDDEN_REASON = "`no_log: true` hides the reason"
NO_REASON = "it gave no message"

_ERROR_PREFIX = re.compile(r"^(\[ERROR\]:|ERROR!)\s*", re.MULTILINE)
# From ansible-core 2.19, the exception behind a module's message is printed, and is not in its result.
_MODULE_FAILURE = re.compile(r"^\[ERROR\]: Task failed: Module failed: (.*)", re.MULTILINE)
_PLACE = re.compile(
    r"^Origin: (?P<file>/.*?):(?P<line>\d+)(:\d+)?$"
    r"|The error appears to be in '(?P<old_file>.*?)': line (?P<old_line>\d+)",  # Before ansible-core 2.19.
    re.MULTILINE,
)
# Before ansible-core 2.19, a message ends with the place of its task and an excerpt of the file.
_EXCERPT = re.compile(r"\s*The error appears to be in '(?P<file>[^\n]*?)': line (?P<line>\d+), .*", re.DOTALL)
# kubernetes.core quotes the API server's answer as it is, or as Python writes bytes.
_STATUS = re.compile(r"""b'\{"kind":"Status",.*\}(\\n)?'|\{"kind":"Status",.*\}""")


def explain(values: dict[str, Any], causes: list[str]) -> tuple[str, str]:
    """Return a failed task's message, and what else a person would look for."""
    if "censored" in values:
        return HIDDEN_REASON, ""
    message = values.get("msg") or values.get("reason")
    details: list[Any] = [*causes, values.get("stderr")]
    if not _STATUS.search(str(message)):  # If the message quotes a Status, `error` only repeats it.
        details.append(values.get("error"))
    if not isinstance(message, str):
        message, details = NO_REASON, [message, *details]
    lines = dict.fromkeys(readable(str(each)).strip() for each in details if each)
    return readable(message), "\n".join(lines)


def readable(message: str) -> str:
    """Replace a quoted Status of the API server with its message, which names the field and the reason."""
    return _STATUS.sub(_status_message, message)


def _status_message(quoted: re.Match[str]) -> str:
    with suppress(ValueError, SyntaxError, KeyError):
        status = orjson.loads(ast.literal_eval(quoted[0]) if quoted[0].startswith("b") else quoted[0])
        return f"{status['message']} ({status['code']} {status.get('reason', 'error')})"
    return quoted[0]


def split_error(text: str) -> tuple[str, int, str]:
    """Return the file, line and cause in an error that Ansible printed, without its excerpt of the file."""
    text = _ERROR_PREFIX.sub("", text).strip()
    places = list(_PLACE.finditer(text))
    if not places:
        return "", 0, " ".join(text.split())
    last = places[-1]  # The first may only be the task that included the faulty file.
    cause = text[: places[0].start()].rpartition("Syntax Error while loading YAML.")
    return last["file"] or last["old_file"], int(last["line"] or last["old_line"]), " ".join(cause[2].split())


def without_excerpt(message: str, task_location: str) -> str:
    """Leave out a place that only repeats the task's own, which is `file:line`."""
    found = _EXCERPT.search(message)
    is_repeat = found is not None and f"{found['file']}:{found['line']}" == task_location
    return message[: found.start()] if found and is_repeat else message


def with_location(*texts: str) -> str:
    """Return the first of these errors that names a place, as `file:line: cause`, or else the very first."""
    for file, line, cause in map(split_error, texts):
        if file:
            return f"{file}:{line}: {cause}"
    return _ERROR_PREFIX.sub("", texts[0])


def printed_causes(values: dict[str, Any], printed: str) -> list[str]:
    """Return the printed errors that extend the result's message, which a `no_log` result lacks."""
    opening = f"{str(values.get('msg')).removesuffix('.')}: "
    return [cause for cause in _MODULE_FAILURE.findall(printed) if cause.startswith(opening)]
