"""install, deploy and undeploy against a real API server. No pod runs here, so the tests play the kubelet."""

import base64
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from helpers import Kind, config_map, write_files, write_project
from watchkeeper.cli.main import main
from watchkeeper.kube.client import Client
from watchkeeper.support import programs
from watchkeeper.testing import Cluster, consistently, eventually

KIND = Kind("Shipment")
FINALIZER = "example.com/cleanup"
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
WEBHOOK = """
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: {{name: {name}}}
    webhooks:
      - name: check.example.com
        admissionReviewVersions: [v1]
        sideEffects: None
        clientConfig: {{service: {{namespace: {namespace}, name: webhook}}}}
"""
MANIFESTS = """
    apiVersion: v1
    kind: ServiceAccount
    metadata: {name: UNIQUE}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: UNIQUE}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
    subjects: [{kind: ServiceAccount, name: UNIQUE, namespace: default}]
    ---
    apiVersion: v1
    kind: Service
    metadata: {name: webhook}
    spec: {ports: [{port: 443}]}
    ---
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: operator}
    spec:
      selector: {matchLabels: {app: operator}}
      template:
        metadata: {labels: {app: operator}}
        spec:
          serviceAccountName: UNIQUE
          containers:
            - name: manager
              image: REPLACE_IMAGE
              env: [{name: WATCH_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]
"""


@pytest.fixture
def project(tmp_path, cluster, monkeypatch):
    files = {"deploy/operator.yaml": MANIFESTS.replace("UNIQUE", cluster.namespace), "play.yml": "[]"}
    watches = [KIND.watch(playbook="play.yml", finalizer={"name": FINALIZER, "playbook": "play.yml"})]
    monkeypatch.chdir(write_project(tmp_path, watches, files, [KIND]))
    return tmp_path


@pytest.fixture
def operator(sandbox, cluster, project):
    def run(verb, *arguments, namespace=cluster.namespace, succeeds=True):
        place = [] if verb == "install" or not namespace else [f"--namespace={namespace}"]
        command = [verb, f"--kubeconfig={sandbox.kubeconfig}", *place, *arguments]
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert (result.exit_code == 0) == succeeds, result.output
        return result.output

    return run


def deploy_while_the_pod_reports(operator, cluster, status, **options):
    with ThreadPoolExecutor() as pool:
        output = pool.submit(operator, "deploy", "--image=team/demo:1", "--timeout=60s", **options)
        [pod] = eventually(lambda: cluster.list("Pod"))
        cluster.set_status(pod, status)
        return output.result()


def test_install_serves_the_kinds(operator, cluster):
    assert f"{KIND.plural}.{KIND.group}" in operator("install")
    assert eventually(lambda: cluster.list(KIND.gvk) == [])
    assert "unchanged" in operator("install")


def test_deploy_sets_image_and_namespace_and_waits_for_the_pod(operator, cluster):
    assert "is running" in deploy_while_the_pod_reports(operator, cluster, READY)
    deployment = cluster.get("Deployment", "operator")
    assert deployment["status"]["availableReplicas"] == 1
    assert deployment["spec"]["template"]["spec"]["containers"][0]["image"] == "team/demo:1"
    [subject] = cluster.get("ClusterRoleBinding", cluster.namespace)["subjects"]
    assert subject["namespace"] == cluster.namespace


def test_webhooks_come_after_the_pod_and_deploy_waits_for_their_authority(
    operator, cluster, project, sandbox
):
    write_files(
        project, {"deploy/webhooks.yaml": WEBHOOK.format(name=cluster.namespace, namespace="default")}
    )
    with ThreadPoolExecutor() as pool:
        output = pool.submit(operator, "deploy", "--image=demo", "--timeout=60s")
        [pod] = eventually(lambda: cluster.list("Pod"))
        assert cluster.find("ValidatingWebhookConfiguration", cluster.namespace) is None
        cluster.set_status(pod, READY)
        configuration = cluster.wait_for("ValidatingWebhookConfiguration", cluster.namespace)
        consistently(lambda: not output.done(), seconds=0.5)
        bundle = base64.b64encode(sandbox.ca_file.read_bytes()).decode()
        cluster.patch(
            configuration, [{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": bundle}]
        )
    assert "is running" in output.result()
    cluster.delete(configuration)


def test_a_pod_that_cannot_start_is_explained_at_once_and_replaced_by_the_next_deploy(operator, cluster):
    waiting = {"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}}
    container = {"name": "manager", "image": "x", "imageID": "", "ready": False, "restartCount": 0}
    status = {"containerStatuses": [container | {"state": waiting}]}
    output = deploy_while_the_pod_reports(operator, cluster, status, succeeds=False)
    assert all(part in output for part in ("cannot start", "no such image", "operator push"))
    [stuck] = cluster.list("Pod")
    assert "not ready after" in operator("deploy", "--image=team/demo:1", "--timeout=0", succeeds=False)
    cluster.wait_gone(stuck)


def test_pod_security_is_explained(operator, cluster):
    label = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.patch(cluster.get("Namespace", cluster.namespace), {"metadata": {"labels": label}})
    assert "violates PodSecurity" in operator("deploy", "--image=demo", succeeds=False)


def test_nothing_is_deployed_if_a_kind_or_the_image_is_missing(operator, cluster, project):
    assert "give one with --image" in operator("deploy", succeeds=False)
    issuer = {"apiVersion": "absent.example.com/v1", "kind": "Issuer", "metadata": {"name": "self"}}
    write_files(project, {"deploy/issuer.yaml": issuer})
    assert "take Issuer self out" in operator("deploy", "--image=demo", succeeds=False)
    assert cluster.list("Service") == []


def test_undeploy_refuses_while_a_resource_needs_the_finalizer(operator, cluster):
    operator("deploy", "--image=demo", "--no-wait")
    needy = cluster.create(KIND.new("needy", finalizers=[FINALIZER]))
    others = [
        cluster.create(KIND.new("foreign", finalizers=["example.com/not-ours"])),
        cluster.new_namespace().create(KIND.new("unwatched", finalizers=[FINALIZER])),
    ]
    output = operator("undeploy", succeeds=False)
    assert [line.strip() for line in output.splitlines() if "needs the" in line] == [
        f"Shipment {cluster.namespace}/needy needs the finalizer {FINALIZER}"
    ]
    assert cluster.find("Deployment", "operator")

    operator("undeploy", "--force")
    kinds = ("Deployment", "Pod", "Service")
    assert [obj for kind in kinds for obj in cluster.list(kind)] == []
    assert cluster.find("ClusterRoleBinding", cluster.namespace) is None
    assert all(cluster.find(obj) for obj in (needy, *others))


def test_undeploy_refuses_while_a_resource_needs_conversion_and_deletes_crds_only_if_told(
    operator, cluster, project
):
    kind = Kind("Parcel")
    crd = kind.crd()
    webhook = {"clientConfig": {"service": {"namespace": "default", "name": "webhook"}}}
    crd["spec"]["conversion"] = {
        "strategy": "Webhook",
        "webhook": webhook | {"conversionReviewVersions": ["v1"]},
    }
    (project / f"deploy/crds/{KIND.group}_{KIND.plural}_crd.yaml").unlink()
    write_files(project, {"deploy/crds/parcel.yaml": crd})
    operator("deploy", "--image=demo", "--no-wait")
    operator("install")
    service = cluster.get(crd)["spec"]["conversion"]["webhook"]["clientConfig"]["service"]
    assert service["namespace"] == cluster.namespace
    cluster.create(kind.new())
    assert "needs the conversion webhook" in operator("undeploy", "--delete-crds", succeeds=False)
    operator("undeploy", "--delete-crds", "--force")
    assert cluster.find(crd) is None


def test_undeploy_removes_a_webhook_that_the_operator_registered_itself(operator, cluster):
    operator("deploy", "--image=demo", "--no-wait")
    registered = cluster.create(WEBHOOK.format(name=cluster.namespace, namespace=cluster.namespace))
    operator("undeploy")
    assert cluster.find(registered) is None


def test_two_namespaces_share_the_cluster_wide_objects(operator, cluster):
    def bound():
        return {
            each["namespace"] for each in cluster.get("ClusterRoleBinding", cluster.namespace)["subjects"]
        }

    second = f"{cluster.namespace}-second"
    operator("deploy", "--image=demo", "--no-wait")
    operator("deploy", "--image=demo", "--no-wait", namespace=second)
    assert bound() == {cluster.namespace, second}
    assert "also deployed in other namespaces" in operator("undeploy", "--delete-crds", succeeds=False)
    operator("undeploy")
    assert bound() == {second}
    assert cluster.in_namespace(second).find("Deployment", "operator")


@pytest.mark.parametrize("manager", ["watchkeeper-controller", "watchkeeper-controller-1a2b"])
def test_undeploy_refuses_while_a_decorator_s_finalizer_is_held(operator, sandbox, cluster, manager):
    operator("deploy", "--image=demo", "--no-wait")
    with Cluster(sandbox.kubeconfig, cluster.namespace) as controller:
        controller._client.field_manager = manager
        controller.create(KIND.new("needy", finalizers=["example.com/named-in-code"]))
    assert "needs the finalizer example.com/named-in-code" in operator("undeploy", succeeds=False)


def test_undeploy_leaves_what_it_did_not_deploy(operator, cluster, project):
    write_files(project, {"deploy/early.yaml": config_map("early", {"a": "ours"})})
    early = cluster.create(config_map("early", {"b": "theirs"}))
    for _ in range(2):
        assert "undeploy will leave it" in operator("deploy", "--image=demo", "--no-wait")
    write_files(project, {"deploy/late.yaml": config_map("late")})
    late = cluster.create(config_map("late"))
    assert "ConfigMap late kept: it was not deployed" in operator("undeploy")
    assert cluster.find(early) and cluster.find(late) and not cluster.list("Service")


def test_undeploy_removes_nothing_if_the_deployment_is_someone_else_s(operator, cluster):
    operator("deploy", "--image=demo", "--no-wait")
    ours = cluster.get("Deployment", "operator")
    cluster.delete(ours)
    theirs = cluster.create(ours | {"metadata": {"name": "operator"}})
    assert "nothing was removed" in operator("undeploy", "--force", succeeds=False)
    assert cluster.find(theirs) and cluster.list("Service")


def test_undeploy_removes_what_kubectl_applied_from_the_same_manifests(operator, sandbox, cluster, project):
    text = (project / "deploy/operator.yaml").read_text().replace("REPLACE_IMAGE", "demo")
    text = text.replace("namespace: default", f"namespace: {cluster.namespace}")
    flags = [f"--kubeconfig={sandbox.kubeconfig}", f"--cache-dir={project}/cache", "-n", cluster.namespace]
    command = [programs.find("kubectl"), *flags, "apply", "--validate=false", "-f-"]
    subprocess.run(command, input=text, text=True, check=True)
    assert "kept" not in operator("undeploy")
    assert cluster.list("Deployment") == cluster.list("Service") == []


def test_a_role_binding_s_subject_needs_no_namespace(operator, cluster, project):
    group = "rbac.authorization.k8s.io"
    binding = {
        "apiVersion": f"{group}/v1",
        "kind": "RoleBinding",
        "metadata": {"name": "own"},
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "view"},
        "subjects": [{"kind": "ServiceAccount", "name": cluster.namespace}],
    }
    write_files(project, {"deploy/role_binding.yaml": binding})
    operator("deploy", "--image=demo", "--no-wait")
    cluster.patch(binding, {"subjects": binding["subjects"]})  # As kubectl would have stored it.
    assert "RoleBinding own deleted" in operator("undeploy")


def test_undeploy_leaves_what_others_use(operator, cluster, project):
    name, rbac = cluster.namespace, "rbac.authorization.k8s.io"
    head = {"apiVersion": f"{rbac}/v1", "metadata": {"name": name}}
    write_files(project, {"deploy/role.yaml": head | {"kind": "ClusterRole"}})
    operator("deploy", "--image=demo", "--no-wait")
    alice = {"apiGroup": rbac, "kind": "User", "name": "alice"}
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": name}
    cluster.create(head | {"kind": "RoleBinding", "roleRef": role, "subjects": [alice]})
    binding = cluster.get("ClusterRoleBinding", name)
    cluster.patch(binding, {"subjects": [*binding["subjects"], alice]})
    spec = {"serviceAccountName": name, "containers": [{"name": "a", "image": "a"}]}
    cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "backup"}, "spec": spec})
    hooks = cluster.create(WEBHOOK.format(name=name, namespace=name))
    other = hooks["webhooks"][0] | {
        "name": "other.example.com",
        "clientConfig": {"url": "https://127.0.0.1:1"},
    }
    cluster.patch(hooks, {"webhooks": [*hooks["webhooks"], other]})

    operator("undeploy")
    assert cluster.find("ClusterRole", name) and cluster.find("ServiceAccount", name)
    assert cluster.get(binding)["subjects"] == [alice]
    assert cluster.get(hooks)["webhooks"] == [other]


def test_undeploy_deletes_no_crd_that_serves_another_namespace(operator, cluster, project):
    kind = Kind("Crate")
    (project / f"deploy/crds/{KIND.group}_{KIND.plural}_crd.yaml").unlink()
    write_files(project, {"deploy/crds/crate.yaml": kind.crd()})
    operator("deploy", "--image=demo", "--no-wait")
    theirs = cluster.new_namespace().create(kind.new())
    assert "does not watch" in operator("undeploy", "--delete-crds", "--force", succeeds=False)
    assert cluster.find(theirs) and cluster.find("Deployment", "operator")


def test_undeploy_spares_an_object_that_is_made_anew_under_it(operator, cluster, project, monkeypatch):
    write_files(project, {"deploy/settings.yaml": config_map("settings")})
    operator("deploy", "--image=demo", "--no-wait")
    delete = Client.delete

    async def replace_first(client, ref, **options):
        if ref.name == "settings":
            await delete(client, ref)
            await client.create(config_map("settings", {"by": "another"}, namespace=ref.namespace))
        return await delete(client, ref, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Client, "delete", replace_first)
        operator("undeploy")
    assert cluster.get("ConfigMap", "settings")["data"] == {"by": "another"}


def test_each_command_first_names_its_context_and_server(operator, sandbox):
    for command in (["install"], ["deploy", "--image=demo", "--no-wait"], ["undeploy"]):
        assert operator(*command).startswith(f"Cluster: sandbox ({sandbox.url})\n")


def test_a_kustomize_tree_brings_its_own_namespace(operator, cluster, project):
    namespace = f"{cluster.namespace}-system"
    tree = {
        "kustomization.yaml": {"namespace": namespace, "namePrefix": "demo-", "resources": ["all.yaml"]},
        "all.yaml": (project / "deploy/operator.yaml").read_bytes(),
    }
    write_files(project / "config/default", tree)
    operator("deploy", "--image=demo", "--no-wait", namespace=None)
    assert cluster.in_namespace(namespace).find("Deployment", "demo-operator")
    operator("undeploy", namespace=None)
    assert cluster.in_namespace(namespace).list("Deployment") == []
