"""Two charts as the steps of one entry, when their resource is deleted, restored or planned."""

import pytest

from charts import chart_files, cluster_role, revisions, says
from commands import json_of, run_command
from helpers import Kind, write_files, write_project
from scripted_operator import as_backed_up

PAIR = Kind("Pair")
STEPS = [
    {"name": "front", "chart": "chart", "values": "{{ spec.front | default({}) }}"},
    {
        "name": "back",
        "chart": "chart",
        "values": "{{ spec.back | default({}) }}",
        "targetNamespace": "{{ spec.target | default('') }}",
    },
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("project"), [PAIR.watch(steps=STEPS)], chart_files(), [PAIR])


@pytest.fixture(scope="module", autouse=True)
def operator(start_module_operator, project):
    return start_module_operator(project)


@pytest.fixture
def target(cluster):
    return cluster.new_namespace()


@pytest.fixture
def pair(cluster, target):
    spec = {side: {"objects": [cluster_role(f"{cluster.namespace}-{side}")]} for side in ("front", "back")}
    return cluster.wait_ready(cluster.create(PAIR.new(spec=spec | {"target": target.namespace})))


def what_is_left(cluster, target):
    found = {
        "front": revisions(cluster),
        "back": revisions(target, "sample-back"),
        "front's role": cluster.find("ClusterRole", f"{cluster.namespace}-front"),
        "back's role": cluster.find("ClusterRole", f"{cluster.namespace}-back"),
        "back's settings": target.find("ConfigMap", "sample-back"),
    }
    return [name for name, each in found.items() if each]


@pytest.mark.parametrize("propagation", ["Background", "Foreground", "Orphan"])
def test_both_releases_go_unless_they_are_orphaned(cluster, target, pair, propagation):
    everything = what_is_left(cluster, target)
    assert len(everything) == 5
    cluster.delete(pair, propagation=propagation)
    cluster.wait_gone(pair)
    assert what_is_left(cluster, target) == (everything if propagation == "Orphan" else [])


def test_a_restored_resource_finds_both_releases(cluster, target, pair):
    cluster.delete(pair, propagation="Orphan")
    cluster.wait_gone(pair)
    restored = cluster.wait_ready(cluster.create(as_backed_up(pair)))
    assert revisions(cluster) == revisions(target, "sample-back") == {1: "deployed"}
    cluster.delete(restored)
    cluster.wait_gone(restored)
    assert what_is_left(cluster, target) == []


def test_the_second_charts_failure_is_shown_and_leaves_the_first(cluster, pair):
    cluster.patch(pair, {"spec": {"back": {"size": "wrong"}}})
    says(cluster, pair, 'Step "back"', "size")
    assert set(cluster.get(pair)["status"]["releases"]) == {"front", "back"}
    assert revisions(cluster) == {1: "deployed"}


def test_a_plan_shows_what_removing_a_step_deletes(cluster, target, pair, project, sandbox):
    write_files(project, {"fewer.yaml": [PAIR.watch(steps=STEPS[:1])]})
    place = [f"--kubeconfig={sandbox.kubeconfig}", f"--namespace={cluster.namespace}"]
    done = run_command(project, "plan", "pair/sample", "--watches-file=fewer.yaml", "--output=json", *place)
    deleted = [each["name"] for each in json_of(done)["changes"] if each["action"] == "delete"]
    assert {"sample-back", f"{cluster.namespace}-back"} < set(deleted)
    assert len(what_is_left(cluster, target)) == 5
