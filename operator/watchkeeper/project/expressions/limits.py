"""The limits of one evaluation, and the meter that holds it to them.

Time is counted in steps of about a microsecond, so the verdict is the same on a busy machine.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from jinja2 import Undefined

MAX_SIZE = 2**20
MAX_STEPS = 1_000_000
MAX_DEPTH = 100
MAX_BITS = 1024  # A result has 64, but a digest may be read as a number on the way.
ITEM_SIZE = 8  # The bytes that each item or key counts for, besides its text.
BYTES_PER_STEP = 64  # For work that Python does in C, such as copying and comparing.


class Measure(NamedTuple):
    size: int = 0
    depth: int = 0
    undefined: Undefined | None = None  # The first one in the value.


class _Meter:
    def __init__(self) -> None:
        self.steps = self.written = 0
        self.measures: dict[int, tuple[object, Measure]] = {}  # Holding each value keeps its id unique.


_METER: ContextVar[_Meter] = ContextVar("meter")


@contextmanager
def metered() -> Iterator[None]:
    token = _METER.set(_Meter())
    try:
        yield
    finally:
        _METER.reset(token)


def spend(steps: int) -> None:
    meter = _METER.get()
    meter.steps += max(steps, 0)
    if meter.steps > MAX_STEPS:
        raise ValueError(
            f"it needs more than the limit of {MAX_STEPS:,} steps, about a second; give it less data"
        )


def check_size(size: int) -> None:
    if size > MAX_SIZE:
        raise ValueError(f"it makes a value over the limit of {MAX_SIZE >> 20} MiB; give it less data")


def check_bits(bits: float) -> None:
    if bits > MAX_BITS:
        raise ValueError(f"it makes a number over the limit of {MAX_BITS} bits; use smaller numbers")


def count_written(text: str) -> None:
    meter = _METER.get()
    meter.written += measure(text).size
    check_size(meter.written)


def measure(value: object, level: int = 0) -> Measure:
    """Refuses what is not data. No expression can change a list or mapping, so each is walked only once."""
    if isinstance(value, str):
        size = len(value) if value.isascii() else len(value.encode(errors="replace"))
        if size >= BYTES_PER_STEP:
            spend(size // BYTES_PER_STEP)
        return Measure(size)
    if isinstance(value, int):
        check_bits(value.bit_length())
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError(f"JSON has no number {value}; check the numbers that it is given")
    elif isinstance(value, Undefined):
        return Measure(undefined=value)
    elif isinstance(value, list | tuple | Mapping):
        return _measure_collection(value, level)
    elif callable(value):
        raise ValueError("a function is not data; call it, with ( )")
    elif value is not None:
        raise ValueError(f"a value of type {type(value).__name__} is not data that JSON can hold")
    return Measure()


def _measure_collection(value: list[Any] | tuple[Any, ...] | Mapping[Any, Any], level: int) -> Measure:
    known = _METER.get().measures
    if id(value) not in known and level < MAX_DEPTH:
        parts = [*value, *value.values()] if isinstance(value, Mapping) else value
        spend(3 + len(parts))
        size, depth, undefined = ITEM_SIZE * len(parts), 0, None
        for part in parts:
            found = measure(part, level + 1)
            size, depth = size + found.size, max(depth, found.depth)
            undefined = found.undefined if undefined is None else undefined
        known[id(value)] = value, Measure(size, depth + 1, undefined)
    if id(value) not in known or known[id(value)][1].depth > MAX_DEPTH:
        raise ValueError(f"a value is nested beyond the limit of {MAX_DEPTH} levels; flatten it")
    return known[id(value)][1]


def read(value: Any, *, may_hold_undefined: bool = False) -> Any:
    """Pay for one pass over the value."""
    found = measure(value)
    if found.undefined is not None and (found.undefined is value or not may_hold_undefined):
        found.undefined._fail_with_undefined_error()
    spend(found.size // BYTES_PER_STEP if found.depth else 0)  # Text has paid for being measured.
    return value


def plain(value: object) -> Any:
    """Return a copy that JSON can hold."""
    check_size(measure(read(value)).size)
    return _copy(value)


def _copy(value: object) -> Any:
    if isinstance(value, str):
        try:
            return value.encode().decode()
        except UnicodeEncodeError:
            raise ValueError("it gives binary data, which is not text; pass it through b64encode") from None
    if isinstance(value, list | tuple):
        return [_copy(item) for item in value]
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise ValueError("a key of a mapping must be text; quote it, or pass it through `string`")
        return {_copy(key): _copy(item) for key, item in value.items()}
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise ValueError("it gives a number over the limit of 64 bits; pass it through `string`")
    return value
