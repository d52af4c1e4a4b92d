"""The keys of a chart's entry in watches.yaml, and charts that change under a running operator."""

import shutil

import pytest

from charts import CHART, Helm, chart_files, revisions, run_now, text
from helpers import REPOSITORY, Kind, config_map, unique_group, write_files, write_project
from watchkeeper.kube.yaml.documents import read_objects
from watchkeeper.testing import Operator, eventually

GROUP = unique_group()
APP, NAMED, LOOKING, UNWATCHED, UPDATING, SKIPPING, NGINX = (
    Kind(name, group=GROUP)
    for name in ("App", "Named", "Looking", "Unwatched", "Updating", "Skipping", "Web")
)
GLOBAL = Kind("Global", group=GROUP, namespaced=False)
RANDOM_SECRET = text("Secret", "random", stringData={"password": "{{ randAlphaNum 24 }}"})
OVERRIDES = {
    "data.repository": '{{ ("$IMAGE" | split ":")._0 }}',
    "data.tag": '{{ env "IMAGE" | splitList ":" | last }}',
    r"data.a\.b": r"x\,y$UNSET",
    "list": "{one,two}",
}


@pytest.fixture(scope="module")
def helm(tmp_path_factory, sandbox):
    return Helm(tmp_path_factory.mktemp("helm"), sandbox, 4)


@pytest.fixture(scope="module", autouse=True)
def operator(helm, tmp_path_factory, sandbox):
    watches = [
        APP.watch(chart="chart"),
        GLOBAL.watch(chart="chart"),
        NAMED.watch(chart="chart", releaseName="{{ .Kind }}-{{ .Name }}", overrideValues=OVERRIDES),
        LOOKING.watch(chart="chart", dryRunOption="server"),
        UNWATCHED.watch(chart="chart", watchDependentResources=False, reconcilePeriod="1s"),
        UPDATING.watch(chart="updating", crds="update"),
        SKIPPING.watch(chart="skipping", crds="skip"),
        NGINX.watch(chart=str(REPOSITORY / "helm-charts/nginx")),
    ]
    files = chart_files() | chart_files("updating") | chart_files("skipping")
    kinds = [APP, GLOBAL, NAMED, LOOKING, UNWATCHED, UPDATING, SKIPPING, NGINX]
    project = write_project(tmp_path_factory.mktemp("project"), watches, files, kinds)
    with Operator(
        project, sandbox, env=helm.env | {"IMAGE": "example/app:7", "HELM_DRIVER": "configmap"}
    ) as running:
        yield running


def test_overrides_and_release_name(cluster):
    listed = text("ConfigMap", "list", data={"list": "{{ join `+` .Values.list }}"})
    spec = {"data": {"tag": "mine", "own": "1"}, "list": ["a", "b", "c"], "objects": [listed]}
    app = cluster.wait_ready(cluster.create(NAMED.new(spec=spec)))
    assert revisions(cluster, "named-sample") == {1: "deployed"}
    expected = {"repository": "example/app", "tag": "7", "a.b": "x,y", "own": "1", "colour": "blue"}
    assert cluster.get("ConfigMap", "named-sample")["data"] == expected
    assert cluster.get("ConfigMap", "list")["data"] == {"list": "one+two"}

    def warnings():
        return [event["message"] for event in cluster.events(app) if event["reason"] == "OverrideValuesInUse"]

    eventually(lambda: len(warnings()) == len(OVERRIDES))
    assert 'Chart value "data.tag" overridden to "7" by operator\'s watches.yaml' in warnings()


@pytest.mark.parametrize(
    "proof", [("Secret", "sh.helm.release.v1.earlier.v1"), ("ConfigMap", "earlier")], ids=["record", "object"]
)
def test_a_release_that_names_the_resource_keeps_its_earlier_name(cluster, helm, operator, proof):
    app = cluster.create(APP.new(annotations={"watchkeeper.dev/paused": "true"}))
    helm.by_hand(cluster, "install", "earlier", operator.project / "chart")
    owner = {"apiVersion": APP.api_version, "kind": APP.kind, "name": "sample", "uid": app["metadata"]["uid"]}
    cluster.patch(cluster.get(*proof), {"metadata": {"ownerReferences": [owner]}})
    cluster.set_status(app, {"deployedRelease": {"name": "earlier"}})
    cluster.wait_ready(cluster.patch(app, {"metadata": {"annotations": None}}))
    assert (revisions(cluster, "earlier"), revisions(cluster)) == ({1: "deployed"}, {})


def test_a_cluster_scoped_resource_has_its_release_in_default(cluster):
    name, default = cluster.namespace, cluster.in_namespace("default")
    app = cluster.wait_ready(cluster.create(GLOBAL.new(name)))
    assert revisions(default, name) == {1: "deployed"}
    cluster.delete(app)
    cluster.wait_gone(app)
    assert default.find("ConfigMap", name) is None


def test_with_the_server_option_a_lookup_is_followed(cluster, operator):
    source = cluster.create(config_map("source", {"word": "one"}))
    copy = text(
        "ConfigMap",
        "copy",
        data={"word": "{{ (lookup `v1` `ConfigMap` .Release.Namespace `source`).data.word }}"},
    )
    app = cluster.wait_ready(cluster.create(LOOKING.new(spec={"objects": [copy, RANDOM_SECRET]})))
    run_now(cluster, app, operator)
    assert revisions(cluster) == {1: "deployed"}
    cluster.patch(source, {"data": {"word": "two"}})
    eventually(lambda: cluster.get("ConfigMap", "copy")["data"] == {"word": "two"})


def test_a_recheck_repairs_what_is_not_watched(cluster, helm):
    cluster.wait_ready(cluster.create(UNWATCHED.new()))
    cluster.delete("ConfigMap", "sample")
    cluster.wait_for("ConfigMap", "sample")
    assert len(helm.starts(cluster)) == 1


def test_a_custom_object_is_repaired_and_keeps_additions(cluster):
    paused = {"watchkeeper.dev/paused": "true"}
    child = text(
        LOOKING.kind,
        "child",
        paused,
        LOOKING.api_version,
        spec={"size": 1, "items": [{"name": "a", "on": True}]},
    )
    cluster.wait_ready(cluster.create(APP.new(spec={"objects": [child]})))
    edited = {"size": 2, "theirs": 1, "items": [{"name": "theirs"}, {"name": "a", "on": False}]}
    live = cluster.patch(cluster.get(LOOKING.gvk, "child"), {"spec": edited})
    expected = {"size": 1, "theirs": 1, "items": [{"name": "theirs"}, {"name": "a", "on": True}]}
    eventually(lambda: cluster.get(live)["spec"] == expected)


def test_an_edited_chart_upgrades_only_if_it_renders_differently(cluster, operator):
    app = cluster.wait_ready(cluster.create(SKIPPING.new()))
    write_files(operator.project, {"skipping/templates/_unused.tpl": "{{/* Nothing. */}}"})
    run_now(cluster, app, operator)
    assert revisions(cluster) == {1: "deployed"}
    skipped = Kind("Skipped")
    write_files(
        operator.project, {"skipping/templates/NOTES.txt": "New", "skipping/crds/new.yaml": skipped.crd()}
    )
    run_now(cluster, app, operator)
    assert revisions(cluster) == {1: "superseded", 2: "deployed"}
    assert cluster.find(skipped.crd()) is None


def test_only_a_capability_that_the_chart_asks_for_upgrades_it(cluster, operator, sandbox, helm):
    wanted = Kind("Wanted")
    asks = text(
        "ConfigMap", "asks", data={"has": f"{{{{ .Capabilities.APIVersions.Has `{wanted.api_version}` }}}}"}
    )
    asking = cluster.wait_ready(cluster.create(APP.new("asking", {"objects": [asks]})))
    other = cluster.new_namespace()
    version = text("ConfigMap", "version", data={"minor": "{{ .Capabilities.KubeVersion.Minor }}"})
    indifferent = other.wait_ready(other.create(APP.new(spec={"objects": [version]})))
    sandbox.install_crds([wanted.crd()])

    def has_noticed():
        run_now(cluster, asking, operator)
        return cluster.get("ConfigMap", "asks")["data"] == {"has": "true"}

    eventually(has_noticed, 20)
    run_now(other, indifferent, operator)
    assert len(helm.starts(other)) == 1


@pytest.mark.parametrize(
    ("kind", "folder"), [(APP, "chart"), (UPDATING, "updating")], ids=["create", "update"]
)
def test_crds_follow_the_policy_and_are_never_deleted(cluster, operator, helm, tmp_path, kind, folder):
    group = unique_group()
    first, added, unused = (Kind(name, group=group) for name in ("First", "Added", "Unused"))
    chart = operator.project / folder
    write_files(chart, {"crds/first.yaml": first.crd()})
    app = cluster.wait_ready(
        cluster.create(kind.new(spec={"on": {"enabled": True}, "off": {"enabled": False}}))
    )

    for name, subkind in (("on", added), ("off", unused)):
        metadata = {"apiVersion": "v2", "name": name, "version": "1.0.0"}
        write_files(tmp_path / name, {"Chart.yaml": metadata, "crds/kind.yaml": subkind.crd()})
        (chart / "charts").mkdir(exist_ok=True)
        shutil.move(
            shutil.make_archive(tmp_path / name, "gztar", tmp_path, name), chart / f"charts/{name}-1.0.0.tgz"
        )
    changed = first.crd()
    changed["spec"]["names"]["categories"] = ["changed"]
    needs = [{"name": name, "version": "1.0.0", "condition": f"{name}.enabled"} for name in ("on", "off")]
    version_two = {
        "Chart.yaml": CHART["Chart.yaml"] | {"version": "2.0.0", "dependencies": needs},
        "crds/first.yaml": changed,
        "templates/added.yaml": added.new("made"),
    }
    write_files(chart, version_two)
    try:
        run_now(cluster, app, operator)
        cluster.wait_for(added.gvk, "made")
        cluster.delete(app)
        cluster.wait_gone(app)
    finally:
        shutil.rmtree(chart)
        write_files(chart, CHART)
    assert ("categories" in cluster.get(first.crd())["spec"]["names"]) == (kind is UPDATING)
    assert cluster.find(unused.crd()) is None
    for crd in (first.crd(), added.crd()):
        assert cluster.get(crd)["metadata"].keys().isdisjoint({"ownerReferences", "deletionTimestamp"})


def test_a_chart_is_not_upgraded_for_the_capabilities_that_its_own_crds_add(cluster, operator):
    # Until its Secret exists, the chart draws another password at each use, as many public ones do.
    own = "lookup `v1` `Secret` .Release.Namespace `own`"
    password = f"{{{{ dig `data` `word` (randAlphaNum 12 | b64enc) ({own}) }}}}"
    first, added = Kind("First", group=unique_group()), Kind("Added", group=unique_group())
    asked = {
        kind.gvk.kind: f"{{{{ .Capabilities.APIVersions.Has `{kind.api_version}` }}}}"
        for kind in (first, added)
    }
    objects = [
        text("Secret", "own", data={"word": password}),
        text("ConfigMap", "seen", data=asked | {"checksum": password}),
    ]
    crds = write_files(operator.project / "chart/crds", {"first.yaml": first.crd()})
    try:
        app = cluster.wait_ready(cluster.create(APP.new(spec={"objects": objects})))
        run_now(cluster, app, operator)
        assert revisions(cluster) == {1: "deployed"}
        assert cluster.get("ConfigMap", "seen")["data"]["First"] == "true"

        write_files(crds, {"added.yaml": added.crd()})
        objects += [text("Secret", "other", data={"word": password.replace("`own`", "`other`")})]
        objects += [text("ConfigMap", "sum", data={"checksum": password.replace("`own`", "`other`")})]
        cluster.wait_ready(cluster.patch(app, {"spec": {"objects": objects}}))
        run_now(cluster, app, operator)
        assert revisions(cluster) == {1: "superseded", 2: "deployed"}
        assert cluster.get("ConfigMap", "seen")["data"]["Added"] == "true"
    finally:
        shutil.rmtree(crds)


def test_the_example_chart_meets_the_restricted_pod_standard(cluster):
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.patch(cluster.get("Namespace", cluster.namespace), {"metadata": {"labels": restricted}})
    [sample] = read_objects(REPOSITORY / "deploy/crds/web.example.com_v1alpha1_nginx_cr.yaml")
    cluster.wait_ready(cluster.create(NGINX.new("example", sample["spec"])))
    eventually(lambda: len(cluster.list("Pod")) == sample["spec"]["replicaCount"])
    assert cluster.get("ConfigMap", "nginx-example")["data"]["index.html"] == sample["spec"]["page"]
