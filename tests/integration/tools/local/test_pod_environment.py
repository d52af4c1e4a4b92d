"""A local run has what the pod has. The pins come from files of the project, so nothing is downloaded."""

import json
import re
import zipfile

import pytest

from commands import json_of, k8s_task, run_command
from helpers import Kind, config_map, write_files, write_project
from watchkeeper.project.manifests import deployment
from watchkeeper.support.programs import cache_folder

DOCKERFILE = """\
FROM watchkeeper
ENV GREETING=hello
COPY requirements.* ./
RUN pip3 install -r requirements.txt && ansible-galaxy collection install -r requirements.yml
COPY k8s.yaml watches.yaml
"""
SEEN = {
    "greeting": "{{ lookup('env', 'GREETING') }}",
    "image": "{{ lookup('env', 'RELATED_IMAGE_APP') }}",
    "namespace": "{{ lookup('env', 'WATCH_NAMESPACE') }}",
    "facts": "{{ 'yes' if ansible_facts else 'no' }}",
    "pinned": "{{ '' | acme.tools.versions }}",
}
FILTER = """\
import acme_sdk
class FilterModule:
    def filters(self):
        return {{"versions": lambda _: "collection {}, package " + acme_sdk.VERSION}}
"""


def write_wheel(folder, version, requires=""):
    folder.mkdir(exist_ok=True)
    info = f"acme_sdk-{version}.dist-info"
    with zipfile.ZipFile(folder / f"acme_sdk-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("acme_sdk.py", f"VERSION = {version!r}")
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: acme-sdk\nVersion: {version}\n{requires}"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def pins(version):
    galaxy = {"namespace": "acme", "name": "tools", "version": "1.0.0", "readme": "x", "authors": []}
    return {
        "requirements.txt": f"--no-index\n--find-links wheels\nacme-sdk=={version}\n",
        "requirements.yml": {
            "collections": [
                {"name": "tools", "type": "dir"},
                {"name": "operator_sdk.util", "version": "0.1.0"},
            ]
        },
        "tools/galaxy.yml": galaxy,
        "tools/plugins/filter/versions.py": FILTER.format(version),
    }


@pytest.fixture
def kind():
    return Kind("App")


@pytest.fixture
def project(tmp_path, kind, monkeypatch):
    operator = deployment("app", "app", image="app", all_namespaces=False)
    operator["spec"]["template"]["spec"]["containers"][0]["env"].append(
        {"name": "RELATED_IMAGE_APP", "value": "app:1"}
    )
    files = {
        "Dockerfile": DOCKERFILE,
        "deploy/operator.yaml": operator,
        "k8s.yaml": [kind.watch(role="app")],
        "roles/app/tasks/main.yml": [k8s_task("Say what is seen", config_map("seen", SEEN))],
    }
    folder = tmp_path / "project"
    write_project(folder, [], files | pins("1.0"), [kind])
    for version in ("1.0", "2.0"):
        write_wheel(folder / "wheels", version, "Requires-Dist: pyyaml\n")
    cache = tmp_path / "cache"
    cache.mkdir()
    (cache / "programs").symlink_to(cache_folder() / "programs")
    monkeypatch.setenv("WATCHKEEPER_CACHE_DIR", str(cache))
    return folder


def test_a_run_has_the_pods_pins_variables_and_watches_file(project, kind, sandbox, cluster):
    sandbox.install_crds([kind.crd()])
    cluster.apply(kind.new())
    where = ("--kubeconfig", sandbox.kubeconfig, "-n", cluster.namespace, "--pins=require")

    first = run_command(project, "up", "local", "--once=app/sample", *where)
    assert first.returncode == 0, first.stderr
    assert "Installing the project's packages (acme-sdk==1.0)" in first.stderr
    assert cluster.get("ConfigMap", "seen")["data"] == {
        "greeting": "hello",
        "image": "app:1",
        "namespace": cluster.namespace,
        "facts": "no",
        "pinned": "collection 1.0, package 1.0",
    }

    # Standard input must survive the second start, and the namespace follows the resource.
    piped = json.dumps(kind.new(namespace=cluster.namespace))
    again = run_command(project, "plan", "-f-", "-ojson", *where[:2], stdin=piped)
    assert json_of(again)["changes"] == []
    assert "Installing" not in again.stderr

    write_files(project, pins("2.0"))
    changed = run_command(project, "plan", "app/sample", *where, env={"GREETING": "hi"})
    assert "collection 2.0, package 2.0" in changed.stdout
    assert re.search(r"hello\W+.*hi\b", changed.stdout)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"requirements.txt": "--no-index\nkubernetes==12.0.0"}, "kubernetes==12.0.0"),
        (
            {"requirements.txt": "", "requirements.yml": "collections: [{name: ./gone.tar.gz, type: file}]"},
            "requirements.yml:1 pins ./gone.tar.gz; this machine has none",
        ),
    ],
    ids=["package", "collection"],
)
def test_a_pin_that_cannot_be_installed_warns_or_stops(project, files, cause):
    write_files(project, {"requirements.yml": ""} | files)
    warned, stopped, ignored = (
        run_command(project, "test", f"--pins={mode}") for mode in ("auto", "require", "ignore")
    )

    assert "so runs may differ from the pod's" in warned.stderr
    assert [cause in each.stderr for each in (warned, stopped, ignored)] == [True, True, False]
    assert ["there is nothing to test" in each.stderr for each in (warned, stopped, ignored)] == [
        True,
        False,
        True,
    ]


def test_kustomize_gives_the_samples_their_namespace_and_the_pod_its_patches(project, kind):
    patch = [
        {
            "op": "add",
            "path": "/spec/template/spec/containers/0/env/-",
            "value": {"name": "TIER", "value": "gold"},
        }
    ]
    checks = ["lookup('env', 'TIER') == 'gold'", "lookup('env', 'POD_NAMESPACE') == 'shop'", "size == 3"]
    sample_patch = {"patch": json.dumps(kind.new(spec={"size": 3}))}
    files = {
        "deploy/kustomization.yaml": {
            "resources": ["operator.yaml"],
            "patches": [{"target": {"kind": "Deployment"}, "patch": json.dumps(patch)}],
        },
        "config/samples/app.yaml": kind.new(spec={"size": 1}),
        "config/samples/unlisted.yaml": kind.new("unlisted"),
        "config/samples/kustomization.yaml": {
            "namespace": "shop",
            "resources": ["app.yaml"],
            "patches": [sample_patch],
        },
        "roles/app/tasks/main.yml": [{"assert": {"that": checks}}],
    }
    write_files(project, files)
    done = run_command(
        project, "up", "local", "--sandbox", "--pods=none", "--samples", "--once=app/sample", "--pins=ignore"
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert "Namespaces: default, shop." in done.stderr
    assert "unlisted" not in done.stderr
