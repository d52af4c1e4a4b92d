"""From upstream's own programs to us, back, and to us again, with one Lease and both running at each change.

UPSTREAM_HELM_OPERATOR and UPSTREAM_ANSIBLE_OPERATOR name the programs. The second needs ansible-runner and
its Ansible beside it, kubernetes.core on ANSIBLE_COLLECTIONS_PATH, and the ports 8888 and 5050.
"""

import json
from contextlib import ExitStack

import pytest

import upstream
from charts import PREFIX, chart_files, cluster_role, deployment, hook, revisions, service, text
from commands import k8s_task, run_command, workload
from helpers import Kind, config_map, write_files, write_project
from watchkeeper.testing import Operator, condition, eventually

pytestmark = pytest.mark.slow
WAIT = 180
ENV = {"ANSIBLE_GATHERING": "explicit", "IMAGE": "example/app:1"}
NAME = "{{ ansible_operator_meta.name }}"


class Trip:
    """The operators of one project, of which one at a time leads."""

    def __init__(self, stack, program, project, sandbox, cluster, watches_file="watches.yaml"):
        self._program, self._project, self._sandbox = program, project, sandbox
        self._watches_file = watches_file  # Ours. Upstream has watches.yaml.
        self._args = "--leader-elect", "--leader-election-id=trip", "--reconcile-period=10s"
        self._args += (f"--leader-election-namespace={cluster.namespace}",)
        self._theirs, self._ours = stack.enter_context(ExitStack()), stack.enter_context(ExitStack())
        sandbox.install_project(project)
        self._start_upstream()

    def forward(self):
        options = {"args": self._args, "env": ENV, "watches_file": self._watches_file}
        self._operator = self._ours.enter_context(Operator(self._project, self._sandbox, **options))
        eventually(lambda: "Standing by" in self._operator.logs)
        self._theirs.close()
        eventually(lambda: "Became the leader" in self._operator.logs, WAIT)

    def back(self):
        log = self._start_upstream()
        eventually(lambda: "attempting to acquire" in log(), WAIT)
        assert "successfully acquired" not in log()
        assert self._operator.stop() == 0
        self._ours.close()
        eventually(lambda: "successfully acquired" in log(), WAIT)
        flags = f"--kubeconfig={self._sandbox.kubeconfig}", f"--watches-file={self._watches_file}"
        done = run_command(self._project, "handback", *flags, env=ENV)
        assert done.returncode == 0, done.stderr

    def _start_upstream(self):
        running = upstream.running(self._program, self._project, self._sandbox, *self._args, env=ENV)
        return self._theirs.enter_context(running)


def children(cluster, far, name):
    """Return the UIDs of the objects, and of the ReplicaSets, of which a rollout would make another."""
    found = [cluster.get("Deployment", name), far.get("ConfigMap", name)]
    found += [cluster.get("ClusterRole", f"{far.namespace}-{name}")]
    found += eventually(lambda: cluster.list("ReplicaSet", labels=f"app={name}"))
    return [each["metadata"]["uid"] for each in found]


def assert_nothing_is_stale(cluster, resource):
    live = cluster.get(resource)
    assert not [name for name in live["metadata"].get("finalizers", ()) if "watchkeeper" in name]
    assert not {"watchkeeper", "observedGeneration"} & live["status"].keys()
    assert [condition(live, type_) for type_ in ("Ready", "Healthy", "Reconciling")] == [None] * 3


def was_run_by_upstream(resource):
    managers = [each["manager"] for each in resource["metadata"]["managedFields"] if each.get("subresource")]
    return "ansible-operator" in managers and condition(resource, "Successful")["status"] == "True"


def test_a_chart(sandbox, cluster, tmp_path):
    program, app, far = upstream.program_in("UPSTREAM_HELM_OPERATOR"), Kind("App"), cluster.new_namespace()
    watch = app.watch(chart="chart", overrideValues={"data.image": "$IMAGE"})
    project = write_project(tmp_path, [watch], chart_files(), [app])

    def create(name):
        objects = [
            *(deployment(name), service(name), cluster_role(f"{far.namespace}-{name}")),
            json.dumps(config_map(name, namespace=far.namespace)),
            text("Secret", name, stringData={"password": "not-for-the-status"}),
            text("ConfigMap", f"{name}-size", data={"size": "{{ .Values.size }}"}),
            text("ConfigMap", f"{name}-hook", hook("pre-install,pre-upgrade")),
            text("ConfigMap", f"{name}-kept", {"helm.sh/resource-policy": "keep"}),
        ]
        spec, notes = {"size": 1000990000, "objects": objects}, {f"{PREFIX}uninstall-wait": "true"}
        resource = cluster.create(app.new(name, spec, annotations=notes))
        return cluster.wait_condition(resource, "Deployed", timeout=WAIT)

    def upgrade(resource, colour):
        name = resource["metadata"]["name"]
        wanted = max(revisions(cluster, name)) + 1
        cluster.patch(resource, {"spec": {"data": {"colour": colour}}})
        eventually(lambda: revisions(cluster, name).get(wanted) == "deployed", WAIT)

    def state(*names):
        hooks = [cluster.get("ConfigMap", f"{name}-hook")["metadata"]["uid"] for name in names]
        return hooks, [(max(revisions(cluster, name)), children(cluster, far, name)) for name in names]

    def wait_for_upstream(resource):  # It drops what it doesn't know of deployedRelease.
        eventually(lambda: "revision" not in cluster.get(resource)["status"]["deployedRelease"], WAIT)

    def assert_goes(resource):
        name = resource["metadata"]["name"]
        cluster.delete(resource)
        cluster.wait_gone(resource, timeout=WAIT)
        assert (cluster.find("Deployment", name), far.find("ConfigMap", name)) == (None, None)
        assert cluster.find("ClusterRole", f"{far.namespace}-{name}") is None
        assert cluster.find("ConfigMap", f"{name}-kept")
        eventually(lambda: revisions(cluster, name) == {})

    with ExitStack() as stack:
        trip = Trip(stack, program, project, sandbox, cluster)
        old, first = create("old"), create("first")
        upgrade(old, "red")
        before = state("old", "first")

        trip.forward()
        for each in (old, first):
            cluster.wait_ready(each, timeout=WAIT)
        assert state("old", "first") == before
        assert_goes(first)
        new, second = create("new"), create("second")
        for colour in ("green", "white", "black"):
            upgrade(old, colour)
        before = state("old", "new", "second")

        trip.back()
        for each in (old, new, second):
            wait_for_upstream(each)
            assert_nothing_is_stale(cluster, each)
        assert state("old", "new", "second") == before
        assert_goes(second)
        upgrade(new, "red")
        before = state("old", "new")

        trip.forward()
        for each in (old, new):
            cluster.wait_ready(each, timeout=WAIT)
        assert state("old", "new") == before
        for each in (old, new):
            assert_goes(each)


def test_a_role(sandbox, cluster, tmp_path):
    program, far = upstream.program_in("UPSTREAM_ANSIBLE_OPERATOR"), cluster.new_namespace()
    plain, final = Kind("Plain"), Kind("Final")
    distant = config_map(NAME, namespace=far.namespace)
    role = json.loads(cluster_role(f"{far.namespace}-{NAME}"))
    del role["metadata"]["annotations"]
    finalizer = {"name": "example.com/end", "role": "end"}
    watches = [plain.watch(role="site"), final.watch(role="site", finalizer=finalizer)]
    is_held = f"lookup('file', '{tmp_path}/hold') == ansible_operator_meta.name"
    files = {
        "roles/site/tasks/main.yml": [k8s_task("Make", each) for each in (workload(NAME), distant, role)],
        "roles/end/tasks/main.yml": [
            {"ansible.builtin.fail": {}, "when": is_held},
            k8s_task("Remove", distant, arguments={"state": "absent"}),
        ],
        "hold": "going",
        "pruning.yaml": [each | {"prune": True} for each in watches],
    }
    project = write_project(tmp_path, watches, files, [plain, final])

    def create(kind, name):
        return cluster.wait_condition(cluster.create(kind.new(name)), "Successful", timeout=WAIT)

    def state(*names):
        return [children(cluster, far, name) for name in names]

    def assert_goes(resource):
        name = resource["metadata"]["name"]
        cluster.delete(resource)
        cluster.wait_gone(resource, timeout=WAIT)
        cluster.wait_gone("Deployment", name, timeout=WAIT)
        assert resource["kind"] == "Plain" or far.find("ConfigMap", name) is None

    with ExitStack() as stack:
        trip = Trip(stack, program, project, sandbox, cluster, "pruning.yaml")
        bare, old = create(plain, "bare"), create(final, "old")
        before = state("bare", "old")

        trip.forward()
        for each in (bare, old):
            cluster.wait_ready(each, timeout=WAIT)
        assert state("bare", "old") == before
        new, going = create(final, "new"), create(final, "going")
        cluster.delete(going)
        cluster.wait_condition(going, "Failure", timeout=WAIT)
        before = state("bare", "old", "new")

        trip.back()
        write_files(project, {"hold": "nobody"})
        assert_goes(going)
        for each in (bare, old, new):
            eventually(lambda each=each: was_run_by_upstream(cluster.get(each)), WAIT)
            assert_nothing_is_stale(cluster, each)
        assert state("bare", "old", "new") == before
        assert_goes(bare)
        assert_goes(new)
        before = state("old")

        trip.forward()
        cluster.wait_ready(old, timeout=WAIT)
        assert state("old") == before
        assert_goes(old)
