"""Compiles each Jinja template once. Entries are found by the template's text, so an edit is a new entry."""

import threading
from collections.abc import Callable
from types import CodeType
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.environment import TemplateExpression

from . import lessons
from .patching import HAS_DATA_TAGS, Function, around, plain

if HAS_DATA_TAGS:
    from ansible._internal._templating._jinja_bits import _TemplateCompileContext

_SERVER_LIMIT = 2_000_000  # Characters of source. Resources can bring templates, with `markUnsafe: false`.
_ENTRY_OVERHEAD = 500
_SYNTAX = (
    *(f"{part}_{end}_string" for part in ("block", "variable", "comment") for end in ("start", "end")),
    *("line_statement_prefix", "line_comment_prefix", "trim_blocks", "lstrip_blocks"),
    *("newline_sequence", "keep_trailing_newline", "autoescape", "optimized"),
)

Key = tuple[Any, ...]
# The code calls each filter and test in the way that it asked for, and another role's may differ.
Calls = tuple[tuple[str, str, str], ...]

_compiled: dict[Key, tuple[CodeType, Calls]] = {}
_size = 0


class _Compilation(threading.local):
    key: Key | None = None
    called_a_filter = False


_now = _Compilation()


def install() -> None:
    around(jinja2.Environment, "from_string")(_from_string)
    around(jinja2.Environment, "compile_expression")(_compile_expression)
    around(jinja2.Environment, "compile")(_compile)
    around(nodes._FilterTestCommon, "as_const")(_as_const)


@lessons.learner
def keep_template(key: Key, code: CodeType, calls: Calls) -> None:
    global _size
    if _size > _SERVER_LIMIT:
        _compiled.clear()
        _size = 0
    _size += len(key[0]) + _ENTRY_OVERHEAD
    _compiled[key] = code, calls


def _from_string(original: Function, env: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
    if args or kwargs or not isinstance(source, str):
        return original(env, source, *args, **kwargs)
    key = _key(env, source, "template")
    return _known(env, key) or _remembering(key, lambda: original(env, source))


def _compile_expression(original: Function, env: Any, source: str, undefined_to_none: bool = True) -> Any:
    key = _key(env, source, "expression")
    if template := _known(env, key):
        return TemplateExpression(template, undefined_to_none)
    return _remembering(key, lambda: original(env, source, undefined_to_none))


def _key(env: Any, source: str, kind: str) -> Key:
    context = _TemplateCompileContext.current(optional=True) if HAS_DATA_TAGS else None
    escapes = bool(context and context.escape_backslashes)
    syntax = repr([getattr(env, name) for name in _SYNTAX])
    return plain(source), kind, type(env).__qualname__, escapes, syntax, *env.extensions


def _known(env: Any, key: Key) -> Any:
    if (entry := _compiled.get(key)) is None:
        return None
    code, calls = entry
    if any(_convention(env, kind, name) != convention for kind, name, convention in calls):
        return None
    return env.template_class.from_code(env, code, env.make_globals(None), None)


def _convention(env: Any, kind: str, name: str) -> str:
    try:
        return str(getattr(getattr(env, kind)[name], "jinja_pass_arg", None))
    except Exception:
        return "missing"


def _remembering(key: Key, build: Callable[[], Any]) -> Any:
    _now.key = key
    try:
        return build()
    finally:
        _now.key = None


def _compile(original: Function, env: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
    key, _now.key = _now.key, None
    if key is None or args or kwargs:
        return original(env, source, *args, **kwargs)
    tree = env.parse(source) if isinstance(source, str) else source
    used = {
        ("tests" if isinstance(node, nodes.Test) else "filters", plain(node.name))
        for node in tree.find_all((nodes.Filter, nodes.Test))
    }
    _now.called_a_filter = False
    code = original(env, tree)
    if not _now.called_a_filter:
        calls = tuple((kind, name, _convention(env, kind, name)) for kind, name in used)
        _compiled[key] = code, calls
        lessons.note(keep_template, key, code, calls)
    return code


def _as_const(original: Function, *args: Any, **kwargs: Any) -> Any:
    """Jinja works out `{{ 100 | random }}` as it compiles. Keeping that code would keep the number."""
    value = original(*args, **kwargs)
    _now.called_a_filter = True
    return value
