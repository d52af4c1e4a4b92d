"""`driftDetection.ignore`: how it is read, which changes it hides, and what a chart leaves as it is."""

import pytest

from watchkeeper.backends.helm.objects.drift import restored
from watchkeeper.backends.helm.objects.ignoring import keeping_ignored
from watchkeeper.controller.children.tracking import State, TrackedObject
from watchkeeper.kube.objects import Ref
from watchkeeper.kube.patches.merge_patch import apply_merge_patch
from watchkeeper.kube.yaml.documents import load_documents

ENTRY = "- version: v1\n  kind: App\n  role: app\n  driftDetection:\n    ignore:\n      - %s\n"
KEPT = "metadata: {annotations: {helm.sh/resource-policy: keep}}"
MARKED = "metadata: {labels: {app.kubernetes.io/managed-by: Helm%s}}"


@pytest.fixture
def rules(load):
    return lambda rule: load(ENTRY % rule).watches[0].drift_detection


def pod(text, version=1):
    head = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "resourceVersion": str(version)}}
    return apply_merge_patch(head, load_documents(f"{{{text}}}", "")[0])


@pytest.mark.parametrize(
    ("rule", "error"),
    [
        ("target: {kind: Pod}", "6: paths is missing"),
        ("paths: /spec", "6: paths: must be a list"),
        (
            "paths: [/spec,\n          spec.replicas]",
            "7: paths: 'spec.replicas' is not allowed; begin it with `/`",
        ),
        ("paths:\n        - /spec\n        -", "8: paths: an item must be a JSON pointer"),
        ("paths: [/a~b]", "6: paths: '/a~b' is not allowed; within a key"),
        ("paths: [/]", "6: paths: '/' is not allowed; remove the extra `/`"),
        ("paths: [/spec/containers/*/image]", "6: paths: '/spec/containers/*/image' is not allowed; give an"),
        ("paths: [/metadata]", "6: paths: '/metadata' is not allowed; of the metadata"),
        ("paths: [/kind]", "6: paths: '/kind' is not allowed"),
        ("{paths: [/spec], target: {apiVersion: v1}}", "6: target: unknown key 'apiVersion'; write `group`"),
    ],
)
def test_a_bad_rule_is_found_with_its_line(refusal, rule, error):
    assert f"watches.yaml:{error}" in refusal(ENTRY % rule)


def causes(rules, before, after, **flags):
    found = []
    known, seen = (State.of(obj).under(rules, obj) for obj in (before, after))
    tracked = TrackedObject(
        Ref.of(before), known, lambda _, cause: found.append(cause), **{"is_child": True} | flags
    )
    tracked.observe(seen)
    return [field for cause in found if cause for field in cause.fields]


@pytest.mark.parametrize(
    ("rule", "before", "after", "fields"),
    [
        ("paths: [/spec/a]", "spec: {a: 1, b: 1}", "spec: {a: 2, b: 1}", []),
        ("paths: [/spec/a]", "spec: {a: 1, b: 1}", "spec: {a: 2, b: 2}", ["spec.b"]),
        ("paths: [/spec/t/notes/a~1b]", "spec: {t: {c: 1}}", "spec: {t: {c: 1, notes: {a/b: x}}}", []),
        ("paths: [/spec/l/1/a]", "spec: {l: [{a: 1}, {a: 1}]}", "spec: {l: [{a: 1}, {a: 2}]}", []),
        ("paths: [/spec/l/1/a]", "spec: {l: [{a: 1}, {a: 1}]}", "spec: {l: [{a: 2}, {a: 1}]}", ["spec.l"]),
        ("paths: [/spec/l/0/a]", "spec: {l: [{a: 1}, {b: 1}]}", "spec: {l: [{b: 1}]}", ["spec.l"]),
        ("{paths: [/spec], target: {kind: Job}}", "spec: {a: 1}", "spec: {a: 2}", ["spec.a"]),
        ("paths: ['']", "spec: {a: 1}", "metadata: {labels: {a: b}}", []),
        ("paths: ['']", "", "metadata: {deletionTimestamp: now}", ["metadata.deletionTimestamp"]),
        (
            "{paths: [''], target: {labelSelector: a}}",
            "metadata: {labels: {a: b}}",
            "",
            ["metadata.labels.a"],
        ),
        ("paths: [/stringData/a]", "kind: Secret, data: {a: b}", "kind: Secret, data: {a: c}", []),
        ("paths: [/a]", *(f"kind: Secret, type: helm.sh/release.v1, a: {n}" for n in (1, 2)), ["a"]),
    ],
)
def test_which_changes_start_a_run(rules, rule, before, after, fields):
    assert causes(rules(rule), pod(before), pod(after, 2)) == fields


@pytest.mark.parametrize(
    ("flags", "fields"),
    [
        ({"is_read": True}, []),
        ({"is_input": True}, ["spec.a", "status"]),
        ({"is_child": False, "is_read": True}, ["spec.a", "status"]),
        ({"wants_status": True}, ["status"]),
    ],
)
def test_no_rule_hides_an_input_or_a_status_that_is_followed(rules, flags, fields):
    before, after = (pod(f"spec: {{a: {n}}}, status: {{a: {n}}}", n) for n in (1, 2))
    assert causes(rules("paths: ['']"), before, after, **flags) == fields


def containers(*items):
    return f"spec: {{containers: [{', '.join(f'{{name: {item}}}' for item in items)}]}}"


@pytest.mark.parametrize(
    ("path", "before", "wanted", "live", "result"),
    [
        ("/spec/a", None, "spec: {a: 1, b: 1}", "spec: {a: 2, b: 2}", "spec: {a: 2, b: 1}"),
        ("/spec/a", None, "spec: {a: 1, b: 1}", "spec: {b: 1}", "spec: {b: 1}"),
        ("/spec/a", "spec: {a: 1}", "spec: {b: 1}", "spec: {a: 2}", "spec: {a: 2, b: 1}"),
        ("/spec/a", "spec: {b: 1}", "spec: {a: 1, b: 1}", "spec: {b: 1}", "spec: {a: 1, b: 1}"),
        (
            "/spec/probe/a",
            "spec: {probe: {b: 1}}",
            "spec: {c: 1}",
            "spec: {probe: {a: 2, b: 1}}",
            "spec: {c: 1}",
        ),
        ("/t/labels/a", "t: {labels: {b: x}}", "", "t: {labels: {a: x, b: x}}", "t: {labels: {a: x}}"),
        ("/args/1", None, "args: [a, b]", "args: [x, z]", "args: [a, z]"),
        ("/args/1", None, "args: [a]", "args: [x, z]", "args: [a, z]"),
        ("/metadata/labels", None, MARKED % ", a: b", "metadata: {labels: {c: d}}", MARKED % ", c: d"),
        ("", "a: 1", "b: 1", "a: 2", "a: 2"),
        ("", "a: 1", f"a: 1, {KEPT}", "a: 2", f"a: 2, {KEPT}"),
        (
            "/spec/containers/0/image",
            None,
            containers("a, image: ours"),
            containers("sidecar, image: side", "a, image: theirs"),
            containers("sidecar, image: side", "a, image: theirs"),
        ),
        (
            "/spec/containers/0/image",
            containers("a, image: ours"),
            containers("b, image: new"),
            containers("a, image: theirs"),
            containers("b, image: new"),
        ),
        (
            "/spec/containers/0/image",
            None,
            containers("a, image: ours", "b"),
            containers("b"),
            containers("a, image: ours", "b"),
        ),
        (
            "/spec/ports/0/port",
            None,
            "spec: {ports: [{name: a, port: 1}]}",
            "spec: {ports: [{name: b, port: 2}]}",
            "spec: {ports: [{name: a, port: 2}]}",
        ),
    ],
)
def test_what_a_repair_or_an_upgrade_writes(rules, path, before, wanted, live, result):
    earlier = None if before is None else pod(before)
    kept = keeping_ignored(rules(f"paths: ['{path}']"), pod(wanted), pod(live), earlier)
    assert restored(kept, pod(live), earlier) == pod(result)
