"""From 2.19, a template sees each dict and list through a lazy copy, which is made concrete afterwards.

These functions do that directly for the common types, and leave the others to Ansible.
"""

from collections import deque
from collections.abc import Collection
from itertools import repeat
from typing import Any

from ansible._internal._templating import _jinja_bits, _lazy_containers
from ansible._internal._templating._access import AnsibleAccessContext
from ansible._internal._templating._lazy_containers import _AnsibleLazyTemplateDict as LazyDict
from ansible._internal._templating._lazy_containers import _AnsibleLazyTemplateList as LazyList
from ansible._internal._templating._lazy_containers import _AnsibleLazyTemplateMixin, _LazyValue
from ansible._internal._templating._utils import LazyOptions, Omit, TemplateContext
from ansible.module_utils._internal._datatag import _EMPTY_INTERNAL_TAGS_MAPPING as NO_TAGS

from .plain_data import SCALARS
from .tagged_data import INERT_TAGS, UNTAGGED, Dict, List, Str

_TAGGED = frozenset({Str, Dict, List, LazyDict, LazyList})
_DICTS = frozenset({dict, Dict, LazyDict})
_LISTS = frozenset({list, List, LazyList})
_TAGS = "_ansible_tags_mapping"  # A copy that Python itself made lacks it.
_CONSTANT = _jinja_bits._JinjaConstTemplate

_access = AnsibleAccessContext.access
_try_create = _AnsibleLazyTemplateMixin._try_create
_render = _AnsibleLazyTemplateMixin._proxy_or_render_lazy_value
_finalize = _jinja_bits._finalize_template_result
_fill = _LazyValue.value.__set__


def access(self: Any, value: Any) -> None:
    kind = type(value)
    if kind in UNTAGGED or kind in _TAGGED:
        tags = getattr(value, _TAGS, ())
        for context in self._notify_contexts:
            if (interest := context._type_interest) and (kind in interest or not interest.isdisjoint(tags)):
                break
        else:
            return
    _access(self, value)


def _boxed(values: Collection[Any]) -> list[Any]:
    """Each use of a template boxes every variable, so this loop runs no Python code."""
    boxes = list(map(object.__new__, repeat(_LazyValue, len(values))))
    deque(map(_fill, boxes, values), 0)
    return boxes


@staticmethod  # type: ignore[misc]
def try_create(item: Any, lazy_options: Any = LazyOptions.DEFAULT) -> Any:
    kind = type(item)
    if kind is dict or kind is Dict:
        lazy = dict.__new__(LazyDict)
        dict.update(lazy, zip(item, _boxed(item.values()), strict=True))
    elif kind is list or kind is List:
        lazy = list.__new__(LazyList)
        list.extend(lazy, _boxed(item))
    elif kind in SCALARS or kind in _TAGGED:
        return item
    else:
        return _try_create(item, lazy_options)
    lazy._templar, lazy._lazy_options = TemplateContext.current().templar, lazy_options
    lazy._ansible_tags_mapping = getattr(item, _TAGS, NO_TAGS)
    return lazy


def render(self: Any, key: Any, value: Any) -> Any:
    is_boxed = type(value) is _LazyValue
    inner = value.value if is_boxed else value
    kind = type(inner)
    if kind in SCALARS or (kind is Str and INERT_TAGS.issuperset(getattr(inner, _TAGS, ()))):
        if not is_boxed:
            return inner
        if not isinstance(inner, str) or not ("{" in inner or inner.startswith("#")):
            if key is not _lazy_containers._NoKeySentinel:
                self._native_type.__setitem__(self, key, inner)
            return inner
    return _render(self, key, value)


def finalize(o: Any, mode: Any) -> Any:
    kind = type(o)
    if kind in SCALARS or (kind is Str and _CONSTANT not in getattr(o, _TAGS, ())):
        return o
    new: Any
    if kind in _DICTS:
        new = {finalize(key, mode): finalize(item, mode) for key, item in o.items() if item is not Omit}
    elif kind in _LISTS:
        new = [finalize(item, mode) for item in o if item is not Omit]
    else:
        return _finalize(o, mode)
    if tags := getattr(o, _TAGS, None):
        new = (Dict if kind in _DICTS else List)(new)
        new._ansible_tags_mapping = tags
    return new
