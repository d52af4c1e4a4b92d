"""`operator test --kubeconfig`. The cluster is the shared sandbox, with someone else's objects in it."""

import json
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from commands import json_of, run_command
from helpers import Kind, config_map, write_project
from watchkeeper.kube.objects import CRD
from watchkeeper.testing import eventually

HANDLERS = """
    import time
    from kubernetes import client as official, config
    from watchkeeper import Denied, reconciler

    @reconciler()
    def reconcile(resource, client):
        official.VersionApi(config.new_client_from_config()).get_code()
        for obj in resource.spec.get("objects", ()):
            client.apply(obj)

    @reconcile.finalizer("example.com/linger")
    def finalize(resource, client):
        time.sleep(resource.spec.get("lingers", 0))

    def refuse(admission):
        if admission.object["spec"].get("bad"):
            raise Denied("it is bad")
"""
DEAD = {"server": "https://127.0.0.1:0"}


def with_dead_current_context(sandbox, folder):
    config = json.loads(sandbox.kubeconfig.read_text())
    config["clusters"][0]["cluster"] = {"server": sandbox.url, "certificate-authority": "ca.crt"}
    config["clusters"].append({"name": "dead", "cluster": DEAD})
    config["contexts"].append({"name": "dead", "context": {"cluster": "dead", "user": "sandbox"}})
    (folder / "ca.crt").write_bytes(sandbox.ca_file.read_bytes())
    (folder / "config").write_text(json.dumps(config | {"current-context": "dead"}))
    return folder / "config"


def made_by_tests(cluster):
    return [
        obj for kind in ("Namespace", CRD) for obj in cluster.list(kind, labels="watchkeeper.dev/test-run")
    ]


@pytest.fixture(scope="module")
def ran(sandbox, module_cluster, tmp_path_factory):
    theirs, cluster = module_cluster.namespace, module_cluster
    shared, wide, new = Kind("Shared"), Kind("Wide", namespaced=False), Kind("New")
    sandbox.install_crds([shared.crd(), wide.crd()])
    others = [cluster.create(obj) for obj in (shared.new("theirs"), wide.new("theirs"), config_map("theirs"))]
    litter = config_map("litter", namespace=theirs, annotations={"watchkeeper.dev/ownership": "keep"})
    ready = {"conditions": {"Ready": True}}
    scenarios = {
        "passing": [
            {"apply": [shared.new(spec={"objects": [litter]}), wide.new(theirs)]},
            {"expect": "Shared/sample", **ready},
            {"expect": f"Wide/{theirs}", **ready},
            {"apply": shared.new("bad", {"bad": True}), "refused": "it is bad"},
            {"playbook": "tests/others.yml"},
            {"apply": config_map("aside"), "namespace": f"{theirs}-new"},
            {"expect": "ConfigMap/theirs", "namespace": theirs},
        ],
        "their-namespace": [{"apply": config_map("intruder"), "namespace": theirs}],
        "their-name": [{"apply": wide.new("theirs", {"changed": True})}],
        "their-edit": [{"edit": "ConfigMap/theirs", "namespace": theirs, "set": {"data": {"a": "b"}}}],
        "their-deletion": [{"delete": "Wide/theirs"}],
    }
    files = {f"tests/{name}.yaml": {"steps": steps} for name, steps in scenarios.items()}
    files |= {
        "code3.py": HANDLERS,
        "deploy/crds/new_cr.yaml": new.new(spec={"objects": [config_map("child")]}),
    }
    # Someone else does, meanwhile, what the project's webhook would refuse.
    files["tests/others.yml"] = [
        {"k8s": {"definition": shared.new("unheard", {"bad": True}, namespace=theirs)}}
    ]
    watches = [kind.watch(handler="code3:reconcile") for kind in (shared, wide, new)]
    watches[0]["webhooks"] = [{"type": "validating", "handler": "code3:refuse"}]
    project = write_project(tmp_path_factory.mktemp("named"), watches, files, [shared, wide, new])
    env = {"KUBECONFIG": str(with_dead_current_context(sandbox, tmp_path_factory.mktemp("kube")))}
    done = run_command(project, "test", "--context=sandbox", "--output=json", env=env)
    failures = {
        each["name"]: each["message"] for each in json_of(done, 1)["results"] if each["verdict"] != "passed"
    }
    return SimpleNamespace(done=done, failures=failures, others=others, kinds=(shared, wide, new))


def test_only_the_steps_that_would_change_others_objects_fail(ran, sandbox):
    assert ran.failures.keys() == {
        f"tests/their-{name}.yaml" for name in ("namespace", "name", "edit", "deletion")
    }, ran.failures
    assert all("leave" in message or "don't write" in message for message in ran.failures.values())
    assert f"Cluster: {sandbox.url} (context sandbox)" in ran.done.stderr


def test_others_resources_were_never_run_or_changed(ran, module_cluster):
    assert [module_cluster.get(obj) for obj in ran.others] == ran.others
    assert "status" not in module_cluster.get(ran.kinds[0].gvk, "unheard")


def test_what_the_tests_made_is_gone_and_nothing_else(ran, module_cluster):
    assert made_by_tests(module_cluster) == []
    assert [obj["metadata"]["name"] for obj in module_cluster.list("ConfigMap")] == ["theirs"]
    assert [bool(module_cluster.find(kind.crd())) for kind in ran.kinds] == [True, True, False]
    assert [obj["metadata"]["name"] for obj in module_cluster.list(ran.kinds[1].gvk)] == ["theirs"]


@pytest.mark.slow
def test_an_interrupted_run_cleans_up_but_keeps_a_crd_that_others_began_to_use(sandbox, cluster, tmp_path):
    kind = Kind()
    steps = [{"apply": kind.new(spec={"lingers": 60})}, {"expect": "ConfigMap/never"}]
    write_project(
        tmp_path,
        [kind.watch(handler="code3:reconcile")],
        {"code3.py": HANDLERS, "tests/a.yaml": {"steps": steps}},
        [kind],
    )
    command = [sys.executable, "-P", "-m", "watchkeeper", "test", f"--kubeconfig={sandbox.kubeconfig}"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            cluster.wait_ready(eventually(lambda: cluster.in_namespace("").list(kind.gvk))[0])
            theirs = cluster.create(kind.new("theirs"))
        finally:
            process.send_signal(signal.SIGTERM)
        said = process.communicate()[1]
    assert process.returncode != 0
    assert f"is kept, since the cluster now has Widget {cluster.namespace}/theirs" in said
    assert cluster.in_namespace("").list(kind.gvk) == [theirs]
    assert [obj["kind"] for obj in made_by_tests(cluster)] == [CRD.kind]
    cluster.delete(kind.crd())
    cluster.wait_gone(kind.crd())


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--context=", "it is empty"),
        ("--kubeconfig=", "it is empty"),
        ("--context=misspelt", "there is no context 'misspelt'"),
        ("--kubeconfig=absent", "no kubeconfig at absent"),
    ],
)
def test_a_name_that_leads_nowhere_never_falls_back_on_the_current_context(sandbox, tmp_path, flag, message):
    write_project(tmp_path, [], {"tests/a.yaml": {"steps": [{"expect": "Namespace/default"}]}})
    done = run_command(tmp_path, "test", flag, env={"KUBECONFIG": str(sandbox.kubeconfig)})
    assert done.returncode != 0
    assert message in done.stderr
