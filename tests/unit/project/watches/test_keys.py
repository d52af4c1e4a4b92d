"""What each key of watches.yaml means."""

import sys

import pytest

from helpers import REPOSITORY, write_files
from watchkeeper.backends.ansible.declaration import AnsibleOptions, Playbook, Role
from watchkeeper.backends.helm.declaration import Chart, HelmOptions
from watchkeeper.backends.python.declaration import Handler
from watchkeeper.kube.objects import GVK
from watchkeeper.kube.selectors import Requirement, Selector
from watchkeeper.project.watches.model import Finalizer, Trigger, Watch
from watchkeeper.project.watches.webhooks import Webhook

DEFAULTS = (AnsibleOptions(), HelmOptions())
APP = GVK("cache.example.com", "v1", "App")
HEAD = "- group: cache.example.com\n  version: v1\n  kind: App\n"
ROLE = HEAD + "  role: app\n"
CHART = HEAD + "  chart: helm-charts/app\n"


def test_an_entry_with_only_content_has_the_models_defaults(load, project):
    loaded = load(ROLE)
    assert loaded.watches == (Watch(APP, Role(project / "roles/app"), "watches.yaml:1", options=DEFAULTS),)
    assert loaded.warnings == ()


@pytest.mark.parametrize(
    ("line", "field", "value"),
    [
        ("reconcilePeriod: 360m", "reconcile_period", 21600),
        ("reconcilePeriod: 1m30s", "reconcile_period", 90),
        ("reconcilePeriod: 0", "reconcile_period", None),
        ('reconcilePeriod: "0s"', "reconcile_period", None),
        ("timeout: 3s", "timeout", 3),
        ("maxConcurrentReconciles: 4", "max_concurrent_reconciles", 4),
        ("manageStatus: False", "manage_status", False),
        ("MANAGESTATUS: no", "manage_status", False),
        ("manageStatus:", "manage_status", True),
        ("runOnce: True", "run_once", True),
        ("prune: 'true'", "prune", True),
        ("ownOnApply: false", "own_on_apply", False),
        ("watchDependentResources: false", "watch_dependent_resources", False),
        ("watchDependentResources: false", "watch_read_resources", False),
        ("watchReadResources: false", "watch_read_resources", False),
        ("watchClusterScopedResources: true", "watch_cluster_scoped_resources", True),
        ("watchAnnotationsChanges: true", "watch_annotations_changes", True),
        ("watchOwnWrites: true", "watch_own_writes", True),
        ("snakeCaseParameters: false", "snake_case", "none"),
        ("snakeCaseParameters: top-level", "snake_case", "top-level"),
        ("snakeCaseParameters: legacy", "snake_case", "legacy"),
        ("markUnsafe: false", "mark_unsafe", False),
        ("legacyMeta: false", "legacy_meta", False),
        ("maxRunnerArtifacts: 5", "max_runner_artifacts", 5),
        ("maxRunnerArtifacts: 0", "max_runner_artifacts", 20),
        ("blacklist: [{version: v1, kind: Secret}]", "blacklist", {GVK("", "v1", "Secret")}),
        (
            "finalizer: {name: tidy, vars: {state: absent}}",
            "finalizer",
            Finalizer("tidy", None, {"state": "absent"}),
        ),
        (
            "selector: {matchLabels: {a: true, b: 1.10},"
            " matchExpressions: [{key: c, operator: Exists, values: []}]}",
            "selector",
            Selector(
                (
                    Requirement("a", "In", ("true",)),
                    Requirement("b", "In", ("1.10",)),
                    Requirement("c", "Exists"),
                )
            ),
        ),
        (
            "triggers: [{group: apps, version: v1, kind: Deployment, childStatus: true},"
            " {version: v1, kind: Pod, byLabel: a.io/b}]",
            "triggers",
            (
                Trigger(GVK("apps", "v1", "Deployment"), child_status=True),
                Trigger(GVK("", "v1", "Pod"), by_label="a.io/b"),
            ),
        ),
        (
            "vars: {a: 0755, b: 1e3, c: 2024-01-02, d: 1:30, e: yes, f: '1', g: ~,"
            " 7: [!!str 1], camelCase: 1_000}",
            "vars",
            {"a": 493, "b": 1000, "c": "2024-01-02", "d": "1:30", "e": True, "f": "1", "g": None}
            | {"7": ["1"], "camelCase": 1000},
        ),
    ],
)
def test_key_of_a_role(load, line, field, value):
    loaded = load(f"{ROLE}  {line}\n")
    [watch] = loaded.watches
    assert (vars(watch) | vars(AnsibleOptions.of(watch)))[field] == value
    assert loaded.warnings == ()


def test_keys_of_a_chart(load, project):
    [watch] = load(
        CHART + "  overrideValues: {a.b: false, tag: 1.10, none: }\n  dryRunOption: server\n"
        "  releaseName: '{{ .Name }}-x'\n  crds: update\n"
    ).watches
    assert watch.content == Chart(project / "helm-charts/app")
    options = HelmOptions.of(watch)
    assert options.override_values == {"a.b": "false", "tag": "1.10", "none": ""}
    assert (options.dry_run_option, options.release_name, options.crds) == (
        "server",
        "{{ .Name }}-x",
        "update",
    )
    assert watch.watch_cluster_scoped_resources


def test_a_handler_and_its_finalizer(load, project):
    [watch] = load(
        HEAD + "  handler: a.b:run\n  finalizer:\n    name: a.io/f\n    handler: a.b:end\n"
    ).watches
    assert watch.content == Handler("a.b", "run", project, "watches.yaml:4")
    assert watch.finalizer == Finalizer("a.io/f", Handler("a.b", "end", project, "watches.yaml:7"))


def test_the_playbook_wins_over_the_role(load, project):
    loaded = load(ROLE + "  playbook: playbooks/app.yml\n")
    assert loaded.watches[0].content == Playbook(project / "playbooks/app.yml")
    assert loaded.warnings == ("watches.yaml:4: role is ignored: the playbook runs instead; remove it",)


def test_a_key_of_another_type_of_content_warns(load):
    assert "overrideValues is ignored" in load(ROLE + "  overrideValues: {a: b}\n").warnings[0]
    loaded = load(CHART + "  finalizer: {name: f}\n")
    assert loaded.watches[0].finalizer is None
    assert "finalizer is ignored" in loaded.warnings[0]


def test_variables_expand_in_an_ansible_entry_and_never_become_structure(load, monkeypatch):
    variables = {"ROLE": "app", "FLAG": "false", "N": "3", "TAG": "1.10", "TEXT": "x: y # z\n- [$N"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("UNSET", raising=False)
    [watch] = load(
        HEAD + "  role: ${ROLE}\n  manageStatus: $FLAG\n"
        '  vars: {n: ${N}, quoted: "$N", flag: $FLAG, tag: $TAG, text: $TEXT, unset: $UNSET, end: 5$}\n'
    ).watches
    assert (watch.content.path.name, watch.manage_status) == ("app", False)
    assert watch.vars == {
        "n": 3,
        "quoted": "3",
        "flag": False,
        "tag": "1.10",
        "text": variables["TEXT"],
        "unset": "${UNSET}",
        "end": "5$",
    }


def test_in_a_chart_only_override_values_expand_and_unset_is_empty(load, monkeypatch):
    monkeypatch.setenv("IMG", "a:1")
    monkeypatch.delenv("UNSET", raising=False)
    [watch] = load(
        CHART + "  releaseName: $IMG\n  overrideValues:\n    a: '{{ \"${IMG}\" }}$UNSET'\n"
    ).watches
    options = HelmOptions.of(watch)
    assert (options.release_name, options.override_values) == ("$IMG", {"a": '{{ "a:1" }}'})


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("role: ./roles/app/", "roles/app"),
        ("role: app/", "roles/app"),
        ("role: /opt/ansible/roles/app", "roles/app"),
        ("playbook: /opt/ansible/playbooks/app.yml", "playbooks/app.yml"),
        ("chart: /opt/helm/helm-charts/app/", "helm-charts/app"),
    ],
)
def test_spellings_of_a_path(load, project, line, path):
    assert load(f"{HEAD}  {line}\n").watches[0].content.path == project / path


def test_the_roles_path_comes_first_and_the_argument_replaces_the_variable(load, tmp_path, monkeypatch):
    write_files(tmp_path, {"a/app/x": "", "b/roles/app/x": ""})
    monkeypatch.setenv("ANSIBLE_ROLES_PATH", f"{tmp_path}/none:{tmp_path}/a")
    assert load(ROLE).watches[0].content.path == tmp_path / "a/app"
    assert load(ROLE, roles_path=f"{tmp_path}/b").watches[0].content.path == tmp_path / "b/roles/app"


def test_a_path_may_be_relative_to_the_working_folder(load, tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path.resolve(), {"site.yml": ""}))
    assert load(HEAD + "  playbook: site.yml").watches[0].content.path == tmp_path.resolve() / "site.yml"


def test_the_users_collection_wins_over_an_installed_one(load, tmp_path, monkeypatch):
    inner = "ansible_collections/ns/coll/roles/web"
    write_files(tmp_path, {f"mine/{inner}/x": "", f"site/{inner}/x": ""})
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "site")])
    text = HEAD + "  role: ns.coll.web"
    assert load(text).watches[0].content == Role(tmp_path / "site" / inner, "ns.coll.web")
    assert (
        load(text, collections_path=f"{tmp_path}/mine").watches[0].content.path == tmp_path / "mine" / inner
    )


def test_webhooks(load, project):
    pods, first, second = load("""
        - version: v1
          kind: Pod
          webhooks:
            - {type: mutating, playbook: playbooks/app.yml}
            - type: Validating
              playbook: playbooks/app.yml
              path: guard
              operations: [delete]
              failurePolicy: Ignore
              timeoutSeconds: 3
              sideEffects: NoneOnDryRun
              namespaceSelector: {matchExpressions: [{key: a, operator: NotIn, values: [b]}]}
              objectSelector: {}
              matchConditions: [{name: all, expression: true}]
        - {group: a.io, version: v1, kind: A,
           webhooks: [{type: conversion, role: app}, {type: validating, role: app}]}
        - {group: a.io, version: v1, kind: B, webhooks: [{type: conversion, role: app}]}
    """).watches
    playbook = Playbook(project / "playbooks/app.yml")
    outside = {"matchExpressions": [{"key": "a", "operator": "NotIn", "values": ["b"]}]}
    assert pods.content is None
    assert pods.webhooks == (
        Webhook("mutating", playbook, "/mutate--v1-pod", "watches.yaml:4"),
        Webhook(
            *("validating", playbook, "/guard", "watches.yaml:5", 3, "NoneOnDryRun", ("DELETE",), "Ignore"),
            *(outside, {}, ({"name": "all", "expression": "true"},)),
        ),
    )
    assert [hook.path for hook in first.webhooks + second.webhooks] == [
        "/convert",
        "/validate-a-io-v1-a",
        "/convert",
    ]


def test_the_reference_has_every_key():
    page = (REPOSITORY / "docs/reference/watches.md").read_text()
    assert [key for key in Watch.names() if f"`{key}`" not in page] == []
