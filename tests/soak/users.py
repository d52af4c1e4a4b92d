"""What people do meanwhile, and what must therefore be true at the end."""

import itertools
from contextlib import suppress

from helpers import config_map
from soak.project import KINDS
from watchkeeper.kube.errors import KubeError
from watchkeeper.testing import eventually

_MOST_ALIVE = 12


class Users:
    def __init__(self, cluster, chance):
        self.alive = {}  # By name: the kind and the last value.
        self.deleted = {}
        self.actions = 0
        self._cluster = cluster
        self._chance = chance
        self._numbers = itertools.count()

    def act(self):
        choices = [self.create] * (len(self.alive) < _MOST_ALIVE) * 2
        if self.alive:
            choices += [self._edit, self._edit, self._tamper, self._tamper, self._delete]
        self._chance.choice(choices)()
        self.actions += 1

    def create(self, kind=None):
        kind = kind or self._chance.choice(KINDS)
        self._put(kind, f"{kind.kind.lower()}-{next(self._numbers)}")

    def delete_all(self):
        while self.alive:
            self._delete()

    def _edit(self):
        name = self._chance.choice(sorted(self.alive))
        self._put(self.alive[name][0], name)

    def _put(self, kind, name):
        value = f"v{next(self._numbers)}"
        eventually(
            lambda: self._cluster.apply(kind.new(name, {"value": value})), 180
        )  # The server may be down.
        self.alive[name] = kind, value

    def _delete(self):
        name = self._chance.choice(sorted(self.alive))
        kind = self.deleted[name] = self.alive.pop(name)[0]
        eventually(lambda: self._cluster.delete(kind.new(name)) in (True, False), 180)

    def _tamper(self):
        child, deface = config_map(self._chance.choice(sorted(self.alive))), self._chance.random() < 0.5
        with suppress(KubeError):  # It may not have been made yet.
            self._cluster.patch(child, {"data": {"value": "defaced"}}) if deface else self._cluster.delete(
                child
            )
