"""`up local --sandbox --samples` takes saved CRDs and samples into use, and deletes nothing."""

import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from helpers import FREE_FORM, Kind, write_files, write_project
from pod_specs import pod
from scaffolding import new, operator
from watchkeeper.kube.objects import CRD
from watchkeeper.testing import Cluster, eventually

KIND = Kind()
CRD_FILE, SAMPLE_FILE = "deploy/crds/crd.yaml", "deploy/crds/sample.yaml"
HANDLERS = """
    def reconcile(resource, client):
        data = {key: str(value) for key, value in resource.spec.items()}
        head = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": resource.name}}
        client.apply(head | {"data": data})

    def convert(conversion):
        return conversion.object
"""


def crd(**fields):
    properties = {name: {"type": "string"} | keys for name, keys in ({"word": {}} | fields).items()}
    made = KIND.crd(
        {
            "type": "object",
            "properties": {"spec": {"type": "object", "properties": properties}, "status": FREE_FORM},
        }
    )
    made["spec"]["conversion"] = {"strategy": "None"}  # This clashes with the webhook that is registered.
    return made


@dataclass
class Running:
    project: Path
    log: Path
    cluster: Cluster

    def save(self, files, expected):
        """Write files, or remove those that are None, and wait for a line of the log."""
        before = len(self.log.read_text())
        write_files(self.project, {name: content for name, content in files.items() if content})
        for name in (name for name, content in files.items() if not content):
            (self.project / name).unlink()
        eventually(lambda: re.search(expected, self.log.read_text()[before:], re.DOTALL))

    def wait_for_data(self, name, **data):
        eventually(lambda: data.items() <= self.cluster.get("ConfigMap", name)["data"].items())


@contextmanager
def up_local(project, log):
    command = [sys.executable, "-P", "-m", "watchkeeper", "up", "local", "--sandbox", "--samples"]
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=project, stdout=output, stderr=output) as process,
    ):
        try:
            eventually(lambda: "are reloaded" in log.read_text() or process.poll() is not None, timeout=180)
            with Cluster(Path(re.search("KUBECONFIG=(.*)", log.read_text())[1])) as cluster:
                yield Running(project, log, cluster)
        finally:
            process.terminate()
            print(log.read_text())
    assert (process.returncode, "Traceback" in log.read_text()) == (0, False)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    watch = KIND.watch(
        handler="code2:reconcile", webhooks=[{"type": "conversion", "handler": "code2:convert"}]
    )
    files = {"code2.py": HANDLERS, CRD_FILE: crd(), SAMPLE_FILE: KIND.new("a", {"word": "first"})}
    project = write_project(tmp_path_factory.mktemp("project"), [watch], files)
    with up_local(project, tmp_path_factory.mktemp("log") / "log") as started:
        started.wait_for_data("a", word="first")
        yield started


def test_a_saved_sample_is_applied_even_if_only_the_cluster_differs(running):
    for _ in range(2):
        running.save({SAMPLE_FILE: KIND.new("a", {"word": "second"})}, "Applied the sample")
        running.wait_for_data("a", word="second")
        running.cluster.patch(running.cluster.get(KIND.gvk, "a"), {"spec": {"word": "by hand"}})
        running.wait_for_data("a", word="by hand")


def test_a_saved_crd_runs_its_resources_with_its_defaults_and_keeps_the_conversion_webhook(running):
    running.save({CRD_FILE: crd(tier={"default": "gold"})}, "Applied the CRD")
    running.wait_for_data("a", tier="gold")
    conversion = running.cluster.get(CRD, crd()["metadata"]["name"])["spec"]["conversion"]
    assert conversion["webhook"]["clientConfig"]["url"].startswith("https://127.0.0.1:")


def test_a_refused_sample_in_a_new_folder_is_applied_once_its_crd_allows_it(running):
    running.save({"config/samples/b.yaml": KIND.new("b", {"extra": "x"})}, "Cannot apply the sample.*extra")
    running.save({CRD_FILE: crd(extra={})}, "Applied the sample Widget default/b")
    running.wait_for_data("b", extra="x")


@pytest.mark.parametrize(
    ("path", "broken", "cause"),
    [
        (CRD_FILE, "kind: CustomResourceDefinition\nspec: [\n", r"crd\.yaml:\d"),
        (CRD_FILE, crd(word={"type": "text"}), 'Unsupported value: "text'),
        ("deploy/crds/other.yaml", Kind().crd() | {"spec": {"conversion": "Webhook"}}, r"\.spec\.conversion"),
        (SAMPLE_FILE, "spec: {}\n", r"sample\.yaml: each object needs apiVersion"),
    ],
    ids=["no YAML", "refused", "wrong shape", "no object"],
)
def test_a_broken_edit_is_reported_and_the_operator_goes_on(running, path, broken, cause):
    file = running.project / path
    good = file.read_bytes() if file.exists() else None
    running.save({path: broken}, f"goes on as it was.*{cause}")
    running.cluster.delete("ConfigMap", "a")
    running.cluster.wait_for("ConfigMap", "a")
    running.save({path: good, "deploy/crds/c.yaml": KIND.new("c")}, "Applied the sample Widget default/c")


def test_saved_rules_for_pods_and_other_operators_crds_take_effect(running):
    app, other = running.cluster.create(pod("app")), Kind("Route")
    running.cluster.wait_condition(app, "Ready")
    running.save({"tests/crds/route.yaml": other.crd()}, "Applied the CRD routes")
    running.save({"tests/pods.yaml": [{"state": "Broken"}]}, r"goes on as it was.*pods\.yaml:1")
    running.save({"tests/pods.yaml": [{"state": "CrashLoopBackOff"}]}, r"Reloaded tests/pods\.yaml")
    running.cluster.wait_condition(app, "Ready", "False")
    assert running.cluster.create(other.new())


def test_a_new_kind_runs_and_removing_its_files_deletes_nothing(running):
    kind, watches = Kind("Gadget", KIND.group), (running.project / "watches.yaml").read_text()
    entry = f"- {kind.watch(handler='code2:reconcile')}\n"
    files = {"deploy/crds/gadget.yaml": kind.crd(), "deploy/crds/g.yaml": kind.new("g", {"word": "new"})}
    running.save(files | {"watches.yaml": watches + entry}, "Gadget default/g: Run succeeded")
    running.wait_for_data("g", word="new")
    running.save(dict.fromkeys(files), "CRD gadgets.* the cluster keeps it.*Gadget g .* the cluster keeps it")
    for kept in (running.cluster.get(kind.crd()), running.cluster.get(kind.gvk, "g")):
        assert "deletionTimestamp" not in kept["metadata"]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["ansible", "helm", "python"])
def test_create_api_works_while_it_runs(tmp_path, backend):
    project = new(tmp_path, backend=backend)
    with up_local(project, tmp_path / "log") as running:
        operator(project, "create api --group=cache --version=v1 --kind=Note")
        running.cluster.wait_for("Deployment", "example-note")
        assert "error:" not in running.log.read_text()
