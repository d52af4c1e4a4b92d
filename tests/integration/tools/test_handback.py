"""Resources that pass between ansible-operator and us. Its part is played by hand, as 1.37 was seen to."""

import pytest

from commands import k8s_task, run_command, workload
from helpers import Kind, config_map, write_project
from watchkeeper.testing import condition

SITE = Kind("Site")
END, PRUNE = "example.com/end", "watchkeeper.dev/prune"
NAME = "{{ ansible_operator_meta.name }}"
LEASE = f"lease-{SITE.group}"
KEEP = {"watchkeeper.dev/ownership": "keep"}
UPSTREAMS = [
    {"type": "Failure", "status": "False", "reason": "", "message": ""},
    {"type": "Running", "status": "True", "reason": "Successful", "message": "Awaiting next reconciliation"},
    {
        "type": "Successful",
        "status": "True",
        "reason": "Successful",
        "message": "Last reconciliation succeeded",
    },
]


@pytest.fixture
def project(tmp_path):
    own = {
        "status": {"address": "here"},
        "conditions": [{"type": "Backed", "status": "True", "reason": "Yes"}],
    }
    files = {
        "roles/site/tasks/main.yml": [k8s_task("Web", workload(NAME)), {"watchkeeper.core.status": own}],
        "roles/end/tasks/main.yml": [k8s_task("Note", config_map("ended", annotations=KEEP))],
        "deploy/operator.yaml": workload(
            "operator", args=["--leader-elect", f"--leader-election-id={LEASE}"]
        ),
    }
    watch = SITE.watch(role="site", prune=True, finalizer={"name": END, "role": "end"})
    return write_project(tmp_path, [watch], files, [SITE])


def made_by_upstream(cluster, name):
    site = cluster.create(SITE.new(name, finalizers=[END]))
    owner = {"apiVersion": SITE.api_version, "kind": "Site", "name": name, "uid": site["metadata"]["uid"]}
    web = workload(name)
    web["metadata"]["ownerReferences"] = [owner]
    return cluster.set_status(site, {"conditions": UPSTREAMS}), cluster.create(web)


def test_there_and_back_again(sandbox, cluster, project, start_operator):
    def hand_back(*flags):
        place = f"--kubeconfig={sandbox.kubeconfig}", f"--namespace={cluster.namespace}"
        return run_command(project, "handback", *place, *flags)

    sandbox.install_project(project)
    (site, web), (going, _) = made_by_upstream(cluster, "site"), made_by_upstream(cluster, "going")
    cluster.delete(going)
    election = [
        "--leader-elect",
        f"--leader-election-id={LEASE}",
        f"--leader-election-namespace={cluster.namespace}",
    ]
    operator = start_operator(project, args=election, env={"ANSIBLE_GATHERING": "explicit"})
    cluster.wait_gone(going)
    assert cluster.find("ConfigMap", "ended")
    late = cluster.wait_ready(cluster.create(SITE.new("late")))
    site = cluster.wait_condition(cluster.wait_ready(site), "Healthy")
    taken = cluster.get(web)
    assert (taken["metadata"]["uid"], taken["spec"]) == (web["metadata"]["uid"], web["spec"])
    assert taken["metadata"]["ownerReferences"] == web["metadata"]["ownerReferences"]

    refused = hand_back()
    assert refused.returncode == 1
    assert f"Watchkeeper still holds Lease {cluster.namespace}/{LEASE}" in refused.stderr
    assert cluster.get(site)["metadata"]["finalizers"] == [END, PRUNE]

    operator.kill()
    lease = cluster.get("Lease", LEASE)
    cluster.patch(lease, {"spec": {"holderIdentity": "upstream", "renewTime": "2026-01-01T00:00:00.000000Z"}})
    # Upstream runs the finalizer that it knows, and leaves ours.
    cluster.delete(late)
    cluster.patch(late, {"metadata": {"finalizers": [PRUNE]}})
    before = cluster.get(site)
    removed = f"the finalizer {PRUNE}, Ready, Healthy, status.observedGeneration, status.watchkeeper"
    assert f"Site {cluster.namespace}/site: {removed}\n" in hand_back("--dry-run").stdout
    assert cluster.get(site) == before

    done = hand_back()
    assert done.returncode == 0, done.stderr
    assert "its children outside its namespace will stay\n" in done.stdout
    assert done.stdout.endswith("Removed these from 2 resources.\n")
    assert cluster.find(late) is None
    site = cluster.get(site)
    assert site["metadata"]["finalizers"] == [END]
    assert site["metadata"]["generation"] == before["metadata"]["generation"]
    assert site["status"].keys() == {"conditions", "address"}
    types = {each["type"] for each in site["status"]["conditions"]}
    assert types == {"Failure", "Running", "Successful", "Backed"}
    # Upstream asserts these types without a check, so any other would crash it.
    recap = condition(site, "Running")["ansibleResult"]
    assert [type(recap[key]) for key in ("ok", "changed", "skipped", "failures", "completion")] == [
        *[int] * 4,
        str,
    ]
    assert cluster.get(web)["spec"] == web["spec"]
    assert hand_back().stdout.endswith("No resource has anything to remove.\n")
    cluster.patch(site, {"metadata": {"finalizers": None}})
