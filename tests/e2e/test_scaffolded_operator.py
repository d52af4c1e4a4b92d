"""From an empty folder to an operator in a pod, with only its own service account.

The tests share one installation, and run in order. It comes from the generated chart. The last ones uninstall
that, put `operator deploy` in its place, break it and remove it.
"""

import re
import secrets

import pytest
import yaml

from helpers import write_files
from watchkeeper.project.project import Project
from watchkeeper.support import programs
from watchkeeper.testing import ApiError, condition, eventually

NAME = f"demo-{secrets.token_hex(3)}"
GROUP = f"{NAME}.example.com"
ANY_UID = 1000680000
PATIENCE = 180

VISIT_POD = """
    - name: Run a command
      kubernetes.core.k8s_exec:
        namespace: "{{ ansible_operator_meta.namespace }}"
        pod: "{{ pod }}"
        command: sh -c 'hostname; echo complaint >&2; exit 3'
      register: ran
      failed_when: false
    - name: Make a working folder
      ansible.builtin.tempfile: {state: directory}
      register: folder
    - name: Write more bytes than fit in one frame
      ansible.builtin.shell: head -c 300000 /dev/urandom | base64 > {{ folder.path }}/sent
    - name: Copy them to the pod and back
      kubernetes.core.k8s_cp:
        namespace: "{{ ansible_operator_meta.namespace }}"
        pod: "{{ pod }}"
        remote_path: /tmp/copy
        local_path: "{{ folder.path }}/{{ item.file }}"
        state: "{{ item.state }}"
      loop: [{state: to_pod, file: sent}, {state: from_pod, file: returned}]
    - name: Compare them
      ansible.builtin.command: cmp {{ folder.path }}/sent {{ folder.path }}/returned
    - name: Read the log
      kubernetes.core.k8s_log:
        namespace: "{{ ansible_operator_meta.namespace }}"
        name: "{{ pod }}"
      register: read
    - name: Report
      operator_sdk.util.k8s_status:
        api_version: GROUP/v1
        kind: Visit
        name: "{{ ansible_operator_meta.name }}"
        namespace: "{{ ansible_operator_meta.namespace }}"
        status:
          ran: ["{{ ran.stdout | trim }}", "{{ ran.stderr | trim }}", "{{ ran.rc | string }}"]
          log: "{{ read.log | community.general.json_query('@') | trim }}"
"""
# In the background, because the command would otherwise fail as its container ends.
KILL_THE_CHILD_OF_INIT = """
    pid=$(grep -l '^PPid:.1$' /proc/[0-9]*/status | cut -d/ -f3 | sort -n | head -1)
    (sleep 1; kill -KILL "$pid") >/dev/null 2>&1 &
"""
# A copy must then wait for its end, or the next task would never find the file.
MAKE_TAR_SLOW = r"""printf '#!/bin/sh\nsleep 2; exec /bin/tar "$@"' >/tmp/tar; chmod +x /tmp/tar"""
PATCHES = "[{target: {kind: Service}, patch: {metadata: {labels: {patched: in-the-pod}}}}]"
POD_ACCESS = """
  - apiGroups: [""]
    resources: [pods, pods/exec, pods/log]
    verbs: [get, create]
"""


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count, f"{path} has no {pattern}"
    path.write_text(text)


@pytest.fixture(scope="module")
def project(toolbox, tmp_path_factory):
    parent = tmp_path_factory.mktemp("e2e")
    toolbox.operator("new", NAME, f"--api-version={GROUP}/v1", "--kind=Memo", "--type=ansible", cwd=parent)
    folder = parent / NAME
    for kind, type in (("Site", "helm"), ("Myapp", "python"), ("Visit", "ansible")):
        names = (f"--group={GROUP}", "--version=v1", f"--kind={kind}")
        toolbox.operator("create", "api", *names, f"--type={type}", cwd=folder)
    names = (f"--group={GROUP}", "--version=v1", "--kind=Memo")
    toolbox.operator("create", "webhook", *names, "--defaulting", "--programmatic-validation", cwd=folder)
    write_files(folder, {"roles/visit/tasks/main.yml": VISIT_POD.replace("GROUP", GROUP)})
    edit(folder / "deploy/role.yaml", r"\nrules:\n", f"\nrules:{POD_ACCESS}")
    edit(folder / "watches.yaml", r"\n  chart: .*", rf"\g<0>\n  patches: {PATCHES}")
    # As OpenShift would: a user that the image has never heard of.
    edit(folder / "deploy/operator.yaml", r"( +)runAsNonRoot: true", rf"\g<0>\n\1runAsUser: {ANY_UID}")
    return folder


@pytest.fixture(scope="module")
def image(toolbox, node, project):
    name = f"{node.registry}/{NAME}:1"
    toolbox.build(project, name)
    toolbox.push(name)
    return name


@pytest.fixture(scope="module")
def operator(toolbox, project, session_cluster):
    return lambda *arguments, **options: toolbox.operator(
        *arguments, f"--namespace={NAME}", cwd=project, **options
    )


@pytest.fixture(scope="module")
def kubectl(toolbox, session_cluster):
    return lambda *arguments: toolbox.run(programs.find("kubectl"), f"--namespace={NAME}", *arguments)


@pytest.fixture(scope="module")
def helm(toolbox, session_cluster):
    return lambda verb, *arguments: toolbox.run(
        programs.find("helm"), verb, NAME, f"--namespace={NAME}", *arguments
    )


@pytest.fixture(scope="module")
def chart(toolbox, project, image):
    toolbox.operator("generate", "chart", "--output=dist/chart", f"--image={image}", cwd=project)
    return project / "dist/chart"


@pytest.fixture(scope="module")
def deployed(session_cluster, project, chart, helm, operator):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAME, "labels": labels}}
    session_cluster.create(namespace)
    cluster = session_cluster.in_namespace(NAME)
    try:
        helm("install", chart, "--wait", f"--timeout={PATIENCE}s")
        wait_for_webhooks(cluster, project)
        yield cluster
    finally:
        # After a failure, there may be no operator to finalize them.
        for sample in Project(project).samples():
            for resource in cluster.list(sample) if cluster.find(Project(project).crds()[0]) else ():
                cluster.patch(resource, {"metadata": {"finalizers": None}})
        helm("uninstall", "--ignore-not-found")
        cluster.delete(namespace)
        for crd in Project(project).crds():
            cluster.delete(crd)
        operator("undeploy", "--force")


@pytest.fixture
def cluster(deployed, kubectl):
    yield deployed
    if deployed.find("Deployment", NAME):  # pytest shows this if the test has failed.
        print(kubectl("logs", f"deployment/{NAME}", "--tail=60"))


@pytest.fixture
def sample(project):
    def new(kind, name, **spec):
        [written] = [each for each in Project(project).samples() if each["kind"] == kind]
        return written | {"metadata": {"name": name}, "spec": written.get("spec", {}) | spec}

    return new


def wait_for_webhooks(cluster, project):
    """kube-proxy may learn of a pod a moment after it is ready."""
    eventually(lambda: [cluster.create(each, dry_run=True) for each in Project(project).samples()])


def children(cluster, owner):
    objects = [*cluster.list("Deployment"), *cluster.list("Service")]
    uid = owner["metadata"]["uid"]
    return [
        obj for obj in objects if any(ref["uid"] == uid for ref in obj["metadata"].get("ownerReferences", ()))
    ]


def operator_pods(cluster):
    return cluster.list("Pod", labels=f"app.kubernetes.io/name={NAME}")


@pytest.mark.parametrize("kind", ["Memo", "Site", "Myapp"], ids=["role", "chart", "python"])
def test_a_sample_is_reconciled_repaired_and_collected(cluster, sample, kind):
    resource = cluster.wait_ready(cluster.create(sample(kind, kind.lower())), timeout=PATIENCE)
    deployment = children(cluster, resource)[0]
    replicas = deployment["spec"]["replicas"]

    cluster.patch(deployment, {"spec": {"replicas": replicas + 1}})
    eventually(lambda: cluster.get(deployment)["spec"]["replicas"] == replicas, PATIENCE)
    cluster.delete(deployment)
    eventually(lambda: cluster.get(deployment)["metadata"]["uid"] != deployment["metadata"]["uid"], PATIENCE)

    cluster.delete(resource)
    cluster.wait_gone(resource, timeout=PATIENCE)
    eventually(lambda: not children(cluster, resource), PATIENCE)


def test_a_chart_is_patched_with_a_read_only_root_and_any_user(cluster, sample):
    site = cluster.wait_ready(cluster.create(sample("Site", "patched")), timeout=PATIENCE)
    [service] = [each for each in children(cluster, site) if each["kind"] == "Service"]
    assert service["metadata"]["labels"]["patched"] == "in-the-pod"
    cluster.delete(site)
    cluster.wait_gone(site, timeout=PATIENCE)


def test_webhooks_answer_through_their_service(cluster, sample):
    with pytest.raises(ApiError, match="at most 100") as refusal:
        cluster.create(sample("Memo", "refused", replicas=1000))
    assert refusal.value.status == 403
    defaulted = cluster.create(sample("Memo", "defaulted"), dry_run=True)
    assert defaulted["metadata"]["labels"] == {"app.kubernetes.io/part-of": NAME}


def test_a_role_can_exec_copy_and_read_logs_in_a_pod(cluster, sample, project, image):
    spec = yaml.safe_load((project / "deploy/operator.yaml").read_text())["spec"]["template"]["spec"]
    container = {
        "name": "main",
        "image": image,
        "command": ["sh", "-ec", f"{MAKE_TAR_SLOW}; echo at your service; exec sleep 3600"],
        "env": [{"name": "PATH", "value": "/tmp:/usr/bin:/bin"}],
    }
    container["securityContext"] = spec["containers"][0]["securityContext"] | {
        "readOnlyRootFilesystem": False
    }
    spec = {"securityContext": spec["securityContext"], "containers": [container]}
    spec["terminationGracePeriodSeconds"] = 0
    pod = cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "host"}, "spec": spec})
    cluster.wait_condition(pod, "Ready", timeout=PATIENCE)

    visit = cluster.create(sample("Visit", "visit", pod="host"))
    outcome = eventually(
        lambda: condition(cluster.get(visit), "Failure") or cluster.wait_ready(visit, timeout=0), PATIENCE
    )
    status = cluster.get(visit)["status"]
    assert status.get("ran") == ["host", "complaint", "3"], outcome
    assert status["log"] == "at your service"


def test_a_killed_operator_carries_on(cluster, sample, kubectl):
    site = cluster.wait_ready(cluster.create(sample("Site", "survivor")), timeout=PATIENCE)
    [pod] = operator_pods(cluster)
    assert pod["status"]["containerStatuses"][0]["restartCount"] == 0

    # SIGKILL leaves it no time to hand over its lease.
    kubectl("exec", pod["metadata"]["name"], "--", "sh", "-c", KILL_THE_CHILD_OF_INIT)
    eventually(lambda: cluster.get(pod)["status"]["containerStatuses"][0]["restartCount"], PATIENCE)
    cluster.delete(pod)
    before = children(cluster, site)
    cluster.delete(before[0])

    eventually(lambda: cluster.get(before[0])["metadata"]["uid"] != before[0]["metadata"]["uid"], PATIENCE)
    cluster.wait_ready(
        eventually(lambda: cluster.create(sample("Memo", "later")), PATIENCE), timeout=PATIENCE
    )


def test_an_upgrade_to_two_replicas_keeps_the_leader_and_the_webhooks_ca(cluster, project, chart, helm):
    hooks = cluster.get("ValidatingWebhookConfiguration", f"{NAME}-validating-webhook-configuration")
    leader = cluster.get("Lease", NAME)["spec"]["holderIdentity"]

    helm("upgrade", chart, "--set=replicas=2")

    eventually(lambda: cluster.get("Deployment", NAME)["status"].get("readyReplicas") == 2, PATIENCE)
    assert cluster.get("Lease", NAME)["spec"]["holderIdentity"] == leader
    assert cluster.get(hooks)["metadata"]["generation"] == hooks["metadata"]["generation"]
    wait_for_webhooks(cluster, project)


def test_an_uninstall_leaves_resources_for_deploy_to_go_on_with(cluster, project, image, helm, operator):
    site = cluster.get(f"{GROUP}/v1/Site", "survivor")
    owned = {each["metadata"]["uid"] for each in children(cluster, site)}

    helm("uninstall")
    eventually(lambda: not operator_pods(cluster), PATIENCE)
    operator("deploy", f"--image={image}")

    wait_for_webhooks(cluster, project)
    cluster.wait_ready(cluster.patch(site, {"spec": {"replicaCount": 0}}), timeout=PATIENCE)
    assert owned == {each["metadata"]["uid"] for each in children(cluster, site)} != set()


def test_a_deploy_that_fails_shows_why_and_leaves_the_old_pod(cluster, project, image, operator):
    [running] = eventually(lambda: (pods := operator_pods(cluster)) and len(pods) == 1 and pods, PATIENCE)
    edit(project / "deploy/operator.yaml", r"--leader-elect\b", "--leader-elekt")
    output = operator("deploy", f"--image={image}", succeeds=False)
    assert "cannot start" in output
    assert "--leader-elekt" in output
    cluster.wait_condition(running, "Ready", timeout=0)


def test_undeploy_waits_for_finalizers_and_keeps_resources(cluster, operator):
    assert f"Site {NAME}/survivor needs the finalizer" in operator("undeploy", succeeds=False)
    for kind in ("Site", "Myapp"):
        for resource in cluster.list(f"{GROUP}/v1/{kind}"):
            cluster.delete(resource)
            cluster.wait_gone(resource, timeout=PATIENCE)

    operator("undeploy")

    assert operator_pods(cluster) == []
    memo = cluster.get(f"{GROUP}/v1/Memo", "later")
    assert children(cluster, memo)
    cluster.patch(memo, {"spec": {"replicas": 1000}})  # No webhook is left to refuse it, or to fail.
