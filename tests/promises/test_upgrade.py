"""The release runs, this checkout takes over, the release comes back, and this checkout takes over again.

handovers.py says what is in the cluster. Names there are KIND-FATE-TURN, and their objects add -PART.
"""

import re
from collections import Counter
from contextlib import closing

import pytest

from promises.handovers import KINDS, Installation
from promises.versions import TODAY
from watchkeeper.testing import condition

pytestmark = pytest.mark.timeout(900)
NAMES = [kind.kind.lower() for kind in KINDS]
NOT_CHARTS = [name for name in NAMES if "chart" not in name]


@pytest.fixture(scope="module")
def installation(release, sandbox, session_cluster, tmp_path_factory):
    with (
        session_cluster.isolated("upgrade") as cluster,
        closing(Installation(sandbox, cluster, tmp_path_factory.mktemp("upgrade"))) as installation,
    ):
        installation.install(release)
        yield installation


@pytest.fixture(scope="module")
def runs_before_upgrade(installation):
    return installation.explained_runs()


@pytest.fixture(scope="module")
def upgrade(installation, runs_before_upgrade):
    return installation.hand_over(TODAY)


@pytest.fixture(scope="module")
def runs_after_upgrade(installation, upgrade):
    return installation.explained_runs()


@pytest.fixture(scope="module")
def rollback(installation, runs_after_upgrade, release):
    return installation.hand_over(release)


@pytest.fixture(scope="module")
def second_upgrade(installation, rollback):
    return installation.hand_over(TODAY)


@pytest.fixture(params=["upgrade", "rollback", "second_upgrade"])
def handover(request, release):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["upgrade", "second_upgrade"])
def either_upgrade(request, release):
    return request.getfixturevalue(request.param)


def changed(old, new):
    """Return the names of the objects that came, went, were made again or have other data."""
    return {name for name in old.objects | new.objects if old.objects.get(name) != new.objects.get(name)}


def test_each_turn_is_run_by_its_version(second_upgrade, release):
    sources = {(int(run["turn"]), run["by"]) for run in second_upgrade.journal}

    assert sources == set(enumerate(str(each.source) for each in (release, TODAY, release, TODAY)))


def test_taking_over_changes_no_object_and_makes_no_helm_revision(handover):
    before, after = handover.before, handover.after
    retired = {f"{kind}-steady-0-retired" for kind in ("role", "handler", "strict")}

    assert {"chart-steady-0-a", "chart-steady-0-hook", "sh.helm.release.v1.chart-steady-0.v1"} < set(
        before.objects
    )
    # The release can't read the newer record, so what only that lists is pruned after the next upgrade.
    deferred = {f"{kind}-trimmed-1-dropped" for kind in ("role", "handler", "strict")}
    assert changed(before, after) == {1: retired, 2: set(), 3: deferred}[handover.turn]
    assert not retired & after.objects.keys()


def test_resources_stay_ready_and_keep_their_finalizers(handover):
    def summary(snapshot):
        return {
            name: (
                each["metadata"]["uid"],
                sorted(each["metadata"]["finalizers"]),
                condition(each, "Ready")["status"],
            )
            for name, each in snapshot.resources.items()
        }

    assert summary(handover.after) == summary(handover.before)
    assert {ready for *_, ready in summary(handover.resumed).values()} == {"True"}


def test_no_run_once_is_repeated(handover):
    runs = Counter(
        (run["name"], str(run["parts"]))
        for run in handover.journal
        if run["name"].startswith(("once", "secret")) and not run["finalizing"]
    )

    assert {name for name, _ in runs} >= {
        f"{kind}-steady-0" for kind in ("oncerole", "oncehandler", "secret")
    }
    assert [run for run, count in runs.items() if count > 1] == []
    assert handover.once_chart_runs == 0


def test_other_resources_are_checked_again_and_a_new_spec_runs(handover):
    ran = {run["name"] for run in handover.journal if int(run["turn"]) == handover.turn}

    assert ran >= {f"{kind}-steady-0" for kind in ("role", "handler", "strict")}
    assert ran >= {f"{kind}-trimmed-{handover.turn - 1}" for kind in NOT_CHARTS}


def test_what_only_the_release_recorded_is_pruned(either_upgrade):
    turn = either_upgrade.turn - 1
    unwanted = {
        f"{kind}-{rest}" for kind in NAMES for rest in (f"trimmed-{turn}-dropped", f"doomed-{turn}-far")
    }
    unwanted |= {f"{kind}-trimmed-0-retired" for kind in NOT_CHARTS if turn == 0}

    assert unwanted <= either_upgrade.after.objects.keys()
    assert unwanted & either_upgrade.resumed.objects.keys() == set()


def test_nothing_that_is_wanted_is_pruned_or_made_again(handover):
    turn, after, resumed = handover.turn - 1, handover.after, handover.resumed
    unwanted = re.compile(rf".*-doomed-{turn}\b.*|.*-trimmed-{turn}-(dropped|retired)")
    upgraded = {f"{kind}-trimmed-{turn}" for kind in ("chart", "oncechart")}
    by_helm = {name for release in upgraded for name in (f"{release}-a", f"{release}-hook")}
    by_helm |= {f"sh.helm.release.v1.{release}.v{revision}" for release in upgraded for revision in (1, 2)}

    assert {name for name in changed(after, resumed) if not unwanted.fullmatch(name)} == by_helm
    assert all(after.objects[f"{name}-a"][0] == resumed.objects[f"{name}-a"][0] for name in upgraded)


def test_finalizers_of_the_other_version_run_once(handover):
    finalized = [
        run["name"] for run in handover.journal if run["finalizing"] and int(run["turn"]) == handover.turn
    ]

    assert sorted(finalized) == sorted(f"{kind}-doomed-{handover.turn - 1}" for kind in NOT_CHARTS)
    assert not [name for name in handover.resumed.objects if f"chart-doomed-{handover.turn - 1}" in name]


def test_webhooks_answer_with_the_certificate_of_the_release(handover, upgrade):
    [secret] = (name for name in upgrade.before.objects if name.endswith("-webhook-server-cert"))

    assert handover.resumed.objects[secret] == upgrade.before.objects[secret]
    assert handover.resumed.bundles == upgrade.before.bundles
    assert handover.stamp == str(handover.turn)
    assert "no such part" in handover.refusal


def test_explain_still_shows_the_runs_of_the_release(runs_before_upgrade, runs_after_upgrade):
    for name, old in runs_before_upgrade.items():
        new = runs_after_upgrade[name]
        assert old, name
        assert len(new) == len(old) + ("trimmed" in name)
        for was, now in zip(reversed(old), reversed(new), strict=False):
            assert was.items() <= now.items()
