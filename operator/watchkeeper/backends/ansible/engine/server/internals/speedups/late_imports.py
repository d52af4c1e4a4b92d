"""Imports the Kubernetes client without the libraries that it needs only for OIDC, `exec` and typed dates."""

import contextlib
import importlib
import importlib.util
import sys
from types import ModuleType
from typing import Any

from ..compat import Function

# By module, all that the client takes from it.
_FUNCTIONS = {
    "requests_oauthlib": "OAuth2Session",
    "requests.utils": "should_bypass_proxies",
    "dateutil.parser": "parse",
}


def import_client() -> None:
    if not sys.modules.keys().isdisjoint(("kubernetes", "oauthlib", *_FUNCTIONS)) or _has_google_auth():
        return
    stand_ins = {name: ModuleType(name) for name in ("oauthlib", "oauthlib.oauth2")}
    vars(stand_ins["oauthlib"])["__getattr__"] = _from_oauthlib
    for module, name in _FUNCTIONS.items():
        stand_ins[module] = ModuleType(module)
        setattr(stand_ins[module], name, _importing(module, name))
    sys.modules.update(stand_ins)
    try:
        importlib.import_module("kubernetes")
    finally:
        for name in stand_ins:
            del sys.modules[name]


def _has_google_auth() -> bool:
    """The client would import it, and it needs the real `requests`."""
    with contextlib.suppress(ImportError):
        return importlib.util.find_spec("google.auth") is not None
    return False


def _from_oauthlib(name: str) -> ModuleType:
    if name != "oauth2":
        raise AttributeError(name)
    return importlib.import_module("oauthlib.oauth2")


def _importing(module: str, name: str) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        return getattr(importlib.import_module(module), name)(*args, **kwargs)

    return call
