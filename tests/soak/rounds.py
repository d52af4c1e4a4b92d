"""A round is every scenario and every fault once, amid ordinary use. Then everything must converge."""

import itertools
import random
import re
import threading
import time
from collections import Counter
from contextlib import suppress

from soak import audit, project
from soak.case import Case, Undecided
from soak.findings import Stopped
from soak.oracle import COLLECTOR, NEIGHBOUR, OPERATOR
from soak.rollouts import Rollouts
from soak.scenarios import SCENARIOS
from soak.users import Users

_REPLAYS = 5


class Soak:
    def __init__(self, world, faults, witness, replicas, seed, pace):
        self.played = Counter(dict.fromkeys(SCENARIOS, 0))
        self.users = Users(world, random.Random(f"{seed} users"))
        self._world, self._findings, self._deadlines = world, world.findings, world.deadlines
        self._faults = faults
        self._rollouts = Rollouts(world, faults)
        self._witness = witness
        self._replicas = replicas
        self._seed = seed
        self._pace = pace
        self._numbers = itertools.count()

    def run(self, seconds):
        self._rollouts.create()
        for kind in project.KINDS * 2:
            self.users.create(kind)
        self._converge()
        self.users.delete_all()
        self._converge()
        counts = [audit.footprint(replica) for replica in self._replicas]
        at_rest = {what: max(count[what] for count in counts) for what in counts[0]}

        deadline = time.monotonic() + seconds
        self._round(float("inf"))
        while time.monotonic() < deadline:
            self._round(deadline)

        self.users.delete_all()
        self._converge()
        for replica in self._replicas:
            self._report_lasting(lambda replica=replica: audit.leaks(replica, at_rest))
        for replica in self._replicas:
            if status := replica.stop(120):
                self._findings.report(f"{replica.name} stopped with status {status}")
            self._report_lasting(lambda replica=replica: audit.remains(replica))
            self._findings.report(*audit.crashes(replica))
        never = [title for title, count in self.played.items() if not count]
        never += [] if self._faults.done["answer_garbage"] else ["garbage"]
        self._findings.report(*(f"the scenario {title!r} never happened" for title in never))
        unseen = [each for each in (OPERATOR, NEIGHBOUR, COLLECTOR) if not self._world.oracle.seen[each]]
        self._findings.report(*(f"the audit log shows no deletion by the {each}" for each in unseen))

    def _round(self, deadline):
        self._deadlines.faults_begin()
        self._rollouts.ship_bad()
        faults_over = threading.Event()
        threads = [self._start(self._use, faults_over)]
        threads += [self._start(self._play, title, next(self._numbers), faults_over) for title in SCENARIOS]
        for fault in self._faults.shuffled():
            if time.monotonic() < deadline:
                self._faults.strike(fault)
                self._findings.sleep(2 * self._pace**2)  # Some work gets done between faults.
                self._check_replicas()
        faults_over.set()
        self._deadlines.faults_end()
        self._findings.say("The faults have stopped")
        while any(thread.is_alive() for thread in threads):
            self._findings.sleep(0.5)
            self._check_replicas()
        self._converge()
        self._rollouts.ship_good()
        self._sweep()
        self._findings.say(f"The round is over, with {len(self._findings.problems)} problems so far")

    def _start(self, work, *arguments):
        def guarded():
            try:
                work(*arguments)
            except Stopped:
                pass
            except Exception as error:
                self._findings.report(f"the soak could not go on with {work.__name__}: {error!r}")

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _use(self, faults_over):
        while not faults_over.is_set():
            self.users.act()
            self._findings.sleep(0.6 * self._pace)

    def _play(self, title, number, faults_over, attempt=0):
        name = f"{re.sub('[^a-z]', '', title.lower())}{'x' * attempt}-{number}"
        case = Case(self._world, name, random.Random(f"{self._seed} {name}"))
        faults_over.wait(case.chance.uniform(0, 30 * self._pace**2))
        try:
            SCENARIOS[title](case)
        except Undecided as reason:
            self._findings.say(f"{name} proves nothing: {reason}")
            if attempt < _REPLAYS:
                self._play(title, number, faults_over, attempt + 1)
            return
        except Exception as error:
            case.report(str(error) if isinstance(error, AssertionError) else repr(error))
        else:
            self.played[title] += 1
        case.check_guarded()

    def _check_replicas(self):
        self._faults.revive_collector()
        for replica in self._replicas:
            self._findings.report(*audit.crashes(replica))
            if replica.exit_code is not None:
                self._findings.report(f"{replica.name} exited by itself, with status {replica.exit_code}")
                replica.start()

    def _converge(self):
        self._report_lasting(lambda: audit.state_problems(self._world.cluster, self.users, self._witness))

    def _report_lasting(self, find_problems):
        """Report the problems that are still there at the deadline."""
        problems = []

        def check():
            self._faults.revive_collector()
            problems[:] = find_problems()
            assert not problems

        with suppress(AssertionError):
            self._deadlines.until(check)
        self._findings.report(*problems)

    def _sweep(self):
        """People remove what is left of this round, so that the cluster does not grow."""
        cluster = self._world.cluster.in_namespace("")
        self.users.deleted.clear()
        for kind in project.API_VERSIONS:
            for obj in self._deadlines.until(lambda kind=kind: cluster.list(project.type_of(kind))):
                case = re.match(r"(?:sh\.helm\.release\.v1\.)?([a-z]+-\d+)", obj["metadata"]["name"])
                if case and case[1] not in self.users.alive:
                    self._deadlines.until(lambda obj=obj: self._remove(obj))

    def _remove(self, obj):
        place = project.place_of(obj)
        if place.kind in project.CUSTOM:  # Its scenario has failed, and has said so.
            doomed = [*project.children(place), project.records(place)]
            self._world.oracle.allow(doomed, OPERATOR, NEIGHBOUR, COLLECTOR)
        self._world.cluster.delete(obj)
