"""Rollouts over real Deployments, on simulated pods."""

import pytest

from charts import chart_files, revisions
from commands import json_of, k8s_task, run_command
from fleet import fleet_project, images, reasons, touched
from helpers import FREE_FORM, Kind, config_map, write_files, write_project
from scripted_operator import annotate, messages, recorded
from watchkeeper.testing import condition, eventually

CURRENT, HALTED = "RevisionCurrent", "RolloutHalted"


class Fleet:
    def __init__(self, start_operator, sandbox, cluster, project, kind):
        self.cluster, self.kind, self.operators = cluster, kind, []
        self._start, self._sandbox, self._project = start_operator, sandbox, project

    def ship(self, tag, *flags, replicas=1):
        for operator in self.operators:
            operator.stop()
        options = {"env": {"RELATED_IMAGE_APP": f"app:{tag}"}, "args": flags}
        self.operators = [self._start(self._project, **options) for _ in range(replicas)]
        return self.operators[0]

    def create(self, name, labels=None, **spec):
        return self.cluster.create(self.kind.new(name, spec, labels=labels or {}))

    def get(self, name):
        return self.cluster.get(self.kind.gvk, name)

    def reaches(self, type_="UpToDate", timeout=30, **counts):
        __tracebackhide__ = True

        def check():
            assert reasons(self.cluster, self.kind, type_) == counts

        eventually(check, timeout)

    def command(self, *words):
        place = [f"--kubeconfig={self._sandbox.kubeconfig}", f"--namespace={self.cluster.namespace}"]
        return run_command(
            self._project, "rollout", words[0], f"{self.kind.plural}.{self.kind.group}", *place, *words[1:]
        )


@pytest.fixture
def new_fleet(start_operator, sandbox, cluster, tmp_path, request):
    def new(**rollout):
        project = fleet_project(tmp_path, kind := Kind("Tenant"), **rollout)
        node = sandbox.simulated_node(project)
        node.__enter__()
        request.addfinalizer(lambda: node.__exit__(None, None, None))
        return Fleet(start_operator, sandbox, cluster, project, kind)

    return new


@pytest.mark.slow
def test_canaries_go_first_and_the_unhealthy_and_the_paused_block_nothing(new_fleet, cluster):
    fleet = new_fleet(maxUnavailable=2, canary={"matchLabels": {"stage": "canary"}})
    fleet.ship(1)
    fleet.create("a-down", image="app:broken")
    fleet.create("a-failing", image="app:raises")
    for name in ("b", "c", "paused"):
        fleet.create(name)
    fleet.create("z", {"stage": "canary"})
    for name in ("b", "c", "paused", "z"):
        cluster.wait_condition(fleet.get(name), "Healthy")
    fleet.reaches(**{CURRENT: 6})
    annotate(cluster, fleet.get("paused"), paused="true")
    fleet.operators[0].stop()
    # No operator sees this one go down, so its status still calls it healthy.
    cluster.patch(fleet.get("b"), {"metadata": {"labels": {"stage": "canary"}}})
    cluster.delete("Deployment", "b")

    operator = fleet.ship(2)
    fleet.reaches(**{CURRENT: 5, "ResourcePaused": 1})
    order = touched(operator)
    assert (order[:2], set(order[2:])) == (["z", "c"], {"a-down", "a-failing", "b"})
    assert images(cluster)["paused"] == "app:1"
    assert "complete: 5 up to date, 1 paused" in fleet.command("status").stdout
    annotate(cluster, fleet.get("paused"), paused=None)
    fleet.reaches(**{CURRENT: 6})
    assert images(cluster)["paused"] == "app:2"


def test_a_failure_halts_until_it_is_resumed_and_going_back_mends_it(new_fleet, cluster):
    fleet = new_fleet(maxUnavailable=1)
    fleet.ship(1)
    for name in "abcde":
        fleet.create(name, replicas=0)
    fleet.reaches("Healthy", WorkloadsReady=5)

    operator = fleet.ship("raises")
    fleet.reaches(**{"TurnFailed": 1, HALTED: 4})
    found = json_of(fleet.command("status", "--output=json"))
    assert (found["state"], found["counts"]["failed"], found["counts"]["pending"]) == ("halted", 1, 4)
    assert "a bad template" in found["resources"][0]["message"]
    assert operator.metric("watchkeeper_rollout_halted") == 1
    assert operator.metric("watchkeeper_rollout_resources", stage="pending") == 4
    eventually(lambda: messages(cluster, fleet.get("a"), "RolloutHalted"))

    # Neither a child's change nor a restart gives the content to one that has not had its turn.
    cluster.delete("Deployment", "e")
    cluster.wait_condition(fleet.get("e"), "Healthy", "False")
    operator.kill()
    operator.start()
    eventually(lambda: operator.metric("watchkeeper_rollout_halted") == 1)
    assert [each["name"] for each in json_of(fleet.command("resume", "-o", "json"))["resumed"]] == ["a"]
    fleet.reaches(**{CURRENT: 1, "TurnFailed": 1, HALTED: 3})
    eventually(lambda: messages(cluster, fleet.get("a"), "RolloutResumed"))
    assert touched(operator) == ["a", "b"]

    # A request and a new spec wait for no turn, and neither does a new resource.
    annotate(cluster, fleet.get("c"), reconcile_at="now")
    cluster.patch(fleet.get("d"), {"spec": {"image": "app:own"}})
    cluster.wait_ready(fleet.create("f", image="app:own", replicas=0))
    fleet.reaches(**{CURRENT: 3, "TurnFailed": 2, HALTED: 1})

    operator = fleet.ship(1)
    fleet.reaches(**{CURRENT: 6})
    fleet.reaches("Healthy", WorkloadsReady=6)
    fleet.reaches("Ready", RunSucceeded=6)
    assert [name for name in touched(operator) if name != "e"] == list("abcdf")
    assert "nothing was changed" in fleet.command("resume").stdout


@pytest.mark.slow
def test_a_strict_schema_keeps_the_turn_in_the_annotation(start_operator, sandbox, cluster, tmp_path):
    kind, conditions = Kind(), {"type": "array", "items": FREE_FORM}
    status = {"type": "object", "properties": {"conditions": conditions}}
    project = fleet_project(tmp_path, kind)
    crd = kind.crd({"type": "object", "properties": {"spec": FREE_FORM, "status": status}})
    write_files(project, {f"deploy/crds/{kind.group}_{kind.plural}_crd.yaml": crd})
    fleet = Fleet(start_operator, sandbox, cluster, project, kind)
    fleet.ship(1)
    for name in "abc":
        fleet.create(name, replicas=0)
    fleet.reaches("Healthy", WorkloadsReady=3)
    fleet.ship("raises")
    fleet.reaches(**{"TurnFailed": 1, HALTED: 2})
    assert "turn" in recorded(fleet.get("a"))
    fleet.ship(2)
    fleet.reaches(**{CURRENT: 3})
    assert set(images(cluster).values()) == {"app:2"}


def test_a_chart_is_repaired_from_its_stored_manifest_while_it_waits(start_operator, cluster, tmp_path):
    kind = Kind()
    project = write_project(
        tmp_path, [kind.watch(chart="chart", rollout={}, runOnStart="changed")], chart_files(), [kind]
    )
    operator = start_operator(project)
    for name in "ab":
        cluster.wait_ready(cluster.create(kind.new(name)))
    operator.stop()
    write_files(project, {"chart/values.yaml": {"data": {"colour": "red"}, "size": "not a number"}})
    cluster.patch(config_map("b"), {"data": {"colour": "green"}})
    operator.start()
    eventually(lambda: reasons(cluster, kind) == {"TurnFailed": 1, HALTED: 1})
    eventually(lambda: cluster.get("ConfigMap", "b")["data"] == {"colour": "blue"})
    cluster.delete("ConfigMap", "b")
    assert cluster.wait_for("ConfigMap", "b")["data"] == {"colour": "blue"}
    assert (revisions(cluster, "b"), condition(cluster.get(kind.gvk, "b"), "Ready")["status"]) == (
        {1: "deployed"},
        "True",
    )

    write_files(project, {"chart/values.yaml": {"data": {"colour": "red"}}})
    operator.restart()
    eventually(lambda: reasons(cluster, kind) == {CURRENT: 2})
    assert cluster.get("ConfigMap", "b")["data"] == {"colour": "red"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "content",
    [{"role": "mark"}, {"steps": [{"name": "app", "chart": "chart"}, {"name": "mark", "role": "mark"}]}],
    ids=["role", "steps"],
)
def test_an_edited_role_reaches_one_resource_until_it_works(start_operator, cluster, tmp_path, content):
    def role(text, *more):
        write = k8s_task("Mark", config_map("{{ ansible_operator_meta.name }}-mark", {"text": text}))
        return {"roles/mark/tasks/main.yml": [write, *more]}

    def marks():
        return [cluster.get("ConfigMap", f"{name}-mark")["data"]["text"] for name in "abc"]

    kind = Kind()
    watch = kind.watch(**content, rollout={"maxUnavailable": 1}, runOnStart="changed")
    operator = start_operator(write_project(tmp_path, [watch], chart_files() | role("old"), [kind]))
    for resource in [cluster.create(kind.new(name)) for name in "abc"]:
        cluster.wait_ready(resource)

    write_files(tmp_path, role("bad", {"fail": {"msg": "a bad template"}}))
    operator.restart()
    eventually(lambda: reasons(cluster, kind) == {"TurnFailed": 1, HALTED: 2})
    assert marks() == ["bad", "old", "old"]

    write_files(tmp_path, role("good"))
    operator.restart()
    eventually(lambda: reasons(cluster, kind) == {CURRENT: 3})
    assert marks() == ["good"] * 3


@pytest.mark.slow
def test_a_bad_revision_and_then_a_good_one_over_200_resources_on_shards(new_fleet, cluster):
    fleet = new_fleet(maxUnavailable="10%", timeout="15s")
    flags = ["--sharded", f"--leader-election-namespace={cluster.namespace}", "--leader-election-id=lock"]
    flags += ["--leader-elect-lease-duration=5s", "--leader-elect-renew-deadline=4s"]
    fleet.ship(1, *flags)
    for number in range(200):
        fleet.create(f"t{number:03}")
    fleet.reaches("Healthy", 180, WorkloadsReady=200)

    first = fleet.ship("broken", *flags, replicas=2)
    eventually(lambda: touched(first), 60)
    first.kill()
    first.start()
    fleet.reaches(timeout=120, **{"TurnTimedOut": 20, HALTED: 180})
    assert "ImagePullBackOff" in fleet.command("status").stdout
    broken = [f"t{number:03}" for number in range(20)]
    assert sorted(touched(*fleet.operators)) == broken
    assert [name for name, image in images(cluster).items() if image != "app:1"] == broken

    fleet.ship(2, *flags, replicas=2)
    fleet.reaches(timeout=240, **{CURRENT: 200})
    assert sorted(touched(*fleet.operators)[:20]) == broken
    assert set(images(cluster).values()) == {"app:2"}
    fleet.reaches("Healthy", WorkloadsReady=200)
