"""Compiles each Jinja template once. Entries are found by the template's text, so an edit is a new entry."""

import threading
from collections.abc import Callable
from types import CodeType
from typing import Any

from jinja2 import nodes
from jinja2.environment import TemplateExpression

from ..compat import HAS_DATA_TAGS, Function, untagged
from ..forkserver import preload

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
# Compiled code depends on whether each filter and test takes a context, which can differ between roles.
Calls = tuple[tuple[str, str, str], ...]

_compiled: dict[Key, tuple[CodeType, Calls]] = {}
_size = 0


class _Compilation(threading.local):
    key: Key | None = None
    called_a_filter = False


_current = _Compilation()


@preload.handler
def keep_template(key: Key, code: CodeType, calls: Calls) -> None:
    global _size
    if _size > _SERVER_LIMIT:
        _compiled.clear()
        _size = 0
    _size += len(key[0]) + _ENTRY_OVERHEAD
    _compiled[key] = code, calls


def from_string(original: Function, env: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
    if args or kwargs or not isinstance(source, str):
        return original(env, source, *args, **kwargs)
    key = _key(env, source, "template")
    return _cached(env, key) or _caching(key, lambda: original(env, source))


def compile_expression(original: Function, env: Any, source: str, undefined_to_none: bool = True) -> Any:
    key = _key(env, source, "expression")
    if template := _cached(env, key):
        return TemplateExpression(template, undefined_to_none)
    return _caching(key, lambda: original(env, source, undefined_to_none))


def _key(env: Any, source: str, kind: str) -> Key:
    context = _TemplateCompileContext.current(optional=True) if HAS_DATA_TAGS else None
    escapes = bool(context and context.escape_backslashes)
    syntax = repr([getattr(env, name) for name in _SYNTAX])
    return untagged(source), kind, type(env).__qualname__, escapes, syntax, *env.extensions


def _cached(env: Any, key: Key) -> Any:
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


def _caching(key: Key, build: Callable[[], Any]) -> Any:
    _current.key = key
    try:
        return build()
    finally:
        _current.key = None


def compile_source(original: Function, env: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
    key, _current.key = _current.key, None
    if key is None or args or kwargs:
        return original(env, source, *args, **kwargs)
    tree = env.parse(source) if isinstance(source, str) else source
    used = {
        ("tests" if isinstance(node, nodes.Test) else "filters", untagged(node.name))
        for node in tree.find_all((nodes.Filter, nodes.Test))
    }
    _current.called_a_filter = False
    code = original(env, tree)
    if not _current.called_a_filter:
        calls = tuple((kind, name, _convention(env, kind, name)) for kind, name in used)
        _compiled[key] = code, calls
        preload.request(keep_template, key, code, calls)
    return code


def as_const(original: Function, *args: Any, **kwargs: Any) -> Any:
    """Jinja works out `{{ 100 | random }}` as it compiles. Keeping that code would keep the number."""
    value = original(*args, **kwargs)
    _current.called_a_filter = True
    return value
