"""What a webhook's function is given, and how it refuses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

T = TypeVar("T", default=dict[str, Any])


class Denied(Exception):
    """Raise this to refuse a request. Whoever made the request sees the message."""


@dataclass(frozen=True, kw_only=True)
class Admission(Generic[T]):
    """A request to validate or mutate. `T` is a Resource class, a Pydantic model or, by default, a dict."""

    operation: Literal["CREATE", "UPDATE", "DELETE"]
    object: T  # A mutating webhook changes it in place. For DELETE, the object that would go.
    old_object: T | None = None  # As it is stored; None for CREATE.
    user: Mapping[str, Any] = field(default_factory=dict)  # `username`, `groups`, `uid` and `extra`.
    dry_run: bool = False
    warnings: list[str] = field(default_factory=list)  # Append to it. They go with either verdict.


@dataclass(frozen=True, kw_only=True)
class Conversion(Generic[T]):
    """An object to convert to or from the hub. `T` is a union of Resource classes or, by default, a dict."""

    object: T
    desired_api_version: str
