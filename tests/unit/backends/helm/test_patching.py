"""What a patch does to a manifest, and how the manifest gets from Helm and back."""

import asyncio
import os

import pytest

from helpers import write_files
from watchkeeper.backends.helm.binary import SHELL, Helm, HelmFailed
from watchkeeper.backends.helm.declaration import HelmOptions
from watchkeeper.backends.helm.patching.applying import patch_manifest
from watchkeeper.backends.helm.patching.patcher import Patcher
from watchkeeper.backends.helm.patching.post_renderer import post_renderer
from watchkeeper.controller.record.revision import fingerprint
from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.project.watches.loader import load_watches
from watchkeeper.support.errors import UserError

MANIFEST = """\
---
# Source: app/templates/web.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: &labels {tier: front}
spec:
  paused: 1
  template:
    metadata: {labels: *labels}
    spec:
      tolerations: [{key: a}]
      containers: [{name: a, args: [x], ports: [{containerPort: 53}]}, {name: b}]
---
# A comment, and odd   spacing.
apiVersion:   v1
kind: Secret
metadata: {name: web.login, namespace: other, annotations: {owner: me}}
stringData: {password: hunter2, pin: '007', since: 2001-12-14, lines: "a\\n\\n"}
---
apiVersion: v1
kind: List
items:
  - {apiVersion: example.com/v1, kind: Thing, metadata: {name: web}, spec: {containers: [{name: a}], a: 1}}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}}
"""
ALL = ["Deployment", "Secret", "Thing", "ClusterRole"]
A, B = {"name": "a", "args": ["x"], "ports": [{"containerPort": 53}]}, {"name": "b"}


@pytest.fixture
def read(tmp_path):
    def read(*patches):
        entry = "- version: v1\n  kind: App\n  chart: chart\n  patches:\n"
        entry += "".join(f"    - {each}\n" for each in patches)
        write_files(tmp_path, {"chart/Chart.yaml": "name: app", "watches.yaml": entry.encode()})
        return HelmOptions.of(load_watches(tmp_path / "watches.yaml").watches[0]).patches

    return read


@pytest.fixture
def patched(read):
    def patched(*patches, manifest=MANIFEST):
        text, _ = patch_manifest(manifest, read(*patches), "shop")
        documents = filter(None, load_documents(text, ""))
        return {obj["kind"]: obj for each in documents for obj in each.get("items", [each])}

    return patched


@pytest.mark.parametrize(
    ("target", "kinds"),
    [
        ("{}", ALL),
        ("{name: web}", ["Deployment", "Thing"]),
        ("{name: 'web.*', kind: Secret|Thing}", ["Secret", "Thing"]),
        ("{kind: Deploy}", []),
        ("{group: apps, version: v1}", ["Deployment"]),
        ("{namespace: shop}", ["Deployment", "Thing"]),
        ("{namespace: '.*'}", ["Deployment", "Secret", "Thing"]),
        ("{labelSelector: 'tier in (front,back),!old'}", ["Deployment"]),
        ("{annotationSelector: owner=me}", ["Secret"]),
    ],
)
def test_a_target_chooses(patched, target, kinds):
    assert [
        kind for kind in ALL if kind not in patched(f"{{target: {target}, patch: {{$patch: delete}}}}")
    ] == kinds


@pytest.mark.parametrize(
    ("names", "kinds"),
    [
        ("kind: Thing, metadata: {name: web}", ["Thing"]),
        ("apiVersion: v1, kind: Deployment, metadata: {name: web}", []),
        ("kind: Secret, metadata: {name: web.login}", ["Secret"]),
        ("kind: Secret, metadata: {name: w.b.login}", []),
        ("kind: Secret, metadata: {name: web.login, namespace: shop}", []),
    ],
)
def test_without_a_target_a_patch_names_its_object(patched, names, kinds):
    assert [kind for kind in ALL if kind not in patched(f"patch: {{{names}, $patch: delete}}")] == kinds


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        ("containers: [{name: b, image: i}]", [A, B | {"image": "i"}]),
        ("containers: [{name: c}]", [{"name": "c"}, A, B]),
        ("containers: [{name: a, $patch: delete}]", [B]),
        ("containers: [{name: c}, {$patch: replace}]", [{"name": "c"}]),
        ("containers: [{name: a, args: [z], ports: null}]", [{"name": "a", "args": ["z"]}, B]),
        (
            "containers: [{name: a, ports: [{containerPort: 53, protocol: UDP}]}]",
            [A | {"ports": [{"containerPort": 53, "protocol": "UDP"}, *A["ports"]]}, B],
        ),
        ("tolerations: [{key: b}]", [{"key": "b"}]),
    ],
)
def test_lists_of_built_in_kinds_merge_by_their_keys(patched, pod, expected):
    objects = patched(f"{{target: {{kind: Deployment}}, patch: {{spec: {{template: {{spec: {{{pod}}}}}}}}}}}")
    assert objects["Deployment"]["spec"]["template"]["spec"][pod.partition(":")[0]] == expected


def test_a_custom_kind_gets_a_merge_patch_and_keeps_its_name(patched):
    patch = "{kind: Any, metadata: {name: any}, spec: {containers: [{name: b}], a: null}}"
    thing = patched(f"{{target: {{kind: Thing}}, patch: {patch}}}")["Thing"]
    assert (thing["metadata"], thing["spec"]) == ({"name": "web"}, {"containers": [B]})


def test_operations_go_in_order_and_touch_only_their_path(patched):
    operations = """[
        {op: add, path: /metadata/labels/new, value: "on"},
        {op: add, path: /metadata/annotations/a~1b, value: c},
        {op: replace, path: /spec/replicas, value: 2}, {op: move, from: /spec/replicas, path: /spec/moved}]"""
    later = "{target: {labelSelector: new=on}, patch: {spec: {seen: true}}}"
    web = patched(f"{{target: {{kind: Deployment}}, patch: {operations}}}", later)["Deployment"]
    assert web["metadata"] == {
        "name": "web",
        "labels": {"tier": "front", "new": "on"},
        "annotations": {"a/b": "c"},
    }
    assert web["spec"]["template"]["metadata"] == {"labels": {"tier": "front"}}
    assert (web["spec"]["moved"], web["spec"]["seen"], "replicas" in web["spec"]) == (2, True, False)


def test_other_documents_stay_as_they_were_written(read):
    patches = read(
        "{target: {kind: Deployment}, patch: {spec: {paused: true}}}", "{target: {kind: Job}, patch: {a: 1}}"
    )
    text, unmatched = patch_manifest(MANIFEST, patches, "shop")
    assert text.startswith("---\n# Source: app/templates/web.yaml\n")
    assert "paused: true" in text
    assert text.endswith(MANIFEST[MANIFEST.index("---\n# A comment") :])
    assert unmatched == [patches[1].location]


def test_helm_4s_own_annotation_survives_and_no_patch_sees_it(patched):
    note = "postrenderer.helm.sh/postrender-filename"
    manifest = f"{{apiVersion: v1, kind: Pod, metadata: {{name: a, annotations: {{{note}: a.yaml}}}}}}"
    patch = """[{op: test, path: /metadata/annotations, value: {}},
        {op: add, path: /metadata/annotations, value: {a: b}}]"""
    pod = patched(f"{{target: {{}}, patch: {patch}}}", manifest=manifest)["Pod"]
    assert pod["metadata"]["annotations"] == {"a": "b", note: "a.yaml"}


@pytest.mark.parametrize(
    ("kind", "patch", "cause"),
    [
        (
            "Secret",
            "[{op: test, path: /stringData/password, value: x}]",
            "1 (test /stringData/password) finds",
        ),
        ("Secret", "[{op: remove, path: /stringData/no}]", "(remove /stringData/no) finds no such place"),
        ("Secret", "[{op: remove, path: /kind}]", "what it leaves lacks apiVersion, kind"),
        ("Secret", "[{op: add, path: /stringData/pin/a/b, value: 1}]", "finds no parent"),
        ("Secret", "{metadata: {annotations: {helm.sh/hook: test}}}", "can't make an object a hook"),
        ("Thing", "[{op: replace, path: /spec/containers/1, value: {}}]", "finds no such place"),
        ("Thing", "{spec: {containers: [{name: a, $patch: delete}]}}", "spec.containers is replaced whole"),
        ("Deployment", "{spec: {template: {spec: {containers: [{image: i}]}}}}", "merged by their `name`"),
    ],
)
def test_a_patch_that_does_not_fit_names_itself_and_the_object_but_no_value(patched, kind, patch, cause):
    with pytest.raises(
        UserError, match=rf"^the patch at \S*watches.yaml:5 can't be applied to {kind} web"
    ) as caught:
        patched(f"{{target: {{kind: {kind}}}, patch: {patch}}}")
    assert cause in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_document_that_cannot_be_read_is_not_passed_on_unpatched(patched):
    with pytest.raises(UserError, match="not standard YAML"):
        patched("{target: {}, patch: {a: 1}}", manifest="a: .inf\n")


@pytest.mark.parametrize(
    ("patch", "error"),
    [
        ("target: {kind: Pod}", "5: patch is missing"),
        ("patch: file.yaml", "5: patch: must be a mapping to merge"),
        ("patch: '{a: [}'", "5: patch: in line 1 of its text: not valid YAML"),
        ("patch: {spec: {}}", "5: patch: names no object"),
        ("patch: [{op: remove, path: /a}]", "5: patch: a JSON patch needs a `target`"),
        ('{target: {}, patch: "a: 1\\n---\\nb: 2"}', "5: patch: has several documents"),
        ("{target: {}, patch: {op: remove, path: /a}}", "5: patch: a JSON patch is a list"),
        ("{target: {}, patch: {spec: {$patch: remove}}}", "5: patch: `$patch` can't be 'remove'"),
        (
            "{target: {}, patch: [{op: remove, path: /a},\n       {op: set}]}",
            "6: patch: operation 2 needs an `op`",
        ),
        ("{target: {}, patch: [{op: add, path: /a}]}", "5: patch: operation 1 has no `value`"),
        (
            "{target: {}, patch: [{op: copy, path: /a, from: a.b}]}",
            "5: patch: operation 1 has the `from` 'a.b'",
        ),
        ("{patch: {a: 1},\n       target: {nam: a}}", "6: target: unknown key 'nam'; did you mean 'name'?"),
        ("{patch: {a: 1}, target: {name: '*-db'}}", "5: name: '*-db' is not a regular expression"),
        ("{patch: {a: 1}, target: {version: apps/v1}}", "5: version: has a group in it"),
        (
            "{patch: {a: 1}, target: {labelSelector: 'app: db'}}",
            "5: labelSelector: 'app: db' is not a selector",
        ),
        ("{patch: {a: 1}, target: Pod}", "5: target: must be a mapping"),
    ],
)
def test_a_malformed_patch_is_found_with_its_line(read, patch, error):
    with pytest.raises(UserError) as caught:
        read(patch)
    assert f"watches.yaml:{error}" in str(caught.value)


def test_only_what_a_patch_does_is_an_input_of_the_release(read):
    def digest(*patches):
        return fingerprint(read(*patches)[-1])

    patch = "{target: {kind: Pod}, patch: {a: 1}}"
    assert digest(patch) == digest(patch, "{target: {kind: Pod}, patch: 'a: 1'}")
    assert len({digest(patch), digest(patch.replace("1", "2")), digest(patch.replace("Pod", "Job"))}) == 3


async def test_an_entry_without_patches_gives_helm_no_post_renderer(tmp_path):
    async with Patcher().for_helm(Helm(tmp_path / "helm", 4, tmp_path), None, "shop") as renderer:
        assert renderer == ((), ())
    assert not list(tmp_path.iterdir())


async def test_a_failed_change_fails_the_post_renderer_and_leaves_no_pipe_open(tmp_path):
    def change(manifest):
        raise UserError(f"no to {manifest}")

    shell, before = Helm(SHELL, 3, tmp_path), set(os.listdir("/dev/fd"))  # noqa: PTH208
    with pytest.raises(UserError, match="no to this"):
        async with post_renderer(shell, change) as (options, descriptors):
            with pytest.raises(HelmFailed) as failed:
                arguments = [each.partition("=")[2] for each in options[1:]]
                await asyncio.wait_for(shell.run(arguments, b"this", None, descriptors), 10)
            raise failed.value
    assert set(os.listdir("/dev/fd")) == before  # noqa: PTH208
