"""Each scaffold as it is generated, deployed to a real API server and run as its own service account."""

import copy
import subprocess
import sys

import pytest

from helpers import REPOSITORY, unique_group, write_files
from scaffolding import init, new, operator
from watchkeeper.kube.yaml.documents import parse_objects
from watchkeeper.project.project import Project
from watchkeeper.support import programs
from watchkeeper.testing import ApiError, eventually
from watchkeeper.tools.shipping.release import Release, operator_container, webhook_services


@pytest.fixture
def deploy(sandbox, cluster):
    """Deploy a project to the test's namespace, and return its release."""
    restricted = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    cluster.patch(cluster.get("Namespace", cluster.namespace), restricted)
    deployed = []

    def deploy(project):
        place = f"--kubeconfig={sandbox.kubeconfig} --namespace={cluster.namespace}"
        operator(project, f"deploy --image=app:1 --no-wait {place}")
        deployed.append(Release.load(Project(project), cluster.namespace, "default"))
        return deployed[-1]

    yield deploy
    for release in deployed:
        for obj in release.objects:
            if obj["kind"].startswith("Cluster") or obj["kind"].endswith("WebhookConfiguration"):
                cluster.delete(obj)


@pytest.fixture
def run_pod(sandbox, cluster, start_operator):
    """Run the operator as its pod would: with its account, arguments and environment."""

    def run_pod(project, release, *more):
        pod = release.deployment["spec"]["template"]["spec"]
        container = operator_container(release.deployment)
        env = {each["name"]: each.get("value", cluster.namespace) for each in container["env"]}
        arguments = [each for each in container["args"] if "-bind-address" not in each]
        return start_operator(
            project,
            kubeconfig=sandbox.service_account_kubeconfig(cluster.namespace, pod["serviceAccountName"]),
            args=[*arguments, f"--leader-election-namespace={cluster.namespace}", *more],
            env=env,
            install_crds=False,
        )

    return run_pod


def admit_pod(cluster, deployment):
    """Ask Pod Security about the Deployment's pod."""
    spec = deployment["spec"]["template"]["spec"]
    cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
    cluster.create(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe"}, "spec": spec}, dry_run=True
    )


def live_through(cluster, sample):
    resource = cluster.wait_ready(cluster.create(sample))
    child = cluster.get("Deployment", sample["metadata"]["name"])
    assert child["spec"]["replicas"] == 1
    assert child["metadata"]["ownerReferences"][0]["uid"] == resource["metadata"]["uid"]
    admit_pod(cluster, child)

    key = "replicaCount" if "replicaCount" in sample["spec"] else "replicas"
    cluster.wait_ready(cluster.patch(resource, {"spec": {key: 3}}))
    assert cluster.get(child)["spec"]["replicas"] == 3
    cluster.delete(child)
    assert cluster.wait_for(child)["spec"]["replicas"] == 3
    eventually(lambda: cluster.events(resource))
    cluster.delete(resource)
    cluster.wait_gone(resource)


@pytest.mark.parametrize(
    ("backend", "options"), [("ansible", "--generate-playbook"), ("helm", ""), ("python", "")]
)
def test_a_new_project_works_under_its_own_role(tmp_path, cluster, deploy, run_pod, backend, options):
    project = new(tmp_path, options, group=unique_group(), backend=backend)
    operator(project, "generate manifests --check")
    release = deploy(project)
    admit_pod(cluster, release.deployment)
    running = run_pod(project, release)
    [sample] = Project(project).samples()
    live_through(cluster, sample)
    assert cluster.get("Lease", "app-operator")["spec"]["holderIdentity"]
    assert "forbidden" not in running.logs.lower()


def test_the_pod_security_check_can_fail(tmp_path, cluster, deploy):
    deployment = copy.deepcopy(deploy(new(tmp_path)).deployment)
    del operator_container(deployment)["securityContext"]
    with pytest.raises(ApiError, match="violates PodSecurity"):
        admit_pod(cluster, deployment)


def test_an_init_project_of_all_types_works_under_its_own_roles(tmp_path, cluster, deploy, run_pod):
    project, group = init(tmp_path), unique_group().partition(".")[0]
    for kind, options in (
        ("Cache", "--generate-role --generate-playbook"),
        ("Queue", "--generate-playbook --namespaced=false"),
        ("Site", "--type=helm"),
        ("Tenant", "--namespaced=false"),
    ):
        operator(project, f"create api --group={group} --version=v1 --kind={kind} {options}")
    release = deploy(project)
    admit_pod(cluster, release.deployment)
    running = run_pod(project, release)
    for sample in Project(project).samples():
        live_through(cluster, sample)
    assert "forbidden" not in running.logs.lower()


@pytest.mark.slow
def test_a_chart_for_a_kind_with_no_namespace_works_beside_a_namespaced_role(
    tmp_path, cluster, deploy, run_pod
):
    project = new(tmp_path, group=(group := unique_group()), backend="python")
    operator(project, f"create api --group={group} --version=v1 --kind=Portal --type=helm --namespaced=false")
    run_pod(project, deploy(project))
    resource = cluster.wait_ready(cluster.create(Project(project).samples()[1]))
    child = cluster.in_namespace("default").get("Deployment", "example-portal")
    cluster.delete(resource)
    cluster.wait_gone(child)


@pytest.mark.slow
def test_built_in_kinds_work_under_the_projects_own_role(tmp_path, cluster, deploy, run_pod):
    project = new(tmp_path, group="core", kind="Secret", backend="python")
    for options in (
        "networking --kind=Ingress --type=helm",
        "scheduling --kind=PriorityClass --type=ansible",
    ):
        operator(project, f"create api --version=v1 --group={options}")
    running = run_pod(project, deploy(project))
    cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "unlabelled"}})
    for sample in Project(project).samples():
        resource = cluster.create(sample)
        child = cluster.wait_for("ConfigMap", f"{sample['kind'].lower()}-{sample['metadata']['name']}")
        assert child["metadata"]["ownerReferences"][0]["uid"] == resource["metadata"]["uid"]
        cluster.delete(resource)
        cluster.wait_gone(resource)
    assert not cluster.find("ConfigMap", "secret-unlabelled")
    assert "forbidden" not in running.logs.lower()


def test_the_repositorys_examples_work_under_its_own_role(sandbox, cluster, run_pod):
    operator(REPOSITORY, "generate manifests --check")
    release = Release.load(Project(REPOSITORY), cluster.namespace, "default")
    sandbox.install_project(REPOSITORY)
    # Without its webhook configurations, which would catch the other tests' pods and namespaces.
    for obj in release.of_kind("ServiceAccount", "Role", "RoleBinding"):
        cluster.create(obj)
    admit_pod(cluster, release.deployment)
    running = run_pod(REPOSITORY, release, "--webhook-port=-1")
    resources = [cluster.create(sample) for sample in Project(REPOSITORY).samples()]
    assert len(resources) >= 4
    for resource in resources:
        cluster.delete(cluster.wait_ready(resource))
    for resource in resources:
        cluster.wait_gone(resource)
    assert "forbidden" not in running.logs.lower()


@pytest.fixture
def with_webhooks(tmp_path, cluster):
    """A project with a Python kind and an Ansible kind, each with two versions and all three webhooks."""
    project, group = init(tmp_path), unique_group().partition(".")[0]
    for kind, backend in (("App", "python"), ("Cache", "ansible")):
        names = f"--group={group} --kind={kind}"
        for version in ("v1", "v2"):
            operator(project, f"create api {names} --version={version} --type={backend}")
        operator(
            project,
            f"create webhook {names} --version=v1 --defaulting --programmatic-validation --conversion",
        )
    yield project
    # A CRD whose conversion webhook is gone would stall garbage collection.
    for crd in Project(project).crds():
        cluster.patch(crd, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})


def test_scaffolded_webhooks_default_refuse_and_convert(with_webhooks, cluster, start_operator):
    running = start_operator(with_webhooks, command=("up", "local"), args=["--register-conversion"])
    for sample in Project(with_webhooks).samples()[2:]:
        assert sample["apiVersion"].endswith("/v2")
        resource = cluster.wait_ready(cluster.create(sample))
        assert resource["metadata"]["labels"] == {"app.kubernetes.io/part-of": "app-operator"}
        with pytest.raises(ApiError, match="must be at most 100"):
            cluster.patch(resource, {"spec": {"replicas": 101}})
        cluster.delete(resource)
    assert running.metric("controller_runtime_webhook_requests_total", webhook="/convert")
    running.stop()


@pytest.mark.slow
def test_the_pod_may_manage_its_webhooks_certificate(with_webhooks, cluster, deploy, run_pod):
    release = deploy(with_webhooks)
    admit_pod(cluster, release.deployment)
    running = run_pod(with_webhooks, release, "--webhook-host=127.0.0.1", "--webhook-port=0")
    carriers = [obj for obj in release.objects if webhook_services(obj)]
    assert len(carriers) == 4
    for obj in carriers:
        eventually(
            lambda obj=obj: "caBundle" in str(cluster.get(obj).get("webhooks") or cluster.get(obj)["spec"])
        )
    assert "forbidden" not in running.logs.lower()


@pytest.mark.slow
def test_the_scaffolded_tests_pass(tmp_path):
    project = new(tmp_path, backend="python")
    for options in ("--kind=Cache --type=ansible --namespaced=false", "--kind=App --type=helm"):
        operator(project, f"create api --group=other --version=v1 {options}")
    for options in (
        "core --kind=Secret",
        "apps --kind=Deployment --type=ansible --generate-playbook",
        "rbac --kind=ClusterRole --type=helm",
    ):
        operator(project, f"create api --version=v1 --group={options}")

    def run(*command):
        command = [sys.executable, "-P", "-m", *command]
        result = subprocess.run(command, cwd=project, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    assert run("watchkeeper", "test").count("PASS tests/") == 6
    assert "2 passed" in run("pytest")


def test_kustomize_builds_every_part_into_the_projects_namespace(tmp_path):
    project = init(tmp_path, "--plugins=ansible --group=cache --version=v1 --kind=App")
    hooks = "--defaulting --programmatic-validation --conversion --cert-manager"
    operator(project, f"create webhook --group=cache --version=v1 --kind=App {hooks}")
    default = project / "config/default/kustomization.yaml"
    write_files(project, {default: default.read_text().replace("# - ../", "- ../")})

    def build(folder):
        command = [programs.find("kubectl"), "kustomize", project / folder]
        return parse_objects(
            subprocess.run(command, check=True, capture_output=True, text=True).stdout, folder
        )

    objects = {
        (obj["kind"], obj["metadata"]["name"].removeprefix("app-operator-")): obj
        for obj in build("config/default")
    }
    assert objects.keys() >= {
        *(("Namespace", "system"), ("Deployment", "controller-manager"), ("Role", "leader-election-role")),
        *(
            ("ClusterRole", f"{name}-role")
            for name in ("manager", "metrics-auth", "app-editor", "app-viewer")
        ),
        *(
            ("ServiceMonitor", "metrics-monitor"),
            ("Certificate", "serving-cert"),
            ("Service", "webhook-service"),
        ),
        *(("NetworkPolicy", f"allow-{name}-traffic") for name in ("metrics", "webhook")),
    }
    assert {obj["metadata"].get("namespace") for obj in objects.values()} == {None, "app-operator-system"}
    services = [service for obj in objects.values() for service in webhook_services(obj)]
    assert [(each["name"], each["namespace"]) for each in services] == 3 * [
        ("app-operator-webhook-service", "app-operator-system")
    ]
    assert [obj["kind"] for obj in build("config/samples")] == ["App"]
