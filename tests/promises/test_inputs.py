"""The annotations and the variables of the environment with which users steer a running operator.

Each test runs on every release too, which shows that it describes a promise that was really made.
"""

import pytest

from helpers import Kind, config_map, write_project
from promises.versions import RELEASES, TODAY
from watchkeeper.testing import Operator, condition, consistently, eventually

PATIENCE = 90
OURS, HELM = "watchkeeper.dev/", "helm.sdk.operatorframework.io/"
ANSIBLE = ("ansible.sdk.operatorframework.io/", "ansible.operator-sdk/")
GROUP = "inputs.example.com"
ROLE, SHARED, CHART, HANDLER, ONCE = (
    Kind(name, GROUP) for name in ("Play", "Shared", "Chart", "Call", "Once")
)

REPORT = """
- operator_sdk.util.k8s_status:
    api_version: inputs.example.com/v1
    kind: "{{ own_kind }}"
    name: "{{ ansible_operator_meta.name }}"
    namespace: "{{ ansible_operator_meta.namespace }}"
    status:
      seen:
        verbosity: "{{ ansible_verbosity }}"
        gathered: "{{ ansible_facts.system is defined }}"
        inventory: "{{ from_inventory }}"
        image: "{{ image | default('') }}"
"""
HANDLERS = """
from watchkeeper import TemporaryError


def reconcile(resource, client):
    resource.status["runs"] = resource.status.get("runs", 0) + 1
    for obj in resource.spec.get("objects", ()):
        client.apply(obj)


def finalize(resource, client):
    if resource.spec.get("stuck"):
        raise TemporaryError("this finalizer never ends")
"""
TEMPLATE = """
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}", annotations: {{ .Values.annotations | default dict | toJson }}}
data: {text: "{{ .Values.text }}", image: "{{ .Values.image }}"}
{{- if .Values.invalid }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: Not_A_Name}
{{- end }}
"""
FILES = {
    "elsewhere/report/tasks/main.yml": REPORT,
    "bundled/ansible_collections/acme/tools/roles/report/tasks/main.yml": REPORT,
    "hosts": "localhost ansible_connection=local ansible_python_interpreter={{ansible_playbook_python}} "
    "from_inventory=listed\n",
    "handlers.py": HANDLERS,
    "chart/Chart.yaml": {"apiVersion": "v2", "name": "chart", "version": "1.0.0"},
    "chart/templates/all.yaml": TEMPLATE,
}
FINALIZER = {"name": "example.com/clean-up", "handler": "handlers:finalize"}
WATCHES = [
    ROLE.watch(role="report", vars={"own_kind": ROLE.kind, "image": "${RELATED_IMAGE}"}),
    SHARED.watch(role="acme.tools.report", vars={"own_kind": SHARED.kind}),
    CHART.watch(chart="chart", overrideValues={"image": "$RELATED_IMAGE"}, reconcilePeriod="10h"),
    HANDLER.watch(handler="handlers:reconcile", prune=True, finalizer=FINALIZER),
    ONCE.watch(handler="handlers:reconcile", runOnce=True),
]


@pytest.fixture(scope="module", params=[*RELEASES, "today"])
def version(request, exported):
    return exported(request.param) if request.param in RELEASES else TODAY


@pytest.fixture(scope="module")
def cluster(version, session_cluster):
    """The tests of one version share a namespace, which is the one that its operator watches."""
    with session_cluster.isolated("inputs") as view:
        yield view


@pytest.fixture(scope="module", autouse=True)
def operator(version, sandbox, cluster, tmp_path_factory):
    project = write_project(
        tmp_path_factory.mktemp("inputs"), WATCHES, FILES, [ROLE, SHARED, CHART, HANDLER, ONCE]
    )
    env = version.env | {
        "WATCH_NAMESPACE": cluster.namespace,
        "OPERATOR_NAME": "named-by-variable",
        "RELATED_IMAGE": "example.com/app:1",
        "MAX_CONCURRENT_RECONCILES_CALL_INPUTS_EXAMPLE_COM": "7",
        "WORKER_ONCE_INPUTS_EXAMPLE_COM": "5",
        "ANSIBLE_VERBOSITY_SHARED_INPUTS_EXAMPLE_COM": "1",
        "ANSIBLE_GATHERING": "explicit",
        "ANSIBLE_DEBUG_LOGS": "true",
        "ANSIBLE_INVENTORY": str(project / "hosts"),
        "ANSIBLE_ROLES_PATH": str(project / "elsewhere"),
        "ANSIBLE_COLLECTIONS_PATH": str(project / "bundled"),
    }
    args = ["--leader-elect", f"--leader-election-namespace={cluster.namespace}"]
    args += ["--leader-elect-lease-duration=60s", "--leader-elect-renew-deadline=50s"]
    with Operator(project, sandbox, args=args, env=env) as running:
        yield running


@pytest.fixture
def name(request):
    """A name that no other test of this version uses."""
    return f"test-{request.session.items.index(request.node)}"


@pytest.fixture
def run(cluster, name):
    """`run(kind, spec, annotations)` creates the test's resource and returns it when it is Ready."""

    def run(kind, spec=None, annotations=None, suffix=""):
        resource = cluster.create(kind.new(name + suffix, spec, annotations=annotations or {}))
        return cluster.wait_ready(resource, timeout=PATIENCE)

    return run


def annotate(cluster, obj, key, value):
    return cluster.patch(obj, {"metadata": {"annotations": {key: value}}})


def owners(obj):
    return sorted(each["name"] for each in obj["metadata"].get("ownerReferences", ()))


def test_paused_holds_runs_back(cluster, name):
    resource = cluster.create(HANDLER.new(name, annotations={f"{OURS}paused": "true"}))

    assert "runs" not in cluster.wait_condition(resource, "Paused", timeout=PATIENCE)["status"]
    assert cluster.wait_ready(annotate(cluster, resource, f"{OURS}paused", None))["status"]["runs"] == 1


def test_reconcile_at_runs_even_under_run_once(cluster, run):
    resource = annotate(cluster, run(ONCE), f"{OURS}reconcile-at", "now")

    eventually(lambda: cluster.get(resource)["status"]["runs"] == 2, PATIENCE)


def test_skip_finalizer_lets_a_deletion_through(cluster, run):
    resource = run(HANDLER, {"stuck": True})
    cluster.delete(resource)
    cluster.wait_condition(resource, "Ready", "False", timeout=PATIENCE)

    cluster.wait_gone(annotate(cluster, resource, f"{OURS}skip-finalizer", "true"), timeout=PATIENCE)


@pytest.mark.parametrize(("kind", "prefix"), [*((ROLE, prefix) for prefix in ANSIBLE), (CHART, HELM)])
def test_reconcile_period_sets_one_resources_period(cluster, operator, run, kind, prefix):
    def periodic_runs():
        controller = f"{kind.kind.lower()}-v1-controller"
        return operator.metric("watchkeeper_runs_started_total", controller=controller, cause="period")

    before = periodic_runs()
    resource = run(kind, annotations={f"{prefix}reconcile-period": "1s"})
    eventually(lambda: periodic_runs() > before, PATIENCE)

    annotate(cluster, resource, f"{prefix}reconcile-period", "soon")
    refused = cluster.wait_condition(resource, "Ready", "False", timeout=PATIENCE)
    assert condition(refused, "Ready")["reason"] == "RunRefused"


def test_ownership_keeps_shares_and_adopts(cluster, run, name):
    modes = ("keep", "shared", "adopt")
    objects = [config_map(f"{name}-{mode}", annotations={f"{OURS}ownership": mode}) for mode in modes]
    cluster.create(config_map(f"{name}-adopt"))

    run(HANDLER, {"objects": objects})
    run(HANDLER, {"objects": objects[1:2]}, suffix="-b")

    assert [owners(cluster.get(each)) for each in objects] == [[], [name, f"{name}-b"], [name]]


def test_prune_spares_an_object_or_gives_up_a_secret(cluster, run, name):
    spared = config_map(name, annotations={f"{OURS}prune": "false"})
    secret = config_map(name, annotations={f"{OURS}prune": "true"}) | {"kind": "Secret"}
    resource = run(HANDLER, {"objects": [spared, secret]})

    cluster.wait_ready(cluster.patch(resource, {"spec": {"objects": []}}), timeout=PATIENCE)

    cluster.wait_gone(secret, timeout=PATIENCE)
    assert cluster.find(spared)


@pytest.mark.parametrize("prefix", ANSIBLE)
def test_verbosity_and_max_runner_artifacts(cluster, operator, run, name, prefix):
    resource = run(ROLE, annotations={f"{prefix}verbosity": "3", f"{prefix}max-runner-artifacts": "1"})
    folder = f"ansible-operator/runner/{GROUP}/v1/{ROLE.kind}/{cluster.namespace}/{name}/artifacts"

    def jobs():
        return {path.name for path in (operator.temp_folder / folder).iterdir()} - {"latest"}

    first = eventually(jobs, PATIENCE)
    cluster.wait_ready(cluster.patch(resource, {"spec": {"again": True}}), timeout=PATIENCE)

    assert int(resource["status"]["seen"]["verbosity"]) == 3
    eventually(lambda: len(jobs()) == 1 and jobs() != first, PATIENCE)


@pytest.mark.parametrize(
    ("annotations", "change", "is_replaced"),
    [
        ({}, {"text": "new"}, False),
        ({f"{HELM}upgrade-force": "true"}, {"text": "new"}, True),
        ({"helm.operator-sdk/upgrade-force": "true"}, {"text": "new"}, True),
        ({f"{HELM}rollback-force": "true"}, {"invalid": True}, True),
        ({f"{HELM}rollback-force": "false"}, {"invalid": True}, False),
    ],
)
def test_force_replaces_objects(cluster, run, name, annotations, change, is_replaced):
    resource = run(CHART, annotations=annotations)
    cluster.patch(config_map(name), {"data": {"theirs": "1"}})

    resource = cluster.patch(resource, {"spec": change})
    cluster.wait_condition(resource, "Ready", str("invalid" not in change), timeout=PATIENCE)

    assert ("theirs" not in cluster.get("ConfigMap", name)["data"]) == is_replaced
    annotate(cluster, resource, f"{OURS}paused", "true")  # A failed upgrade would be retried without end.


def test_uninstall_wait_holds_the_resource(cluster, run, name):
    resource = run(CHART, annotations={f"{HELM}uninstall-wait": "true"})
    child = cluster.patch(config_map(name), {"metadata": {"finalizers": ["example.com/hold"]}})

    cluster.delete(resource)
    cluster.wait_condition(resource, "Deployed", "False", timeout=PATIENCE)
    consistently(lambda: cluster.find(resource), 1)

    cluster.patch(child, {"metadata": {"finalizers": None}})
    cluster.wait_gone(resource, timeout=PATIENCE)


def test_resource_policy_keep_outlives_the_release(cluster, run, name):
    resource = run(CHART, {"annotations": {"helm.sh/resource-policy": "keep"}})

    cluster.delete(resource)
    cluster.wait_gone(resource, timeout=PATIENCE)

    assert owners(cluster.get("ConfigMap", name)) == []


def test_the_variables_for_ansible(operator, run):
    seen, in_collection = (run(kind)["status"]["seen"] for kind in (ROLE, SHARED))

    assert (seen["gathered"], seen["inventory"], seen["image"]) == (False, "listed", "example.com/app:1")
    assert (int(seen["verbosity"]), int(in_collection["verbosity"])) == (2, 1)
    assert "PLAY [" in operator.logs


def test_the_variables_for_the_operator(cluster, operator, run, name):
    elsewhere = cluster.new_namespace("unwatched")
    unwatched = elsewhere.create(HANDLER.new(name))
    run(HANDLER)
    run(CHART)

    def limit(kind):
        return operator.metric(
            "controller_runtime_max_concurrent_reconciles", controller=f"{kind}-v1-controller"
        )

    assert (limit("call"), limit("once")) == (7, 5)
    assert cluster.get("ConfigMap", name)["data"]["image"] == "example.com/app:1"
    assert cluster.find("Lease", "named-by-variable")
    assert "status" not in elsewhere.get(unwatched)
