"""`wait`, `waitTimeout` and `test`, on simulated pods."""

import json

import pytest

from charts import chart_files, hook, on_one_helm, revisions, run_now, says, text
from helpers import Kind, config_map, write_project
from scripted_operator import claim, deployment, messages
from watchkeeper.testing import Operator, condition, consistently, eventually

GROUP = Kind().group
HASTY, PATIENT, TESTED = (Kind(name, GROUP) for name in ("Hasty", "Patient", "Tested"))
RULES = [
    {"match": {"image": "*:broken"}, "state": "ImagePullBackOff"},
    {"match": {"image": "*:failing"}, "state": "Failed"},
]


@pytest.fixture(scope="module", autouse=True)
def operator(helm, tmp_path_factory, sandbox):
    watches = [
        HASTY.watch(chart="chart", wait=True, waitTimeout="3s"),
        PATIENT.watch(chart="chart", wait=True, maxConcurrentReconciles=1),
        TESTED.watch(chart="chart", test=True),
    ]
    files = chart_files() | {"tests/pods.yaml": RULES}
    project = write_project(tmp_path_factory.mktemp("project"), watches, files, [HASTY, PATIENT, TESTED])
    with sandbox.simulated_node(project), Operator(project, sandbox, env=helm.env) as running:
        yield running


def serving(tag, *more):
    server = deployment("server")
    server["spec"]["template"]["spec"]["containers"][0]["image"] = f"example/app:{tag}"
    return {"objects": [json.dumps(each) for each in (server, *more)]}


def checked_by(tag, colour):
    spec = {"restartPolicy": "Never", "containers": [{"name": "main", "image": f"example/test:{tag}"}]}
    return {"objects": [text("Pod", "check", hook("test"), spec=spec)], "data": {"colour": colour}}


def tag_of(cluster):
    return cluster.get("Deployment", "server")["spec"]["template"]["spec"]["containers"][0]["image"][12:]


def test_an_upgrade_that_does_not_come_up_is_rolled_back_once(cluster, operator):
    app = cluster.wait_ready(cluster.create(HASTY.new(spec=serving(1))))
    assert cluster.get("Deployment", "server")["status"]["availableReplicas"] == 1

    cluster.patch(app, {"spec": serving("broken", claim("data"), config_map("added"))})
    ready = says(cluster, app, "did not come up within 3s", "Deployment", "rolled back to revision 1")
    assert "ImagePullBackOff" in ready["message"]
    assert condition(cluster.get(app), "ReleaseFailed")["reason"] == "UnhealthyRelease"
    assert cluster.get(app)["status"]["deployedRelease"]["revision"] == 3
    assert tag_of(cluster) == "1"
    kept = cluster.get(claim("data"))
    assert cluster.find("ConfigMap", "added") is None
    assert len(eventually(lambda: messages(cluster, app, "RolledBack"))) == 1

    operator.restart()
    cluster.delete("ConfigMap", "sample")
    cluster.wait_for("ConfigMap", "sample")
    assert says(cluster, app)["message"] == ready["message"]
    assert max(revisions(cluster)) == 3

    app = cluster.wait_ready(cluster.patch(app, {"spec": serving(2, claim("data"))}))
    assert cluster.get(kept)["metadata"]["uid"] == kept["metadata"]["uid"]
    assert (tag_of(cluster), condition(app, "ReleaseFailed")) == ("2", None)


def test_an_old_release_gets_the_whole_time_to_come_up(cluster):
    app = cluster.wait_ready(cluster.create(PATIENT.new(spec=serving(1))))
    record = cluster.get("Secret", "sh.helm.release.v1.sample.v1")
    cluster.patch(record, {"metadata": {"labels": {"createdAt": "1", "modifiedAt": "1"}}})
    cluster.patch(app, {"spec": serving("broken")})
    assert says(cluster, app, "come up")["reason"] == "Waiting"
    assert revisions(cluster) == {1: "superseded", 2: "deployed"}


@on_one_helm
def test_a_first_install_is_left_in_place_and_waiting_holds_no_worker(cluster):
    hasty, patient = cluster.new_namespace(), cluster.new_namespace()
    late = hasty.create(HASTY.new(spec=serving("broken")))
    waiting = patient.create(PATIENT.new(spec=serving("broken")))
    assert says(patient, waiting, "Waiting for the release sample to come up")["reason"] == "Waiting"
    cluster.wait_ready(cluster.create(PATIENT.new(spec=serving(1))))
    consistently(lambda: revisions(hasty) == {1: "deployed"}, 2)
    assert says(hasty, late, "to come up")["reason"] == "Waiting"
    hasty.wait_ready(hasty.patch(late, {"spec": serving(1)}))


@pytest.mark.slow
@on_one_helm
def test_a_trial_outlasts_a_crash_and_goes_back_past_other_bad_revisions(cluster, operator):
    app = cluster.wait_ready(cluster.create(HASTY.new(spec=serving(1))))
    for number, tag in enumerate(["a:broken", "b:broken"], start=2):
        cluster.patch(app, {"spec": serving(tag)})
        eventually(lambda number=number: revisions(cluster).get(number) == "deployed")
    operator.kill()
    operator.start()
    says(cluster, app, "Revision 3", "rolled back to revision 1")
    assert tag_of(cluster) == "1"

    run_now(cluster, app, operator)
    says(cluster, app, "Revision 5", "rolled back to revision 4")
    cluster.wait_ready(cluster.patch(app, {"spec": serving(1)}))
    assert max(revisions(cluster)) == 6


def test_a_failed_test_counts_as_an_unhealthy_release(cluster, helm, operator):
    app = cluster.wait_ready(cluster.create(TESTED.new(spec=checked_by(1, "red"))))
    run_now(cluster, app, operator)
    assert [command for _, command in helm.starts(cluster)].count("test") == 1

    cluster.patch(app, {"spec": checked_by("failing", "green")})
    says(cluster, app, "Revision 2", "failed its tests", "check", "rolled back to revision 1")
    assert cluster.get("ConfigMap", "sample")["data"] == {"colour": "red"}
    cluster.delete(app)
    cluster.wait_gone(app)
    cluster.wait_gone("Pod", "check")


@on_one_helm
def test_a_first_install_that_fails_its_tests_is_left_in_place(cluster):
    app = cluster.create(TESTED.new(spec=checked_by("failing", "red")))
    says(cluster, app, "failed its tests", "left in place")
    assert revisions(cluster) == {1: "deployed"}
    cluster.wait_ready(cluster.patch(app, {"spec": checked_by(1, "red")}))
