"""Turn Ansible roles, Helm charts and Python functions into Kubernetes operators.

The names here are the API for operators written in Python. They load lazily, so that the CLI starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

__all__ = [
    "Admission",
    "ApiError",
    "AsyncClient",
    "Client",
    "Column",
    "Conversion",
    "Denied",
    "EvictionBlocked",
    "ExecFailed",
    "ExecResult",
    "Model",
    "PermanentError",
    "Requeue",
    "Resource",
    "Rule",
    "Scale",
    "TemporaryError",
    "Waiting",
    "daemon",
    "health_check",
    "index",
    "lifespan",
    "reconciler",
]

_HOMES = {
    "Admission": "api.admission",
    "ApiError": "kube.errors",
    "AsyncClient": "api.client",
    "Client": "api.blocking_client",
    "Column": "api.resource",
    "Conversion": "api.admission",
    "Denied": "api.admission",
    "EvictionBlocked": "api.pod_results",
    "ExecFailed": "api.pod_results",
    "ExecResult": "api.pod_results",
    "Model": "api.model",
    "PermanentError": "api.results",
    "Requeue": "api.results",
    "Resource": "api.resource",
    "Rule": "api.model",
    "Scale": "api.resource",
    "TemporaryError": "api.results",
    "Waiting": "api.results",
    "index": "api.indexes",
    "daemon": "api.process",
    "health_check": "api.process",
    "lifespan": "api.process",
    "reconciler": "api.reconciler",
}

if TYPE_CHECKING:
    from watchkeeper.api.admission import Admission, Conversion, Denied
    from watchkeeper.api.blocking_client import Client
    from watchkeeper.api.client import AsyncClient
    from watchkeeper.api.indexes import index
    from watchkeeper.api.model import Model, Rule
    from watchkeeper.api.pod_results import EvictionBlocked, ExecFailed, ExecResult
    from watchkeeper.api.process import daemon, health_check, lifespan
    from watchkeeper.api.reconciler import reconciler
    from watchkeeper.api.resource import Column, Resource, Scale
    from watchkeeper.api.results import PermanentError, Requeue, TemporaryError, Waiting
    from watchkeeper.kube.errors import ApiError
else:  # Hidden from type checkers, which would otherwise accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
