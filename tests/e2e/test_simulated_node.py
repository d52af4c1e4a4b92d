"""The same workloads on a real node and on the simulated one must have the same statuses, field by field."""

import ipaddress
import json
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from watchkeeper.support import programs
from watchkeeper.testing import Cluster, Sandbox, eventually

WORKLOADS = Path(__file__).with_name("workloads.yaml").read_text()
PATIENCE = 180
COMMAND = ["sh", "-c", "echo out; echo complaint >&2; exit 3"]
RULES = [
    {"match": {"image": "*/missing:1"}, "state": "ImagePullBackOff"},
    {"match": {"labels": {"app": "failing"}}, "state": "Failed"},
    {"match": {"name": "crashing", "container": "main"}, "state": "CrashLoopBackOff"},
    {"match": {"container": "broken"}, "state": "CrashLoopBackOff"},
    {"exec": [{"command": " ".join(COMMAND), "stdout": "out\n", "stderr": "complaint\n", "rc": 3}]},
]
# Their values are the node's own, so only whether they have one is compared.
IDENTIFIERS = {"containerID", "imageID", "currentRevision", "updateRevision"}
# What a kubelet writes of these depends on its version or its runtime, so a named cluster may differ.
OPTIONAL = {
    "observedGeneration",
    "resources",
    "allocatedResources",
    "volumeMounts",
    "user",
    "terminatingReplicas",
}
VARYING = {
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ": "TIME",
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}": "UID",
    r"kube-api-access-\w+": "kube-api-access",
    r'"web-\w+"': '"web"',
    r"back-off \w+ restarting": "back-off restarting",
    r'(Back-off pulling image "[^"]+").*': r"\1",  # The runtime's own error follows.
}


def normalized(value, ignored, key=""):
    if isinstance(value, dict):
        return {name: normalized(item, ignored, name) for name, item in value.items() if name not in ignored}
    if isinstance(value, list):
        items = [normalized(item, ignored, key) for item in value]
        return sorted(items, key=lambda item: item["type"]) if key == "conditions" else items
    if key in IDENTIFIERS or key == "restartCount":
        return bool(value)
    if key in ("ip", "podIP", "hostIP"):
        return bool(ipaddress.ip_address(value))
    for pattern, replacement in VARYING.items() if isinstance(value, str) else ():
        value = re.sub(pattern, replacement, value)
    return value


def deploy(cluster, image, node):
    cluster.wait_for("ServiceAccount", "default")
    text = WORKLOADS.replace(": IMAGE", f': "{image}"').replace(
        ": MISSING", f': "{image.rpartition("/")[0]}/missing:1"'
    )
    for obj in yaml.safe_load_all(text):
        if "containers" in (spec := obj.get("spec", {}).get("template", obj).get("spec", {})):
            spec |= {"terminationGracePeriodSeconds": 0, "nodeSelector": {"kubernetes.io/hostname": node}}
        cluster.create(obj)
    return cluster


@pytest.fixture(scope="module")
def sides(node, session_cluster, shell_image):
    """The real cluster and the simulated one, each with its kubeconfig, in namespaces of one name."""
    with ExitStack() as stack:
        real = stack.enter_context(session_cluster.isolated("workloads"))
        stack.callback(real.delete, "Namespace", real.namespace)
        worker = next(each for each in real.list("Node") if not each["spec"].get("taints"))
        deploy(real, shell_image, worker["metadata"]["labels"]["kubernetes.io/hostname"])

        sandbox = stack.enter_context(Sandbox())
        stack.enter_context(sandbox.simulated_node()).add_rules(*RULES)
        sandbox.ensure_namespace(real.namespace)
        simulated = deploy(
            stack.enter_context(Cluster(sandbox.kubeconfig, real.namespace)), shell_image, "simulated"
        )
        yield {real: node.kubeconfig, simulated: sandbox.kubeconfig}


@pytest.fixture
def agree(sides, is_own_node):
    """Wait until what `look` finds on the two sides is the same, and is something."""

    def compare(look):
        real, simulated = (normalized(look(cluster), () if is_own_node else OPTIONAL) for cluster in sides)
        assert real
        assert simulated == real
        return real

    return lambda look: eventually(lambda: compare(look), PATIENCE)


@pytest.mark.parametrize(
    ("app", "count", "sign"),
    [
        ("web", 2, '"running"'),
        ("db", 2, '"running"'),
        ("agent", 1, '"running"'),
        ("done", 2, "PodCompleted"),
        ("failing", 1, "PodFailed"),
        ("no-image", 1, "ImagePullBackOff"),
        ("no-volume", 1, "ContainerCreating"),
        ("no-item", 1, "PodInitializing"),
        ("no-variable", 1, "CreateContainerConfigError"),
        ("gated", 1, "ReadinessGatesNotReady"),
        ("crashing", 1, "CrashLoopBackOff"),
        ("crashing-init", 1, "CrashLoopBackOff"),
    ],
)
def test_pods_have_the_same_status(agree, app, count, sign):
    def statuses(cluster):
        pods = cluster.list("Pod", labels=f"app={app}")
        if sign == "CrashLoopBackOff":  # A kubelet reports the back-off when it next has cause to look.
            cluster.patch(
                pods[0], {"metadata": {"annotations": {"seen": pods[0]["metadata"]["resourceVersion"]}}}
            )
        assert [sign in json.dumps(pod["status"]) for pod in pods] == [True] * count
        return [pod["status"] for pod in pods]

    agree(statuses)


@pytest.mark.parametrize(
    "name", ["Deployment/web", "StatefulSet/db", "DaemonSet/agent", "Job/done", "Job/failing"]
)
def test_workloads_have_the_same_status(agree, name):
    agree(lambda cluster: cluster.get(*name.split("/"))["status"])


def test_a_service_has_the_same_endpoints(agree):
    def endpoints(cluster):
        slices = [each for each in cluster.list("EndpointSlice") if each["addressType"] == "IPv4"]
        return [[each["ports"], [one["conditions"] for one in each["endpoints"]]] for each in slices]

    [[_, conditions]] = agree(endpoints)
    assert [each["ready"] for each in conditions] == [True, True]


@pytest.mark.parametrize("name", ["no-volume", "no-item"])
def test_a_volume_that_is_missing_has_the_same_event(agree, name):
    agree(
        lambda cluster: sorted(
            {
                each["message"]
                for each in cluster.events(cluster.get("Pod", name))
                if each["reason"] == "FailedMount"
            }
        )
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["exec", "db-0", "--", *COMMAND],
        ["exec", "no-image", "--", "true"],
        ["logs", "no-volume"],
        ["logs", "db-0", "--previous"],
    ],
    ids=" ".join,
)
def test_kubectl_gets_the_same_answer(agree, sides, tmp_path, arguments):
    def answer(cluster):
        flags = [
            f"--kubeconfig={sides[cluster]}",
            f"--namespace={cluster.namespace}",
            f"--cache-dir={tmp_path}",
        ]
        done = subprocess.run([programs.find("kubectl"), *flags, *arguments], capture_output=True, text=True)
        return [done.returncode, done.stdout, done.stderr]

    agree(answer)
