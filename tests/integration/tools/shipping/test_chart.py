"""What `operator generate chart` writes, as Helm renders it."""

import re
import shutil

import pytest
import yaml

from helpers import REPOSITORY, config_map, write_files
from operator_charts import generate, helm, rendered
from scaffolding import init, new, operator, refusal, snapshot
from watchkeeper.kube.yaml.documents import read_objects
from watchkeeper.project.project import Project
from watchkeeper.project.rules import rule
from watchkeeper.tools.shipping.release import Release, operator_container

PROMETHEUS = "--api-versions=monitoring.coreos.com/v1"
TEXTS = [
    "{{ $labels.x }}",
    '{{- fail "no" -}} {{{ }}} {{/* a */}} `{{`',
    "<no value> {{ é }}",
    "a long line " * 20 + "{{ .Values }}",
    "first\n---\n{{ end }}\n\n\n",
]


@pytest.fixture(scope="module")
def scaffold(tmp_path_factory):
    return new(tmp_path_factory.mktemp("plain"))


@pytest.fixture
def project(scaffold, tmp_path):
    return shutil.copytree(scaffold, tmp_path / "app-operator")


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text())
    assert count, f"{path} has no {pattern}"
    path.write_text(text)


def container_of(objects):
    [deployment] = [obj for obj in objects.values() if obj["kind"] == "Deployment"]
    return operator_container(deployment)


def test_the_defaults_render_the_manifests_in_the_releases_namespace(tmp_path):
    project = init(tmp_path, "--group=cache --version=v1 --kind=App --plugins=ansible")
    operator(project, "create webhook --version=v1 --kind=App --defaulting --conversion --cert-manager")
    chart = generate(project, "--image=app:1")
    helm("lint", "--strict", chart)

    objects = rendered(chart, namespace="123")  # YAML would read this name as a number.

    release = Release.load(Project(project), "123", "")
    release.set_image("app:1")
    written = {(obj["kind"], obj["metadata"]["name"]): obj for obj in release.objects}
    assert written.keys() ^ objects.keys() == {("Namespace", "123")}
    for key, obj in objects.items():
        if obj["kind"] == "Deployment":
            assert operator_container(obj) == operator_container(written[key])
        elif obj["kind"] != "MutatingWebhookConfiguration":
            assert obj | {"metadata": None} == written[key] | {"metadata": None}
    assert "app-operator-system" not in str(objects)
    assert objects["CustomResourceDefinition", "apps.cache.example.com"]["metadata"]["annotations"] == {
        "cert-manager.io/inject-ca-from": "123/app-operator-serving-cert",
        "helm.sh/resource-policy": "keep",
    }
    monitored = rendered(chart, PROMETHEUS, "--set=monitoring.labels.release=mine")
    assert monitored.keys() - objects.keys() == {
        (monitor := ("ServiceMonitor", "app-operator-metrics-monitor"))
    }
    assert monitored[monitor]["metadata"]["labels"] == {
        "app.kubernetes.io/name": "app-operator",
        "release": "mine",
    }


def test_values_reach_the_pod_and_wrong_ones_are_refused(project):
    digest = "sha256:" + "a" * 64
    chart = generate(project, f"--image=localhost:5000/app:1@{digest}")
    assert container_of(rendered(chart))["image"] == f"localhost:5000/app:1@{digest}"
    assert (
        container_of(rendered(chart, f"--set=image.tag={digest}"))["image"] == f"localhost:5000/app@{digest}"
    )

    objects = rendered(
        chart, "--set=image.tag=2,replicas=3,resources.limits.memory=1Gi,watchNamespaces={a,b}"
    )

    container = container_of(objects)
    assert (container["image"], container["resources"]["limits"]["memory"]) == ("localhost:5000/app:2", "1Gi")
    assert container["env"][0] == {"name": "WATCH_NAMESPACE", "value": "a,b"}
    assert objects["Deployment", "app-operator"]["spec"]["replicas"] == 3
    for wrong in ("replicas=-1", 'watchNamespaces=["Shop"]', "image.tag=1.10", 'image.tga="2"'):
        assert re.split("[.=]", wrong)[0] in helm("template", chart, f"--set-json={wrong}", succeeds=False)


def test_text_that_looks_like_a_template_stays_text(project):
    data = {f"key{index}": text for index, text in enumerate(TEXTS)}
    groups = [{"name": "app", "rules": [{"alert": "Down", "annotations": data}]}]
    files = {
        "deploy/texts.yaml": config_map("texts", data),
        "deploy/monitoring/alerts.yaml": {"groups": groups},
    }
    write_files(project, files)
    edit(project / "deploy/crds/cache.example.com_apps_crd.yaml", "The wanted state", "Such as {{ .Name }}")

    objects = rendered(generate(project), PROMETHEUS)

    assert objects["ConfigMap", "texts"]["data"] == data
    assert objects["PrometheusRule", "app-operator"]["spec"] == {"groups": groups}
    assert (
        objects["CustomResourceDefinition", "apps.cache.example.com"]["spec"]
        == Project(project).crds()[0]["spec"]
    )


def test_a_project_with_no_monitor_gets_one_that_finds_its_pod(project):
    objects = rendered(generate(project), "--set=monitoring.enabled=true")
    monitor, service = (
        objects["ServiceMonitor", "app-operator"],
        objects["Service", "app-operator-monitoring"],
    )
    [port] = service["spec"]["ports"]
    assert monitor["spec"] == {
        "selector": {"matchLabels": service["metadata"]["labels"]},
        "endpoints": [{"port": port["name"]}],
    }
    assert f"--metrics-bind-address=:{port['port']}" in container_of(objects)["args"]
    assert (
        service["spec"]["selector"]
        == objects["Deployment", "app-operator"]["spec"]["selector"]["matchLabels"]
    )


def test_a_console_kind_is_installed_only_where_it_is_served(project):
    link = {"apiVersion": "console.openshift.io/v1", "kind": "ConsoleLink", "metadata": {"name": "docs"}}
    chart = generate(write_files(project, {"deploy/link.yaml": link}))
    on_openshift = rendered(chart, "--api-versions=console.openshift.io/v1/ConsoleLink")
    assert on_openshift.keys() - rendered(chart).keys() == {("ConsoleLink", "docs")}


def test_an_operator_with_no_election_gets_one(project):
    edit(project / "deploy/operator.yaml", r".*--leader-elect.*\n", "")
    edit(project / "deploy/role.yaml", r"\[leases\]", "[leasecandidates]")
    objects = rendered(generate(project), "--set=replicas=2")
    assert container_of(objects)["args"][-2:] == ["--leader-elect", "--leader-election-id=app-operator"]
    assert objects["Role", "app-operator-leader-election"]["rules"][0]["resources"] == ["leases"]
    assert objects["RoleBinding", "app-operator-leader-election"]["subjects"][0]["name"] == "app-operator"


@pytest.mark.parametrize("entry_point", ['["/start.sh"]', "operator run"])
def test_an_operator_that_may_not_get_the_flag_has_only_one_pod_at_a_time(project, entry_point):
    edit(project / "deploy/operator.yaml", r".*--leader-elect.*\n", "")
    edit(project / "build/Dockerfile", r"\Z", f"ENTRYPOINT {entry_point}\n")
    chart = generate(project)
    assert "replicas" in helm("template", chart, "--set=replicas=2", succeeds=False)
    assert rendered(chart)["Deployment", "app-operator"]["spec"]["strategy"] == {"type": "Recreate"}


def test_a_flag_that_names_the_namespace_gives_the_default_and_then_follows_the_value(tmp_path):
    project = new(tmp_path, "--cluster-scoped")
    edit(
        project / "deploy/operator.yaml", r"( +- )--leader-elect\n", r"\g<0>\1--namespace=$(POD_NAMESPACE)\n"
    )
    container = container_of(rendered(generate(project)))
    assert (container["env"][0]["value"], container["args"][-1]) == ("home", "--namespace=$(WATCH_NAMESPACE)")


def test_a_wildcard_is_confined_but_for_what_the_operator_needs_everywhere(tmp_path):
    project = new(tmp_path, "--cluster-scoped")
    operator(project, "create webhook --version=v1 --kind=App --defaulting")
    role = read_objects(project / "deploy/role.yaml")[0]
    write_files(project, {"deploy/role.yaml": role | {"rules": [rule("*", ["*"], ["*"])]}})
    edit(project / "deploy/role_binding.yaml", "subjects:\n", "subjects:\n  - {kind: Group, name: admins}\n")

    objects = rendered(generate(project), "--set=watchNamespaces={a}")

    [kept] = objects["ClusterRole", "app-operator-cluster-wide"]["rules"]
    assert kept["resourceNames"] == ["app-operator-mutating-webhook-configuration"]
    assert objects["ClusterRoleBinding", "app-operator"]["subjects"] == [{"kind": "Group", "name": "admins"}]
    assert [each["name"] for each in objects["RoleBinding", "app-operator-watched", "a"]["subjects"]] == [
        "app-operator"
    ]


def test_the_role_for_a_kind_with_no_namespace_is_not_confined(tmp_path):
    project = new(tmp_path, "--cluster-scoped --namespaced=false")
    assert "keeps its ClusterRole" in operator(project, "generate chart --output=chart")
    assert ("ClusterRoleBinding", "app-operator") in rendered(project / "chart", "--set=watchNamespaces={a}")


def test_generating_again_replaces_only_our_own_files(project):
    chart = generate(write_files(project, {"deploy/old.yaml": config_map("old")}), "--version=1.0.0")
    values = (chart / "values.yaml").read_text().partition("\n")[2] + "mine: true\n"
    mine = {"templates/mine.yaml": b"# \xff\n", "README.md": b"Mine.", "values.yaml": values.encode()}
    write_files(chart, mine)
    edit(chart / "Chart.yaml", "description: .*", "description: Mine.  # Stays.")
    (chart / "templates/configmap.yaml").write_bytes(
        b"\xef\xbb\xbf" + (chart / "templates/configmap.yaml").read_bytes().replace(b"\n", b"\r\n")
    )
    (project / "deploy/old.yaml").unlink()

    output = operator(project, "generate chart --output=dist/chart --image=app:1.10")

    assert "not brought up to date: dist/chart/values.yaml." in output
    assert mine.items() <= snapshot(chart).items()
    assert not (chart / "templates/configmap.yaml").exists()
    described = yaml.safe_load((chart / "Chart.yaml").read_text())
    assert [described[key] for key in ("version", "appVersion", "description")] == ["1.0.0", "1.10", "Mine."]
    before = snapshot(project)
    operator(project, f"generate chart --output={chart} --image=app:1.10")
    assert snapshot(project) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--output=theirs", "theirs/Chart.yaml is not from this command"),
        ("--output=notes", "notes/values.yaml is not from this command"),
        ("--output=.", "the project's own files"),
        ("--output=roles/../deploy", "the project's own files"),
        ("--output=watches.yaml/chart", "cannot write"),
        ("--output=chart --version=1.0", "not a semantic version"),
        ("--output=chart --name=My_Chart", "can't name a chart"),
        ("--output=chart --image=App:1", "not an image name"),
    ],
)
def test_bad_options_change_nothing(project, options, message):
    write_files(project, {"theirs/Chart.yaml": "name: theirs", "notes/values.yaml": "a: 1"})
    assert message in refusal(project, f"generate chart {options}")


def test_the_chart_of_this_repository_has_its_alerts(tmp_path):
    operator(REPOSITORY, f"generate chart --output={tmp_path}")
    helm("lint", "--strict", tmp_path)
    alerts = rendered(tmp_path, PROMETHEUS)["PrometheusRule", "watchkeeper-examples"]
    assert alerts["spec"] == yaml.safe_load((REPOSITORY / "deploy/monitoring/alerts.yaml").read_text())
