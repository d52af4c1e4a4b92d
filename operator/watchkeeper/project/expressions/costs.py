"""Checks made before an operation that can take far more time or memory than the size of its arguments.

Each takes the arguments of its operation. Any other operation is paid for by size, and its result is checked.
"""

import math
import re
from collections.abc import Callable, Mapping, Sized
from typing import Any

from watchkeeper.project.expressions.limits import (
    BYTES_PER_STEP,
    ITEM_SIZE,
    check_bits,
    check_size,
    measure,
    spend,
)

Cost = Callable[..., None]

_STEPS_PER_ITEM = 4
# The width and precision of a conversion. They follow the `%`, or the key in `%(key)5s`.
_CONVERSION = re.compile(r"[%)][-+ #0]*(\*|[0-9]*)\.?(\*|[0-9]*)")


def _count(value: object) -> int:
    return len(value) if isinstance(value, Sized) else 0


def _whole(value: object) -> int:
    """The operation itself refuses an argument of the wrong type."""
    return value if isinstance(value, int) else 0


def _width(value: object) -> int:
    """An indent is a number of spaces, or the text itself."""
    return _whole(value) + _count(value)


def each_item(value: object, /, *args: object, **kwargs: object) -> None:
    others = sum(measure(each).size for each in (*args, *kwargs.values()))
    spend(_count(value) * (_STEPS_PER_ITEM + others // BYTES_PER_STEP))


def multiply(left: object, right: object) -> None:
    check_size(measure(left).size * _whole(right) + measure(right).size * _whole(left))


def power(base: object, exponent: object) -> None:
    if abs(_whole(base)) > 1:
        check_bits(_whole(exponent))  # This comes first, since a huge exponent is too large for a float.
        check_bits(math.log2(abs(_whole(base))) * max(_whole(exponent), 0))


def percent(text: object, values: object = (), **_: object) -> None:
    if not isinstance(text, str):
        return
    spend(2 * (text.count("%") + text.count(")")))
    widths = [width for pair in _CONVERSION.findall(text) for width in pair if width]
    size = sum(int(width.lstrip("0")[:20] or 0) for width in widths if width != "*")
    if "*" in widths and isinstance(values, tuple):
        size += sum(abs(_whole(each)) for each in values)
    if isinstance(values, Mapping):  # One value may be used many times.
        size += text.count("%(") * max((measure(each).size for each in values.values()), default=0)
    check_size(size)


def formatted(value: object, /, *args: object, **kwargs: object) -> None:
    percent(str(value), kwargs or args)


def pad(_text: object, /, width: object = 0, *_: object) -> None:
    check_size(_whole(width))


def indent(text: object, /, width: object = 4, *_: object, **__: object) -> None:
    lines = len(str(text).splitlines()) or 1
    spend(lines)
    check_size(lines * _width(width))


def replace(text: object, /, old: object = "", new: object = "", count: object = None) -> None:
    text, old, new = str(text), str(old), str(new)
    times = min(text.count(old), count) if isinstance(count, int) and count >= 0 else text.count(old)
    check_size(len(text) + times * (len(new) - len(old)))


def join(items: object, /, d: object = "", *_: object, **__: object) -> None:
    check_size((_count(items) - 1) * len(str(d)))
    each_item(items)


def search(text: object, /, *args: object, **kwargs: object) -> None:
    """At worst, each character of the text is compared with each of the argument."""
    spend(len(str(text)) * sum(map(_count, (*args, *kwargs.values()))) // (16 * BYTES_PER_STEP))


def batch(items: object, /, linecount: object = 0, fill_with: object = None) -> None:
    check_size(0 if fill_with is None else _whole(linecount) * ITEM_SIZE)
    each_item(items)


def slices(items: object, /, slices: object = 0, *_: object, **__: object) -> None:
    check_size(_whole(slices) * ITEM_SIZE)
    each_item(items)


def add_up(items: object, /, attribute: object = None, start: object = 0) -> None:
    each_item(items)
    if isinstance(start, Sized):  # Adding lists copies all that came before, for each of them.
        spend(_count(items) * (measure(items).size + measure(start).size) // (16 * BYTES_PER_STEP))


def rounding(value: object, /, precision: object = 0, *_: object, **__: object) -> None:
    if not isinstance(value, int | float):  # Jinja would multiply text by a power of ten.
        raise ValueError("`round` needs a number; pass the value through `float`")
    power(10, abs(_whole(precision)))


def numbers(*args: Any) -> None:
    made = range(*args)
    check_size((made.stop - made.start) // made.step * ITEM_SIZE)


def per_byte(steps: float) -> Cost:
    """For a filter that goes through all of a value in Python. Each level of nesting adds indentation."""

    def cost(*args: object, **_: object) -> None:
        for found in map(measure, args):
            spend(int((found.size + 2 * ITEM_SIZE) * steps) * (1 + found.depth // 10))

    return cost


def to_json(value: object, /, indent: object = None) -> None:
    found = measure(value)
    check_size(max(found.size // ITEM_SIZE, 1) * _width(indent))
    per_byte(0.25)(value)
