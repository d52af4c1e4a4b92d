"""Projects made from a chart, with the real Helm."""

import json
import shutil
import tarfile

import pytest

from chart_server import ChartServer, own_helm_home  # noqa: F401
from helpers import unique_group, write_files
from scaffolding import operator, refusal, spec_schema, verbs
from watchkeeper.project.project import Project
from watchkeeper.testing import ApiError

pytestmark = pytest.mark.usefixtures("own_helm_home")
CHART = {
    "Chart.yaml": {"apiVersion": "v2", "name": "web-shop", "version": "1.2.3"},
    "values.yaml": "---\n# How many.\nsize: 1\nport: http\nimage: {tag: '1.10'}\nextra:\ningress: false\n",
    "values.schema.json": json.dumps(
        {
            "type": "object",
            "required": ["size"],
            "properties": {
                "size": {"type": "integer", "exclusiveMinimum": 0, "default": 1, "description": "How many."},
                "port": {"type": ["string", "integer"]},
                "image": {"$ref": "#/$defs/image"},
                "extra": {"type": ["object", "null"], "additionalProperties": {"type": "string"}},
                "tree": {"$ref": "#/$defs/tree"},
                "either": {"oneOf": [{"type": "string"}, {"type": "array"}]},
                "mode": {"enum": ["a", "b"]},
                "anything": True,
            },
            "$defs": {
                "image": {"properties": {"tag": {"type": "string"}}, "additionalProperties": False},
                "tree": {"type": "array", "items": {"$ref": "#/$defs/tree"}},
            },
        }
    ),
    "crds/mouse.yaml": {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "mice.zoo.example.com"},
        "spec": {
            "group": "zoo.example.com",
            "scope": "Cluster",
            "names": {"kind": "Mouse", "plural": "mice"},
        },
    },
    "templates/all.yaml": """
        apiVersion: zoo.example.com/v1
        kind: Mouse
        metadata: {name: a}
        ---
        apiVersion: batch/v1
        kind: Job
        metadata: {name: a, annotations: {helm.sh/hook: pre-install}}
        ---
        apiVersion: rbac.authorization.k8s.io/v1
        kind: Role
        metadata: {name: a}
        rules: [{apiGroups: [""], resources: [pods/log], verbs: [get]}]
        ---
        apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: a}
        roleRef: {kind: ClusterRole, name: view}
        {{- if .Values.ingress }}
        ---
        apiVersion: networking.k8s.io/v1
        kind: Ingress
        metadata: {name: a}
        {{- end }}
    """,
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A folder with the chart, unpacked and as an archive."""
    folder = tmp_path_factory.mktemp("source")
    with tarfile.open(folder / "web-shop-1.2.3.tgz", "w:gz") as archive:
        archive.add(write_files(folder / "web-shop", CHART), "web-shop")
    return folder


@pytest.fixture(scope="module")
def server():
    """The address of a server that is both a chart repository and an OCI registry."""
    with ChartServer() as running:
        running.publish(CHART)
        yield running.address


@pytest.mark.parametrize(
    "options",
    [
        "{source}/web-shop/",
        "{source}/web-shop-1.2.3.tgz",
        "web-shop --helm-chart-repo=http://{server} --helm-chart-version=1.2.3",
        "http://{server}/web-shop-1.2.3.tgz",
        "oci://{server}/charts/web-shop --helm-chart-version=1.2.3",
    ],
)
def test_a_chart_from_anywhere_names_the_kind_and_gives_the_sample(tmp_path, source, server, options):
    operator(tmp_path, "new shop --helm-chart " + options.format(source=source, server=server))
    project = tmp_path / "shop"
    assert (project / "helm-charts/web-shop/values.yaml").read_text() == CHART["values.yaml"]
    [sample] = Project(project).samples()
    assert (sample["kind"], sample["spec"]["image"]) == ("WebShop", {"tag": "1.10"})
    assert "  # How many.\n" in next(project.glob("deploy/crds/*_cr.yaml")).read_text()


def test_a_chart_that_the_repository_lacks_is_refused(tmp_path, server):
    line = f"new shop --helm-chart=web-shop --helm-chart-repo=http://{server} --helm-chart-version=9"
    assert "cannot get the chart web-shop" in refusal(tmp_path, line)


def test_a_chart_that_a_registry_without_tls_lacks_is_not_blamed_on_tls(tmp_path, server):
    line = f"new shop --helm-chart=oci://{server}/charts/other --helm-chart-version=1.2.3"
    assert "other:1.2.3: not found" in refusal(tmp_path, line)


def test_an_archive_with_a_path_outside_the_chart_is_refused(tmp_path, source):
    with tarfile.open(tmp_path / "odd.tgz", "w:gz") as archive:
        archive.add(source / "web-shop/Chart.yaml", "odd/../Chart.yaml")
    assert "outside the chart" in refusal(tmp_path, "new shop --helm-chart=odd.tgz")


def test_dependencies_are_fetched_into_the_copy_only(tmp_path, server):
    dependencies = [
        {"name": "web-shop", "version": "1.x", "repository": f"http://{server}"},
        {"name": "common", "version": "1.0.0", "repository": "file://../common"},
    ]
    head = {"apiVersion": "v2", "version": "1.0.0"}
    write_files(
        tmp_path,
        {
            "mall/Chart.yaml": head | {"name": "mall", "dependencies": dependencies},
            "common/Chart.yaml": head | {"name": "common", "type": "library"},
        },
    )
    operator(tmp_path, "new shop --helm-chart=mall")
    assert {path.name for path in tmp_path.glob("shop/helm-charts/mall/charts/*")} == {"web-shop", "common"}
    assert "create" in verbs(tmp_path / "shop/deploy/role.yaml", "Role", "jobs")
    assert [path.name for path in (tmp_path / "mall").iterdir()] == ["Chart.yaml"]


def test_a_dependency_that_cannot_be_had_is_named_as_one(tmp_path, server):
    dependency = {"name": "web-shop", "version": "9.0.0", "repository": f"http://{server}"}
    metadata = {"apiVersion": "v2", "name": "mall", "version": "1.0.0", "dependencies": [dependency]}
    write_files(tmp_path, {"mall/Chart.yaml": metadata})
    message = refusal(tmp_path, "new shop --helm-chart=mall")
    assert "cannot get the dependency web-shop" in message
    assert "charts/" in message
    assert "--helm-chart" not in message


def test_optional_kinds_include_a_packed_subcharts_but_no_lists_or_secrets(tmp_path, source):
    optional = "{{ if .Values.more }}\napiVersion: v1\nkind: %s\nitems: []\n{{ end }}\n"
    files = {f"templates/{kind}.yaml": optional % kind for kind in ("List", "ConfigMapList", "Secret")}
    write_files(tmp_path / "mall", files | {"Chart.yaml": CHART["Chart.yaml"] | {"name": "mall"}})
    (tmp_path / "mall/charts").mkdir()
    shutil.copy(source / "web-shop-1.2.3.tgz", tmp_path / "mall/charts")
    assert "may also create: Ingress. " in operator(tmp_path, "new shop --helm-chart=mall")


def test_the_role_covers_objects_hooks_crds_and_what_the_chart_grants(tmp_path, source):
    output = operator(tmp_path, f"new shop --helm-chart={source}/web-shop")
    role = tmp_path / "shop/deploy/role.yaml"
    assert {"create", "watch", "delete"} <= verbs(role, "Role", "jobs") & verbs(role, "ClusterRole", "mice")
    assert verbs(role, "ClusterRole", "customresourcedefinitions") & {"create", "delete"} == {"create"}
    assert (verbs(role, "Role", "pods/log"), verbs(role, "Role", "clusterroles")) == ({"get"}, {"bind"})
    assert not verbs(role, "Role", "ingresses")
    assert "may also create: Ingress" in output


def test_a_chart_that_needs_a_value_still_gives_a_project(tmp_path):
    template = (
        'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ required "give a name" .Values.name }}}\n'
    )
    write_files(tmp_path / "chart", {"Chart.yaml": CHART["Chart.yaml"], "templates/a.yaml": template})
    assert "give a name" in operator(tmp_path, "new shop --helm-chart=chart")
    assert "create" in verbs(tmp_path / "shop/deploy/role.yaml", "Role", "configmaps")


def test_the_api_server_enforces_the_charts_schema(tmp_path, source, sandbox, cluster):
    operator(tmp_path, f"new shop --helm-chart={source}/web-shop --api-version={unique_group()}/v1")
    project = tmp_path / "shop"
    assert spec_schema(next(project.glob("deploy/crds/*_crd.yaml")))["properties"]["size"]["description"]
    sandbox.install_project(project)
    [sample] = Project(project).samples()
    free = {"port": 80, "tree": [[[]]], "either": ["a"], "anything": {"a": 1}, "unlisted": {"b": 2}}
    for spec in (sample["spec"], free):
        assert cluster.create(sample | {"spec": spec}, dry_run=True)["spec"] == spec
    for spec in ({"size": 0}, {"image": {"tag": 1}}, {"extra": {"a": 1}}, {"mode": "c"}):
        with pytest.raises(ApiError, match=f"spec.{next(iter(spec))}"):
            cluster.create(sample | {"spec": spec}, dry_run=True)
