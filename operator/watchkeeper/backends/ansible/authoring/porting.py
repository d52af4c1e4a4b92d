"""Finds the Jinja that ansible-core 2.19 refuses or reads differently from 2.18, without running it.

A rule speaks only when the text itself shows the difference, so an unknown value is taken to be fine.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import jinja2
from jinja2 import nodes
from jinja2.parser import Parser

from watchkeeper.backends.ansible.authoring.snippets import Snippet, Snippets
from watchkeeper.backends.ansible.reachable import contents_of
from watchkeeper.backends.ansible.search_paths import roles_path
from watchkeeper.backends.ansible.variables import variables_for
from watchkeeper.backends.authoring import Finding
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Watch

NOT_BOOLEAN = (
    "A condition that is not a boolean is an error, unless ANSIBLE_ALLOW_BROKEN_CONDITIONALS is on, as "
    "Watchkeeper has it. Compare the value, or add `is truthy`."
)
EMBEDDED = "A template inside a condition is an error. Write the expression without `{{ }}` and `{% %}`."
MALFORMED = "Text after the end of a condition is an error. Remove it."
UNDEFINED = "A test of an undefined variable's type is an error. Write `x is defined and` before it."
RANGE = "A range is no longer turned into a list. Add `| list`."
NO_ELSE = "An inline `if` with no `else` is an error when it is the whole value. Add `else ''`."
STAYS_TEXT = "Text that looks like a list, a map or a boolean stays text. Give the value itself in `{{ }}`."
NUMBER = "This variable is now a number and not text, so `+` fails. Write `~` for `+`."
NONE = "This variable is now None and not '' when its template prints nothing. Use `| default('', true)`."
UNREAD = "This file can't be read as YAML, so it was not checked. `operator validate` says more."

_JINJA = jinja2.Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
_TYPE_TESTS = {"number", "integer", "float", "string", "mapping", "sequence", "boolean", "true", "false"}
_TYPE_TESTS |= {"none", "sameas"}
_NUMBER_FILTERS = {"int", "float", "length", "count"}
_OTHER_FILTERS = {"regex_search", "regex_findall", "string", "trim", "lower", "upper", "list", "join"}
_LIKE_DATA = re.compile(r"\[(\s*|.*[,'\"].*)\]|\{\s*(['\"].*)?\}|True|False", re.S)
_SWITCHES = {"true", "false", "yes", "no"}  # Up to 2.18, `set_fact` made booleans of these.
_LONGEST_QUOTE = 70

_Found = Iterator[tuple[nodes.Node, str, str]]  # Where, the advice, and the variable if one is at fault.


@dataclass
class _Variables:
    defined: set[str]
    numbers: set[str] = field(default_factory=set)  # Those that a template gives a number.
    nones: set[str] = field(default_factory=set)  # Those whose template may print nothing.


def find(project: Project, watches: Sequence[Watch]) -> list[Finding]:
    snippets = Snippets()
    for watch in watches:
        snippets.defined |= _always_given(project, watch)
        for content in contents_of(watch):
            snippets.read(content, roles_path(content, project.roles_path))
    parsed = [(snippet, _parse(snippet)) for snippet in snippets.found]
    variables = _Variables(snippets.defined)
    for snippet, tree in parsed:
        if snippet.name and tree:
            value = _sole_expression(tree)
            if value and _is_number(value):
                variables.numbers.add(snippet.name)
            if _may_print_nothing(tree) or _is_filter(value, {"regex_search"}):
                variables.nones.add(snippet.name)
    unread = [Finding(file, line, UNREAD) for file, line in snippets.unread]
    return unread + [finding for snippet, tree in parsed for finding in _findings(snippet, tree, variables)]


def _always_given(project: Project, watch: Watch) -> set[str]:
    """Return the variables of a resource that has only what its CRD requires or fills in."""
    spec: dict[str, None] = {}
    for crd in project.crds():
        if (crd["spec"].get("group"), crd["spec"].get("names", {}).get("kind")) == watch.gvk[::2]:
            for version in crd["spec"].get("versions", ()):
                schema = (
                    version.get("schema", {}).get("openAPIV3Schema", {}).get("properties", {}).get("spec", {})
                )
                filled = [key for key, each in schema.get("properties", {}).items() if "default" in each]
                spec |= dict.fromkeys([*filled, *schema.get("required", ())])
    return set(variables_for(watch, {"metadata": {"name": ""}, "spec": spec}).merged)


def _parse(snippet: Snippet) -> nodes.Node | None:
    try:
        if snippet.use != "condition":
            return _JINJA.parse(snippet.source)
        if snippet.source.startswith("{{"):
            return _sole_expression(_JINJA.parse(snippet.source))
        parser = Parser(_JINJA, snippet.source, state="variable")
        expression = parser.parse_expression()
        return expression if parser.stream.eos else None
    except jinja2.TemplateSyntaxError:
        return None


def _findings(snippet: Snippet, tree: nodes.Node | None, variables: _Variables) -> Iterator[Finding]:
    quote = " ".join(snippet.source.split())
    quote = quote if len(quote) <= _LONGEST_QUOTE else quote[: _LONGEST_QUOTE - 3] + "..."
    if tree is None:  # What 2.18 can't parse either is for `operator validate`.
        if snippet.use == "condition" and re.search(r"\{[{%]", snippet.source):
            yield Finding(snippet.file, snippet.line, EMBEDDED, quote)
        elif snippet.use == "condition" and snippet.source.endswith(","):
            yield Finding(snippet.file, snippet.line, MALFORMED, quote)
        return
    if advice := _about_result(snippet, tree):
        yield Finding(snippet.file, snippet.line, advice, quote)
    local = {node.name for node in tree.find_all(nodes.Name) if node.ctx != "load"}
    known = variables.defined | snippet.guarded | local
    for node, advice, name in (*_undefined(tree, known), *_changed_types(tree, variables)):
        yield Finding(snippet.file, snippet.line + node.lineno - 1, advice, name)


def _about_result(snippet: Snippet, tree: nodes.Node) -> str | None:
    if snippet.use == "condition":
        return NOT_BOOLEAN if _is_not_boolean(tree) else None
    if snippet.use == "file":
        return None
    value = _sole_expression(tree)
    if isinstance(value, nodes.Call) and isinstance(value.node, nodes.Name) and value.node.name == "range":
        return RANGE
    if isinstance(value, nodes.CondExpr) and value.expr2 is None:
        return NO_ELSE
    if snippet.use == "argument":  # A module converts its arguments, and a manifest often wants text.
        return None
    is_template = bool(re.search(r"\{[{%]", snippet.source))
    for text in _constants(value) if value else _outlines(list(tree.iter_child_nodes())):
        if (is_template and _LIKE_DATA.fullmatch(text)) or (
            snippet.use == "fact" and text.lower() in _SWITCHES
        ):
            return STAYS_TEXT
    return None


def _sole_expression(tree: nodes.Node) -> nodes.Node | None:
    """Return the expression of a template that is one `{{ }}` and no more."""
    match tree:
        case nodes.Template(body=[nodes.Output(nodes=[value])]) if not isinstance(value, nodes.TemplateData):
            return value
    return None


def _constants(value: nodes.Node | None) -> Iterator[str]:
    """Yield the quoted texts that an expression may give as they are."""
    if isinstance(value, nodes.Const) and isinstance(value.value, str):
        yield value.value
    elif isinstance(value, nodes.CondExpr):
        yield from (*_constants(value.expr1), *_constants(value.expr2))
    elif isinstance(value, nodes.Filter) and value.name in ("default", "d", "ternary"):
        yield from (text for each in value.args for text in _constants(each))


def _outlines(body: Sequence[nodes.Node]) -> Iterator[str]:
    """Yield what a template may print, with `_` for each part that is not plain text."""
    printing = [node for node in body if not isinstance(node, nodes.Assign)]
    if len(printing) == 1 and isinstance(choice := printing[0], nodes.If):
        for branch in (choice.body, *(each.body for each in choice.elif_), choice.else_):
            yield from _outlines(branch)
    else:
        parts = (
            part for node in printing for part in (node.nodes if isinstance(node, nodes.Output) else [node])
        )
        yield "".join(map(_outline, parts)).rstrip()


def _outline(part: nodes.Node) -> str:
    if isinstance(part, nodes.TemplateData):
        return part.data
    return "_,_" if isinstance(part, nodes.For) else "_"


def _may_print_nothing(tree: nodes.Node) -> bool:
    match tree:
        case nodes.Template(body=[nodes.If(else_=[])]):
            return True
    return False


def _is_filter(node: nodes.Node | None, names: set[str]) -> bool:
    return isinstance(node, nodes.Filter) and node.name.removeprefix("ansible.builtin.") in names


def _is_text(node: nodes.Node) -> bool:
    if isinstance(node, nodes.Add):
        return _is_text(node.left) or _is_text(node.right)
    return isinstance(node, nodes.Concat) or (isinstance(node, nodes.Const) and isinstance(node.value, str))


def _is_number(node: nodes.Node | None) -> bool:
    if isinstance(node, nodes.CondExpr):
        return _is_number(node.expr1) or _is_number(node.expr2)
    if isinstance(node, nodes.Add | nodes.Sub | nodes.Mul | nodes.Div | nodes.FloorDiv):
        return _is_number(node.left) or (_is_number(node.right) and not _is_text(node.left))
    if isinstance(node, nodes.Const):
        return type(node.value) in (int, float)
    return _is_filter(node, _NUMBER_FILTERS)


def _is_not_boolean(node: nodes.Node) -> bool:
    if isinstance(node, nodes.And | nodes.Or):  # Each gives one of its operands.
        return _is_not_boolean(node.left) or _is_not_boolean(node.right)
    if isinstance(node, nodes.Const) and isinstance(node.value, str):
        return True
    return _is_number(node) or _is_text(node) or _is_filter(node, _OTHER_FILTERS)


def _undefined(node: nodes.Node, known: set[str] | frozenset[str]) -> _Found:
    if isinstance(node, nodes.Test) and node.name in _TYPE_TESTS and isinstance(node.node, nodes.Name):
        name = node.node.name
        if name not in known and not name.startswith("ansible_"):
            yield node, UNDEFINED, name
    if isinstance(node, nodes.If | nodes.CondExpr | nodes.And | nodes.Or):
        guard = node.left if isinstance(node, nodes.And | nodes.Or) else node.test
        yield from _undefined(guard, known)
        known = known | _tested(guard)
        children = [child for child in node.iter_child_nodes() if child is not guard]
    else:
        children = list(node.iter_child_nodes())
    for child in children:
        yield from _undefined(child, known)


def _tested(guard: nodes.Node) -> set[str]:
    """Return the variables for which a condition allows that they are undefined."""
    parts = (guard, *guard.find_all((nodes.Test, nodes.Filter)))
    tests = (each for each in parts if getattr(each, "name", "") in ("defined", "undefined", "default", "d"))
    return {name.name for test in tests for name in test.find_all(nodes.Name)}


def _changed_types(tree: nodes.Node, variables: _Variables) -> _Found:
    def among(node: nodes.Node | None, names: set[str]) -> list[str]:
        if isinstance(node, nodes.Filter) and node.name in ("default", "d"):
            node = node.node if len(node.args) < 2 and not node.kwargs else None  # A None gets past it.
        return [node.name] if isinstance(node, nodes.Name) and node.name in names else []

    for node in (tree, *tree.find_all((nodes.Add, nodes.Filter, nodes.Compare))):
        if isinstance(node, nodes.Add):
            for one, other in ((node.left, node.right), (node.right, node.left)):
                if _is_text(other):
                    yield from ((node, NUMBER, name) for name in among(one, variables.numbers))
        elif isinstance(node, nodes.Filter) and node.name in ("length", "count", "indent"):
            yield from ((node, NONE, name) for name in among(node.node, variables.nones))
        elif isinstance(node, nodes.Compare) and list(_constants(node.ops[0].expr)) == [""]:
            yield from ((node, NONE, name) for name in among(node.expr, variables.nones))
