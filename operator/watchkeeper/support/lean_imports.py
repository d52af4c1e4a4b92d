"""Imports libraries without the parts that they load up front and that an operator does not use."""

import importlib
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_FOR_CONSOLES = ("rich", "better_exceptions", "colorama")  # structlog takes each one that is installed.


def import_libraries() -> None:
    """This has an effect only before anything else imports structlog or aiohttp."""
    with _hidden(*_FOR_CONSOLES):
        importlib.import_module("structlog")
    with _trust_stores_deferred():
        importlib.import_module("aiohttp")


@contextmanager
def _hidden(*modules: str) -> Iterator[None]:
    absent: dict[str, Any] = {name: None for name in modules if name not in sys.modules}
    sys.modules.update(absent)
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]


@contextmanager
def _trust_stores_deferred() -> Iterator[None]:
    """aiohttp makes two default TLS contexts, each with all of the system's CAs. Only handlers use them."""
    ssl.SSLContext.set_default_verify_paths = _load_at_first_use  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        del ssl.SSLContext.set_default_verify_paths  # The inherited method shows again.


def _load_at_first_use(context: ssl.SSLContext) -> None:
    """Until then the context trusts nobody, so a connection that gets around this fails safely."""

    def wrap_bio(*args: Any, **kwargs: Any) -> ssl.SSLObject:
        context.set_default_verify_paths()
        vars(context).pop("wrap_bio", None)
        return context.wrap_bio(*args, **kwargs)

    vars(context)["wrap_bio"] = wrap_bio
