"""How a run changes the history."""

from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from watchkeeper.backends.ansible.declaration import Role
from watchkeeper.controller.decision import decide
from watchkeeper.controller.executor import Outcome, Run
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.record.history import next_history
from watchkeeper.controller.record.model import History, LastRun, Progress, RanOnce
from watchkeeper.controller.runtime import FinishedRun
from watchkeeper.kube.objects import CONFIG_MAP, Ref
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.ledger import Ledger

OLD = History([{"result": "succeeded"}] * 2, revision="old", last=LastRun(RanOnce("u", "1", ""), "old"))


def after(reason=Reason.PERIOD, failure=None, revision="old", keep=5, deleting=None, **told):
    resource = {"metadata": {"uid": "u", "generation": 1, "deletionTimestamp": deleting}}
    run = Run(resource, (Cause(reason),), SimpleNamespace(ledger=Ledger()), print, print, **told)
    finished = FinishedRun(run, Outcome(failure), decide(Outcome(failure)), datetime.now(UTC), 0.1)
    dependents = SimpleNamespace(rewrote_any=False, followed=list)
    return next_history(
        OLD, finished, Progress(), Watch(CONFIG_MAP, Role(Path())), dependents, revision, keep
    )


@pytest.mark.parametrize(
    ("run", "listed", "revision"),
    [
        ({"revision": "new"}, 2, "new"),
        ({"reason": Reason.UPDATED}, 3, "old"),
        ({"reason": Reason.UPDATED, "revision": "new", "keep": 2}, 2, "new"),
        ({"failure": "no", "revision": "new"}, 3, "old"),
        ({"reason": Reason.DELETED, "deleting": "now", "revision": "new"}, 3, "old"),
    ],
)
def test_which_runs_are_listed_and_which_set_the_revision(run, listed, revision):
    history = after(**run)
    assert (len(history.runs), history.revision) == (listed, revision)


@pytest.mark.parametrize("run", [{}, {"reason": Reason.UPDATED, "revision": "new", "keep": 0}])
def test_a_recheck_that_finds_nothing_and_a_history_of_no_runs_need_no_write(run):
    assert after(**run) is OLD


def test_what_a_run_tells_is_limited():
    verdicts = [(Ref(CONFIG_MAP, "n", str(n)), "why") for n in range(130)]
    run = after(failure="x" * 9000, deleted=verdicts, kept=verdicts).runs[0]
    assert (run["deleted"][100:], run["kept"][20:]) == (["and 30 more"], ["and 110 more"])
    assert len(run["message"]) <= 400
