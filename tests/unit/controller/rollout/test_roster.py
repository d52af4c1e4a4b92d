import asyncio
from datetime import UTC, datetime

import pytest

from helpers import Kind
from watchkeeper.controller.record.model import History, Turn
from watchkeeper.controller.record.storage import encode_history
from watchkeeper.controller.rollout.roster import Roster
from watchkeeper.controller.rollout.standing import Rank, Stage, Standing
from watchkeeper.kube.objects import Ref
from watchkeeper.project.watches.rollout import Rollout
from watchkeeper.support.timestamps import timestamp
from watchkeeper.tools.rollouts import Member, summarize

KIND = Kind()
TURN = Turn(
    "new",
    timestamp(datetime.now(UTC), precision="milliseconds"),
    "2999-01-01T00:00:00.000Z",
    2,
    "old",
    True,
    True,
)


def tenant(name, turn=None, revision="old", at="2020-01-01T00:00:00Z", conditions=()):
    history = History([{"result": "succeeded", "startedAt": at}], revision=revision, turn=turn)
    return KIND.new(name) | {
        "status": {"watchkeeper": encode_history(history), "conditions": list(conditions)}
    }


@pytest.mark.parametrize(("written", "goes_on"), [("a", True), ("ba", False)])
def test_of_two_turns_that_shards_began_at_once_the_later_sees_the_other(written, goes_on):
    async def confirmed():
        roster = Roster(Rollout(), "new")
        for each in map(tenant, "ab"):
            roster.note(Ref.of(each), each)
        asking = asyncio.create_task(roster.confirms(Ref.of(tenant("a"))))
        for name in written:
            await asyncio.sleep(0)
            assert not asking.done()
            roster.note(Ref.of(tenant(name)), tenant(name, TURN))
        return await asking

    assert asyncio.run(confirmed()) is goes_on


async def test_a_turn_is_void_once_its_resource_is_found_to_be_unhealthy():
    roster, waves = Roster(Rollout(), "new"), asyncio.Queue()
    ref, down = Ref.of(tenant("a")), Standing(Stage.PENDING, Rank.UNHEALTHY)
    for each in map(tenant, "ab"):
        roster.note(Ref.of(each), each)
    running = asyncio.create_task(roster.run(lambda: True, lambda _, new: waves.put_nowait(new.turns)))
    assert await waves.get() == {ref}
    assert roster.admits(ref, Standing(Stage.PENDING))

    roster.note(ref, tenant("a", conditions=[{"type": "Healthy", "status": "False"}]))
    assert not roster.admits(ref, down)  # The wave is still the old one.
    assert await waves.get() == {Ref.of(tenant("b"))}

    roster.note(Ref.of(tenant("b")), None)
    assert await waves.get() == {ref}
    assert roster.admits(ref, down)
    running.cancel()


WAITS = {"type": "UpToDate", "status": "False", "reason": "AwaitingTurn"}


@pytest.mark.parametrize(
    ("tenants", "revision", "state"),
    [
        ([], None, "complete"),
        ([tenant("a"), tenant("b")], "old", "complete"),
        ([tenant("a", TURN), tenant("b")], "new", "progressing"),
        ([tenant("a", TURN._replace(deadline=TURN.since)), tenant("b")], "new", "halted"),
        ([tenant("a", revision="new", at="2021-01-01T00:00:00Z"), tenant("b")], "new", "progressing"),
        ([tenant("a", revision="new", at="whenever"), tenant("b")], "old", "progressing"),
        ([tenant("a", conditions=[WAITS])], "old", "progressing"),
    ],
)
def test_the_command_finds_the_revision_and_the_state_in_the_records(tenants, revision, state):
    found = summarize(KIND.gvk, list(map(Member.of, tenants)), datetime.now(UTC).timestamp())
    assert (found["revision"], found["state"]) == (revision, state)
