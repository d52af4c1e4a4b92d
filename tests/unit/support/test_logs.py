"""How tracebacks and `extra=` fields are written."""

import asyncio
import datetime
import json
import logging
import re
import runpy

import pytest
import structlog

from helpers import write_files
from watchkeeper.proxy.masking import Masker
from watchkeeper.support import logs
from watchkeeper.support.durations import parse_duration
from watchkeeper.support.logs import tracebacks

AUTHORS = """
import asyncio
from watchkeeper.support.durations import parse_duration

async def plain(library):
    await asyncio.wait_for(inner(), 60)

async def inner():
    raise KeyError("mine")

async def refused(library):
    parse_duration("soon")

async def crashed(library):
    parse_duration(None)

async def in_library(library):
    library()

async def chained(library):
    try:
        await asyncio.to_thread(library)
    except OSError as error:
        raise KeyError("mine") from error

async def timed_out(library):
    await asyncio.wait_for(asyncio.Event().wait(), 0.001)

async def grouped(library):
    async with asyncio.TaskGroup() as group:
        group.create_task(asyncio.wait_for(inner(), 60))
"""


@pytest.fixture
def logged(capsys):
    """Call a function that logs once, and return the entry, or its text for people."""

    def logged(write, *, for_people=False):
        logs.configure(logs.LogSettings(for_people=for_people))
        write()
        text = capsys.readouterr().err
        return text if for_people else json.loads(text)

    return logged


@pytest.fixture
def error_of(tmp_path, monkeypatch):
    monkeypatch.setattr(
        tracebacks, "_authors_places", set()
    )  # Other tests import this repository's handlers.
    library = ".venv/site-packages/library.py"
    files = {"authors.py": AUTHORS, library: "def connect():\n    raise OSError('down')\n"}
    folder = write_files(tmp_path, files)
    tracebacks.add_authors_code(folder)
    functions, connect = (runpy.run_path(str(folder / name)) for name in files)

    def error_of(name):
        with pytest.raises(Exception) as caught:
            asyncio.run(functions[name](connect["connect"]))
        return caught.value

    return error_of


def frames(text):
    return re.findall(r'File ".*", line \d+, in (\S+)', text)


@pytest.mark.parametrize(
    ("name", "shown", "words"),
    [
        ("plain", ["plain", "inner"], "KeyError: 'mine'"),
        ("refused", ["refused"], "soon"),
        ("crashed", ["crashed", "parse_duration"], "Error"),
        ("in_library", ["in_library", "connect"], "OSError: down"),
        ("chained", ["chained", "connect", "chained"], "direct cause"),
        ("timed_out", ["timed_out"], "TimeoutError"),
        ("grouped", ["grouped", "inner"], "KeyError: 'mine'"),
    ],
)
def test_a_traceback_starts_in_the_authors_code(logged, error_of, name, shown, words):
    error = error_of(name)

    def write():
        structlog.get_logger().error("failed", exc_info=error)

    for text in (logged(write)["stacktrace"], logged(write, for_people=True)):
        assert frames(text) == shown
        assert words in text


@pytest.mark.usefixtures("error_of")
def test_a_crash_outside_the_authors_code_keeps_every_frame(logged):
    async def crash():
        parse_duration("soon")

    def write():
        try:
            asyncio.run(crash())
        except ValueError:
            structlog.get_logger().exception("crashed")

    assert {"write", "run_until_complete", "crash", "parse_duration"} <= set(
        frames(logged(write)["stacktrace"])
    )


def with_extra(**extra):
    return lambda: logging.getLogger("app").info("made", extra=extra)


def test_extra_fields_are_written_and_masked(logged):
    mask = Masker()
    mask.add_all(["open-sesame", "12345678"])
    write = with_extra(size=3, login={"open-sesame": [b"open-sesame"]}, pin=12345678)
    with logs.masked_by(mask):
        entry, line = logged(write), logged(write, for_people=True)
    assert (entry["size"], entry["login"], entry["pin"]) == (3, {"********": ["b'********'"]}, "********")
    assert line.endswith(""" made size=3 login={'********': ["b'********'"]} pin=********\n""")


def test_extra_fields_replace_none_of_ours(logged):
    with structlog.contextvars.bound_contextvars(webhook="/ours"):
        entry = logged(with_extra(level="high", webhook="/x", namespace="b", event="made up", extra_level=1))
    del entry["ts"]
    assert entry == {
        "level": "info",
        "logger": "app",
        "msg": "made",
        "webhook": "/ours",
        "event": "made up",
        "extra_level": "high",
        "extra_webhook": "/x",
        "extra_namespace": "b",
        "extra_extra_level": 1,
    }


def test_any_value_can_be_an_extra_field(logged):
    class Broken:
        def __str__(self):
            raise RuntimeError

    cycle = [1]
    cycle.append(cycle)
    values = {
        "a": Broken(),
        "b": cycle,
        "c": {2},
        "d": 1 << 70,
        "e": "\ud800",
        "f": datetime.date(2030, 1, 2),
    }
    entry = logged(with_extra(**values))
    shown = ["<unprintable Broken>", [1, "..."], [2], str(1 << 70), "?", "2030-01-02"]
    assert [entry[key] for key in values] == shown
    assert "a=<unprintable Broken>" in logged(with_extra(**values), for_people=True)


def test_a_wrong_format_does_not_fail_the_caller(logged):
    assert logged(lambda: logging.getLogger("app").info("%d left", "none"))["msg"] == "%d left ('none',)"
