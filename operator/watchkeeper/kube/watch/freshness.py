"""What the process knows of a kind that its cache may not have yet. No I/O."""

import itertools
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

Place = tuple[str, str]  # A namespace and a name. Empty means any.
ALL: Place = "", ""

_DELETIONS_KEPT = 256
_MOST_DOUBTS = 256


class Doubt(NamedTuple):
    number: int
    uid: str  # If it is known, the object's deletion settles the doubt.


class Freshness:
    """A watch shows a kind's changes in the order of their versions, so one number covers most of them.

    An answer without a version, such as that to a deletion, leaves a doubt, which an event or a list settles.
    """

    def __init__(self) -> None:
        self.version = 0  # The newest that any object has been seen at.
        self.doubts: dict[Place, Doubt] = {}
        self._absent: dict[Place, int] = {}  # The version of a list that lacked each.
        self._deleted: deque[str] = deque(maxlen=_DELETIONS_KEPT)  # An event may overtake its call's answer.
        self._numbers = itertools.count()

    def saw(self, version: int) -> None:
        self.version = max(self.version, version)

    def saw_none(self, place: Place, version: int) -> None:
        self._absent[place] = max(version, self._absent.get(place, 0))

    def doubt(self, place: Place, uid: str = "") -> None:
        if uid and uid in self._deleted:
            return
        if len(self.doubts) >= _MOST_DOUBTS:
            place, uid = ALL, ""
        self.doubts[place] = Doubt(next(self._numbers), uid)

    def settle(self, place: Place, doubt: Doubt) -> None:
        if self.doubts.get(place) == doubt:
            del self.doubts[place]

    def deleted(self, place: Place, uid: str) -> None:
        """Note a deletion that the cache has."""
        self._deleted.append(uid)
        if (doubt := self.doubts.get(place)) and doubt.uid == uid:
            del self.doubts[place]

    def reached(self, version: int) -> None:
        """Note how far the cache has come."""
        if self._absent:
            self._absent = {place: listed for place, listed in self._absent.items() if listed > version}

    def reset(self) -> None:
        """A list that begins now shows all that was seen, even if a restore of etcd has undone it."""
        self.version, self.doubts, self._absent = 0, {}, {}

    def doubts_about(self, wanted: Place) -> set[Place]:
        return {place for place in self.doubts if _overlap(place, wanted)}

    def has_leftovers(self, wanted: Place, cached_version: Callable[[Place], int]) -> bool:
        """Tell whether the cache has an object that is known to be gone. It gives 0 for one that it lacks."""
        absent = self._absent.items()
        return any(
            _overlap(place, wanted) and 0 < cached_version(place) <= listed for place, listed in absent
        )


def _overlap(one: Place, other: Place) -> bool:
    return all(not a or not b or a == b for a, b in zip(one, other, strict=True))
