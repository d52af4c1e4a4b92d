"""Rewrites a parsed expression so that all of its work goes through `operations`."""

from collections.abc import Iterable
from typing import Any, NoReturn

from jinja2 import TemplateSyntaxError, nodes
from jinja2.visitor import NodeTransformer

from watchkeeper.project.expressions import operations
from watchkeeper.support.errors import correction

_STATEMENTS = (nodes.Output, nodes.If, nodes.For, nodes.Assign, nodes.AssignBlock, nodes.With)
_STEPS_PER_CALL = 3
# Where these filters take the name of a test among their arguments.
_TEST_POSITIONS = {"select": 0, "reject": 0, "selectattr": 1, "rejectattr": 1}


def rewritten(tree: nodes.Template) -> nodes.Template:
    """Raises TemplateSyntaxError. Jinja itself finds an unknown filter in a branch only when it is taken."""
    for node in tree.find_all(nodes.Node):
        _check(node)
    result: nodes.Template = _Rewriter().visit(tree)
    return result


def _check(node: nodes.Node) -> None:
    match node:
        case nodes.For(recursive=True):
            _refuse("a loop cannot be recursive; use one loop for each level")
        case nodes.Stmt() if not isinstance(node, _STATEMENTS):
            _refuse("the only tags are if, for, set, with and raw")
        case nodes.Call(node=nodes.Getattr(attr=name)):
            _require("method", name, operations.METHOD_NAMES)
        case nodes.Test(name=name):
            _require("test", name, operations.TESTS)
        case nodes.Filter(name="map", args=[nodes.Const(value=name), *_]):
            _require("filter", str(name), operations.FILTERS)
        case nodes.Filter(name=name, args=args) if name in _TEST_POSITIONS:
            match args[_TEST_POSITIONS[name] :]:
                case [nodes.Const(value=test), *_]:
                    _require("test", str(test), operations.TESTS)
        case nodes.Filter(name=name):
            _require("filter", name, operations.FILTERS)


def _require(kind: str, name: str, known: Iterable[str]) -> None:
    if name not in known:
        fix = correction(name, known) or f"use one of {', '.join(sorted(known))}"
        _refuse(f"No {kind} named {name!r}; {fix}")


def _refuse(message: str) -> NoReturn:
    raise TemplateSyntaxError(message, lineno=1)


def _path(node: nodes.Node | None) -> str:
    """Write the node as its author did. This holds no data, so a message may quote it."""
    match node:
        case nodes.Name(name=name):
            return name
        case nodes.Const(value=value):
            return repr(value)
        case nodes.Neg(node=number):
            return f"-{_path(number)}"
        case nodes.Getattr(node=owner, attr=key):
            return f"{_path(owner)}.{key}"
        case nodes.Getitem(node=owner, arg=key):
            return f"{_path(owner)}[{_path(key)}]"
        case nodes.Call(node=function, args=args):
            return f"{_path(function)}({', '.join(map(_path, args))})"
        case nodes.Filter(node=value, name=name):
            return f"({_path(value)} | {name})"
    return "..."


def _operation(function: operations.Function, *args: Any) -> nodes.Call:
    given = [each if isinstance(each, nodes.Node) else nodes.Const(each) for each in args]
    name = nodes.ImportedName(f"{function.__module__}.{function.__name__}")
    return nodes.Call(name, given, [], None, None, lineno=1)


class _Rewriter(NodeTransformer):
    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> Any:
        match node:
            case nodes.Getitem(node=value, arg=nodes.Slice(start=start, stop=stop, step=step)):
                parts = [part and self.visit(part) for part in (value, start, stop, step)]
                return _operation(operations.operate, "[:]", *parts)
            case nodes.Getitem(node=value, arg=key):
                path = _path(node)
                return _operation(operations.member, self.visit(value), self.visit(key), path)
            case nodes.Getattr(node=value, attr=name):
                path = _path(node)
                return _operation(operations.member, self.visit(value), name, path)
            case nodes.Call():
                return self._call(node)
        self.generic_visit(node)
        match node:
            case nodes.BinExpr() if not isinstance(node, nodes.And | nodes.Or):
                return _operation(operations.operate, node.operator, node.left, node.right)
            case nodes.Concat():
                return _operation(operations.concatenated, *node.nodes)
            case nodes.Compare() | nodes.Operand():
                node.expr = _operation(operations.compared, node.expr)
            case nodes.TemplateData():
                return nodes.Const(node.data, lineno=1)
            case nodes.Output():
                node.nodes = [_operation(operations.written, each) for each in node.nodes]
            case nodes.For():
                body = [*node.body, *filter(None, [node.test])]
                calls = sum(1 for part in body for _ in part.find_all((nodes.Call, nodes.Filter, nodes.Test)))
                node.iter = _operation(operations.looped, node.iter, _STEPS_PER_CALL * (1 + calls))
        return node

    def _call(self, node: nodes.Call) -> nodes.Call:
        if isinstance(method := node.node, nodes.Getattr):
            path = _path(method.node)
            start = _operation(operations.call_method, self.visit(method.node), method.attr, path)
        else:
            path = _path(node.node)
            start = _operation(operations.call, self.visit(node.node), path)
        node.node = start.node
        self.generic_visit(node)
        node.args = [*start.args, *node.args]
        return node
