"""Order, limits, restarts and shutdown."""

import os
import signal

from helpers import Kind
from scripted_operator import annotate, journal, new, runs, scripted_project, settles_at, warnings
from watchkeeper.testing import consistently, eventually

GROUP = Kind().group
WIDGET = Kind("Widget", GROUP)


def test_after_a_restart_a_new_resource_goes_ahead_of_the_rechecks(start_operator, cluster, tmp_path):
    go = tmp_path / "go"
    go.touch()
    operator = start_operator(
        scripted_project(tmp_path, {WIDGET: {}}), args=["--max-concurrent-reconciles=1"]
    )
    for resource in [cluster.create(new(WIDGET, f'await released("{go}")', f"old-{n}")) for n in range(100)]:
        cluster.wait_ready(resource)
    operator.stop()
    go.unlink()
    operator.start()
    eventually(lambda: operator.metric("workqueue_depth", priority="-100") == 99)
    cluster.create(new(WIDGET, name="new"))
    eventually(lambda: operator.metric("workqueue_depth", priority="0") == 1)
    go.touch()
    eventually(lambda: len(journal(operator)) == 201)
    assert journal(operator)[101][1] == "new"


def test_a_start_names_what_happened_while_no_operator_ran(start_operator, cluster, tmp_path):
    operator = start_operator(scripted_project(tmp_path, {WIDGET: {}}))
    _, edited = (cluster.wait_ready(cluster.create(new(WIDGET, name=name))) for name in ("same", "edited"))
    cluster.wait_condition(cluster.create(new(WIDGET, "1 / 0", "failing")), "Ready", "False")
    operator.stop()
    cluster.patch(edited, {"spec": {"size": 2}})
    cluster.create(new(WIDGET, name="new"))
    before = len(operator.records)
    operator.start()

    def first_causes():
        logged = [record for record in operator.records[before:] if "cause" in record]
        return {record["name"]: record["cause"] for record in reversed(logged)}

    eventually(lambda: len(first_causes()) == 3)
    assert first_causes() == {"new": "created", "edited": "updated", "failing": "retry"}
    eventually(lambda: operator.metric("watchkeeper_runs_started_total", cause="startup") == 1)


def test_ten_kinds_share_an_overall_cap_fairly(start_operator, cluster, tmp_path):
    kinds = [Kind(f"Slow{letter}", GROUP) for letter in "ABCDEFGHIJ"]
    operator = start_operator(
        scripted_project(tmp_path, {kind: {} for kind in kinds}), args=["--max-concurrent-runs=2"]
    )
    script = f'await released("{tmp_path}/" + resource.uid)'
    for number in range(6):
        cluster.create(new(kinds[0], script, f"crowd-{number}"))
    eventually(lambda: len(journal(operator)) == 2)
    for kind in kinds[1:]:
        cluster.create(new(kind, script, "lone"))
    eventually(lambda: operator.metric("workqueue_depth") == 13)
    # Runs that are given workers together may start in either order, so one worker is freed at a time.
    for ended in range(15):
        eventually(lambda: len(journal(operator)) == min(ended + 2, 15))  # noqa: B023
        uid, _, _ = journal(operator)[ended]
        (tmp_path / uid).touch()
    eventually(lambda: len(journal(operator, "end")) == 15)

    steps = sorted(
        [(at, 1) for *_, at in journal(operator)] + [(at, -1) for *_, at in journal(operator, "end")]
    )
    assert max(sum(step for _, step in steps[:end]) for end in range(len(steps))) == 2
    assert [name for _, name, _ in journal(operator)[2:11]] == ["lone"] * 9


def test_run_once_holds_across_a_restart_until_asked_or_edited(start_operator, cluster, tmp_path):
    operator = start_operator(
        scripted_project(tmp_path, {WIDGET: {"runOnce": True, "reconcilePeriod": "100ms"}})
    )
    resource = cluster.wait_ready(cluster.create(new(WIDGET, 'await client.apply(cm("child"))')))
    cluster.delete("ConfigMap", "child")
    operator.restart()
    eventually(lambda: operator.metric("workqueue_work_duration_seconds_count"))
    settles_at(operator, resource, 1, 0.3)
    annotate(cluster, resource, reconcile_at="now")
    settles_at(operator, resource, 2, 0.3)
    cluster.patch(resource, {"spec": {"size": 2}})
    settles_at(operator, resource, 3, 0.3)


def test_sigterm_lets_runs_finish_and_starts_no_more(start_operator, cluster, tmp_path):
    operator = start_operator(scripted_project(tmp_path, {WIDGET: {}}), args=["--max-workers=1"])
    running = cluster.create(new(WIDGET, f'await released("{tmp_path}/go"); await client.apply(cm("last"))'))
    eventually(lambda: runs(operator, running))
    waiting = cluster.create(new(WIDGET, name="waiting"))
    os.kill(operator.pid, signal.SIGTERM)
    eventually(lambda: "Stopping" in operator.logs)
    consistently(lambda: operator.exit_code is None, 0.3)
    (tmp_path / "go").touch()
    eventually(lambda: operator.exit_code == 0)
    cluster.wait_ready(running)
    assert cluster.find("ConfigMap", "last")
    assert runs(operator, waiting) == 0
    assert not list(operator.temp_folder.iterdir())


def test_runs_are_ended_when_the_grace_period_is_over(start_operator, cluster, tmp_path):
    operator = start_operator(
        scripted_project(tmp_path, {WIDGET: {}}), args=["--graceful-shutdown-timeout=200ms"]
    )
    resource = cluster.create(new(WIDGET, "await asyncio.sleep(600)"))
    eventually(lambda: runs(operator, resource))
    assert operator.stop() == 0
    assert "Traceback" not in operator.logs


def test_several_namespaces_are_watched_and_no_others(start_operator, cluster, tmp_path):
    second, third = cluster.new_namespace(), cluster.new_namespace()
    project = scripted_project(tmp_path, {WIDGET: {}})
    operator = start_operator(
        project, namespace=f"{cluster.namespace}, {second.namespace},", args=["--inject-owner-ref=false"]
    )
    ignored = third.create(new(WIDGET))
    for view in (cluster, second):
        view.wait_ready(view.create(new(WIDGET, 'await client.apply(cm("child"))')))
        assert "ownerReferences" not in view.get("ConfigMap", "child")["metadata"]
    assert runs(operator, ignored) == 0


def test_a_crd_that_comes_late_or_goes_and_returns_is_picked_up(start_operator, cluster, sandbox, tmp_path):
    late = Kind("Late")
    sandbox.install_crds([WIDGET.crd()])
    operator = start_operator(scripted_project(tmp_path, {WIDGET: {}, late: {}}, install=False))
    cluster.wait_ready(cluster.create(new(WIDGET)))
    for times in (1, 2):
        eventually(lambda: len(warnings(operator, f"does not serve {late.gvk}; install its CRD")) == times)  # noqa: B023
        assert operator.probe("/readyz") == operator.probe("/healthz") == 200
        sandbox.install_crds([late.crd()])
        cluster.wait_ready(eventually(lambda: cluster.create(new(late))))
        assert len(warnings(operator, "does not serve")) == times
        cluster.delete(late.crd())
        cluster.wait_gone(late.crd())


def test_what_a_run_held_is_freed_without_the_cycle_collector(start_operator, cluster, tmp_path):
    script = """
        import gc
        gc.disable()
        del globals()["body"]  # The script and its scope are a cycle of their own.
        names = [type(each).__name__ for each in gc.get_objects()]
        await client.apply(cm("held", {name: str(names.count(name)) for name in ("Ledger", "Request")}))
    """
    start_operator(scripted_project(tmp_path, {WIDGET: {}}))
    resource = cluster.create(new(WIDGET, script))
    for size in range(12):
        cluster.wait_ready(cluster.patch(resource, {"spec": {"size": size}}))
    held = cluster.get("ConfigMap", "held")["data"]
    assert int(held["Ledger"]) == 1 and int(held["Request"]) < 6, held
