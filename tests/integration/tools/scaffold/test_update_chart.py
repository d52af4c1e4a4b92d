"""`operator update chart`, with the real Helm against a repository and a registry on loopback."""

import pytest
import yaml

from chart_server import ChartServer, own_helm_home  # noqa: F401
from charts import chart_files, failure, text
from helpers import Kind, write_files, write_project
from scaffolding import operator, refusal, snapshot
from watchkeeper.backends.helm.authoring.fetching import helm
from watchkeeper.testing import Operator

pytestmark = pytest.mark.usefixtures("own_helm_home")
SOURCE = "helm-charts/shop.source.yaml"
BY_NAME = "--helm-chart=shop --helm-chart-repo={url}"


def chart(version, files=None, name="shop", **metadata):
    head = {"apiVersion": "v2", "name": name, "version": version, **metadata}
    return {"Chart.yaml": head, "templates/main.yaml": text("ConfigMap", name), **(files or {})}


@pytest.fixture
def server():
    with ChartServer() as running:
        for version in ("1.0.0", "1.1.0", "2.0.0"):
            running.publish(chart(version))
        yield running


@pytest.fixture
def start(tmp_path, server):
    def new(version="1.0.0", source=BY_NAME):
        flags = source.format(url=server.url, address=server.address)
        operator(tmp_path, f"new op {flags} --helm-chart-version='{version}'")
        return tmp_path / "op"

    return new


def version_of(project, name="shop"):
    return yaml.safe_load((project / f"helm-charts/{name}/Chart.yaml").read_text())["version"]


@pytest.mark.parametrize("source", [BY_NAME, "--helm-chart=oci://{address}/charts/shop"])
def test_an_update_replaces_the_chart_and_its_dependencies_and_nothing_else(server, start, source):
    for name in ("db", "cache"):
        server.publish(chart("1.0.0", name=name))
    db = {"name": "db", "version": "1.x", "repository": server.url}
    cache = {"name": "cache", "version": "1.0.0", "repository": f"oci://{server.address}/charts"}
    server.publish(chart("3.0.0", {"files/old": "a"}, dependencies=[db]))
    project = start("3.0.0", source)
    assert (project / "helm-charts/shop/charts/db/Chart.yaml").exists()
    before = snapshot(project)

    added = {
        "templates/job.yaml": text("Job", "a", api_version="batch/v1"),
        "templates/web.yaml": "{{ if .Values.web }}\napiVersion: v1\nkind: Service\n{{ end }}",
        "values.yaml": {"web": False},
        "values.schema.json": '{"type": "object"}',
    }
    server.publish(chart("3.1.0", added, dependencies=[cache]))
    output = operator(project, "update chart")

    assert "shop: 3.0.0 -> 3.1.0\n" in output
    dependency = {"charts/cache", "charts/cache/Chart.yaml", "charts/cache/templates/main.yaml"}
    folders = {"templates", "charts", "charts/cache/templates"}
    assert snapshot(project / "helm-charts/shop").keys() == {*chart("", added), *dependency, *folders}
    after = snapshot(project)
    changed = {path for path in before | after if before.get(path) != after.get(path)}
    assert {path for path in changed if not path.startswith("helm-charts/shop/")} == {SOURCE}
    for words in ("jobs", "deploy/role.yaml", "also create: Service", "your samples", "Your CRD"):
        assert words in output
    assert "configmaps" not in output

    assert operator(project, "update chart helm-charts/shop/") == "shop: unchanged at 3.1.0\n"
    assert snapshot(project) == after


def test_a_range_is_remembered_until_another_version_is_given(server, start):
    project = start("1.x")
    stored = yaml.safe_load((project / SOURCE).read_text())
    assert stored.pop("files").keys() == {"Chart.yaml", "templates/main.yaml"}
    assert stored == {
        "format": 1,
        "chart": "shop",
        "repository": server.url,
        "constraint": "1.x",
        "version": "1.1.0",
    }
    assert "unchanged at 1.1.0, the newest that 1.x allows" in operator(project, "update chart")
    server.publish(chart("1.2.0"))
    assert "1.1.0 -> 1.2.0" in operator(project, "update chart")
    assert "1.2.0 -> 1.0.0" in operator(project, "update chart --version 1.0.0")
    assert "1.0.0 -> 2.0.0" in operator(project, "update chart")


def test_a_pre_release_does_not_fall_back_to_an_older_release(server, start):
    server.publish(chart("3.0.0-rc.1"))
    assert "unchanged at 3.0.0-rc.1" in operator(start("3.0.0-rc.1"), "update chart")


def test_a_tag_is_only_where_a_chart_starts(start):
    project = start("", "--helm-chart=oci://{address}/charts/shop:1.0.0")
    assert "1.0.0 -> 2.0.0" in operator(project, "update chart")


def test_a_repository_that_helm_knows_by_name_is_read_again(server, start):
    helm("repo", "add", "ours", server.url)
    project = start("2.0.0", "--helm-chart=ours/shop")
    server.publish(chart("2.1.0"))
    assert "2.0.0 -> 2.1.0" in operator(project, "update chart")


def test_an_archives_url_is_one_version_and_its_token_is_not_stored(server, start):
    project = start("", "--helm-chart={url}/shop-1.0.0.tgz?token=hush")
    assert "hush" not in (project / SOURCE).read_text()
    assert "the only version at its address" in operator(project, "update chart")
    assert "leave out --version" in refusal(project, "update chart --version 2.0.0")
    assert "1.0.0 -> 2.0.0" in operator(project, f"update chart --helm-chart {server.url}/shop-2.0.0.tgz")


def test_a_password_is_neither_stored_nor_shown(server, start):
    server.login = "ann:hush"
    project = start(source="--helm-chart=shop --helm-chart-repo=http://ann:hush@{address}")
    assert "stores no credentials" in refusal(project, "update chart")
    update = f"update chart --helm-chart-repo=http://ann:hush@{server.address}"
    assert "hush" not in refusal(project, f"{update} --version 9.0.0")
    assert "1.0.0 -> 2.0.0" in operator(project, update)
    assert not [path for path, data in snapshot(project).items() if b"hush" in (data or b"")]


def test_local_edits_are_named_and_only_force_discards_them(start):
    project = start()
    folder = project / "helm-charts/shop"
    write_files(folder, {"Chart.yaml": chart("1.0.0", description="Ours")["Chart.yaml"], "mine/a": "a"})
    (folder / "templates/main.yaml").unlink()
    message = refusal(project, "update chart")
    for words in ("changed  Chart.yaml", "added    mine/a", "removed  templates/main.yaml", "`patches`"):
        assert words in message
    assert "unchanged" in operator(project, "update chart --version 1.0.0")
    assert (folder / "mine/a").exists()
    assert "1.0.0 -> 2.0.0" in operator(project, "update chart --force")
    assert snapshot(folder).keys() == {"Chart.yaml", "templates", "templates/main.yaml"}


def test_other_line_ends_are_no_edit(start):
    project = start()
    path = project / "helm-charts/shop/Chart.yaml"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert "1.0.0 -> 2.0.0" in operator(project, "update chart")


def test_a_failed_download_leaves_every_chart_as_it_was(server, start):
    project = start()
    server.publish(chart("1.0.0", name="till"))
    operator(project, f"create api --helm-chart=till --helm-chart-repo={server.url}")
    lost = {"name": "lost", "version": "1.0.0", "repository": server.url}
    server.publish(chart("2.0.0", name="till", dependencies=[lost]))
    assert "cannot get the dependency lost" in refusal(project, "update chart")
    assert "name one of: shop, till" in refusal(project, "update chart --version 2.0.0")
    assert "the source gives till" in refusal(
        project, f"update chart shop --helm-chart={server.url}/till-1.0.0.tgz"
    )


def test_a_chart_with_no_source_file_is_compared_with_its_published_version(server, start):
    project = start()
    (project / SOURCE).unlink()
    assert "--helm-chart" in refusal(project, "update chart")
    assert "doesn't say where shop came from" in refusal(project, "update chart shop")
    assert "cannot tell whether" in refusal(
        project, f"update chart shop --helm-chart={server.url}/shop-2.0.0.tgz"
    )
    update = "update chart shop --version=1.x " + BY_NAME.format(url=server.url)
    write_files(project, {"helm-charts/shop/mine": "a"})
    assert "added    mine" in refusal(project, update)
    (project / "helm-charts/shop/mine").unlink()
    assert "1.0.0 -> 1.1.0" in operator(project, update)
    assert "unchanged at 1.1.0" in operator(project, "update chart")


def test_a_second_version_stays_at_that_version(start):
    project = start()
    assert "beside shop at 1.0.0" in operator(project, "update chart shop --version 1.1.0 --as shop-1.1")
    assert (version_of(project), version_of(project, "shop-1.1")) == ("1.0.0", "1.1.0")
    assert "already exists" in refusal(project, "update chart shop --as shop-1.1")
    operator(project, "update chart")
    assert (version_of(project), version_of(project, "shop-1.1")) == ("2.0.0", "1.1.0")


def test_a_second_kind_does_not_mix_two_versions_of_a_chart(server, start):
    server.publish(chart("0.9.0", {"old": "a"}))
    project = start("0.9.0")
    create = "create api --kind=Other " + BY_NAME.format(url=server.url)
    assert "operator update chart shop --version 2.0.0" in refusal(project, create)
    operator(project, f"{create} --force")
    assert not (project / "helm-charts/shop/old").exists()
    assert "unchanged at 2.0.0" in operator(project, "update chart")


@pytest.mark.parametrize(
    ("stored", "arguments", "words"),
    [
        ("format: 2", "", "upgrade Watchkeeper"),
        ("format: 1\nchart: [a]", "", "`chart` is missing or has the wrong type"),
        ("", "", "`format` is missing"),
        ("", "till", "name one of: shop"),
        ("", "../shop", "can't name a chart"),
    ],
)
def test_a_wrong_name_or_source_file_is_explained(tmp_path, stored, arguments, words):
    write_files(tmp_path, {"helm-charts/shop/Chart.yaml": chart("1.0.0")["Chart.yaml"], SOURCE: stored})
    assert words in refusal(tmp_path, f"update chart {arguments}")


def test_a_running_operator_never_fetches(tmp_path, server, sandbox, cluster):
    kind, needed = Kind("App"), {"name": "shop", "version": "1.x", "repository": server.url}
    needed |= {"condition": "shop.enabled"}
    files = chart_files("helm-charts/mall", chart("1.0.0", name="mall", dependencies=[needed]))
    files["helm-charts/mall.source.yaml"] = {"format": 1, "chart": "mall", "repository": server.url}
    project = write_project(tmp_path, [kind.watch(chart="helm-charts/mall")], files, [kind])
    with Operator(project, sandbox):
        app = cluster.wait_ready(cluster.create(kind.new(spec={"shop": {"enabled": False}})))
        cluster.patch(app, {"spec": {"shop": {"enabled": True}}})
        assert "missing in charts/" in failure(cluster, app, "Irreconcilable")["message"]
    assert server.calls == []
