"""Shortcuts for 2.19 and later, where each value carries tags and each use of one is audited."""

import inspect
import sys
import traceback
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import orjson
from ansible._internal._datatag._tags import Origin, TrustedAsTemplate
from ansible._internal._templating._engine import TemplateEngine
from ansible._internal._templating._utils import TemplateContext
from ansible.module_utils._internal import _datatag
from ansible.utils import vars as variables

from .plain_data import SCALARS, plain_json

INERT_TAGS = frozenset({Origin, TrustedAsTemplate})  # Using a value with these has no effect.
UNTAGGED = SCALARS | {dict, list}
Str, Dict, List = _datatag._AnsibleTaggedStr, _datatag._AnsibleTaggedDict, _datatag._AnsibleTaggedList
_TAGGED_TYPES: dict[type, Any] = {str: Str, dict: Dict, list: List}

_template = TemplateEngine.template
_transform = TemplateEngine.transform
_tag_copy = _datatag.AnsibleTagHelper.tag_copy
_to_native = variables.transform_to_native_types


def is_inert(value: Any) -> bool:
    """Whether it is text that templating would leave as it is, with no other effect."""
    kind = type(value)
    if kind is str or (kind is Str and INERT_TAGS.issuperset(value._ansible_tags_mapping)):
        return "{" not in value and not value.startswith("#")
    return False


def template(self: Any, variable: Any, **how: Any) -> Any:
    if type(variable) in SCALARS and type(variable) is not str:
        return variable
    if (
        type(variable) in (list, dict)
        and not variable
        and not how
        and TemplateContext.current(optional=True) is None
    ):
        return variable.copy()
    if is_inert(variable):
        options = how.get("options")
        if options is None or options.overrides is type(options.overrides).DEFAULT:
            return variable
    return _template(self, variable, **how)


def transform(self: Any, variable: Any) -> Any:
    text = plain_json(variable)
    return _transform(self, variable) if text is None else orjson.loads(text)


def _stack() -> Iterator[inspect.FrameInfo]:
    """Like `inspect.stack`, but without the lines of source."""
    frames = traceback.walk_stack(sys._getframe(1))
    return (
        inspect.FrameInfo(f, f.f_code.co_filename, line, f.f_code.co_name, None, None) for f, line in frames
    )


INSPECT = SimpleNamespace(stack=_stack)


@staticmethod  # type: ignore[misc]
def tag_copy(src: Any, value: Any, *, value_type: Any = None) -> Any:
    if type(src) in UNTAGGED:
        return value if value_type is None else value_type(value)
    tags = getattr(src, "_ansible_tags_mapping", None) if type(src) in (Str, Dict, List) else None
    if tags and value_type is None and type(value) in _TAGGED_TYPES and INERT_TAGS.issuperset(tags):
        new = _TAGGED_TYPES[type(value)](value)
        new._ansible_tags_mapping = tags
        return new
    return _tag_copy(src, value, value_type=value_type)


def to_native(value: Any, redact: bool = True) -> Any:
    kind = type(value)
    if kind in SCALARS:
        return value
    if kind is Str:
        return str.__str__(value)
    if kind in UNTAGGED and (text := plain_json(value)) is not None:
        return orjson.loads(text)
    if kind is dict or kind is Dict:
        return {to_native(key, redact): to_native(item, redact) for key, item in value.items()}
    if kind is list or kind is List:
        return [to_native(item, redact) for item in value]
    return _to_native(value, redact)
