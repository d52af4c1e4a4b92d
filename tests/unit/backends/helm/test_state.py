"""The decisions about a release, as tables. A history is written as its revisions' statuses, oldest first."""

from datetime import UTC, datetime, timedelta

import pytest
import yaml

from helpers import Kind, config_map
from watchkeeper.backends.helm.outcome import Failed
from watchkeeper.backends.helm.release import comparison, state
from watchkeeper.backends.helm.release.comparison import Change, Check, Rendering
from watchkeeper.backends.helm.release.revision import INPUTS_LABEL, Release, Revision
from watchkeeper.backends.helm.release.state import State
from watchkeeper.kube.objects import Ref
from watchkeeper.proxy.ownership import Owner

NOW = datetime(2030, 1, 1, tzinfo=UTC)
OWNER = Owner.of(Kind().new(namespace="home", uid="1"))
INVALID = 'cannot patch "web" with kind Service: Service "web" is invalid'
OUTAGE = "connection refused"


def history(text, *, age=0, ours=True):
    """`pending-upgrade:a` is a revision with that status that was made from the inputs `a`."""
    revisions = []
    for number, word in enumerate(text.split(), 1):
        status, _, inputs = word.partition(":")
        metadata = {
            "labels": {"version": str(number), "status": status, INPUTS_LABEL: inputs or "old"},
            "annotations": OWNER.annotations if ours else {},
            "creationTimestamp": (NOW - timedelta(seconds=age)).isoformat(),
        }
        revisions.append(Revision({"metadata": metadata}))
    return revisions


def named(kind, name):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}


def hook(event, phase="", kind="Job"):
    manifest = yaml.safe_dump(named(kind, f"hook-{kind}"))
    return {"events": [event], "manifest": manifest, "last_run": {"phase": phase}}


def release(*objects, hooks=(), template="a", version="1", manifest=None):
    chart = {"metadata": {"name": "c", "version": version}, "templates": [{"name": "t", "data": template}]}
    record = {"name": "a", "namespace": "home", "version": 1, "info": {}, "chart": chart, "hooks": hooks}
    return Release(record | {"manifest": manifest or yaml.safe_dump_all(objects)})


@pytest.mark.parametrize(
    ("revisions", "good", "abandoned"),
    [
        ("", None, []),
        ("failed pending-install", None, [1, 2]),
        ("superseded failed deployed", 3, []),
        ("superseded deployed failed", 2, [3]),
        ("superseded superseded pending-upgrade", 2, [3]),
        ("deployed superseded", 1, [2]),
    ],
)
def test_what_follows_the_last_good_revision_is_abandoned(revisions, good, abandoned):
    found = state.last_good(history(revisions))
    assert (found and found.number) == good
    assert [each.number for each in state.abandoned(history(revisions))] == abandoned


@pytest.mark.parametrize(
    ("revisions", "age", "ours", "owner", "holder"),
    [
        ("deployed pending-upgrade", 359, False, OWNER, 2),
        ("pending-install", 0, False, OWNER, 1),
        ("deployed pending-upgrade", 360, False, OWNER, None),
        ("deployed pending-upgrade", 0, True, OWNER, None),
        ("deployed pending-upgrade", 0, False, None, None),
        ("deployed failed", 0, False, OWNER, None),
        ("pending-install deployed", 0, False, OWNER, None),
    ],
)
def test_only_somebody_elses_recent_pending_revision_is_a_lock(revisions, age, ours, owner, holder):
    found = state.lock_holder(history(revisions, age=age, ours=ours), owner, NOW)
    assert (found and found.number) == holder


@pytest.mark.parametrize(
    ("revisions", "facts", "expected"),
    [
        ("", "", State.SETTLED),
        ("", "reported", State.SETTLED),
        ("superseded failed deployed", "reported", State.SETTLED),
        ("deployed pending-upgrade:new", "locked", State.LOCKED),
        ("pending-upgrade uninstalling", "locked", State.LOCKED),
        ("superseded uninstalling", "reported", State.UNINSTALLED),
        ("uninstalled", "", State.UNINSTALLED),
        ("pending-install:new", "", State.INTERRUPTED),
        ("pending-install:new", "reported", State.INTERRUPTED),
        ("deployed pending-upgrade:new", "reported", State.INTERRUPTED),
        ("pending-install", "", State.INSTALL_FAILED),
        ("failed:new", "", State.INSTALL_FAILED),
        ("pending-install", "reported", State.REINSTALL_FAILED),
        ("failed:new", "reported", State.REINSTALL_FAILED),
        ("deployed failed:new", "reported", State.UPGRADE_FAILED),
        ("deployed pending-upgrade", "", State.UPGRADE_FAILED),
        ("deployed failed:new pending-rollback:new", "reported", State.UPGRADE_FAILED),
        ("deployed uninstalling failed", "", State.UPGRADE_FAILED),
        # Helm was killed after it superseded the deployed revision.
        ("superseded pending-upgrade:new", "reported", State.UPGRADE_FAILED),
        ("superseded", "", State.UPGRADE_FAILED),
    ],
)
def test_the_state_of_a_release(revisions, facts, expected):
    options = {"locked": facts == "locked", "reported": facts == "reported"}
    assert state.state_of(history(revisions), "new", **options) is expected


@pytest.mark.parametrize(
    ("found", "killed", "names"),
    [
        (State.INSTALL_FAILED, False, "data hook-Secret"),
        (State.UPGRADE_FAILED, False, "data hook-Secret"),
        (State.UPGRADE_FAILED, True, "data hook-Secret hook-Job hook-Pod"),
        (State.INTERRUPTED, True, ""),
        (State.REINSTALL_FAILED, False, ""),
        (State.REINSTALL_FAILED, True, ""),
    ],
)
def test_an_undo_spares_crds_failed_hooks_and_objects_in_use(found, killed, names):
    crd = "CustomResourceDefinition"
    hooks = [hook("pre-upgrade", kind=kind) for kind in ("Secret", "Job", "Pod", crd)]
    attempt = release(named("PersistentVolumeClaim", "data"), named(crd, "crd"), hooks=hooks)
    objects = state.objects_to_undo(found, [attempt], killed=killed)
    assert [obj["metadata"]["name"] for obj in objects] == names.split()


@pytest.mark.parametrize(
    ("errors", "asked", "force"),
    [
        ([], None, False),
        ([], False, False),
        ([], True, True),
        ([INVALID], None, False),
        ([INVALID], True, False),
        ([OUTAGE, INVALID], None, True),
        ([OUTAGE, "failed to create patch: no merge key"], None, True),
        ([INVALID, OUTAGE], None, None),
        ([INVALID, INVALID], False, None),
        ([INVALID, INVALID], True, None),
        ([INVALID, INVALID, INVALID], None, None),
    ],
)
def test_a_rollback_is_forced_if_asked_or_as_the_last_resort(errors, asked, force):
    assert state.force_for_rollback(errors, asked) is force


@pytest.mark.parametrize(
    ("was_deployed", "was_tried", "step"),
    [
        (False, False, Failed.INSTALL),
        (False, True, Failed.INSTALL),
        (True, True, Failed.UPGRADE),
        (True, False, Failed.RECONCILE),
    ],
)
def test_the_step_that_failed(was_deployed, was_tried, step):
    assert state.failed_step(was_deployed=was_deployed, was_tried=was_tried) is step


@pytest.mark.parametrize(
    ("change", "facts", "check"),
    [
        (Change.NONE, "", Check.NONE),
        (Change.NONE, "lookups_recorded", Check.NONE),
        (Change.NONE, "looks_up lookups_recorded", Check.REREAD_LOOKUPS),
        (Change.NONE, "looks_up", Check.LEARN_LOOKUPS),
        (Change.NONE, "always_renders", Check.RENDER),
        (Change.NONE, "always_renders looks_up", Check.RENDER),
        (Change.CHART, "", Check.RENDER),
        (Change.UNKNOWN, "looks_up lookups_recorded", Check.RENDER),
        (Change.VALUES, "", Check.UPGRADE),
        (Change.VALUES, "always_renders", Check.UPGRADE),
    ],
)
def test_the_cheapest_check_for_an_upgrade(change, facts, check):
    options = {name: name in facts.split() for name in ("always_renders", "looks_up", "lookups_recorded")}
    assert comparison.check_for(change, **options) is check


STORED, EDITED = config_map("a", namespace="home"), config_map("a", {"b": "c"}, namespace="home")


@pytest.mark.parametrize(
    ("change", "rendered", "looked_up", "expected"),
    [
        (Change.CHART, release(STORED, template="b"), [], Rendering.SAME),
        (Change.CHART, release(STORED, version="2"), [], Rendering.DIFFERENT),
        (Change.CHART, release(STORED, hooks=[hook("pre-upgrade")]), [], Rendering.DIFFERENT),
        (Change.CHART, release(EDITED), [], Rendering.DIFFERENT),
        (Change.UNKNOWN, release(STORED, version="2"), [], Rendering.SAME),
        (Change.UNKNOWN, release(EDITED, template="b"), [], Rendering.DIFFERENT),
        (Change.UNKNOWN, release(EDITED), [], Rendering.MAYBE_RANDOM),
        (Change.UNKNOWN, release(), [STORED], Rendering.MAYBE_RANDOM),
        (Change.NONE, release(), [STORED], Rendering.OMITS_LOOKED_UP),
        (Change.NONE, release(), [], Rendering.MAYBE_RANDOM),
        (Change.NONE, release(EDITED), [STORED], Rendering.MAYBE_RANDOM),
    ],
)
def test_a_rendering_is_compared_with_the_deployed_revision(change, rendered, looked_up, expected):
    assert comparison.compare(change, release(STORED), rendered, map(Ref.of, looked_up)) is expected


@pytest.mark.parametrize(
    ("revisions", "reported", "newest", "needed"),
    [
        ("deployed", False, release(hooks=[hook("pre-delete")]), True),
        ("uninstalling", False, release(hooks=[hook("post-delete")]), True),
        ("", True, release(hooks=[hook("pre-delete")]), True),
        ("deployed", True, release(manifest="a: ["), True),
        ("deployed", True, release(STORED, hooks=[hook("pre-install")]), False),
        ("failed", False, release(hooks=[hook("pre-delete")]), False),
        ("", True, None, False),
    ],
)
def test_helm_uninstalls_only_what_needs_it(revisions, reported, newest, needed):
    assert state.needs_helm_uninstall(history(revisions), newest, reported=reported) is needed


@pytest.mark.parametrize(
    ("status", "hooks", "passed"),
    [
        ("uninstalling", [hook("pre-delete", "Succeeded"), hook("post-delete", "Failed")], True),
        ("uninstalled", [], True),
        ("uninstalling", [hook("pre-delete", "Succeeded"), hook("pre-delete", "Failed")], False),
        ("uninstalling", [hook("pre-delete")], False),
        ("deployed", [], False),
    ],
)
def test_an_uninstall_is_past_its_pre_delete_hooks(status, hooks, passed):
    assert state.passed_pre_delete_hooks(history(status)[0], release(hooks=hooks)) is passed
