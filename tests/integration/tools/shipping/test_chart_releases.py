"""The chart on an API server that guards pods and owner references as OpenShift does."""

import base64
from datetime import UTC, datetime

import pytest

from helpers import REPOSITORY, unique_group
from operator_charts import generate, helm
from scaffolding import init, new, operator
from watchkeeper.project.project import Project
from watchkeeper.testing import ApiError, Cluster, Sandbox, eventually
from watchkeeper.tools.shipping import openshift
from watchkeeper.tools.shipping.release import Release, operator_container, webhook_clients
from watchkeeper.webhooks.rotation import Keyring

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
SHIPPED = [REPOSITORY, *sorted(path.parent for path in REPOSITORY.glob("examples/*/deploy"))]


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(admission_plugins=["OwnerReferencesPermissionEnforcement"]) as started:
        yield started


@pytest.fixture(scope="module")
def session_cluster(sandbox):
    with Cluster(sandbox.kubeconfig) as connected:
        yield connected


@pytest.fixture
def cluster(cluster):
    cluster.patch(cluster.get("Namespace", cluster.namespace), {"metadata": {"labels": RESTRICTED}})
    return cluster


@pytest.fixture
def release(sandbox, cluster):
    def run(verb, *arguments, **options):
        place = (f"--kubeconfig={sandbox.kubeconfig}", f"--namespace={cluster.namespace}")
        return helm(verb, "app", *arguments, *place, **options)

    yield run
    run("uninstall", "--ignore-not-found")


def admit_pod(cluster, deployment):
    spec = deployment["spec"]["template"]["spec"]
    cluster.apply(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": spec["serviceAccountName"]}}
    )
    cluster.create(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe"}, "spec": spec}, dry_run=True
    )


def start_as_its_pod(sandbox, cluster, start_operator, project):
    [deployment] = cluster.list("Deployment")
    container, account = (
        operator_container(deployment),
        deployment["spec"]["template"]["spec"]["serviceAccountName"],
    )
    arguments = [each for each in container["args"] if "-bind-address" not in each]
    return start_operator(
        project,
        kubeconfig=sandbox.service_account_kubeconfig(cluster.namespace, account),
        args=[*arguments, f"--leader-election-namespace={cluster.namespace}"],
        env={each["name"]: each.get("value", cluster.namespace) for each in container["env"]},
        install_crds=False,
    )


@pytest.mark.parametrize(
    "project", SHIPPED, ids=lambda path: path.name if path != REPOSITORY else "repository"
)
def test_the_manifests_that_we_ship_meet_openshifts_rules(cluster, project):
    written = Release.load(Project(project), cluster.namespace, "")
    assert openshift.conform(written) == []
    admit_pod(cluster, written.deployment)


def test_a_pod_as_operator_sdk_wrote_it_is_admitted_from_the_bundle_and_the_chart(tmp_path, cluster, release):
    project = new(tmp_path, group=unique_group())
    with Project(project).changing() as edited, edited.editing("deploy/operator.yaml") as deployment:
        deployment.remove(["spec", "template", "spec", "securityContext", "seccompProfile"])
    with pytest.raises(ApiError, match="violates PodSecurity"):
        admit_pod(cluster, Release.load(Project(project), None, "a").deployment)
    operator(project, "generate bundle")
    [csv] = Project(project).objects("bundle/manifests/app-operator.clusterserviceversion.yaml")
    admit_pod(cluster, csv["spec"]["install"]["spec"]["deployments"][0])
    cluster.delete("ServiceAccount", "app-operator")
    release("install", generate(project))
    admit_pod(cluster, cluster.get("Deployment", "app-operator"))


@pytest.mark.parametrize("major", [3, pytest.param(4, marks=pytest.mark.slow)])
def test_an_upgrade_renews_the_crd_and_keeps_the_ca_and_an_uninstall_keeps_resources(
    tmp_path, cluster, release, major
):
    project = new(tmp_path, group=(group := unique_group()))
    operator(project, "create webhook --version=v1 --kind=App --defaulting --conversion")
    [sample] = Project(project).samples()
    release("install", chart := generate(project), "--set=watchNamespaces={default}", major=major)
    resource = eventually(lambda: cluster.create(sample))  # The webhook is not asked in this namespace.
    crd = cluster.get("CustomResourceDefinition", f"apps.{group}")
    hooks = cluster.get("MutatingWebhookConfiguration", "app-operator-mutating-webhook-configuration")
    bundle = base64.b64encode(Keyring().renewed(["app"], datetime.now(UTC), is_trusted=False).bundle).decode()
    for obj, path in ((crd, "/spec/conversion/webhook"), (hooks, "/webhooks/0")):  # As the operator does.
        cluster.patch(obj, [{"op": "add", "path": f"{path}/clientConfig/caBundle", "value": bundle}])

    operator(project, f"create api --group={group} --version=v2 --kind=App")
    generate(project, "--version=0.2.0")
    release("upgrade", chart, "--reset-values", major=major)

    assert [each["name"] for each in cluster.get(crd)["spec"]["versions"]] == ["v1", "v2"]
    for obj in (crd, hooks):
        [config] = webhook_clients(cluster.get(obj))
        assert (config["caBundle"], config["service"]["namespace"]) == (bundle, cluster.namespace)
    with pytest.raises(ApiError, match="failed calling webhook"):
        cluster.create(sample | {"metadata": {"name": "asked"}}, dry_run=True)

    release("upgrade", chart, "--set=crds.enabled=false", major=major)
    release("upgrade", chart, "--set=crds.enabled=true", major=major)
    release("uninstall", major=major)

    assert (cluster.find(hooks), cluster.find("Deployment", "app-operator")) == (None, None)
    assert cluster.get(resource)["metadata"] == resource["metadata"]
    release("install", chart, major=major)
    assert cluster.get(crd)["metadata"]["uid"] == crd["metadata"]["uid"]


@pytest.mark.parametrize("layout", ["new", "init"])
def test_the_role_follows_the_watched_namespaces(tmp_path, cluster, release, layout):
    group = unique_group()
    if layout == "new":
        project, account = new(tmp_path, group=group), "app-operator"
    else:
        project = init(tmp_path, f"--plugins=ansible --group={group} --version=v1 --kind=App")
        account = "app-operator-controller-manager"
    own, watched, other = cluster.namespace, cluster.new_namespace().namespace, "default"

    def reach(**attributes):
        def allows(namespace):
            asked = attributes | {"verb": "create", "namespace": namespace}
            spec = {"user": f"system:serviceaccount:{own}:{account}", "resourceAttributes": asked}
            review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}}
            return cluster.create(review | {"spec": spec}, dry_run=True)["status"]["allowed"]

        return set(filter(allows, (own, watched, other)))

    chart = generate(project)
    for values, variable, expected in [
        ("replicas=1", *((own, {own}) if layout == "new" else ("", {own, watched, other}))),
        (f"watchNamespaces={{{watched}}}", watched, {own, watched}),
        ("watchAllNamespaces=true", "", {own, watched, other}),
        ("watchAllNamespaces=false", own, {own}),
    ]:
        release("upgrade", chart, "--install", "--reset-values", f"--set={values}")
        assert operator_container(cluster.get("Deployment", account))["env"][0].get("value", "") == variable
        eventually(lambda expected=expected: reach(group="apps", resource="deployments") == expected)
        assert own in reach(group="coordination.k8s.io", resource="leases")
    if layout == "init":
        assert own in reach(group="authentication.k8s.io", resource="tokenreviews")


@pytest.mark.slow
def test_each_type_owns_its_children_and_owns_them_again_after_a_restore(
    tmp_path, sandbox, cluster, release, start_operator
):
    project, group = init(tmp_path), unique_group()
    for backend in ("ansible", "helm", "python"):
        operator(
            project, f"create api --group={group} --version=v1 --kind={backend.title()}App --type={backend}"
        )
    role = project / "config/rbac/role.yaml"
    role.write_text(role.read_text().replace("/finalizers", "/scale"))  # The chart must put those back.
    shop = cluster.new_namespace()
    release("install", generate(project), f"--set=watchNamespaces={{{shop.namespace}}}")
    running = start_as_its_pod(sandbox, cluster, start_operator, project)

    for sample in Project(project).samples():
        resource = shop.wait_ready(shop.create(sample))
        child = shop.get("Deployment", sample["metadata"]["name"])
        owners = child["metadata"]["ownerReferences"]
        shop.patch(child, {"metadata": {"ownerReferences": None}})
        key = "replicaCount" if "replicaCount" in sample["spec"] else "replicas"
        shop.wait_ready(shop.patch(resource, {"spec": {key: 2}}))
        assert shop.get(child)["metadata"]["ownerReferences"] == owners
        shop.delete(resource)
        shop.wait_gone(resource)
    assert "forbidden" not in running.logs.lower()
    # The admission plugin is at work: the role has no finalizers for this owner.
    owner = {"apiVersion": "v1", "kind": "Node", "name": "a", "uid": "1", "blockOwnerDeletion": True}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a", "ownerReferences": [owner]}}
    login = sandbox.service_account_kubeconfig(cluster.namespace, "app-operator-controller-manager")
    with Cluster(login, shop.namespace) as limited, pytest.raises(ApiError, match="set blockOwnerDeletion"):
        limited.create(secret)
