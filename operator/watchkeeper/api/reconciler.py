"""What may be declared beside a reconciler."""

import functools
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, ParamSpec, TypeVar

from watchkeeper.api.kinds import Kind, gvk_of
from watchkeeper.api.results import Requeue
from watchkeeper.api.values import plain
from watchkeeper.kube.objects import GVK, Obj

Result = Requeue | None
P = ParamSpec("P")
R = TypeVar("R", bound=Result | Awaitable[Result])
F = TypeVar("F", bound=Callable[[Any, Any], Result | Awaitable[Result]])
M = TypeVar("M", bound=Callable[..., Iterable[Any] | None])
D = TypeVar("D", bound=Callable[[Any, Any], Awaitable[None] | None])
Q = TypeVar("Q", bound=Callable[[Any, Any], bool])

_RULE_KEYS = {"apiGroups", "resources", "resourceNames", "nonResourceURLs", "verbs"}


@dataclass
class Declarations:
    manages: Sequence[GVK] = ()
    reads: Sequence[GVK] = ()
    child_status: Sequence[GVK] = ()
    rules: Sequence[Obj] = ()
    cluster_rules: Sequence[Obj] = ()
    finalizer: tuple[str, Callable[..., Any]] | None = None
    mappers: list[tuple[GVK, Callable[..., Any]]] = field(default_factory=list)
    daemons: list[Callable[..., Any]] = field(default_factory=list)
    predicate: Callable[..., Any] | None = None


class Reconciler(Generic[P, R]):
    """A function with its declarations. It can still be called as it was."""

    def __init__(self, function: Callable[P, R], declarations: Declarations) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self.__declarations__ = declarations

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def finalizer(self, name: str) -> Callable[[F], F]:
        """Decorate the function that must succeed before a deleted resource goes."""
        if not isinstance(name, str) or "/" not in name.strip("/"):
            raise TypeError("a finalizer needs a name with a domain, as in .finalizer('example.com/cleanup')")

        def declare(function: F) -> F:
            if self.__declarations__.finalizer:
                raise TypeError("a reconciler has one finalizer; call the other function from the first")
            self.__declarations__.finalizer = name, function
            return function

        return declare

    def trigger(self, kind: Kind) -> Callable[[M], M]:
        """Decorate a function that says which resources to run when an object of `kind` changes."""
        gvk = gvk_of(kind)

        def declare(function: M) -> M:
            self.__declarations__.mappers.append((gvk, function))
            return function

        return declare

    def predicate(self, function: Q, /) -> Q:
        """Decorate a function of (old, new) that tells whether a change to the resource calls for a run."""
        if self.__declarations__.predicate:
            raise TypeError("a reconciler has one predicate; call the other function from the first")
        self.__declarations__.predicate = function
        return function

    def daemon(self, function: D, /) -> D:
        """Decorate a function of (resource, client) that runs, supervised, beside each resource's runs."""
        self.__declarations__.daemons.append(function)
        return function


def reconciler(
    _no_function: None = None,
    /,
    *,
    manages: Sequence[Kind] = (),
    reads: Sequence[Kind] = (),
    child_status: Sequence[Kind] = (),
    rules: Sequence[Mapping[str, Any]] = (),
    cluster_rules: Sequence[Mapping[str, Any]] = (),
) -> Callable[[Callable[P, R]], Reconciler[P, R]]:
    """Declare a reconciler's permissions and triggers. A function that has none needs no decorator.

    The role lets it write the kinds that it `manages` and read those that it `reads`; `rules` and
    `cluster_rules` are RBAC rules for anything finer. It also runs when the status of an object that it
    owns changes, if that is of a kind in `child_status`.
    """
    if _no_function is not None:
        raise TypeError("write @reconciler() with its brackets, and name each argument")

    def declare(function: Callable[P, R]) -> Reconciler[P, R]:
        kinds = _gvks("manages", manages), _gvks("reads", reads), _gvks("child_status", child_status)
        return Reconciler(function, Declarations(*kinds, _checked(rules), _checked(cluster_rules)))

    return declare


def _gvks(option: str, kinds: Sequence[Kind]) -> list[GVK]:
    if isinstance(kinds, str | type):
        raise TypeError(f"{option} takes a list of kinds, such as ['Deployment']")
    return [gvk_of(kind) for kind in kinds]


def _checked(rules: Sequence[Mapping[str, Any]]) -> list[Obj]:
    checked: list[Obj] = plain(list(rules))
    for rule in checked:
        if not (
            isinstance(rule, dict)
            and rule.keys() <= _RULE_KEYS
            and all(isinstance(value, list) for value in rule.values())
            and rule.get("verbs")
            and (rule.get("nonResourceURLs") or (rule.get("apiGroups") and rule.get("resources")))
        ):
            example = {"apiGroups": [""], "resources": ["pods/log"], "verbs": ["get"]}
            raise TypeError(f"{rule!r} is not an RBAC rule; write one like {example}")
    return checked
