"""From 2.19, results pass through JSON with hooks in Python for each value. Plain results need none."""

import json
from typing import Any

from ..compat import Function
from .plain_data import plain_json

_FROM_MODULES = "module_legacy_m2c"
_PROFILES = (_FROM_MODULES, "fallback_to_str")  # These give JSON's own types no other form.
_DECODER = json.JSONDecoder()


def encode(original: Function, self: Any, o: Any) -> Any:
    if self.profile_name in _PROFILES and plain_json(o) is not None:
        return json.JSONEncoder.encode(self, o)
    return original(self, o)


def raw_decode(original: Function, self: Any, s: str, idx: int = 0) -> Any:
    """The hooks only look for Ansible's own types and for text that is not valid UTF-8."""
    if self.profile_name == _FROM_MODULES and s.isascii() and "\\u" not in s and "__ansible_" not in s:
        return _DECODER.raw_decode(s, idx)
    return original(self, s, idx)
