"""A bad revision is out all through each round's faults, and a good one follows it."""

from soak import project
from soak.project import TENANT
from watchkeeper.testing import condition

_TENANTS = "abcdefgh"


class Rollouts:
    def __init__(self, world, faults):
        self._cluster, self._until, self._project = world.cluster, world.deadlines.until, world.project
        self._findings = world.findings
        self._faults = faults
        self._number = 0

    def create(self):
        for letter in _TENANTS:
            self._until(lambda letter=letter: self._cluster.apply(TENANT.new(f"tenant{letter}")))
        self._until(lambda: self._all_have("RevisionCurrent"))

    def ship_bad(self):
        self._number += 1
        self._ship(f"bad-{self._number}")

    def ship_good(self):
        """Call it once the faults have stopped."""
        bad, good = f"bad-{self._number}", f"good-{self._number}"
        self._until(lambda: self._all_have("TurnFailed", "TurnTimedOut", "RolloutHalted"))
        self._ship(good)
        self._until(lambda: self._all_have("RevisionCurrent"))
        if not 0 < len(touched := self._until(lambda: self._touched_by(bad))) <= project.MAX_UNAVAILABLE:
            self._findings.report(f"the revision {bad} touched {touched}")
        if len(touched := self._until(lambda: self._touched_by(good))) != len(_TENANTS):
            self._findings.report(
                f"every tenant is up to date, and the revision {good} touched only {touched}"
            )

    def _ship(self, release):
        """As in a Deployment's rolling update, replicas of both revisions are at work for a while."""
        project.write(self._project, release)
        for replica in self._faults.replicas:
            self._faults.restart(replica)

    def _all_have(self, *reasons):
        found = [(condition(each, "UpToDate") or {}).get("reason") for each in self._cluster.list(TENANT.gvk)]
        assert set(found) <= set(reasons), f"the tenants are {found}, and not all {' or '.join(reasons)}"

    def _touched_by(self, release):
        return [
            each["metadata"]["name"]
            for each in self._cluster.list("ConfigMap")
            if release in each.get("data", {})
        ]
