from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.queue.work_queue import WorkQueue
from watchkeeper.kube.objects import GVK, Ref

KINDS = [GVK("example.com", "v1", kind) for kind in "ABC"]
REFS = [Ref(gvk, "default", name) for gvk in KINDS for name in "xyz"]
CHANGE, RECHECK = Cause(Reason.UPDATED), Cause(Reason.PERIOD)
LIMITS, OVERALL = dict(zip(KINDS, (1, 2, 3), strict=True)), 3


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def make_queue(overall=OVERALL):
    clock = Clock()
    queue = WorkQueue(overall, clock)
    for gvk, limit in LIMITS.items():
        queue.set_limit(gvk, limit)
    return queue, clock


def test_a_new_event_overtakes_a_pending_retry_and_replaces_it():
    queue, clock = make_queue()
    queue.add(REFS[0], Cause(Reason.RETRY), after=300)
    assert queue.pop() is None
    queue.add(REFS[0], CHANGE)
    assert queue.pop().causes == [CHANGE]
    queue.done(REFS[0])
    clock.now = 300
    assert (queue.pop(), queue.seconds_to_next_timer()) == (None, None)


def test_a_change_promotes_a_waiting_recheck_however_many_causes_it_has():
    queue, _ = make_queue()
    queue.add(REFS[0], RECHECK)
    for version in range(50):
        queue.add(REFS[1], Cause(Reason.STARTUP, REFS[2], version))
    queue.add(REFS[1], CHANGE)
    work = queue.pop()
    assert (work.ref, work.is_recheck, len(work.causes)) == (REFS[1], False, 8)


def test_a_stream_of_changes_does_not_starve_a_recheck():
    queue, _ = make_queue()
    queue.add(REFS[0], RECHECK)
    order = []
    for _ in range(20):
        queue.add(REFS[1], CHANGE)
        order.append(queue.pop().ref)
        queue.done(order[-1])
    assert order.index(REFS[0]) == 16


def test_kinds_take_turns():
    queue, _ = make_queue(overall=1)
    for ref in REFS:
        queue.add(ref, CHANGE)
    order = []
    while work := queue.pop():
        order.append(work.ref.gvk)
        queue.done(work.ref)
    assert order == KINDS * 3


def test_a_free_worker_goes_to_the_kind_that_has_the_fewest():
    queue, _ = make_queue(overall=2)
    for ref in REFS[3:]:
        queue.add(ref, CHANGE)
    slow, quick = queue.pop().ref, queue.pop().ref
    assert slow.gvk != quick.gvk
    queue.done(quick)
    assert queue.pop().ref.gvk == quick.gvk


def test_replaced_timers_do_not_pile_up():
    queue, _ = make_queue()
    queue.add(REFS[1], RECHECK, after=10)
    for _ in range(1000):
        queue.add(REFS[0], CHANGE)
        queue.done(queue.pop().ref)
        queue.add(REFS[0], RECHECK, after=36_000)
    assert len(queue._heap) < 100


class QueueAgainstAModel(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.queue, self.clock = make_queue()
        self.due, self.timers, self.running = set(), {}, set()

    @rule(
        ref=st.sampled_from(REFS),
        cause=st.sampled_from([CHANGE, RECHECK]),
        after=st.sampled_from([0, 0, 1, 5]),
    )
    def add(self, ref, cause, after):
        self.queue.add(ref, cause, after)
        if after:
            self.timers[ref] = min(self.timers.get(ref, float("inf")), self.clock.now + after)
        else:
            self.due.add(ref)

    @rule(seconds=st.integers(1, 4))
    def wait(self, seconds):
        self.clock.now += seconds

    @rule(ref=st.sampled_from(REFS))
    def discard(self, ref):
        self.queue.discard(ref)
        self.due.discard(ref)
        self.timers.pop(ref, None)

    @rule()
    def pop_gives_something_exactly_when_something_may_run(self):
        for ref in [ref for ref, at in self.timers.items() if at <= self.clock.now]:
            self.due.add(ref)
            del self.timers[ref]
        has_room = [
            gvk for gvk in KINDS if self.running_of(gvk) < LIMITS[gvk] and len(self.running) < OVERALL
        ]
        runnable = {ref for ref in self.due - self.running if ref.gvk in has_room}
        work = self.queue.pop()
        assert (work.ref in runnable) if work else not runnable
        if work:
            self.due.remove(work.ref)
            self.timers.pop(work.ref, None)
            self.running.add(work.ref)

    @precondition(lambda self: self.running)
    @rule(data=st.data())
    def finish(self, data):
        ref = data.draw(st.sampled_from(sorted(self.running)))
        self.running.remove(ref)
        self.queue.done(ref)

    @invariant()
    def the_lanes_show_what_runs(self):
        assert {ref for lane in self.queue.lanes.values() for ref in lane.running} == self.running

    def running_of(self, gvk):
        return sum(ref.gvk == gvk for ref in self.running)


TestQueueAgainstAModel = QueueAgainstAModel.TestCase
TestQueueAgainstAModel.settings = settings(max_examples=60, derandomize=True, database=None, deadline=None)


def test_a_run_that_only_waits_leaves_room_for_others_but_not_for_itself():
    queue, _ = make_queue(overall=1)
    waiter, other = REFS[:2]
    queue.add(waiter, CHANGE)
    queue.pop()
    queue.add(waiter, CHANGE)
    queue.add(other, CHANGE)
    assert queue.pop() is None
    queue.release_worker(waiter)
    assert (queue.pop().ref, queue.pop()) == (other, None)
    queue.done(waiter)
    assert queue.pop() is None
    queue.done(other)
    assert queue.pop().ref == waiter
