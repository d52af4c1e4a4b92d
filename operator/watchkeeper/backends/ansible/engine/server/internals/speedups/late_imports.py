"""Imports the Kubernetes client without the libraries that only OIDC, `exec` and its typed models need."""

import contextlib
import importlib
import importlib.util
import sys
from types import ModuleType
from typing import Any, TypeVar

_RESPONSES = "kubernetes.client.api_response"
# By module, the function or class that the client takes from it.
_LATE = {
    "requests_oauthlib": "OAuth2Session",
    "requests.utils": "should_bypass_proxies",
    "dateutil.parser": "parse",
    "pydantic": "SecretStr",
    _RESPONSES: "ApiResponse",
}


class _Late(type):
    """Stands for the function or class that has its name, and imports that when it is called."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return getattr(importlib.import_module(cls.__module__), cls.__name__)(*args, **kwargs)

    def __instancecheck__(cls, value: object) -> bool:
        module = sys.modules.get(cls.__module__)
        return module is not None and isinstance(value, getattr(module, cls.__name__))

    def __getitem__(cls, _parameter: object) -> type:
        return cls


def import_client() -> None:
    if not sys.modules.keys().isdisjoint(("kubernetes", "oauthlib", *_LATE)) or _has_google_auth():
        return
    stand_ins = {name: ModuleType(name) for name in ("oauthlib", "oauthlib.oauth2", *_LATE)}
    vars(stand_ins["oauthlib"])["__getattr__"] = _from_oauthlib
    vars(stand_ins[_RESPONSES])["T"] = TypeVar("T")
    for module, name in _LATE.items():
        setattr(stand_ins[module], name, _Late(name, (), {"__module__": module}))
    sys.modules.update(stand_ins)
    try:
        importlib.import_module("kubernetes")
    except (ImportError, AttributeError):  # This release takes more from them, so it is imported as usual.
        for name in [name for name in sys.modules if name.partition(".")[0] == "kubernetes"]:
            del sys.modules[name]
    finally:
        for name in stand_ins:
            sys.modules.pop(name, None)


def _has_google_auth() -> bool:
    """The client would import it, and it needs the real `requests`."""
    with contextlib.suppress(ImportError):
        return importlib.util.find_spec("google.auth") is not None
    return False


def _from_oauthlib(name: str) -> ModuleType:
    if name != "oauth2":
        raise AttributeError(name)
    return importlib.import_module("oauthlib.oauth2")
