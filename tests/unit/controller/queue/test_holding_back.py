import asyncio

from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.queue.scheduler import Scheduler, SoleReplica
from watchkeeper.kube.objects import GVK, Ref

HELD, FREE = (Ref(GVK("example.com", "v1", kind), "here", "x") for kind in ("Held", "Free"))


def test_a_run_that_was_held_back_starts_afterwards_and_other_kinds_go_on():
    async def play():
        scheduler, started = Scheduler(4, SoleReplica()), asyncio.Queue()
        for ref in (HELD, FREE):
            scheduler.register(ref.gvk, 1, lambda work: started.put(work.ref))
        with scheduler.holding_back(HELD.gvk):
            for ref in (HELD, FREE):
                scheduler.add(ref, Cause(Reason.REQUESTED))
            assert await started.get() == FREE
            await scheduler.end_runs(lambda _: True, grace=1)
            assert started.empty()
        assert await started.get() == HELD

    asyncio.run(asyncio.wait_for(play(), 10))
