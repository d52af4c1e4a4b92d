"""The keys that one index gives to the objects of one store."""

import threading
from collections.abc import Callable, Iterable
from typing import Protocol

from watchkeeper.kube.objects import Ref


class Unindexed(Exception):
    """The keys of an object can't be told, so it may or may not belong in a result."""


class Indexer(Protocol):
    @property
    def is_outdated(self) -> bool:
        """Tell whether its code has been imported again."""


class IndexTable:
    """The operator's loop only notes what changed. Those who look something up work out the keys.

    So users' code runs away from that loop, and once for each version of an object.
    """

    def __init__(self, objects: Iterable[tuple[Ref, bytes]]) -> None:
        # The loop sets items and a reader pops them. Each of those is atomic, so the loop needs no lock.
        self._changed: dict[Ref, bytes | None] = dict(objects)
        self._lock = threading.Lock()
        self._keys: dict[Ref, tuple[str, ...]] = {}
        self._objects: dict[str, dict[Ref, bytes]] = {}
        self._unindexed: dict[Ref, bytes] = {}

    def note(self, ref: Ref, encoded: bytes | None) -> None:
        self._changed[ref] = encoded

    @property
    def backlog(self) -> int:
        return len(self._changed)

    @property
    def is_ready(self) -> bool:
        """Tell whether `find` would have no keys to work out, and no other caller to wait for."""
        return not (self._changed or self._unindexed or self._lock.locked())

    def find(
        self, keys_of: Callable[[Ref, bytes], Iterable[str]], key: str, namespace: str, *, strict: bool
    ) -> list[bytes]:
        """Return the objects that have the key. An empty namespace means all.

        If `strict`, it raises Unindexed for an object in that namespace whose keys can't be told.
        """
        with self._lock:
            failures = self._catch_up(keys_of)
            for ref, encoded in sorted(self._unindexed.items()) if strict else ():
                if namespace in ("", ref.namespace):
                    if ref in failures:
                        raise failures[ref]
                    self._add(ref, encoded, keys_of)  # The cause of its failure may have passed.
            found = self._objects.get(key, {})
            return [found[ref] for ref in sorted(ref for ref in found if namespace in ("", ref.namespace))]

    def _catch_up(self, keys_of: Callable[[Ref, bytes], Iterable[str]]) -> dict[Ref, Unindexed]:
        failures = {}
        while self._changed:
            ref, encoded = self._changed.popitem()
            self._remove(ref)
            if encoded is not None:
                try:
                    self._add(ref, encoded, keys_of)
                except Unindexed as error:
                    failures[ref] = error
        return failures

    def _add(self, ref: Ref, encoded: bytes, keys_of: Callable[[Ref, bytes], Iterable[str]]) -> None:
        self._unindexed[ref] = encoded  # It stays here however the function ends, unless it returns.
        if keys := tuple(set(keys_of(ref, encoded))):
            self._keys[ref] = keys
        for key in keys:
            self._objects.setdefault(key, {})[ref] = encoded
        del self._unindexed[ref]

    def _remove(self, ref: Ref) -> None:
        self._unindexed.pop(ref, None)
        for key in self._keys.pop(ref, ()):
            del self._objects[key][ref]
            if not self._objects[key]:
                del self._objects[key]
