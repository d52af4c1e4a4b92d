"""Compiles an expression in Jinja's sandbox."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from watchkeeper.kube.objects import Obj
from watchkeeper.project.expressions import (
    Compiled,
    ExpressionError,
    Interruption,
    UndefinedValue,
    limits,
    operations,
)
from watchkeeper.project.expressions.rewriting import rewritten

_RESULT = "result"
_LONGEST_QUOTE = 200
_QUOTED_DATA = re.compile(r"""['"].*['"]""", re.DOTALL)


class _Sandbox(ImmutableSandboxedEnvironment):
    def getitem(self, obj: Any, argument: Any) -> Any:
        """Filters call this for their `attribute`, once for each item and each part of the path."""
        found = operations.member(obj, argument, f"(an item).{_short(str(argument))}")
        limits.spend(2 + (len(found) // limits.BYTES_PER_STEP if isinstance(found, str) else 0))
        return found


_SANDBOX = _Sandbox(undefined=operations.Undefined, keep_trailing_newline=True, optimized=False)
_SANDBOX.filters, _SANDBOX.tests, _SANDBOX.globals = operations.FILTERS, operations.TESTS, operations.GLOBALS


@functools.cache
def compile_expression(source: str) -> Compiled:
    """Both this and the function that it returns raise ExpressionError."""
    quoted = f"`{_short(source.strip())}`"
    try:
        tree = _SANDBOX.parse(source)
        steps = frozenset(_steps_named(tree))
        names, function = _compile(tree)
    except jinja2.TemplateSyntaxError as error:
        raise ExpressionError(f"{quoted} is not valid Jinja: {error.message}") from error
    except (RecursionError, SyntaxError) as error:  # Python limits the nesting of the code that Jinja writes.
        raise ExpressionError(f"{quoted} cannot be compiled ({error}); make it simpler") from error

    def evaluate(given: Obj) -> Any:
        try:
            with limits.metered():
                return limits.plain(function(given))
        except (Interruption, ExpressionError):  # These come from the caller's own functions.
            raise
        except Exception as error:  # A filter or an operator may raise anything.
            kind = UndefinedValue if isinstance(error, jinja2.UndefinedError) else ExpressionError
            # A traceback would show the cause in full, and it may quote data.
            raise kind(f"cannot evaluate {quoted}: {_cause(error)}") from None

    return Compiled(evaluate, names, steps)


def _cause(error: Exception) -> str:
    text = f"there is no key {error}" if isinstance(error, KeyError) else str(error)
    if len(text) > _LONGEST_QUOTE:  # The data is left out whole, since no mask knows a part of a secret.
        text = _QUOTED_DATA.sub("(a long value)", text)
    return _short(text)


def _short(text: str) -> str:
    start = text[:_LONGEST_QUOTE].encode(errors="replace").decode()
    return start if len(text) <= _LONGEST_QUOTE else f"{start}..."


def _steps_named(tree: nodes.Template) -> Iterator[str]:
    for node in tree.find_all((nodes.Getattr, nodes.Getitem)):
        match node:
            case nodes.Getattr(node=nodes.Name(name="outputs"), attr=step) if not _is_called(node, tree):
                yield step
            case nodes.Getitem(node=nodes.Name(name="outputs"), arg=nodes.Const(value=step)):
                yield str(step)


def _is_called(node: nodes.Node, tree: nodes.Template) -> bool:
    return any(call.node is node for call in tree.find_all(nodes.Call))


def _compile(tree: nodes.Template) -> tuple[frozenset[str], Callable[[Obj], Any]]:
    """Return the names that it uses, and its function."""
    single = _single_expression(tree)
    if single:  # Rendering would turn the value into text.
        tree.body = [nodes.Assign(nodes.Name(_RESULT, "store"), single, lineno=1)]
    tree = rewritten(tree)
    tree.set_environment(_SANDBOX)
    names, template = frozenset(meta.find_undeclared_variables(tree)), _SANDBOX.from_string(tree)
    return names, (lambda given: getattr(template.make_module(given), _RESULT)) if single else template.render


def _single_expression(tree: nodes.Template) -> nodes.Expr | None:
    """The line break is the one that ends a block scalar of YAML."""
    match tree.body:
        case [nodes.Output(nodes=[only] | [only, nodes.TemplateData(data="\n")])]:
            return None if isinstance(only, nodes.TemplateData) else only
    return None
