"""What the scenarios are written in. Every step may be repeated, because an answer may be lost."""

import itertools
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from soak import project
from soak.findings import Deadlines, Findings
from soak.oracle import COLLECTOR, OPERATOR, Oracle, Place
from watchkeeper.support import programs
from watchkeeper.testing import Cluster, condition

RECORD = "watchkeeper.dev/record"
CASE_LABEL = "soak.example.com/case"


class Undecided(Exception):
    """What happened meanwhile leaves no one right result, so the scenario must be played again."""


@dataclass
class World:
    cluster: Cluster
    kubeconfig: Path  # The people's.
    project: Path
    oracle: Oracle
    findings: Findings
    deadlines: Deadlines


class Case:
    """One play of a scenario. The name of each of its objects starts with its own."""

    def __init__(self, world, name, chance):
        self.world = world
        self.name = name
        self.chance = chance
        self.cluster, self.oracle, self.until = world.cluster, world.oracle, world.deadlines.until
        self._values = (f"v{number}" for number in itertools.count())
        self._guarded = {}

    def find(self, place):
        return self.cluster.find(project.stub(place))

    def get(self, place):
        """Return the object as it is now, or None."""
        return self.until(lambda: self.find(place))

    def expect(self, place, wanted, test):
        """Wait until the object passes the test, and return it."""

        def check():
            obj = self.find(place)
            assert obj and test(obj), f"{place} is not {wanted}: {_brief(obj)}"
            return obj

        return self.until(check)

    def expect_gone(self, *places):
        def check(place):
            assert not (obj := self.find(place)), f"{place} is still there: {_brief(obj)}"

        for place in places:
            self.until(lambda place=place: check(place))

    def put(self, place, metadata=None, **fields):
        metadata = {"name": place.name, "namespace": place.namespace} | (metadata or {})
        return self.until(
            lambda: self.cluster.apply(project.type_of(place.kind) | fields | {"metadata": metadata})
        )

    def patch(self, place, patch):
        return self.until(lambda: self.cluster.patch(project.stub(place), patch))

    def remove(self, place, propagation="Background"):
        self.until(lambda: self.cluster.delete(project.stub(place), propagation=propagation))

    def create(self, kind, suffix="", labels=None, **spec):
        resource = Place(kind.kind, self.name + suffix)
        if kind in project.CHARTS:
            self.oracle.allow(project.while_installing(resource), operator_of(labels))
        labels = {CASE_LABEL: self.name} | (labels or {})
        self.put(resource, {"labels": labels}, spec={"value": next(self._values)} | spec)
        return resource

    def edit(self, resource, annotations=None, **spec):
        metadata = {"annotations": annotations} if annotations else {}
        self.patch(resource, {"metadata": metadata, "spec": {"value": next(self._values)} | spec})

    def result(self, resource, *statuses, saying=""):
        """Wait until Ready has one of these statuses for the current generation. True must be true."""

        def is_shown(obj):
            ready = condition(obj, "Ready") or {}
            is_current = ready.get("observedGeneration") == obj["metadata"]["generation"]
            return is_current and ready["status"] in statuses and saying in ready.get("message", "")

        obj = self.expect(resource, f"Ready={'|'.join(statuses)} {saying}".strip(), is_shown)
        if condition(obj, "Ready")["status"] == "True":
            self.oracle.forbid(project.children(resource))
            found = (self.get(Place("ConfigMap", resource.name)) or {}).get("data", {})
            if found.get("value") != obj["spec"]["value"]:
                self.report(f"{resource} is Ready with the spec {obj['spec']}, and its ConfigMap has {found}")
        return obj

    def ready(self, resource):
        obj = self.result(resource, "True")
        if project.CUSTOM[resource.kind] in project.PRUNING:
            # Only what is on record is sure to be pruned, and the record may be written after Ready.
            uid = self.expect(project.far(resource.name), "there", bool)["metadata"]["uid"]
            obj = self.expect(resource, "keeping a record", lambda obj: uid in _inventory(obj))
        return obj

    def delete(self, resource, sparing=()):
        """Delete a resource, and wait until all that it made has gone too."""
        doomed = [place for place in project.children(resource) if place not in sparing]
        self.oracle.allow([*doomed, project.records(resource)], OPERATOR, COLLECTOR)
        self.remove(resource)
        self.expect_gone(resource, *doomed)

    def guard(self, *places):
        """These very objects must be there at the end. That also shows a deletion that the log lost."""
        for place in places:
            self._guarded[place] = self.expect(place, "there", bool)["metadata"]["uid"]

    def check_guarded(self):
        while self._guarded:
            place, uid = self._guarded.popitem()
            metadata = (self.get(place) or {}).get("metadata", {})
            if metadata.get("uid") != uid or "deletionTimestamp" in metadata:
                self.report(f"{place} was deleted, and that was not due")

    def list(self, kind, namespace="default", labels=""):
        view = self.cluster.in_namespace(namespace)
        found = self.until(lambda: view.list(project.type_of(kind), labels=labels))
        return [obj for obj in found if f"{self.name}-" in obj["metadata"]["name"].replace(".", "-") + "-"]

    def run(self, program, *arguments, text=None):
        """Run kubectl or helm as a person."""
        env = {"KUBECONFIG": self.world.kubeconfig, "HOME": self.world.project.parent, "PATH": os.defpath}
        command = [programs.find(program), "--namespace=default", *arguments]
        done = subprocess.run(command, input=text, env=env, text=True, capture_output=True, timeout=180)
        assert not done.returncode, f"{program} failed: {done.stderr}"

    def collector_catches_up(self):
        """The garbage collector has seen every object of a kind once it collects a newer one."""
        owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "nobody", "uid": "0"}
        strays = [Place(kind, f"{self.name}-stray") for kind in ("ConfigMap", "Secret")]
        self.oracle.allow(strays, COLLECTOR)
        for stray in strays:
            self.put(stray, {"ownerReferences": [owner]})
        self.expect_gone(*strays)

    def report(self, problem):
        self.world.findings.report(f"{self.name}: {problem}")


def operator_of(labels):
    return (labels or {}).get("served-by", OPERATOR)


def _inventory(resource):
    return resource["metadata"].get("annotations", {}).get(RECORD, "")


def _brief(obj):
    if not obj:
        return "it does not exist"
    metadata = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
    return f"{metadata}, {obj.get('data') or obj.get('spec')}, {(obj.get('status') or {}).get('conditions')}"[
        :2500
    ]
