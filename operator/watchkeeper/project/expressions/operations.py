"""All that an expression can do. Each operation is paid for before it runs, and its result is checked."""

import operator
from collections.abc import Callable, Iterator, Mapping, MappingView, Sized
from typing import Any, cast

import jinja2
from jinja2.filters import FILTERS as JINJA_FILTERS
from jinja2.runtime import Context, LoopContext
from jinja2.tests import TESTS as JINJA_TESTS

from watchkeeper.project.expressions import costs, filters, limits
from watchkeeper.project.expressions.costs import Cost

Function = Callable[..., Any]

_STEPS_PER_OPERATION = 12
_LOOP_FIELDS = "index index0 revindex revindex0 first last length previtem nextitem"


class Undefined(jinja2.ChainableUndefined, jinja2.StrictUndefined):
    """Lets `spec.a.b | default(1)` work without `a`, and is an error wherever it is used as a value."""

    @property
    def _undefined_message(self) -> str:
        return self._undefined_hint or f"`{self._undefined_name}` is not defined"


def _guarded(function: Function, cost: Cost | None = None, *, may_hold_undefined: bool = False) -> Function:
    def run(*args: Any, **kwargs: Any) -> Any:
        _admit(cost, args, kwargs, may_hold_undefined)
        return _made(function(*args, **kwargs))

    return run


def _admit(
    cost: Cost | None, args: tuple[Any, ...], kwargs: dict[str, Any], may_hold_undefined: bool
) -> None:
    limits.spend(_STEPS_PER_OPERATION)
    for value in (*args, *kwargs.values()):
        limits.read(value, may_hold_undefined=may_hold_undefined)
    if cost:
        cost(*args, **kwargs)


def _made(value: Any) -> Any:
    if isinstance(value, str):
        value = str(value)  # Markup would escape the text that is added to it.
    elif isinstance(value, Iterator | MappingView | range):
        value = _collected(value)
    limits.check_size(limits.measure(value).size)
    return value


def _collected(items: Any) -> list[Any]:
    """Stop a generator as soon as it has given too much."""
    found, size = [], 0
    for item in items:
        limits.spend(2)
        size += limits.ITEM_SIZE + limits.measure(item).size
        limits.check_size(size)
        found.append(item)
    return found


def _for_jinja(function: Function, cost: Cost | None = None, *, may_hold_undefined: bool = False) -> Function:
    """Guard a filter or a test. Jinja never runs one that takes the context while it compiles."""
    wanted = getattr(getattr(function, "jinja_pass_arg", None), "name", "")

    @jinja2.pass_context
    def run(context: Context, /, *args: Any, **kwargs: Any) -> Any:
        _admit(cost, args, kwargs, may_hold_undefined)
        offered = {"context": context, "eval_context": context.eval_ctx, "environment": context.environment}
        return _made(function(*([offered[wanted]] if wanted else []), *args, **kwargs))

    return run


def _each(rows: Mapping[str, Cost | None]) -> Iterator[tuple[str, Cost | None]]:
    return ((name, cost) for names, cost in rows.items() for name in names.split())


_FILTER_COSTS: dict[str, Cost | None] = {
    "abs capitalize e escape float int lower string truncate upper": None,
    "dictsort groupby items max min reverse sort title unique urlencode": costs.each_item,
    "batch": costs.batch,
    "center": costs.pad,
    "format": costs.formatted,
    "indent": costs.indent,
    "join": costs.join,
    "replace": costs.replace,
    "round": costs.rounding,
    "slice": costs.slices,
    "sum": costs.add_up,
    "trim": costs.search,
}
FILTERS: dict[str, Any] = {
    # These make nothing, and take the same time for any value.
    **{name: JINJA_FILTERS[name] for name in ("count", "d", "default", "first", "last", "length")},
    # These let `map(attribute='port') | select('defined')` work.
    **{
        name: _for_jinja(JINJA_FILTERS[name], costs.each_item, may_hold_undefined=True)
        for name in ("list", "map", "reject", "rejectattr", "select", "selectattr")
    },
    **{name: _for_jinja(JINJA_FILTERS[name], cost) for name, cost in _each(_FILTER_COSTS)},
    **dict.fromkeys(("tojson", "to_json"), _for_jinja(filters.to_json, costs.to_json)),
    "b64decode": _for_jinja(filters.b64decode),
    "b64encode": _for_jinja(filters.b64encode),
    "combine": _for_jinja(filters.combine, costs.per_byte(0.125)),
    "from_json": _for_jinja(filters.from_json),
    "from_yaml": _for_jinja(filters.from_yaml, costs.per_byte(3)),
    "sha256": _for_jinja(filters.sha256),
    "to_yaml": _for_jinja(filters.to_yaml, costs.per_byte(3)),
}

_TYPE_TESTS = "boolean defined false float integer iterable mapping none number sameas sequence string true"
_VALUE_TESTS: dict[str, Cost | None] = {
    "== != < <= > >= eq equalto ge greaterthan gt in le lessthan lower lt ne upper": None,
    "divisibleby even odd": costs.percent,  # They use `%`, which formats text.
}
TESTS: dict[str, Any] = {
    **{name: cast(Function, JINJA_TESTS[name]) for name in (*_TYPE_TESTS.split(), "undefined")},
    **{name: _for_jinja(cast(Function, JINJA_TESTS[name]), cost) for name, cost in _each(_VALUE_TESTS)},
}

GLOBALS: dict[str, Any] = {
    "dict": _guarded(dict),
    "range": _guarded(range, costs.numbers),
}

_TEXT_METHODS: dict[str, Cost | None] = {
    "capitalize count endswith find isalnum isalpha isdigit lower partition": None,
    "removeprefix removesuffix split splitlines startswith title upper": None,
    "center ljust rjust zfill": costs.pad,
    "lstrip rpartition rsplit rstrip strip": costs.search,
    "join": lambda separator, items=(): costs.join(items, separator),
    "replace": costs.replace,
}
_METHODS: dict[type, dict[str, Function]] = {
    str: {name: _guarded(getattr(str, name), cost) for name, cost in _each(_TEXT_METHODS)},
    list: {name: _guarded(getattr(list, name)) for name in ("count", "index")},
    Mapping: {
        "get": lambda mapping, key, default=None: mapping.get(key, default),
        **{name: _guarded(operator.methodcaller(name)) for name in ("items", "keys", "values")},
    },
    LoopContext: {"cycle": LoopContext.cycle},
}
METHOD_NAMES = frozenset(name for methods in _METHODS.values() for name in methods)

_OPERATORS = {
    "+": _guarded(operator.add),
    "-": _guarded(operator.sub),
    "*": _guarded(operator.mul, costs.multiply),
    "/": _guarded(operator.truediv),
    "//": _guarded(operator.floordiv),
    "%": _guarded(operator.mod, costs.percent),
    "**": _guarded(operator.pow, costs.power),
    "[:]": _guarded(lambda value, *bounds: value[slice(*bounds)]),
}


def operate(symbol: str, *operands: Any) -> Any:
    return _OPERATORS[symbol](*operands)


def member(value: Any, key: Any, path: str) -> Any:
    """Look up a key or an index. Python attributes are out of reach, so `spec.items` is a key."""
    for each in (value, key):
        if isinstance(each, jinja2.Undefined):
            return each
    if isinstance(value, LoopContext):
        return getattr(value, key) if key in _LOOP_FIELDS.split() else Undefined(name=path)
    if isinstance(value, tuple) and key in getattr(value, "_fields", ()):  # `groupby` gives these.
        return getattr(value, key)
    if isinstance(value, str) and isinstance(key, str) and key in _METHODS[str]:
        raise ValueError(f"`{path}` is a method of text; call it, with ( )")
    try:
        return value[key]
    except (LookupError, TypeError):
        return Undefined(name=path)


def call_method(value: Any, name: str, path: str, /, *args: Any, **kwargs: Any) -> Any:
    for kind, methods in _METHODS.items():
        if isinstance(value, kind) and name in methods:
            return methods[name](value, *args, **kwargs)
    limits.read(value)
    raise ValueError(f"`{path}` is of type {type(value).__name__}, which has no method `{name}`")


def call(function: Any, path: str, /, *args: Any, **kwargs: Any) -> Any:
    if any(function is each for each in GLOBALS.values()):
        return function(*args, **kwargs)
    if isinstance(function, jinja2.Undefined) or not callable(function):
        limits.read(function)
        raise ValueError(f"`{path}` is not a function; remove the ( )")
    limits.spend(_STEPS_PER_OPERATION)
    return function(*limits.plain(args), **limits.plain(kwargs))


def compared(value: Any) -> Any:
    return limits.read(value)


def looped(items: Any, steps_per_item: int) -> Any:
    """Pay for a whole loop before it starts."""
    limits.spend(len(items) * steps_per_item if isinstance(items, Sized) else 0)
    return items


def _text(value: Any) -> str:
    # Only an `if` with no `else` gives Jinja's own Undefined, and in text that stands for nothing.
    return "" if type(value) is jinja2.Undefined else str(limits.read(value))


def concatenated(*values: Any) -> str:
    limits.spend(_STEPS_PER_OPERATION)
    limits.check_size(sum(limits.measure(value).size for value in values))
    return str(_made("".join(map(_text, values))))


def written(value: Any) -> str:
    limits.check_size(limits.measure(value).size)
    limits.count_written(text := _text(value))
    return text
