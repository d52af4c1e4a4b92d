"""The parts of the Helm backend that do no I/O."""

import pytest
import yaml

from watchkeeper.backends.helm import names
from watchkeeper.backends.helm.chart import values
from watchkeeper.backends.helm.objects import drift
from watchkeeper.backends.helm.release import comparison
from watchkeeper.backends.helm.release.comparison import Change, Inputs
from watchkeeper.backends.helm.release.manifest import Manifest
from watchkeeper.backends.helm.release.revision import Release
from watchkeeper.kube.objects import SECRET, Ref
from watchkeeper.proxy.masking import Masker

HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"


def release(data):
    record = {"name": "a", "namespace": "b", "version": 1, "info": {}, "chart": {"metadata": {"name": "c"}}}
    return Release(record | {"manifest": f"{HEAD}data: {data}"})


def shown(text):
    manifest, mask = Manifest(text), Masker()
    manifest.register_secrets(mask)
    return manifest.shown(mask)


@pytest.mark.parametrize(
    ("label", "change"),
    [
        ("v1-a-b-c", Change.NONE),
        ("v1-x-x-c", Change.VALUES),
        ("v1-x-b-x", Change.CHART),
        ("v1-a-b-x", Change.UNKNOWN),
        ("v2-a-b-c", Change.UNKNOWN),
        ("", Change.UNKNOWN),
    ],
)
def test_the_label_says_what_changed(label, change):
    assert comparison.change_since(label, Inputs("a", "b", "c")) is change


@pytest.mark.parametrize(
    ("stored", "same"), [("{key: 0, size: 1}", True), ("{key: 0, size: 2}", False), ("{size: 1}", False)]
)
def test_only_what_differs_by_chance_is_overlooked(stored, same):
    renderings = release("{key: 1, size: 1}"), release("{key: 2, size: 1}")
    assert comparison.same_except_random(release(stored), *renderings) is same


def test_a_manifest_is_read_as_helm_reads_it():
    [obj] = Manifest(
        HEAD + "data: {9000: 22:22, a: y, b: 1e3, c: 0o14, d: 2026-01-01, e: 12e3456, true: =}"
    ).objects
    assert obj["data"] == {
        "9000": "22:22",
        "a": True,
        "b": 1000,
        "c": 12,
        "d": "2026-01-01",
        "e": "12e3456",
        "true": "=",
    }


def test_a_secret_in_a_list_is_hidden_and_names_survive():
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "postgres"},
        "stringData": {"user": "postgres", "pin": "4711"},
    }
    plain = "---\n# Source: a.yaml\n" + HEAD
    text = shown(plain + "---\n" + yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [secret]}))
    assert text.startswith(plain)
    assert Manifest(text).objects[1] == secret | {"stringData": {"user": "********", "pin": "********"}}


def test_what_cannot_be_parsed_is_not_shown():
    assert "hunter2" not in shown("kind: Secret\nstringData: {a: &x hunter2, b: &x other}\n")


def test_a_huge_manifest_is_shown_as_its_names():
    text = shown(f"{HEAD}data: {{a: {'x' * 600_000}}}")
    assert Manifest(text).objects == [yaml.safe_load(HEAD)]


def test_the_names_of_a_huge_manifest_say_what_helm_operator_must_keep():
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
    claim["metadata"] = {"name": "data", "annotations": {"helm.sh/resource-policy": "keep"}}
    text = shown(f"{HEAD}data: {{a: {'x' * 600_000}}}\n---\n{yaml.safe_dump(claim | {'spec': {}})}")
    assert Manifest(text).objects == [yaml.safe_load(HEAD), claim]


def test_a_repair_neither_deletes_nor_repeats_what_is_there():
    chart = {
        "metadata": {"name": "a", "annotations": None},
        "stringData": {"k": "v"},
        "rules": [],
        "status": {"a": 1},
    }
    wanted = drift.as_written(chart, Ref(SECRET, "b", "a"), "release", "b")
    live = {"metadata": wanted["metadata"] | {"uid": "1"}, "data": {"k": "dg==", "theirs": ""}, "rules": [1]}
    assert drift.differences(wanted, live) == {}
    assert drift.differences(wanted, live | {"data": {"k": ""}}) == {"data": {"k": "dg=="}}


@pytest.mark.parametrize(
    ("live", "result"),
    [(["x", "a", "b"], ["x", "a", "b"]), (["a"], ["a", "b"]), (["a", "x"], ["a", "b"]), (None, ["a", "b"])],
)
def test_a_list_of_a_custom_object_is_restored(live, result):
    assert drift.restored(["a", "b"], live) == result


def test_many_integers_fit_a_command_line_and_the_large_come_first():
    arguments = values.integer_arguments({"small": [[1] * 50_000] * 2, "large": 10**9, "flag": True})
    assert arguments[0].startswith("--set=large=1000000000,small[0][0]=1,")
    assert max(map(len, arguments)) < 128 << 10
    assert sum(map(len, arguments)) < 700_000


def test_a_release_of_operator_sdk_0_is_looked_for():
    resource = {"metadata": {"name": "db", "uid": "00000000-0000-0000-0000-000000000047"}}
    assert names.legacy_name(resource) == "db-" + "0" * 15 + "1z"
