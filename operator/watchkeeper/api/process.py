"""What may be declared for the whole process, at the top level of any module that handlers import."""

import inspect
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, overload

T = TypeVar("T")
Check = TypeVar("Check", bound=Callable[[], Awaitable[bool | None] | bool | None])
Loop = TypeVar("Loop", bound=Callable[[Any], Awaitable[None] | None])
Role = Literal["lifespan", "readiness", "liveness", "daemon"]


class Lifespan(Generic[T]):
    """Something that handlers share, and that lives as long as the operator."""

    value: T
    """What the function yielded. A unit test may set it."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._name = function.__name__

    def _missing(self, name: str) -> Any:
        if name != "value":
            raise AttributeError(name)
        raise RuntimeError(
            f"the lifespan {self._name}() has not started; use its value inside a function, "
            "and import its module at the top of the handler's"
        )

    if not TYPE_CHECKING:  # Type checkers would otherwise accept any misspelt name.
        __getattr__ = _missing


@dataclass(frozen=True, eq=False)
class Declared:
    role: Role
    function: Callable[..., Any]
    module: ModuleType | None
    lifespan: Lifespan[Any] | None = None


_declared: list[Declared] = []


def declared(*roles: Role) -> list[Declared]:
    """Return them in order, without those of a module that has since been imported anew."""
    _declared[:] = [each for each in _declared if sys.modules.get(each.function.__module__) is each.module]
    return [each for each in _declared if each.role in roles]


@overload
def lifespan(function: Callable[[], AsyncIterator[T]], /) -> Lifespan[T]: ...
@overload
def lifespan(function: Callable[[], Iterator[T]], /) -> Lifespan[T]: ...
def lifespan(function: Callable[[], Any], /) -> Lifespan[Any]:
    """Decorate a generator. It runs up to its `yield` before any handler, and on from there at the exit."""
    if not (inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)):
        raise TypeError("a lifespan must yield its value, and needs no @contextmanager")
    made = Lifespan[Any](function)
    _declare("lifespan", function, "", made)
    return made


@overload
def health_check(function: Check, /) -> Check: ...
@overload
def health_check(*, liveness: bool = False) -> Callable[[Check], Check]: ...
def health_check(function: Any = None, /, *, liveness: bool = False) -> Any:
    """Decorate a function that fails /readyz, or with `liveness` /healthz, by raising or returning False."""

    def declare(function: Check) -> Check:
        _declare("liveness" if liveness else "readiness", function, "")
        return function

    return declare if function is None else declare(function)


def daemon(function: Loop, /) -> Loop:
    """Decorate a function of (client) that runs, supervised, for as long as this replica reconciles."""
    _declare("daemon", function, "client")
    return function


def _declare(role: Role, function: Callable[..., Any], takes: str, made: Lifespan[Any] | None = None) -> None:
    try:
        inspect.signature(function).bind(*takes.split())
    except TypeError:
        raise TypeError(f"{function.__name__}() must take {f'({takes})' if takes else 'nothing'}") from None
    if made is None and (inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)):
        raise TypeError(f"{function.__name__}() must not yield")
    _declared.append(Declared(role, function, sys.modules.get(function.__module__), made))
