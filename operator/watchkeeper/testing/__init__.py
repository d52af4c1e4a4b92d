"""Test an operator against a real control plane, with pytest or without.

The names load lazily, because pytest imports this package at each start, in every project.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from watchkeeper.kube.errors import ApiError
    from watchkeeper.kube.objects import condition
    from watchkeeper.sandbox import Sandbox
    from watchkeeper.testing.cluster import Cluster
    from watchkeeper.testing.running import Operator
    from watchkeeper.testing.waiting import consistently, eventually

__all__ = ["ApiError", "Cluster", "Operator", "Sandbox", "condition", "consistently", "eventually"]

_HOMES = {
    "ApiError": "kube.errors",
    "Cluster": "testing.cluster",
    "Operator": "testing.running",
    "Sandbox": "sandbox",
    "condition": "kube.objects",
    "consistently": "testing.waiting",
    "eventually": "testing.waiting",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"watchkeeper.{_HOMES[name]}"), name)
