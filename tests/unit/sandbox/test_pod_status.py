"""What the simulated kubelet decides. tests/e2e compares whole statuses with a real kubelet's."""

from datetime import UTC, datetime, timedelta

import pytest

from pod_specs import container, pod
from watchkeeper.kube.objects import condition
from watchkeeper.project.pod_rules import rules_from
from watchkeeper.sandbox.node.pod_status import pod_status
from watchkeeper.sandbox.node.references import needs_of

START = datetime(2026, 1, 1, tzinfo=UTC)


def new(*containers, restartPolicy="Always", **spec):
    made = pod("app", *containers, restartPolicy=restartPolicy, **spec)
    made["metadata"] |= {"namespace": "space", "uid": "1", "generation": 1}
    return made | {"status": {"phase": "Pending"}}


def synced(obj, *rules, seconds=0):
    now = START + timedelta(seconds=seconds)
    return obj | {"status": pod_status(obj, rules_from(rules), {}, lambda: f"198.18.0.{seconds}", now)}


def states(obj):
    found = [*obj["status"].get("initContainerStatuses", ()), *obj["status"]["containerStatuses"]]
    return [details.get("reason", name) for each in found for name, details in each["state"].items()]


@pytest.mark.parametrize(
    ("policy", "state", "phase", "shown"),
    [
        ("Always", None, "Running", "running"),
        ("Never", None, "Succeeded", "Completed"),
        ("OnFailure", None, "Succeeded", "Completed"),
        ("Never", "Running", "Running", "running"),
        ("Never", "Failed", "Failed", "Error"),
        ("Never", "CrashLoopBackOff", "Failed", "Error"),
        # A ReplicaSet would replace a pod that had ended, again and again.
        ("Always", "Failed", "Running", "CrashLoopBackOff"),
        ("Always", "Succeeded", "Running", "CrashLoopBackOff"),
        ("OnFailure", "Failed", "Running", "CrashLoopBackOff"),
        ("Always", "ImagePullBackOff", "Pending", "ImagePullBackOff"),
        ("Always", "Pending", "Pending", "ContainerCreating"),
    ],
)
def test_a_state_is_shown_as_the_restart_policy_allows_and_then_rests(policy, state, phase, shown):
    rules = [{"state": state}] if state else []
    first = synced(new(restartPolicy=policy), *rules)
    assert (first["status"]["phase"], states(first)) == (phase, [shown])
    assert (condition(first, "Ready")["status"] == "True") == (shown == "running")
    assert synced(first, *rules, seconds=5) == first


def test_only_a_rule_that_names_an_init_container_stops_it():
    app = new(initContainers=[container("first", "tool"), container("second")])
    assert states(synced(app, {"state": "Failed"})) == ["Completed", "Completed", "CrashLoopBackOff"]
    broken = synced(app, {"match": {"image": "tool"}, "state": "ImagePullBackOff"})
    assert states(broken) == ["ImagePullBackOff", "PodInitializing", "PodInitializing"]
    assert condition(broken, "Initialized")["message"] == "containers with incomplete status: [first second]"


def test_a_failed_init_container_fails_a_pod_that_is_never_restarted():
    app = new(restartPolicy="Never", initContainers=[container("first")])
    assert synced(app, {"match": {"container": "first"}, "state": "Failed"})["status"]["phase"] == "Failed"


def test_a_sidecar_ends_with_the_job_that_it_serves():
    done = synced(new(restartPolicy="Never", initContainers=[container("side", restartPolicy="Always")]))
    assert (done["status"]["phase"], states(done)) == ("Succeeded", ["Completed", "Completed"])


def test_restarts_follow_the_kubelets_back_off():
    app, restarted_at = new(), {}
    for second in range(0, 920, 10):
        app = synced(app, {"state": "CrashLoopBackOff"}, seconds=second)
        restarted_at.setdefault(app["status"]["containerStatuses"][0]["restartCount"], second)
    assert list(restarted_at.values()) == [0, 10, 30, 70, 150, 310, 610, 910]
    assert "back-off 5m0s" in app["status"]["containerStatuses"][0]["state"]["waiting"]["message"]
    assert condition(synced(app, seconds=920), "Ready")["status"] == "True"


@pytest.mark.parametrize("state", ["Running", "Pending", "CrashLoopBackOff"])
def test_a_deleted_pod_does_not_count_as_a_success(state):
    app = synced(new(restartPolicy="OnFailure"), {"state": state})
    app["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert synced(app)["status"]["phase"] == "Failed"


def test_a_readiness_gate_is_left_to_its_controller():
    app = synced(new(readinessGates=[{"conditionType": "example.com/open"}]))
    assert condition(app, "Ready")["reason"] == "ReadinessGatesNotReady"
    app["status"]["conditions"].append({"type": "example.com/open", "status": "True"})
    assert [condition(synced(app), name)["status"] for name in ("Ready", "example.com/open")] == ["True"] * 2


def test_what_is_optional_unused_or_in_every_cluster_is_not_needed():
    sources = [
        {"secret": {"name": "projected", "items": [{"key": "k"}]}},
        {"configMap": {"name": "kube-root-ca.crt"}},
    ]
    volumes = [
        {"name": "a", "projected": {"sources": [*sources, {"downwardAPI": {}}]}},
        {"name": "b", "secret": {"secretName": "optional", "optional": True}},
        {"name": "unused", "configMap": {"name": "unused"}},
    ]
    env = [
        {"name": "A", "value": "a"},
        {"name": "B", "valueFrom": {"configMapKeyRef": {"name": "env", "key": "k"}}},
    ]
    main = container(env=env, volumeMounts=[{"name": "a"}, {"name": "b"}])
    needs = list(needs_of(new(main, volumes=volumes)))
    assert [need.fault({"data": {}}) for need in needs] == [
        'MountVolume.SetUp failed for volume "a" : references non-existent secret key: k',
        "couldn't find key k in ConfigMap space/env",
    ]
    assert [need.fault({"binaryData": {"k": ""}}) for need in needs] == ["", ""]
