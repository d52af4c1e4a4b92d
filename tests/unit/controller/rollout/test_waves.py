"""The next wave as a table, and whole rollouts on replicas whose views lag."""

import math
import random
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from helpers import Kind
from watchkeeper.controller.record.model import History, LastRun, Progress, RanOnce
from watchkeeper.controller.rollout.standing import Rank, Stage, Standing, new_turn, standing_of, turn_left
from watchkeeper.controller.rollout.waves import next_wave
from watchkeeper.kube.objects import Ref
from watchkeeper.kube.selectors import Selector

TENANT, NOW, TIMEOUT = Kind("Tenant"), 1000.0, 600
CANARY = Selector.parse("canary")
PENDING, PAUSED = Standing(Stage.PENDING), Standing(Stage.PAUSED)
RESCUE, FIRST, LAST = (PENDING._replace(rank=rank) for rank in (Rank.RESCUE, Rank.CANARY, Rank.UNHEALTHY))
UPDATING = Standing(Stage.UPDATING, deadline=NOW + 1)
OVERDUE, FAILED = UPDATING._replace(deadline=NOW), UPDATING._replace(stage=Stage.FAILED)


def names(refs):
    return "".join(sorted(ref.name for ref in refs))


@pytest.mark.parametrize(
    ("standings", "turns", "halting"),
    [
        ([], "", ""),
        ([PENDING, PENDING, PENDING], "ab", ""),
        ([PENDING, PENDING, UPDATING], "a", ""),
        ([PENDING, UPDATING, UPDATING, UPDATING], "", ""),
        ([PAUSED, PENDING, PENDING], "bc", ""),
        ([PENDING, PENDING, FIRST], "c", ""),
        ([PENDING, UPDATING._replace(rank=Rank.CANARY)], "", ""),
        ([LAST, PENDING], "b", ""),
        ([LAST, UPDATING], "", ""),
        ([LAST, LAST, LAST], "ab", ""),
        ([FIRST, RESCUE], "b", ""),
        ([PENDING, FAILED], "", "b"),
        ([PENDING, OVERDUE], "", "b"),
        ([PENDING, PENDING, OVERDUE._replace(may_halt=False)], "ab", ""),
    ],
)
def test_the_next_wave_of_two(standings, turns, halting):
    wave = next_wave(
        {Ref(TENANT.gvk, "", name): each for name, each in zip("abcd", standings, strict=False)}, 2, NOW
    )
    assert (names(wave.turns), names(wave.halting)) == (turns, halting)


def test_a_wave_says_when_it_is_out_of_date():
    standings = {Ref(TENANT.gvk, "", "a"): UPDATING, Ref(TENANT.gvk, "", "b"): OVERDUE}
    assert (next_wave(standings, 2, NOW).changes_at, next_wave(standings, 2, NOW + 1).changes_at) == (
        NOW + 1,
        math.inf,
    )


class Tenant:
    """A resource as the operator would leave it, with no cluster."""

    def __init__(self, name, *, canary=False, paused=False, is_up=True):
        self.resource = TENANT.new(name, uid=name, labels={"canary": ""} if canary else {})
        self.resource["metadata"]["annotations"] = {"watchkeeper.dev/paused": str(paused)}
        self.ref, self.is_sick = Ref.of(self.resource), not is_up
        self.history = History([{"result": "succeeded"}], last=LastRun(RanOnce(name, "1", ""), "old"))
        self._show(is_up)

    def standing(self, revision):
        return standing_of(self.resource, self.history, revision, CANARY)

    def begin(self, revision, now):
        moment = datetime.fromtimestamp(now, UTC)
        turn = new_turn(self.resource, self.history, revision, self.standing(revision).rank, moment, TIMEOUT)
        self.history = replace(self.history, turn=turn)

    def run(self, revision):
        """A revision whose name starts with `raises` fails, and one with `breaks` never comes up."""
        turn, fails = self.history.turn, revision.startswith("raises")
        last = self.history.last._replace(revision=revision, turn=turn.since, before=turn.before)
        runs, progress = [{"result": "failed" if fails else "succeeded"}], Progress("x" if fails else "")
        self.history = replace(self.history, runs=runs, last=last, progress=progress)
        self._show(not self.is_sick and not revision.startswith("breaks"))

    def review(self):
        self.history = replace(self.history, turn=turn_left(self.resource, self.history))

    def _show(self, is_up):
        self.resource["status"] = {"conditions": [{"type": "Healthy", "status": str(is_up)}]}


def roll_out(tenants, revision, limit, chance, now=NOW):
    """Three replicas share the tenants, and each hears of every change at a time of its own."""
    views = [{each.ref: each.standing(revision) for each in tenants} for _ in range(3)]
    order = []
    for step in range(60 * len(tenants)):
        tenant, view = chance.choice(tenants), chance.choice(views)
        view[tenant.ref] = tenant.standing(revision)
        place = chance.randrange(len(tenants))
        tenant, turn = tenants[place], tenants[place].history.turn
        if tenant.standing(revision).stage is Stage.PENDING:
            if tenant.ref in next_wave(views[place % 3], limit, now).turns:
                tenant.begin(revision, now + step / 1000)
                order.append(tenant)
        elif turn and turn.revision == revision:
            tenant.review() if tenant.history.last.turn == turn.since else tenant.run(revision)
        truth = next_wave({each.ref: each.standing(revision) for each in tenants}, limit, now)
        assert len(truth.unavailable) <= limit
    return order


def some_tenants(chance):
    def odd():
        return chance.random() < 0.2

    return [Tenant("a"), *(Tenant(name, canary=odd(), paused=odd(), is_up=not odd()) for name in "bcdefg")]


def is_through(tenants, revision):
    return all(each.standing(revision).stage in (Stage.DONE, Stage.PAUSED) for each in tenants)


@pytest.mark.parametrize("seed", range(12))
def test_a_good_revision_reaches_all_in_order_whoever_is_unhealthy_or_paused(seed):
    chance = random.Random(seed)
    tenants = some_tenants(chance)
    ranks = {each: each.standing("good").rank for each in tenants}
    order = [ranks[each] for each in roll_out(tenants, "good", chance.randint(1, 3), chance)]
    assert is_through(tenants, "good")
    assert order == sorted(order)


@pytest.mark.parametrize("seed", range(12))
def test_bad_revisions_in_a_row_touch_no_more_than_the_limit_and_the_next_mends_those_first(seed):
    chance = random.Random(seed)
    tenants, limit = some_tenants(chance), chance.randint(1, 3)
    broken = set()
    for number in range(3):
        broken.update(
            roll_out(tenants, f"{chance.choice(['raises', 'breaks'])}-{number}", limit, chance, NOW + number)
        )
    assert 0 < len(broken) <= limit
    assert not any(each.is_sick for each in broken)
    revision = chance.choice(["old", "fixed"])
    order = roll_out(tenants, revision, limit, chance, NOW + 9)
    assert is_through(tenants, revision)
    assert set(order[: len(broken)]) == broken
    assert revision == "fixed" or len(order) == len(broken)


def test_going_back_takes_the_unhealthy_first_and_is_not_halted_by_them():
    tenants, chance = [Tenant("a", canary=True), Tenant("b"), Tenant("c")], random.Random(0)
    roll_out(tenants, "new", 1, chance)
    tenants[2].is_sick = True
    tenants[2]._show(False)
    assert [each.standing(revision).rank for revision in ("old", "newer") for each in tenants[2:]] == [
        Rank.RESCUE,
        Rank.UNHEALTHY,
    ]
    assert names(each.ref for each in roll_out(tenants, "old", 1, chance, NOW + 9)[:1]) == "c"
    assert is_through(tenants, "old")


def test_a_revision_that_was_taken_back_is_held_to_the_same_resources_when_it_comes_again():
    tenants, chance = [Tenant(name) for name in "abc"], random.Random(0)
    assert roll_out(tenants, "breaks", 1, chance) == tenants[:1]
    tenants[0].is_sick = True  # It has yet to recover.
    roll_out(tenants, "old", 1, chance, NOW + 1)
    assert roll_out(tenants, "breaks", 1, chance, NOW + 2) == tenants[:1]


def ready(reason, **fields):
    return {"conditions": [{"type": "Ready", "status": "True", "reason": reason}], **fields}


@pytest.mark.parametrize(
    ("status", "stage"),
    [
        ({}, Stage.DONE),
        ({"observedGeneration": -1}, Stage.DONE),
        (ready("RunInProgress"), Stage.DONE),
        (ready("RunInProgress", observedGeneration=1), Stage.PENDING),
        (ready("RunSucceeded"), Stage.PENDING),
        ({"conditions": [{"type": "Successful", "status": "True"}]}, Stage.PENDING),
    ],
)
def test_without_a_record_only_a_resource_that_no_operator_has_run_skips_the_queue(status, stage):
    assert standing_of(TENANT.new() | {"status": status}, History(), "new").stage is stage


def test_a_restored_resource_waits_for_no_turn():
    tenant = Tenant("a")
    tenant.resource["metadata"]["uid"] = "restored"
    assert tenant.standing("new").stage is Stage.DONE
