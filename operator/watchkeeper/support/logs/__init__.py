"""Logs: JSON for machines or lines for a person, with Secret values masked in both."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import click
import orjson
import structlog

from watchkeeper.support.logs import extras, tracebacks
from watchkeeper.support.timestamps import timestamp

Mask = Callable[[str], str]
Entry = MutableMapping[str, Any]

_mask: ContextVar[Mask | None] = ContextVar("mask", default=None)
_render_exception = structlog.processors.ExceptionRenderer(tracebacks.format_exception)
_EXTRAS = "_extras"
_COLOURS = {"debug": "bright_black", "warning": "yellow", "error": "red", "critical": "red"}
TIME_ENCODINGS: dict[str, Callable[[], object]] = {
    "rfc3339": timestamp,
    "rfc3339nano": lambda: timestamp(precision="microseconds"),
    "iso8601": lambda: timestamp(precision="milliseconds"),
    "epoch": time.time,
    "millis": lambda: time.time() * 1000,
    "nanos": time.time_ns,
}


@dataclass(frozen=True)
class LogSettings:
    for_people: bool = False
    level: int = logging.INFO
    stacktrace_level: int = logging.ERROR
    time_encoding: str = "rfc3339"


@contextmanager
def masked_by(mask: Mask) -> Iterator[None]:
    """Mask all that this task, and the tasks and threads that it starts, log from here on."""
    token = _mask.set(mask)
    try:
        yield
    finally:
        _mask.reset(token)


def configure(settings: LogSettings) -> None:
    """Send our logs, and those of the `logging` module, to standard error."""
    now = TIME_ENCODINGS[settings.time_encoding]

    def render(logger: Any, level: str, entry: Entry) -> str:
        level = "error" if level == "exception" else level
        if "exc_info" in entry:
            if logging.getLevelNamesMapping().get(level.upper(), logging.ERROR) < settings.stacktrace_level:
                del entry["exc_info"]
            entry = _render_exception(None, level, entry)
        extra = entry.pop(_EXTRAS, None)
        entry = {**structlog.contextvars.get_contextvars(), **entry}
        if mask := _mask.get():
            entry = {key: _masked(value, mask) for key, value in entry.items()}
        message = str(entry.pop("event", ""))
        if extra:
            entry |= extras.as_fields(extra, entry, mask or str)
        if settings.for_people:
            return _line(level, message, entry)
        if trace := entry.pop("exception", None):
            entry["stacktrace"] = trace
        name = entry.pop("logger", None) or logger.name
        return _json({"level": level, "ts": now(), "logger": name, "msg": message, **entry})

    structlog.configure(
        processors=[render],
        wrapper_class=structlog.make_filtering_bound_logger(settings.level),
        logger_factory=_Writer,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_Bridge()], level=max(settings.level, logging.INFO), force=True)
    logging.captureWarnings(True)


class _Writer:
    def __init__(self, name: str = "watchkeeper") -> None:
        self.name = name

    def info(self, line: str) -> None:
        try:
            sys.stderr.write(line + "\n")  # A live display may replace sys.stderr, so it is not cached.
            sys.stderr.flush()
        except OSError:
            return  # A closed pipe or a full disk must not fail a run.

    debug = warning = error = critical = exception = info


class _Bridge(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = min(max(record.levelno // 10 * 10, logging.DEBUG), logging.CRITICAL)
        try:
            message = record.getMessage()
        except Exception:  # As with any handler of `logging`, a wrong format must not fail the caller.
            message = f"{extras.text_of(record.msg)} {extras.text_of(record.args)}"
        fields = {"exc_info": record.exc_info, _EXTRAS: extras.extras_of(record)}
        structlog.get_logger(record.name).log(level, message, **fields)


def _masked(value: Any, mask: Mask) -> Any:
    if type(value) is str:
        return mask(value)
    if isinstance(value, dict):
        return {mask(str(key)): _masked(item, mask) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(item, mask) for item in value]
    return value if value is None or isinstance(value, int | float) else mask(str(value))


def _json(entry: Entry) -> str:
    try:
        return orjson.dumps(entry, default=str, option=orjson.OPT_NON_STR_KEYS).decode()
    except orjson.JSONEncodeError:  # The entry has broken text, a huge number, or deep nesting.
        texts = {key: str(value).encode(errors="replace").decode() for key, value in entry.items()}
        return orjson.dumps(texts).decode()


def _line(level: str, message: str, entry: Entry) -> str:
    def styled(text: str, colour: str | None) -> str:
        return click.style(text, fg=colour) if text and colour and sys.stderr.isatty() else text

    subject = ""
    if "name" in entry:
        place = "/".join(filter(None, (entry.pop("namespace", ""), str(entry.pop("name")))))
        subject = f"{entry.pop('kind', '')} {place}:".strip()
    blocks = [str(entry.pop(key)) for key in ("error", "exception") if entry.get(key)]
    details = " ".join(
        f"{key}={value}" for key, value in entry.items() if key not in ("job", "logger", "exc_info")
    )
    prefix = f"{level}:" if level in ("warning", "error", "critical") else ""
    parts = (
        styled(time.strftime("%H:%M:%S"), "bright_black"),
        styled(prefix, _COLOURS.get(level)),
        styled(subject, "cyan"),
        message,
        styled(details, "bright_black"),
    )
    below = (line for block in blocks for line in block.splitlines())
    return "\n    ".join([" ".join(filter(None, parts)), *below])
