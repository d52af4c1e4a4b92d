"""Leaves out work that Ansible does for each task and whose result is known or unused."""

import functools
import os
from collections.abc import Mapping
from typing import Any

from ansible.module_utils import basic

from ..compat import Function, untagged

_SYSLOG_SOCKETS = ("/dev/log", "/var/run/syslog")  # Of Linux and of macOS.


def _has_system_log() -> bool:
    return bool(basic.has_journal) or any(map(os.path.exists, _SYSLOG_SOCKETS))


def log_invocation(original: Function, self: Any) -> None:
    """A container has no system log. What is left is a warning about a password that lacks `no_log`."""
    specs = (self.argument_spec.get(self.aliases.get(name, name), {}) for name in self.params)
    unmarked = [name for name, spec in zip(self.params, specs, strict=True) if spec.get("no_log") is None]
    if _has_system_log() or any(map(_looks_like_a_password, unmarked)):
        original(self)


@functools.cache
def _looks_like_a_password(name: str) -> bool:
    return basic.PASSWORD_MATCH.search(name) is not None


_real_path = functools.cache(os.path.realpath)


def get_role_path(role: Any) -> Any:
    """The server loads no role, so what is kept here ends with the run."""
    return _real_path(untagged(role._role_path))


def validate_mappings(original: Function, a: Mapping[Any, Any], b: Mapping[Any, Any]) -> None:
    if not (isinstance(a, dict) and isinstance(b, dict)):
        original(a, b)
