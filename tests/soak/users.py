"""What people do all along, and what must therefore be true once the faults have stopped."""

import itertools
from contextlib import suppress

from helpers import config_map
from soak import project
from soak.oracle import COLLECTOR, OPERATOR, Place
from soak.project import CHART, KINDS
from watchkeeper.kube.errors import KubeError
from watchkeeper.testing import condition

_MOST_ALIVE = 12


class Users:
    def __init__(self, world, chance):
        self.alive = {}  # By name: the kind and the last value.
        self.deleted = {}
        self.actions = 0
        self._cluster, self._oracle, self._until = world.cluster, world.oracle, world.deadlines.until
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
        name = f"{kind.kind.lower()}-{next(self._numbers)}"
        if kind is CHART:
            self._oracle.allow(project.while_installing(Place(kind.kind, name)), OPERATOR)
        self._put(kind, name)

    def delete_all(self):
        while self.alive:
            self._delete()

    def _edit(self):
        name = self._chance.choice(sorted(self.alive))
        self._put(self.alive[name][0], name)

    def _put(self, kind, name):
        value = f"v{next(self._numbers)}"
        resource = self._until(lambda: self._cluster.apply(kind.new(name, {"value": value})))
        self.alive[name] = kind, value
        if (condition(resource, "Ready") or {}).get("status") == "True":
            self._oracle.forbid(project.children(Place(kind.kind, name)))

    def _delete(self):
        name = self._chance.choice(sorted(self.alive))
        kind = self.deleted[name] = self.alive.pop(name)[0]
        resource = Place(kind.kind, name)
        deleters = (OPERATOR, COLLECTOR) if kind is CHART else (COLLECTOR,)
        self._oracle.allow([*project.children(resource), project.records(resource)], *deleters)
        self._until(lambda: self._cluster.delete(kind.new(name)))

    def _tamper(self):
        child, deface = config_map(self._chance.choice(sorted(self.alive))), self._chance.random() < 0.5
        with suppress(KubeError):  # It may not have been made yet.
            if deface:
                self._cluster.patch(child, {"data": {"value": "defaced"}})
            else:
                self._cluster.delete(child)
