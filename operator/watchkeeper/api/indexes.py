"""Indexes, which find the objects of a kind by keys that the author's function gives them."""

import asyncio
import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar, overload

import structlog

from watchkeeper.api.access import Access, Channel
from watchkeeper.api.kinds import gvk_of
from watchkeeper.api.results import TemporaryError
from watchkeeper.api.targets import T, like
from watchkeeper.api.values import Misfit
from watchkeeper.kube import codec
from watchkeeper.kube.objects import SECRET, Obj, Ref
from watchkeeper.kube.watch.index_table import Unindexed
from watchkeeper.proxy.cached_reads import CachedReads, Source
from watchkeeper.proxy.masking import Masker
from watchkeeper.support import logs

log = structlog.get_logger("python")

Item = TypeVar("Item")
Keys = str | Iterable[str | None] | None


class Index(Generic[Item]):
    """A function with its kind. It can still be called as it was."""

    def __init__(self, kind: Any, function: Callable[[Item], Keys]) -> None:
        functools.update_wrapper(self, function)
        self._kind = kind
        self._gvk = gvk_of(kind)
        self._function = function
        self._name = f"{getattr(function, '__name__', type(function).__name__)}()"
        self._module = sys.modules.get(self.__module__)

    def __call__(self, obj: Item, /) -> Keys:
        return self._function(obj)

    @property
    def is_outdated(self) -> bool:
        return sys.modules.get(self.__module__) is not self._module

    def _keys_of(self, ref: Ref, encoded: bytes) -> list[str]:
        obj, mask = codec.loads(encoded), Masker()
        if ref.gvk == SECRET:  # The run that looks something up may never have read this one.
            mask.learn(obj)
        with logs.masked_by(mask):
            try:
                given = self._function(like(self._kind, obj))
                keys = (
                    given if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
                )
                return [_checked(key) for key in keys if key is not None]
            except Exception as error:
                raise self._failure(ref, error) from None

    def _failure(self, ref: Ref, error: Exception) -> Unindexed:
        """The text may end up in another resource's status, so only the log gets the exception's own."""
        start = f"The index {self._name} cannot tell the keys of {ref}"
        if isinstance(error, Misfit):
            log.error(start, error=str(error))
            return Unindexed(f"{start}, which doesn't fit its model: {error}. Mend or delete that object")
        log.error(start, exc_info=error)
        return Unindexed(f"{start}: it raised {type(error).__name__}; see the log, and mend one of the two")


@overload
def index(kind: str) -> Callable[[Callable[[Obj], Keys]], Index[Obj]]: ...
@overload
def index(kind: type[T]) -> Callable[[Callable[[T], Keys]], Index[T]]: ...
def index(kind: Any) -> Callable[[Callable[[Any], Keys]], Index[Any]]:
    """Decorate a function that gives an object of `kind` a key, several keys or None, for `client.lookup`."""
    if inspect.isfunction(kind):
        raise TypeError("name the kind that the function is for, as in @index('Secret')")

    def declare(function: Callable[[Any], Keys]) -> Index[Any]:
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"the index {function.__name__}() must be a plain function of one object")
        return Index(kind, function)

    return declare


async def look_up(
    channel: Channel, by: Index[Item], key: str, namespace: str, *, may_suspend: bool
) -> list[Item]:
    """Call this away from the operator's loop, since it calls the index's function."""
    if not isinstance(by, Index):
        raise TypeError("lookup takes a function that is decorated with @index(kind), and then a key")
    _checked(key)

    async def begin(access: Access) -> tuple[list[Source], bool]:
        sources = await CachedReads(access.session).sources(by._gvk, namespace, by)
        return sources, not access.session.skips_unindexed

    async def end(access: Access) -> None:
        if failure:  # Coming through the channel, it keeps a handler that catches it from pruning.
            raise TemporaryError(failure)
        for source, objects in zip(sources, found, strict=True):
            await CachedReads(access.session).found(source, objects)

    def find() -> list[list[bytes]]:
        return [each.table.find(by._keys_of, key, each.namespace, strict=strict) for each in sources]

    sources, strict = await channel(begin)
    failure, found = "", []
    try:
        # Coroutines may share their loop, and a first lookup works out the keys of every object.
        is_slow = may_suspend and not all(each.table.is_ready for each in sources)
        found = await asyncio.to_thread(find) if is_slow else find()
    except Unindexed as error:
        failure = str(error)
    await channel(end)
    return [like(by._kind, codec.loads(encoded)) for objects in found for encoded in objects]


def _checked(key: object) -> str:
    if not isinstance(key, str):
        raise TypeError(f"the key of an index is text, not {type(key).__name__}; convert it with str()")
    return key
