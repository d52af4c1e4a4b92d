"""Expressions in `values`, `chart`, `targetNamespace` and `status`."""

import json

import pytest

from charts import CHART, Helm, chart_files, revisions, says
from helpers import Kind, config_map, write_project
from scripted_operator import secret
from watchkeeper.testing import Operator, condition, eventually

GROUP = Kind().group
APP, CHOSEN, PLACED, PASSED = (Kind(name, GROUP) for name in ("App", "Chosen", "Placed", "Passed"))
SHARED = Kind("Shared", GROUP, namespaced=False)
PASSWORD = "correct-horse-battery"
ECHO = "{apiVersion: v1, kind: ConfigMap, metadata: {name: echo}, data: {all: {{ toJson .Values | quote }} }}"
WATCHES = [
    APP.watch(
        chart="chart",
        values={
            "size": "{{ spec.size }}",
            "code": "{{ spec.code | default('none') }}",
            "label": "{{ name }}-{{ spec.size }}",
            "forced": "{{ spec.size }}",
            "read": "{{ secret(spec.secret, spec.get('namespace')).key if 'secret' in spec else '' }}",
            "data": "{{ configmap(spec.settings) if 'settings' in spec else {} }}",
        },
        overrideValues={"forced": "by the author"},
        status={
            "uid": "{{ get('ConfigMap', name).metadata.uid }}",
            "later": "{{ configmap('later').text }}",
            "leak": "x{{ secret(spec.secret).key }}",
        },
    ),
    CHOSEN.watch(chart="charts/app-{{ spec.version }}"),
    PLACED.watch(chart="chart", targetNamespace="{{ spec.target }}"),
    PASSED.watch(chart="chart", values={"objects": "{{ spec.objects }}"}),
    SHARED.watch(
        chart="chart",
        targetNamespace="{{ spec.target }}",
        values={"data": "{{ configmap('in', spec.target) }}"},
    ),
]


@pytest.fixture(scope="module")
def helm(tmp_path_factory, sandbox):
    return Helm(tmp_path_factory.mktemp("helm"), sandbox, 3)


@pytest.fixture(scope="module", autouse=True)
def operator(helm, tmp_path_factory, sandbox):
    files = chart_files(extra={"templates/echo.yaml": ECHO})
    for major in (1, 2):
        about = CHART["Chart.yaml"] | {"version": f"{major}.0.0", "appVersion": f"v{major}"}
        files |= chart_files(f"charts/app-{major}", {"Chart.yaml": about})
    kinds = [APP, CHOSEN, PLACED, PASSED, SHARED]
    project = write_project(tmp_path_factory.mktemp("project"), WATCHES, files, kinds)
    with Operator(project, sandbox, env=helm.env) as running:
        yield running


def values_in(cluster):
    return json.loads(cluster.get("ConfigMap", "echo")["data"]["all"])


@pytest.mark.parametrize("code", ["007", "{{ 7 * 7 }}"])
def test_values_keep_their_types_and_the_spec_is_not_among_them(cluster, code):
    cluster.wait_ready(cluster.create(APP.new(spec={"size": 3, "code": code, "notes": "unasked"})))
    expected = {"size": 3, "code": code, "label": "sample-3", "forced": "by the author", "read": ""}
    assert values_in(cluster) == expected | {"data": {"colour": "blue"}}


def test_a_secret_is_waited_for_followed_and_masked(cluster, operator, helm):
    app = cluster.create(APP.new(spec={"size": 1, "secret": "login"}))
    waiting = says(cluster, app, f"Secret {cluster.namespace}/login", "values.read")
    assert (waiting["reason"], helm.starts(cluster)) == ("Waiting", [])

    cluster.create(secret("login", key=PASSWORD))
    app = cluster.wait_ready(app)
    assert values_in(cluster)["read"] == PASSWORD
    assert app["status"]["leak"] == "x********"
    cluster.apply(secret("login", key=f"{PASSWORD}-2"))
    eventually(lambda: values_in(cluster)["read"] == f"{PASSWORD}-2")
    assert PASSWORD not in json.dumps([cluster.wait_ready(app), cluster.events(app)]) + operator.logs

    cluster.delete("Secret", "login")
    says(cluster, app, "Waiting for Secret")
    cluster.delete("ConfigMap", "sample")
    cluster.wait_for("ConfigMap", "sample")
    assert revisions(cluster) == {1: "superseded", 2: "deployed"}
    cluster.delete(app)
    cluster.wait_gone(app)
    assert (revisions(cluster), cluster.find("ConfigMap", "sample")) == ({}, None)


def test_a_status_field_is_left_out_until_it_can_be_worked_out(cluster):
    app = cluster.wait_ready(cluster.create(APP.new(spec={"size": 1})))
    assert app["status"]["uid"] == cluster.get("ConfigMap", "sample")["metadata"]["uid"]
    assert not {"later", "leak"} & set(app["status"])
    cluster.create(config_map("later", {"text": "here"}))
    eventually(lambda: cluster.get(app)["status"]["later"] == "here")
    cluster.delete("ConfigMap", "later")
    eventually(lambda: "later" not in cluster.get(app)["status"])


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({}, ["values.size", "size"]),
        ({"size": 1, "secret": "a", "namespace": "kube-system"}, ["values.read", "only in the resource's"]),
        ({"size": 1, "secret": "../../kube-system/secrets/a"}, ["values.read", "no Secret can be called"]),
        ({"size": 1, "settings": ["a"]}, ["values.data", "must be text"]),
    ],
)
def test_an_error_names_the_key(cluster, spec, words):
    assert says(cluster, cluster.create(APP.new(spec=spec)), *words)["reason"] != "Waiting"
    assert revisions(cluster) == {}


def test_each_resource_chooses_among_the_charts_of_the_project(cluster):
    app = cluster.wait_ready(cluster.create(CHOSEN.new(spec={"version": 1})))
    app = cluster.wait_ready(cluster.patch(app, {"spec": {"version": 2}}))
    facts = {"chart": "sample", "chartVersion": "2.0.0", "appVersion": "v2", "revision": 2}
    assert facts.items() <= app["status"]["deployedRelease"].items()

    cluster.patch(app, {"spec": {"version": "1/../../chart"}})
    says(cluster, app, "none of the charts to choose from: charts/app-1, charts/app-2")
    cluster.delete(app)
    cluster.wait_gone(app)
    assert revisions(cluster) == {}


def test_a_release_in_another_namespace_is_never_moved_nor_taken_by_a_namesake(cluster):
    target, rival = cluster.new_namespace(), cluster.new_namespace()
    app = cluster.wait_ready(cluster.create(PLACED.new(spec={"target": target.namespace})))
    assert app["status"]["deployedRelease"]["namespace"] == target.namespace
    target.delete("ConfigMap", "sample")
    kept = target.wait_for("ConfigMap", "sample")

    namesake = rival.create(PLACED.new(spec={"target": target.namespace}))
    says(rival, namesake, "duplicate release name")
    rival.delete(namesake)
    rival.wait_gone(namesake)
    cluster.patch(app, {"spec": {"target": rival.namespace}})
    says(cluster, app, "would delete its data")
    assert (revisions(target), revisions(rival)) == ({1: "deployed"}, {})
    assert target.get(kept)["metadata"]["uid"] == kept["metadata"]["uid"]

    cluster.delete(app)
    cluster.wait_gone(app)
    assert (revisions(target), target.find(kept)) == ({}, None)


def test_a_resource_in_the_target_namespace_does_not_take_its_namesakes_release(cluster):
    target = cluster.new_namespace()
    cluster.wait_ready(cluster.create(PLACED.new(spec={"target": target.namespace})))
    local = target.create(PLACED.new(spec={"target": ""}))
    says(target, local, "duplicate release name")
    target.delete(local)
    target.wait_gone(local)
    assert revisions(target) == {1: "deployed"}
    assert target.find("ConfigMap", "sample")


def test_a_template_from_the_spec_cannot_make_the_chart_read_another_namespace(cluster):
    other = cluster.new_namespace()
    other.create(config_map("private", {"text": "theirs"}))
    found = f'{{{{ (lookup "v1" "ConfigMap" "{other.namespace}" "private").data | toJson }}}}'
    copy = f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: copy}}, data: {found} }}"
    says(cluster, cluster.create(PASSED.new(spec={"objects": [copy]})), "lookup", other.namespace)
    assert cluster.find("ConfigMap", "copy") is None


def test_a_kind_without_a_namespace_names_one(cluster):
    cluster.create(config_map("in", {"colour": "red"}))
    app = cluster.wait_ready(cluster.create(SHARED.new(spec={"target": cluster.namespace})))
    assert cluster.get("ConfigMap", "sample")["data"] == {"colour": "red"}
    assert condition(app, "Deployed")["status"] == "True"
    cluster.delete(app)
    cluster.wait_gone(app)
    assert revisions(cluster) == {}
